#include "rush/graph/checksum.h"

#include <bit>
#include <cstring>

namespace rush::ir {

uint64_t checksum(std::string_view bytes) {
  constexpr uint64_t kPrimes[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63,
                                  0x27D4EB2F165667C5};
  const uint64_t length = bytes.size();
  const auto take = [&](size_t count) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), count);
    bytes.remove_prefix(count);
    return word;
  };
  const auto mix = [&](uint64_t state, uint64_t word) { return std::rotl(state + word * kPrimes[1], 31) * kPrimes[0]; };
  uint64_t hash = kPrimes[4];
  if (length >= 32) {
    uint64_t a = kPrimes[0] + kPrimes[1];
    uint64_t b = kPrimes[1];
    uint64_t c = 0;
    uint64_t d = 0 - kPrimes[0];
    while (bytes.size() >= 32) {
      a = mix(a, take(8));
      b = mix(b, take(8));
      c = mix(c, take(8));
      d = mix(d, take(8));
    }
    hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
    for (const uint64_t lane : {a, b, c, d}) hash = (hash ^ mix(0, lane)) * kPrimes[0] + kPrimes[3];
  }
  hash += length;
  while (bytes.size() >= 8) hash = std::rotl(hash ^ mix(0, take(8)), 27) * kPrimes[0] + kPrimes[3];
  if (bytes.size() >= 4) hash = std::rotl(hash ^ take(4) * kPrimes[0], 23) * kPrimes[1] + kPrimes[2];
  while (!bytes.empty()) hash = std::rotl(hash ^ take(1) * kPrimes[4], 11) * kPrimes[0];
  hash = (hash ^ hash >> 33) * kPrimes[1];
  hash = (hash ^ hash >> 29) * kPrimes[2];
  return hash ^ hash >> 32;
}

}  // namespace rush::ir
