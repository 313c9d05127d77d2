#include "rush/cpu/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "rush/core/error.h"
#include "rush/core/host.h"
#include "rush/cpu/processors.h"

namespace rush::cpu {
namespace {

class Parallel : public testing::Test {
 protected:
  void SetUp() override { set_thread_count(4); }
  void TearDown() override { set_thread_count(default_thread_count()); }
};

bool visits_each_index_once(int64_t count, int64_t grain) {
  std::vector<std::atomic<int>> visits(count);
  std::atomic<bool> aligned = true;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (begin % grain != 0) aligned = false;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return aligned && std::ranges::all_of(visits, [](const auto& times) { return times == 1; });
}

/// Each piece waits for all the others, so this only succeeds if that many threads take part.
bool threads_meet(int threads) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  parallel_for(threads, 1, [&](int64_t, int64_t) {
    ++arrived;
    while (arrived < threads && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (arrived < threads) met = false;
  });
  return met;
}

TEST_F(Parallel, CoversTheRangeInMultiplesOfTheGrain) {
  for (const int threads : {1, 2, 7, 3}) {
    set_thread_count(threads);
    for (const int64_t count : {0, 1, 2, 63, 64, 65, 10007}) {
      for (const int64_t grain : {1, 3, 64}) EXPECT_TRUE(visits_each_index_once(count, grain));
    }
  }
}

TEST_F(Parallel, WakesWorkersThatSleepOrWereSetAside) {
  EXPECT_TRUE(threads_meet(4));
  set_thread_count(2);
  EXPECT_TRUE(threads_meet(2));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  set_thread_count(4);
  EXPECT_TRUE(threads_meet(4));
}

TEST_F(Parallel, RethrowsAndStaysUsable) {
  const auto failing = [](int64_t, int64_t end) { check(end < 100, "the last piece fails"); };
  EXPECT_THROW(parallel_for(100, 1, failing), Error);
  EXPECT_TRUE(threads_meet(4));
}

TEST_F(Parallel, ServesSeveralCallers) {
  const auto call_often = [] {
    for (int i = 0; i < 500; ++i) EXPECT_TRUE(visits_each_index_once(100, 3));
  };
  std::thread other(call_often);
  call_often();
  other.join();
}

TEST_F(Parallel, SuspendsTheHostOnceAroundNestedCalls) {
  static std::atomic<int> suspensions;
  const Host original = host;
  host.suspend = []() -> void* { return ++suspensions, nullptr; };
  for (const int threads : {1, 4}) {
    set_thread_count(threads);
    suspensions = 0;
    parallel_for(8, 1, [](int64_t, int64_t) { EXPECT_TRUE(visits_each_index_once(50, 2)); });
    EXPECT_EQ(suspensions, 1);
  }
  host = original;
}

TEST_F(Parallel, AForkedChildGetsWorkersOfItsOwn) {
  ASSERT_TRUE(threads_meet(4));
  const pid_t child = fork();
  if (child == 0) _exit(threads_meet(4) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Processors, TheTightestQuotaOfAnyAncestorCounts) {
  const std::string mount = testing::TempDir() + "rush_cgroup_" + std::to_string(getpid());
  std::filesystem::create_directories(mount + "/a/b");
  std::ofstream(mount + "/a/b/cpu.max") << "max 100000\n";
  EXPECT_EQ(cgroup_quota(mount, "/a/b"), 0);
  std::ofstream(mount + "/cpu.cfs_quota_us") << "800000\n";
  std::ofstream(mount + "/cpu.cfs_period_us") << "100000\n";
  EXPECT_EQ(cgroup_quota(mount, "/a/b"), 8);
  std::ofstream(mount + "/a/cpu.max") << "250000 100000\n";
  EXPECT_EQ(cgroup_quota(mount, "/a/b"), 3);
  std::filesystem::remove_all(mount);
}

TEST(Processors, OmpNumThreadsSetsTheDefault) {
  const auto report_default = [] {
    setenv("OMP_NUM_THREADS", "13,2", 1);
    _exit(default_thread_count());
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(report_default(), testing::ExitedWithCode(13), "");
}

}  // namespace
}  // namespace rush::cpu
