#include "rush/cpu/parallel.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
#include <ctime>
#include <exception>
#include <utility>

#include "rush/core/error.h"
#include "rush/core/host.h"
#include "rush/cpu/processors.h"

namespace rush::cpu {
namespace {

using Body = FunctionRef<void(int64_t, int64_t)>;
using Futex = std::atomic<uint32_t>;

constexpr int kMostWorkingThreads = 256;
// Waking a sleeper takes tens of microseconds, so a worker stays up across the gaps between a model's operators.
constexpr int64_t kSpinNanoseconds = 1'000'000;

constinit Futex chosen_thread_count{0};  // 0 until first asked for.
constinit thread_local bool inside_parallel_work = false;

void sleep_while_equal(Futex& word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wake(Futex& word, int sleepers) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, sleepers, nullptr, nullptr, 0); }

void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

int64_t nanoseconds_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// False if the time ran out. It yields every few microseconds, so on a crowded machine it uses only idle time.
template <class Condition>
bool spin_until(const Condition& condition) {
  int64_t deadline = 0;
  while (true) {
    for (int spins = 0; spins < 256; ++spins) {
      if (condition()) return true;
      relax_processor();
    }
    const int64_t now = nanoseconds_now();
    if (deadline == 0) deadline = now + kSpinNanoseconds;
    if (now > deadline) return false;
    sched_yield();
  }
}

/// One call's work. Each thread starts on a share of its own, so that successive operators find their data in the
/// same core's cache, and then helps with the others.
class Job {
 public:
  void start(int64_t count, int64_t grain, int threads, const Body& body) {
    const int64_t grains = (count - 1) / grain + 1;
    count_ = count;
    grain_ = grain;
    body_ = &body;
    share_count_ = static_cast<int>(std::min<int64_t>(threads, grains));
    failed_.store(false, std::memory_order_relaxed);
    int64_t next = 0;
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next.store(next, std::memory_order_relaxed);
      next += grains / share_count_ + (i < grains % share_count_ ? 1 : 0);
      shares_[i].end = next;
    }
  }

  void work(int thread) {
    try {
      for (int i = 0; i < share_count_; ++i) drain(shares_[(thread + i) % share_count_]);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  int share_count() const { return share_count_; }
  std::exception_ptr take_error() { return std::exchange(error_, nullptr); }

 private:
  struct alignas(64) Share {  // In grains.
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void drain(Share& share) {
    int64_t first = share.next.load(std::memory_order_relaxed);
    while (first < share.end && !failed_.load(std::memory_order_relaxed)) {
      // Pieces shrink towards the end, so that the threads finish together.
      const int64_t last = first + std::max<int64_t>((share.end - first) / 3, 1);
      if (!share.next.compare_exchange_weak(first, last, std::memory_order_relaxed)) continue;
      const int64_t begin = first * grain_;
      (*body_)(begin, begin + std::min(count_ - begin, (last - first) * grain_));
      first = share.next.load(std::memory_order_relaxed);
    }
  }

  int64_t count_ = 0;
  int64_t grain_ = 0;
  const Body* body_ = nullptr;
  int share_count_ = 0;
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  Share shares_[kMostWorkingThreads];
};

// Note [The gate]
// The caller opens the gate, works on the job until nothing is left to take, and closes the gate. It then waits only
// for the workers that came in meanwhile. A worker that the system was slow to run finds the gate closed, and has cost
// nothing: at worst the caller does all the work.
class Pool {
 public:
  /// Never destroyed, as its workers never end. A forked child, which has none of them, starts another.
  static Pool& instance() {
    Pool* pool = current.load(std::memory_order_acquire);
    if (pool != nullptr) return *pool;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { current.store(nullptr); }); });
    auto* fresh = new Pool;
    if (current.compare_exchange_strong(pool, fresh)) return *fresh;
    delete fresh;
    return *pool;
  }

  /// False, with nothing done, if the pool is serving another thread.
  bool try_run(int64_t count, int64_t grain, int threads, const Body& body) {
    if (in_use_.exchange(true, std::memory_order_acquire)) return false;
    if (workers_asked_for_ < threads - 1) add_workers(threads - 1);
    job_.start(count, grain, threads, body);

    gate_.store(kOpen, std::memory_order_release);
    jobs_started_.fetch_add(1);
    if (sleepers_.load() > 0) wake(jobs_started_, job_.share_count() - 1);
    job_.work(0);
    close_gate();

    const std::exception_ptr error = job_.take_error();
    in_use_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // The gate's lower bits count the workers inside.
  static constexpr uint32_t kOpen = 1U << 31;
  static constexpr uint32_t kCallerAsleep = 1U << 30;

  void close_gate() {
    if (gate_.fetch_and(~kOpen) == kOpen) return;
    if (spin_until([this] { return gate_.load(std::memory_order_acquire) == 0; })) return;
    for (uint32_t gate = gate_ |= kCallerAsleep; gate != kCallerAsleep; gate = gate_.load()) {
      sleep_while_equal(gate_, gate);
    }
  }

  void help_if_open(int thread) {
    uint32_t gate = gate_.load(std::memory_order_relaxed);
    do {
      if ((gate & kOpen) == 0) return;
    } while (!gate_.compare_exchange_weak(gate, gate + 1, std::memory_order_acquire));
    job_.work(thread);
    if (gate_.fetch_sub(1) == kCallerAsleep + 1) wake(gate_, 1);
  }

  [[noreturn]] void serve() {
    const uint32_t thread = ++workers_running_;
    pthread_setname_np(pthread_self(), "rushlight");
    inside_parallel_work = true;
    while (true) {
      if (const uint32_t limit = chosen_thread_count.load(); thread >= limit) {
        sleep_while_equal(chosen_thread_count, limit);
        continue;
      }
      const uint32_t seen = jobs_started_.load();
      help_if_open(static_cast<int>(thread));
      if (spin_until([&] { return jobs_started_.load(std::memory_order_relaxed) != seen; })) continue;
      ++sleepers_;
      sleep_while_equal(jobs_started_, seen);
      --sleepers_;
    }
  }

  void add_workers(int total) {
    // Workers inherit this mask. Signals from outside then reach the program's own threads, and interrupt their waits.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    for (; workers_asked_for_ < total; ++workers_asked_for_) {
      pthread_t worker{};
      const auto entry = [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); };
      // If the system refuses a thread, the others take its share.
      if (pthread_create(&worker, nullptr, entry, this) == 0) pthread_detach(worker);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  static constinit inline std::atomic<Pool*> current{nullptr};

  std::atomic<bool> in_use_{false};
  int workers_asked_for_ = 0;
  std::atomic<uint32_t> workers_running_{0};
  alignas(64) Futex jobs_started_{0};
  Futex gate_{0};
  std::atomic<int> sleepers_{0};
  Job job_;
};

}  // namespace

int thread_count() {
  uint32_t count = chosen_thread_count.load(std::memory_order_relaxed);
  if (count == 0) {
    chosen_thread_count.compare_exchange_strong(count, default_thread_count());
    count = chosen_thread_count.load();
  }
  return static_cast<int>(count);
}

void set_thread_count(int count) {
  check(count > 0, "set_num_threads expects a positive integer, but got {}", count);
  chosen_thread_count.store(count);
  wake(chosen_thread_count, INT_MAX);
}

int available_threads() { return inside_parallel_work ? 1 : std::min(thread_count(), kMostWorkingThreads); }

void detail::run_in_parallel(int64_t count, int64_t grain, Body body) {
  if (inside_parallel_work) return body(0, count);
  const int threads = available_threads();
  std::exception_ptr error;
  {
    // The region's end may unwind the thread, which must not happen while an exception is already doing so.
    const LongComputation region;
    inside_parallel_work = true;
    try {
      if (threads == 1 || !Pool::instance().try_run(count, std::max<int64_t>(grain, 1), threads, body)) body(0, count);
    } catch (...) {
      error = std::current_exception();
    }
    inside_parallel_work = false;
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace rush::cpu
