#include "rush/core/generator.h"

#include <unistd.h>

#include <cstring>

#include "rush/core/unaligned.h"

namespace rush {
namespace {

constexpr int kWords = MersenneTwister::kWords;

/// The bytes of get_state(). Checkpoints hold them, so the unused fields keep their places.
struct SavedState {
  uint64_t seed;
  int32_t draws_to_twist;  // Counting the draw that twists.
  int32_t is_seeded;
  uint64_t position;
  uint64_t words[kWords];
  double unused_before;
  double spare_normal;
  double unused_after;
  int32_t has_spare_normal;
  int32_t unused_tail[3];
};
static_assert(sizeof(SavedState) == 5056);

struct SavedGpuState {
  uint64_t seed;
  uint64_t offset;
};
constexpr uint64_t kWordsPerStep = 4;

template <class State>
Tensor as_bytes(const State& state) {
  Tensor bytes = Tensor::allocate({sizeof(state)}, DType::UInt8);
  std::memcpy(bytes.mutable_data(), &state, sizeof(state));
  return bytes;
}

/// Each is made when it is first asked for.
struct GpuGenerators {
  std::mutex mutex;
  std::optional<uint64_t> seed;
  Generator* of_device[INT8_MAX + 1] = {};
};
constinit GpuGenerators gpu_generators;

using FourWords [[gnu::vector_size(16)]] = uint32_t;

FourWords four_at(const uint32_t* words) { return load_unaligned<FourWords>(words); }

template <class Word>
Word twisted(Word word, Word following, Word distant) {
  const Word joined = (word & 0x80000000U) | (following & 0x7fffffffU);
  return distant ^ (joined >> 1) ^ (-(following & 1U) & 0x9908b0dfU);
}

void twist_run(uint32_t* words, uint32_t* distant, int count) {
  int i = 0;
  for (; i + 4 <= count; i += 4) {
    store_unaligned(words + i, twisted(four_at(words + i), four_at(words + i + 1), four_at(distant + i)));
  }
  for (; i < count; ++i) words[i] = twisted(words[i], words[i + 1], distant[i]);
}

uint64_t unpredictable_seed() {
  uint64_t seed = 0;
  check(getentropy(&seed, sizeof(seed)) == 0, "the operating system gave no entropy for a random seed");
  return seed;
}

}  // namespace

MersenneTwister::MersenneTwister(uint32_t seed) {
  words_[0] = seed;
  for (uint32_t i = 1; i < kWords; ++i) words_[i] = 1812433253U * (words_[i - 1] ^ (words_[i - 1] >> 30)) + i;
}

void MersenneTwister::twist() {
  constexpr int kAhead = 397;
  constexpr int kBehind = kWords - kAhead;
  twist_run(words_, words_ + kAhead, kBehind);
  twist_run(words_ + kBehind, words_, kAhead - 1);
  words_[kWords - 1] = twisted(words_[kWords - 1], words_[0], words_[kAhead - 1]);
  position_ = 0;
  unused_ = kWords;
}

void MersenneTwister::fill(uint32_t* draws, int64_t count) {
  while (count > 0) {
    if (unused_ == 0) twist();
    const int run = count < unused_ ? static_cast<int>(count) : unused_;
    uint32_t* words = words_ + position_;
    int i = 0;
    for (; i + 4 <= run; i += 4) store_unaligned(draws + i, temper(four_at(words + i)));
    for (; i < run; ++i) draws[i] = temper(words[i]);
    position_ += run;
    unused_ -= run;
    draws += run;
    count -= run;
  }
}

void Generator::manual_seed(uint64_t seed) {
  const std::lock_guard lock(mutex_);
  seed_ = seed;
  steps_ = 0;
  engine_ = MersenneTwister(static_cast<uint32_t>(seed));
  spare_normal_.reset();
}

uint64_t Generator::seed() {
  const uint64_t chosen = unpredictable_seed();
  manual_seed(chosen);
  return chosen;
}

uint64_t Generator::initial_seed() const {
  const std::lock_guard lock(mutex_);
  return seed_;
}

Generator::Steps Generator::take_steps(uint64_t count) {
  const std::lock_guard lock(mutex_);
  return {seed_, std::exchange(steps_, steps_ + count)};
}

uint64_t Generator::offset() const {
  check(!device_.is_cpu(), "CPU Generator does not use offset");
  const std::lock_guard lock(mutex_);
  return steps_ * kWordsPerStep;
}

void Generator::set_offset(uint64_t offset) {
  check(!device_.is_cpu(), "CPU Generator does not use offset");
  check(offset % kWordsPerStep == 0, "offset must be a multiple of 4, but is {}", offset);
  const std::lock_guard lock(mutex_);
  steps_ = offset / kWordsPerStep;
}

Tensor Generator::state() const {
  if (!device_.is_cpu()) return as_bytes(SavedGpuState{initial_seed(), offset()});
  SavedState saved{};
  {
    const std::lock_guard lock(mutex_);
    saved.seed = seed_;
    saved.draws_to_twist = engine_.unused_ + 1;
    saved.is_seeded = 1;
    saved.position = engine_.position_;
    for (int i = 0; i < kWords; ++i) saved.words[i] = engine_.words_[i];
    saved.spare_normal = spare_normal_.value_or(0);
    saved.has_spare_normal = spare_normal_.has_value() ? 1 : 0;
  }
  return as_bytes(saved);
}

void Generator::set_state(const Tensor& state) {
  check<ErrorKind::Type>(state.dtype() == DType::UInt8 && state.device() == kCPU,
                         "RNG state must be a torch.ByteTensor");
  check(state.is_contiguous(), "RNG state must be contiguous");
  if (!device_.is_cpu()) {
    SavedGpuState saved;
    check(state.numel() == sizeof(saved), "RNG state is wrong size: a GPU's has 16 bytes, not {}", state.numel());
    std::memcpy(&saved, state.data(), sizeof(saved));
    set_offset(saved.offset);
    const std::lock_guard lock(mutex_);
    seed_ = saved.seed;
    return;
  }
  SavedState saved;
  check(state.numel() == sizeof(saved),
        "Expected a CPUGeneratorImplState of size {} but found the input RNG state size to be {}", sizeof(saved),
        state.numel());
  std::memcpy(&saved, state.data(), sizeof(saved));
  check(saved.is_seeded != 0 && saved.draws_to_twist > 0 && saved.position <= kWords &&
            saved.position + saved.draws_to_twist - 1 <= kWords,
        "Invalid mt19937 state");

  const std::lock_guard lock(mutex_);
  seed_ = saved.seed;
  engine_.unused_ = saved.draws_to_twist - 1;
  engine_.position_ = static_cast<int>(saved.position);
  for (int i = 0; i < kWords; ++i) engine_.words_[i] = static_cast<uint32_t>(saved.words[i]);
  spare_normal_ = saved.has_spare_normal != 0 ? std::optional(saved.spare_normal) : std::nullopt;
}

Generator& default_generator() {
  static Generator generator(unpredictable_seed());
  return generator;
}

Generator& default_generator(Device device) {
  const std::lock_guard lock(gpu_generators.mutex);
  Generator*& generator = gpu_generators.of_device[device.index];
  if (generator == nullptr)
    generator = new Generator(gpu_generators.seed ? *gpu_generators.seed : unpredictable_seed(), device);
  return *generator;
}

void seed_gpus(uint64_t seed) {
  const std::lock_guard lock(gpu_generators.mutex);
  gpu_generators.seed = seed;
  for (Generator* generator : gpu_generators.of_device) {
    if (generator != nullptr) generator->manual_seed(seed);
  }
}

}  // namespace rush
