#pragma once

#include <cstdint>

namespace rush::cuda {

/// One launch's share of a generator, from draw_philox(). Within it, each `sequence` and `step` names four words.
struct Philox {
  uint64_t seed;
  uint64_t first_step;
  /// In a CUDA graph: the seed, and a number to add to `first_step`, which each replay sets. Otherwise null.
  const uint64_t* replay;

#ifdef __CUDACC_RTC__
  struct Words {
    uint32_t of[4];
  };

  /// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
  Words draw(uint64_t sequence, uint64_t step = 0) const {
    const uint64_t key = replay != nullptr ? replay[0] : seed;
    step += first_step + (replay != nullptr ? replay[1] : 0);
    auto key_low = static_cast<uint32_t>(key);
    auto key_high = static_cast<uint32_t>(key >> 32);
    Words words = {{static_cast<uint32_t>(step), static_cast<uint32_t>(step >> 32), static_cast<uint32_t>(sequence),
                    static_cast<uint32_t>(sequence >> 32)}};
#pragma unroll
    for (int round = 0; round < 10; ++round, key_low += 0x9e3779b9U, key_high += 0xbb67ae85U) {
      const uint64_t first = uint64_t{0xd2511f53U} * words.of[0];
      const uint64_t second = uint64_t{0xcd9e8d57U} * words.of[2];
      words = {{static_cast<uint32_t>(second >> 32) ^ words.of[1] ^ key_low, static_cast<uint32_t>(second),
                static_cast<uint32_t>(first >> 32) ^ words.of[3] ^ key_high, static_cast<uint32_t>(first)}};
    }
    return words;
  }

  /// In [0, 1).
  static float uniform(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }
  static double uniform(uint32_t high, uint32_t low) {
    return static_cast<double>((uint64_t{high} << 21) | (low >> 11)) * 0x1p-53;
  }
#endif
};

}  // namespace rush::cuda
