// Prints the machine's peak float32 operations a second, and then its memory bandwidth in bytes a second, on as many
// threads as the argument says. It shares no code with the library, and is compiled with -march=native.
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kChains = 24;  // Enough independent sums to hide the latency, and few enough to stay in registers.
#else
constexpr int kChains = 12;
#endif
using Vector [[gnu::vector_size(kVectorBytes)]] = float;

constexpr int64_t kSteps = 4'000'000;
constexpr int64_t kMemoryBytes = int64_t{1} << 30;
constexpr int kStreams = 4;  // One stream leaves some of a core's requests to memory unused.
constexpr int kRepeats = 7;

volatile float opaque = 0.5F;

void multiply_and_add() {
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) opaque = sum[0] / 2;
}

void read(const Vector* data, int64_t count) {
  Vector sums[kStreams] = {};
  const int64_t length = count / kStreams;
  for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) sums[stream] += data[stream * length + i];
  }
  for (const Vector& sum : sums) opaque = sum[0] + 0.5F;
}

/// The shortest time in which every thread does `work(thread)` at once.
template <class Work>
double best_seconds(int threads, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::barrier together(threads);
  double best = 1e9;
  const auto repeat = [&](int thread) {
    for (int i = 0; i < kRepeats; ++i) {
      const auto start = Clock::now();
      together.arrive_and_wait();
      work(thread);
      together.arrive_and_wait();
      if (thread == 0) best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
    }
  };
  std::vector<std::thread> helpers;
  for (int thread = 1; thread < threads; ++thread) helpers.emplace_back(repeat, thread);
  repeat(0);
  for (std::thread& helper : helpers) helper.join();
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::atoi(argv[1]) : 1;
  const double flops = 2.0 * kSteps * kChains * kVectorBytes / sizeof(float) * threads;
  std::printf("%g\n", flops / best_seconds(threads, [](int /*thread*/) { multiply_and_add(); }));

  auto* data = static_cast<Vector*>(std::aligned_alloc(size_t{2} << 20, kMemoryBytes));
  madvise(data, kMemoryBytes, MADV_HUGEPAGE);
  std::memset(data, 0, kMemoryBytes);
  // An odd length keeps the streams out of one another's cache sets.
  const int64_t share = kMemoryBytes / kVectorBytes / threads - 1000;
  const double seconds = best_seconds(threads, [&](int thread) { read(data + thread * share, share); });
  std::printf("%g\n", static_cast<double>(share * threads * kVectorBytes) / seconds);
  std::free(data);
}
