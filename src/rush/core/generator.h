#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "rush/core/tensor.h"

namespace rush {

/// The 32-bit Mersenne Twister, mt19937.
class MersenneTwister {
 public:
  static constexpr int kWords = 624;

  explicit MersenneTwister(uint32_t seed);

  uint32_t next() {
    if (unused_ == 0) twist();
    --unused_;
    return temper(words_[position_++]);
  }
  /// Two draws, of which the first is the high half.
  uint64_t next64() {
    const uint64_t high = next();
    return (high << 32) | next();
  }
  /// The next `count` draws, several times faster than one by one.
  void fill(uint32_t* draws, int64_t count);

 private:
  friend class Generator;

  template <class Word>
  static Word temper(Word word) {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680U;
    word ^= (word << 15) & 0xefc60000U;
    return word ^ (word >> 18);
  }
  void twist();

  uint32_t words_[kWords];
  int position_ = 0;
  int unused_ = 0;
};

/// A source of random numbers. On the CPU, a seed gives the numbers that it gives in PyTorch. On a GPU the state is a
/// seed and a count of steps, from which kernels compute Philox's numbers.
class Generator {
 public:
  static constexpr uint64_t kDefaultSeed = 67280421310721;

  Generator() : Generator(kDefaultSeed) {}
  explicit Generator(uint64_t seed, Device device = kCPU)
      : device_(device), seed_(seed), engine_(static_cast<uint32_t>(seed)) {}

  Device device() const { return device_; }

  /// On the CPU, only the low 32 bits affect the numbers.
  void manual_seed(uint64_t seed);
  /// Takes a seed from the operating system, and returns it.
  uint64_t seed();
  uint64_t initial_seed() const;

  /// 5056 bytes for the CPU and 16 for a GPU, which PyTorch's generators accept too.
  Tensor state() const;
  void set_state(const Tensor& state);

  // For a GPU. The offset counts words, of which a step has four.
  struct Steps {
    uint64_t seed;
    uint64_t first;
  };
  Steps take_steps(uint64_t count);
  uint64_t offset() const;
  void set_offset(uint64_t offset);

 private:
  friend class RandomStream;

  mutable std::mutex mutex_;
  Device device_;
  uint64_t seed_;
  uint64_t steps_ = 0;
  MersenneTwister engine_;
  std::optional<double> spare_normal_;
};

/// Until it is given a seed, it has one from the operating system.
Generator& default_generator();
/// That of a GPU, which has an index. Asking for it does not load the back end.
Generator& default_generator(Device device);
/// Seeds every GPU's default generator.
void seed_gpus(uint64_t seed);

/// Sole use of a generator, or of the default one for null, for a scope. Nothing in that scope may wait for the
/// host's lock, as parallel_for() and Tensor handles can: its holder may be waiting for this generator.
class RandomStream {
 public:
  explicit RandomStream(Generator* generator)
      : generator_(generator != nullptr ? *generator : default_generator()), lock_(generator_.mutex_) {
    check(generator_.device_.is_cpu(), "Expected a 'cpu' device type for generator but found 'cuda'");
  }

  MersenneTwister& engine() { return generator_.engine_; }
  /// Normal numbers come in pairs, and the second waits here for the next call.
  std::optional<double>& spare_normal() { return generator_.spare_normal_; }

 private:
  Generator& generator_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace rush
