#include "rush/cpu/processors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace rush::cpu {
namespace {

constexpr int64_t kMostThreads = 4096;

/// The start of a kernel-provided file; empty if there is no such file.
std::string read_small_file(const std::string& path) {
  FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::string text(4096, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

int quota_of_one_group(const std::string& folder) {
  std::string limits = read_small_file(folder + "/cpu.max");
  if (limits.empty()) {
    limits = read_small_file(folder + "/cpu.cfs_quota_us") + read_small_file(folder + "/cpu.cfs_period_us");
  }
  char* rest = nullptr;
  const int64_t quota = std::strtoll(limits.c_str(), &rest, 10);  // "max" and "-1" mean no limit.
  const int64_t period = std::strtoll(rest, nullptr, 10);
  return quota > 0 && period > 0 ? static_cast<int>(std::min((quota - 1) / period + 1, kMostThreads)) : 0;
}

/// The path that follows `marker` in /proc/self/cgroup; empty, which means the root, if there is none.
std::string own_group(const std::string& memberships, std::string_view marker) {
  const size_t found = memberships.find(marker);
  if (found == std::string::npos) return {};
  const size_t start = found + marker.size();
  return memberships.substr(start, memberships.find('\n', start) - start);
}

int allowed_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

}  // namespace

int cgroup_quota(const std::string& mount, std::string group) {
  int tightest = 0;
  while (true) {
    const int quota = quota_of_one_group(mount + group);
    if (quota > 0 && (tightest == 0 || quota < tightest)) tightest = quota;
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return tightest;
    group.resize(slash);
  }
}

int default_thread_count() {
  if (const char* request = std::getenv("OMP_NUM_THREADS")) {
    const int64_t count = std::strtoll(request, nullptr, 10);
    if (count > 0) return static_cast<int>(std::min(count, kMostThreads));
  }
  const std::string memberships = "\n" + read_small_file("/proc/self/cgroup");
  const std::string version1 = own_group(memberships, ":cpu,cpuacct:") + own_group(memberships, ":cpu:");
  int count = allowed_processors();
  for (const int quota : {cgroup_quota("/sys/fs/cgroup", own_group(memberships, "\n0::")),
                          cgroup_quota("/sys/fs/cgroup/cpu", version1)}) {
    if (quota > 0) count = std::min(count, quota);
  }
  return std::max(count, 1);
}

}  // namespace rush::cpu
