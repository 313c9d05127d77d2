#include "rush/cpu/ordering.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "rush/core/memory.h"
#include "rush/core/unaligned.h"
#include "rush/cpu/convert.h"

namespace rush::cpu {
namespace {

/// Up to this length, comparing every pair without a branch costs less than the tables of a radix sort.
constexpr int64_t kMaxRanked = 112;
/// Up to this many of a row's first elements are found by insertion.
constexpr int64_t kMaxInserted = 8;
/// From this length, three passes over larger tables beat four.
constexpr int64_t kMinForWideDigits = 4096;

uint64_t infinity_bits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x7c00;
    case DType::BFloat16: return 0x7f80;
    case DType::Float32: return 0x7f800000;
    default: return 0x7ff0000000000000;
  }
}

uint64_t sign_bit(DType dtype) { return uint64_t{1} << (8 * itemsize(dtype) - 1); }

SortKey float_key(uint64_t bits, uint64_t sign, uint64_t infinity) {
  const uint64_t magnitude = bits & (sign - 1);
  const uint64_t negate = -static_cast<uint64_t>(bits >= sign);
  return magnitude > infinity ? sign + infinity + 1 : sign + ((magnitude ^ negate) - negate);
}

template <class Bits>
void load_keys_of(Row row, SortKey flip, SortKey* keys) {
  constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(Bits) - 1);
  const auto bits = [&](int64_t i) {
    Bits value;
    std::memcpy(&value, row.data + i * row.stride, sizeof(Bits));
    return value;
  };
  if (sizeof(Bits) > 1 && is_floating(row.dtype)) {
    const uint64_t infinity = infinity_bits(row.dtype);
    for (int64_t i = 0; i < row.count; ++i) keys[i] = float_key(bits(i), kSign, infinity) ^ flip;
  } else {
    if (traits(row.dtype).is_signed) flip ^= kSign;
    for (int64_t i = 0; i < row.count; ++i) keys[i] = bits(i) ^ flip;
  }
}

struct KeyRange {
  void include(SortKey key) {
    low = std::min(low, key);
    high = std::max(high, key);
  }
  int bits() const { return static_cast<int>(std::bit_width(high - low)); }

  SortKey low = UINT64_MAX;
  SortKey high = 0;
};

/// Sorts a few words by their upper halves, into `spare`. A word's place is the number of smaller ones.
uint64_t* rank_sort(const uint64_t* words, int64_t count, uint64_t* spare) {
  using Ints = int32_t __attribute__((vector_size(16)));
  const auto key_of = [](uint64_t word) { return static_cast<int32_t>((word >> 32) ^ 0x80000000); };
  uint8_t ties[kMaxRanked] = {};
  alignas(Ints) int32_t keys[kMaxRanked + 8];
  for (int64_t i = 0; i < count; ++i) keys[i] = key_of(words[i]);
  std::fill_n(keys + count, 8, 0);
  for (int64_t first = 0; first < count; first += 8) {
    Ints own[2];
    std::memcpy(own, keys + first, sizeof(own));
    Ints ranks[2] = {};
    for (int64_t j = 0; j < count; ++j) {
      ranks[0] -= own[0] > keys[j];
      ranks[1] -= own[1] > keys[j];
    }
    int32_t places[8];
    std::memcpy(places, ranks, sizeof(places));
    for (int64_t i = 0; i < 8 && first + i < count; ++i) spare[places[i] + ties[places[i]]++] = words[first + i];
  }
  return spare;
}

/// Sorts words by their upper halves, lowest digit first. Returns whichever of the two buffers holds the result.
template <int kDigitBits>
uint64_t* radix_sort(uint64_t* words, int64_t count, uint64_t* spare) {
  constexpr int kPasses = (32 + kDigitBits - 1) / kDigitBits;
  constexpr uint64_t kDigits = 1 << kDigitBits;
  uint32_t counts[kPasses][kDigits] = {};
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = words[i] >> 32;
#pragma GCC unroll 4
    for (int pass = 0; pass < kPasses; ++pass) ++counts[pass][(key >> (pass * kDigitBits)) % kDigits];
  }
#pragma GCC unroll 4
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto digit = [pass](uint64_t word) { return (word >> (32 + pass * kDigitBits)) % kDigits; };
    auto& next = counts[pass];
    if (next[digit(words[0])] == count) continue;
    uint32_t total = 0;
    for (uint32_t& slot : next) total += std::exchange(slot, total);
    for (int64_t i = 0; i < count; ++i) spare[next[digit(words[i])]++] = words[i];
    std::swap(words, spare);
  }
  return words;
}

struct RankedKey {
  SortKey key;
  int64_t ties_before;
};

/// Each round keeps the keys that share a leading digit with the one at `rank`.
RankedKey key_of_rank(const SortKey* keys, int64_t count, int64_t rank, SortKey* spare) {
  constexpr int kMaxDigitBits = 11;
  while (true) {
    KeyRange range;
    for (int64_t i = 0; i < count; ++i) range.include(keys[i]);
    if (range.low == range.high) return {range.low, rank};
    const int digit_bits = std::min(static_cast<int>(std::bit_width(static_cast<uint64_t>(count))), kMaxDigitBits);
    const int shift = std::max(range.bits() - digit_bits, 0);
    uint32_t counts[1 << kMaxDigitBits];
    std::fill_n(counts, 1 << digit_bits, 0);
    for (int64_t i = 0; i < count; ++i) ++counts[(keys[i] - range.low) >> shift];
    uint64_t digit = 0;
    while (rank >= counts[digit]) rank -= counts[digit++];
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const SortKey key = keys[i];
      spare[kept] = key;
      kept += (key - range.low) >> shift == digit ? 1 : 0;
    }
    keys = spare;
    count = kept;
  }
}

/// The positions that sorting would put first, in their own order.
void select_first(const SortKey* keys, int64_t count, int64_t k, int64_t* positions, SortKey* spare) {
  if (k == 1) {
    *positions = std::min_element(keys, keys + count) - keys;
    return;
  }
  auto [last, ties_left] = key_of_rank(keys, count, k - 1, spare);
  for (int64_t i = 0, found = 0; found < k; ++i) {
    positions[found] = i;
    found += keys[i] < last ? 1 : 0;
    if (keys[i] == last && ties_left-- >= 0) ++found;
  }
}

/// The first `k` positions in sorted order. Most keys only meet the last of those that lead so far.
void insert_first(const SortKey* keys, int64_t count, int64_t k, int64_t* positions) {
  SortKey leaders[kMaxInserted];
  const auto insert = [&](int64_t i, int64_t place) {
    for (; place > 0 && keys[i] < leaders[place - 1]; --place) {
      leaders[place] = leaders[place - 1];
      positions[place] = positions[place - 1];
    }
    leaders[place] = keys[i];
    positions[place] = i;
  };
  for (int64_t i = 0; i < k; ++i) insert(i, i);
  for (int64_t i = k; i < count; ++i) {
    if (keys[i] < leaders[k - 1]) insert(i, k - 1);
  }
}

/// The first key of a block of packed floats, whose length is a multiple of 16.
template <bool kDescending>
SortKey first_float_key(const float* block, int64_t count) {
  using Floats = float __attribute__((vector_size(16)));
  const auto first = [](auto a, auto b) {
    if constexpr (kDescending) {
      return a > b ? a : b;
    } else {
      return a < b ? a : b;
    }
  };
  auto best = load_unaligned<Floats>(block);
  decltype(best == best) is_nan = {};
  for (int64_t i = 0; i < count; i += 16) {
    const auto a = load_unaligned<Floats>(block + i);
    const auto b = load_unaligned<Floats>(block + i + 4);
    const auto c = load_unaligned<Floats>(block + i + 8);
    const auto d = load_unaligned<Floats>(block + i + 12);
    best = first(best, first(first(a, b), first(c, d)));
    is_nan |= (a != a) | (b != b) | (c != c) | (d != d);  // NOLINT(misc-redundant-expression)
  }
  const auto key_of = [](float value) {
    const SortKey key = float_key(std::bit_cast<uint32_t>(value), 0x80000000, infinity_bits(DType::Float32));
    return kDescending ? ~key : key;
  };
  const auto halves = __builtin_bit_cast(unsigned __int128, is_nan);
  if (halves == 0) return key_of(first(first(best[0], best[1]), first(best[2], best[3])));
  KeyRange range;
  for (int64_t i = 0; i < count; ++i) range.include(key_of(block[i]));
  return range.low;
}

}  // namespace

void load_keys(const Row& row, bool descending, SortKey* keys) {
  const SortKey flip = descending ? UINT64_MAX : 0;
  switch (itemsize(row.dtype)) {
    case 1: return load_keys_of<uint8_t>(row, flip, keys);
    case 2: return load_keys_of<uint16_t>(row, flip, keys);
    case 4: return load_keys_of<uint32_t>(row, flip, keys);
    default: return load_keys_of<uint64_t>(row, flip, keys);
  }
}

NanTest::NanTest(DType dtype)
    : last_number_(is_floating(dtype) ? sign_bit(dtype) + infinity_bits(dtype) : UINT64_MAX) {}

void sort_positions(const SortKey* keys, int64_t* positions, int64_t count, SortKey* spare) {
  if (count < 2) return;
  KeyRange range;
  for (int64_t i = 0; i < count; ++i) range.include(keys[positions[i]]);
  if (range.low == range.high) return;

  // A word is the 32 leading bits in which keys differ, above a position.
  const int shift = std::max(range.bits() - 32, 0);
  const auto leading_bits = [&](int64_t i) { return (keys[positions[i]] - range.low) >> shift; };
  auto* words = reinterpret_cast<uint64_t*>(positions);
  for (int64_t i = 0; i < count; ++i) words[i] |= leading_bits(i) << 32;
  const uint64_t* sorted = count <= kMaxRanked         ? rank_sort(words, count, spare)
                           : count < kMinForWideDigits ? radix_sort<8>(words, count, spare)
                                                       : radix_sort<11>(words, count, spare);
  if (shift == 0) {
    for (int64_t i = 0; i < count; ++i) words[i] = sorted[i] & UINT32_MAX;
    return;
  }
  // Keys that share those bits differ in at most 32 others, so this recurses once.
  if (sorted != words) std::copy_n(sorted, count, words);
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    const uint64_t shared = words[begin] >> 32;
    for (; end < count && words[end] >> 32 == shared; ++end) words[end] &= UINT32_MAX;
    if (end - begin > 1) sort_positions(keys, positions + begin, end - begin, spare);
  }
}

int64_t position_of_rank(const SortKey* keys, int64_t count, int64_t rank, SortKey* spare) {
  if (count <= kMaxRanked / 2) {
    int64_t order[kMaxRanked / 2];
    for (int64_t i = 0; i < count; ++i) order[i] = i;
    sort_positions(keys, order, count, spare);
    return order[rank];
  }
  auto [key, ties_before] = key_of_rank(keys, count, rank, spare);
  int64_t position = 0;
  while (keys[position] != key || ties_before-- > 0) ++position;
  return position;
}

RowSorter::RowSorter(int64_t count, int64_t k, bool descending) : k_(k), descending_(descending) {
  int64_t capacity = count;
  if (count >= 64 * k) {
    // This balances the number of blocks against the number of elements in k of them.
    block_ = std::max<int64_t>(16, int64_t{1} << (std::bit_width(static_cast<uint64_t>(count / k)) / 2));
    capacity = std::max(count / block_ + 1, k * block_);
  }
  nbytes_ = (3 * capacity + (block_ > 0 ? k : 0)) * static_cast<int64_t>(sizeof(SortKey));
  keys_ = static_cast<SortKey*>(allocate(nbytes_));
  spare_ = keys_ + capacity;
  positions_ = reinterpret_cast<int64_t*>(spare_ + capacity);
  blocks_ = positions_ + capacity;
}

RowSorter::~RowSorter() { deallocate(keys_, nbytes_); }

const int64_t* RowSorter::first_positions(const Row& row) {
  if (block_ == 0) {
    load_keys(row, descending_, keys_);
    sort_first(row.count);
    return positions_;
  }
  if (!is_half(row.dtype) && (row.dtype != DType::Float32 || row.stride == sizeof(float))) {
    return first_positions_by_blocks(row);
  }
  const Scratch<float> floats(row.count);
  convert(floats.data(), DType::Float32, sizeof(float), row.data, row.dtype, row.stride, row.count);
  return first_positions_by_blocks(
      {reinterpret_cast<const char*>(floats.data()), sizeof(float), row.count, DType::Float32});
}

void RowSorter::sort_first(int64_t count) {
  if (k_ <= kMaxInserted && 3 * k_ <= count) return insert_first(keys_, count, k_, positions_);
  if (2 * k_ <= count && count > kMaxRanked / 2) {
    select_first(keys_, count, k_, positions_, spare_);
    count = k_;
  } else {
    for (int64_t i = 0; i < count; ++i) positions_[i] = i;
  }
  sort_positions(keys_, positions_, count, spare_);
}

/// The first k elements lie in the k blocks whose own first elements come first. So most of the row is only read
/// once, by a vectorised maximum, and no order of the input is slower than another.
const int64_t* RowSorter::first_positions_by_blocks(Row row) {
  const int64_t block_count = (row.count + block_ - 1) / block_;
  const auto block_at = [&](int64_t b) { return row.part(b * block_, std::min(block_, row.count - b * block_)); };
  for (int64_t b = 0; b < block_count; ++b) {
    const Row block = block_at(b);
    if (row.dtype == DType::Float32 && block.count == block_) {
      const auto* floats = reinterpret_cast<const float*>(block.data);
      keys_[b] = descending_ ? first_float_key<true>(floats, block_) : first_float_key<false>(floats, block_);
    } else {
      load_keys(block, descending_, spare_);
      KeyRange range;
      for (int64_t i = 0; i < block.count; ++i) range.include(spare_[i]);
      keys_[b] = range.low;
    }
  }
  select_first(keys_, block_count, k_, blocks_, spare_);

  int64_t candidates = 0;
  for (int64_t i = 0; i < k_; ++i) {
    const Row block = block_at(blocks_[i]);
    load_keys(block, descending_, keys_ + candidates);
    candidates += block.count;
  }
  sort_first(candidates);
  for (int64_t i = 0; i < k_; ++i) positions_[i] = blocks_[positions_[i] / block_] * block_ + positions_[i] % block_;
  return positions_;
}

}  // namespace rush::cpu
