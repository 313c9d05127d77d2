#pragma once

#include <string>

namespace rush::cpu {

/// OMP_NUM_THREADS if it is set; else the processors that this process may run on, capped by its cgroup's quota.
int default_thread_count();

/// The tightest CPU quota on `group` and its ancestors, in processors, rounded up; 0 if there is none.
/// `mount` is where the cgroup hierarchy (version 1 or 2) is mounted, and `group` is a path such as "/a/b".
int cgroup_quota(const std::string& mount, std::string group);

}  // namespace rush::cpu
