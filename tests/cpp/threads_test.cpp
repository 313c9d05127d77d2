// What several threads may do at once. These say the most under ThreadSanitizer: ./dev sanitize thread.
#include <gtest/gtest.h>
#include <rush/cpu/parallel.h>
#include <rush/rush.h>

#include <barrier>
#include <thread>
#include <vector>

namespace rush {
namespace {

constexpr int kThreads = 4;

template <class Work>
void on_each_thread(const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads.emplace_back(work, thread);
}

double total(const Tensor& tensor) { return item(sum(tensor)).to_double(); }

TEST(Threads, HandBlocksOfEverySizeToOneAnother) {
  std::vector<Tensor> mailboxes(kThreads);
  std::barrier round(kThreads);
  on_each_thread([&](int thread) {
    for (int64_t size = 1; size < 2'000'000; size = size * 3 + 1) {
      mailboxes[thread] = full({size}, double(thread));
      round.arrive_and_wait();
      const int sender = (thread + 1) % kThreads;
      EXPECT_EQ(total(std::exchange(mailboxes[sender], Tensor())), double(size * sender));
      round.arrive_and_wait();
    }
  });
}

TEST(Threads, RunBackwardThroughSharedDataAndThePool) {
  cpu::set_thread_count(3);
  const Tensor data = ones({128, 128});
  on_each_thread([&](int thread) {
    const Tensor weight = set_requires_grad(full({128, 128}, thread + 1.0));
    for (int step = 1; step <= 10; ++step) {
      backward({sum(relu(matmul(transpose(data, 0, 1), weight)))});
      EXPECT_EQ(total(grad_of(weight)), step * 128.0 * 128 * 128);
    }
  });
}

TEST(Threads, DifferentiateAGraphThatAnotherThreadRecorded) {
  const Tensor x = set_requires_grad(full({64}, 3.0));
  const Tensor cubes = sum(x * x * x);
  on_each_thread([&](int) {
    for (int step = 0; step < 20; ++step) EXPECT_EQ(total(grad({cubes}, {x}, {}, {.retain_graph = true})[0]), 64 * 27);
  });
}

TEST(Threads, ShareParametersAndTheGeneratorWithoutGradients) {
  const Tensor weight = set_requires_grad(ones({32, 32}));
  on_each_thread([&](int) {
    const NoGrad no_grad;
    for (int step = 0; step < 20; ++step) {
      EXPECT_EQ(total(matmul(weight, floor(rand({32, 32})) + 1)), 32 * 32 * 32);
    }
  });
}

}  // namespace
}  // namespace rush
