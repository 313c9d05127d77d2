#pragma once

// See Note [Sorting on the device].

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/sorting.h"
#include "rush/cuda/device/teams.cuh"

namespace rush::cuda {

inline uint64_t load_key(const KeyFormat& format, const char* elements, int64_t index) {
  uint64_t bits;
  if (format.itemsize == 4) {
    bits = reinterpret_cast<const uint32_t*>(elements)[index];
  } else if (format.itemsize == 8) {
    bits = reinterpret_cast<const uint64_t*>(elements)[index];
  } else if (format.itemsize == 2) {
    bits = reinterpret_cast<const uint16_t*>(elements)[index];
  } else {
    bits = format.is_bool ? elements[index] != 0 : reinterpret_cast<const uint8_t*>(elements)[index];
  }
  if (format.infinity == 0) return bits ^ format.sign ^ format.reversal;
  const uint64_t magnitude = bits & (format.sign - 1);
  if (magnitude > format.infinity) return (format.sign + format.infinity + 1) ^ format.reversal;
  return (bits == magnitude ? format.sign + magnitude : format.sign - magnitude) ^ format.reversal;
}

/// For elements of up to four bytes.
struct NarrowItem {
  uint64_t bits;

  static NarrowItem of(uint64_t key, uint64_t position) { return {key << 32 | position}; }
  static NarrowItem last() { return {~uint64_t{0}}; }
  int64_t position() const { return static_cast<uint32_t>(bits); }
  bool operator<(NarrowItem other) const { return bits < other.bits; }
};

struct alignas(16) WideItem {
  uint64_t key;
  uint64_t place;

  static WideItem of(uint64_t key, uint64_t position) { return {key, position}; }
  static WideItem last() { return {~uint64_t{0}, ~uint64_t{0}}; }
  int64_t position() const { return static_cast<int64_t>(place); }
  bool operator<(const WideItem& other) const { return key < other.key || (key == other.key && place < other.place); }
};

/// How many of the first `count` items of a merge come from run `a`.
template <class Index, class A, class B>
Index split_merge(A a, Index a_length, B b, Index b_length, Index count) {
  Index low = greater<Index>(count - b_length, 0);
  Index high = lesser(count, a_length);
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (b(count - 1 - middle) < a(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

template <class Item>
class Tile {
 public:
  /// A gap after each thread's items puts those of adjacent threads in different banks.
  Item& operator[](int slot) { return items_[slot + slot / kItemsPerThread]; }

  /// Merges the runs [begin, middle) and [middle, end), of which this thread's slots are a part.
  void merge(int begin, int middle, int end) {
    const int before = static_cast<int>(threadIdx.x) * kItemsPerThread - begin;
    const int from_first = split_merge<int>([&](int i) { return (*this)[begin + i]; }, middle - begin,
                                            [&](int i) { return (*this)[middle + i]; }, end - middle, before);
    int first = begin + from_first;
    int second = middle + before - from_first;
    Item a = first < middle ? (*this)[first] : Item::last();
    Item b = second < end ? (*this)[second] : Item::last();
    Item merged[kItemsPerThread];
#pragma unroll
    for (Item& item : merged) {
      if (b < a) {
        item = b;
        b = ++second < end ? (*this)[second] : Item::last();
      } else {
        item = a;
        a = ++first < middle ? (*this)[first] : Item::last();
      }
    }
    __syncthreads();
    put(merged);
  }

  /// Sorts this thread's own slots, by odd-even transposition.
  void sort_own() {
    Item items[kItemsPerThread];
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) items[i] = (*this)[static_cast<int>(threadIdx.x) * kItemsPerThread + i];
#pragma unroll
    for (int round = 0; round < kItemsPerThread; ++round) {
#pragma unroll
      for (int i = round % 2; i + 1 < kItemsPerThread; i += 2) {
        if (items[i + 1] < items[i]) items[i] = std::exchange(items[i + 1], items[i]);
      }
    }
    put(items);
  }

 private:
  void put(const Item (&items)[kItemsPerThread]) {
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) (*this)[static_cast<int>(threadIdx.x) * kItemsPerThread + i] = items[i];
    __syncthreads();
  }

  Item items_[kSortTile + kSortThreads];
};

/// The offset of a row's element in [outer, length, inner].
inline int64_t element_offset(const Divisor& inner, int64_t length, int64_t row, int64_t position) {
  const int64_t outer = inner.divide(row);
  return (outer * (length - 1) + position) * inner.value + row;
}

/// The value is fetched anew, because its key forgets the sign of a zero.
inline void store_result(const SortArguments& arguments, int64_t row, int64_t rank, int64_t position) {
  if (rank >= arguments.wanted) return;
  const int itemsize = arguments.format.itemsize;
  const int64_t at = element_offset(arguments.inner, arguments.wanted, row, rank);
  arguments.indices[at] = position;
  copy_word(arguments.values + at * itemsize,
            arguments.elements + element_offset(arguments.inner, arguments.length, row, position) * itemsize, itemsize);
}

/// A block takes one tile of a long row, or several short rows, each padded to a power of two.
template <class Item>
__global__ void __launch_bounds__(kSortThreads) sort_tiles(const __grid_constant__ SortArguments arguments) {
  __shared__ Tile<Item> tile;
  const auto run = static_cast<int>(arguments.run);
  const int run_bits = 31 - __clz(run);
  const auto run_of = [&](int slot) { return (static_cast<int64_t>(blockIdx.x) * kSortTile + slot) >> run_bits; };
  for (int slot = static_cast<int>(threadIdx.x); slot < kSortTile; slot += kSortThreads) {
    const int64_t row = arguments.tiles.divide(run_of(slot));
    const int64_t position = (run_of(slot) - row * arguments.tiles.value) * run + (slot & (run - 1));
    if (row >= arguments.rows || position >= arguments.source_length) {
      tile[slot] = Item::last();
    } else if (arguments.source != nullptr) {
      tile[slot] = static_cast<const Item*>(arguments.source)[row * arguments.source_length + position];
    } else {
      const int64_t at = element_offset(arguments.inner, arguments.length, row, position);
      tile[slot] = Item::of(load_key(arguments.format, arguments.elements, at), position);
    }
  }
  __syncthreads();
  tile.sort_own();
#pragma unroll 1
  for (int sorted = kItemsPerThread; sorted < run; sorted *= 2) {
    const int begin = static_cast<int>(threadIdx.x) * kItemsPerThread & ~(2 * sorted - 1);
    tile.merge(begin, begin + sorted, begin + 2 * sorted);
  }
  for (int slot = static_cast<int>(threadIdx.x); slot < kSortTile; slot += kSortThreads) {
    const int rank = slot & (run - 1);
    if (rank >= arguments.kept || run_of(slot) >= arguments.rows * arguments.tiles.value) continue;
    if (arguments.target != nullptr) {
      static_cast<Item*>(arguments.target)[run_of(slot) * arguments.kept + rank] = tile[slot];
    } else {
      store_result(arguments, run_of(slot), rank, tile[slot].position());
    }
  }
}

/// A block makes one tile of the merge of two runs. Rows, runs and `kept` are all whole numbers of tiles.
template <class Item>
__global__ void __launch_bounds__(kSortThreads) merge_runs(const __grid_constant__ SortArguments arguments) {
  __shared__ Tile<Item> tile;
  __shared__ int64_t splits[2];
  const int64_t row = arguments.tiles.divide(blockIdx.x);
  const int64_t start = (blockIdx.x - row * arguments.tiles.value) * kSortTile;
  const int64_t before = start & (2 * arguments.run - 1);
  if (before >= arguments.kept) return;
  const int64_t left = arguments.source_length - (start - before);
  const int64_t most = lesser(arguments.run, arguments.kept);
  const Item* a = static_cast<const Item*>(arguments.source) + row * arguments.source_length + (start - before);
  const Item* b = a + lesser(arguments.run, left);
  if (threadIdx.x < 2) {
    splits[threadIdx.x] =
        split_merge<int64_t>([&](int64_t i) { return a[i]; }, lesser(left, most), [&](int64_t i) { return b[i]; },
                             lesser(left - (b - a), most), before + threadIdx.x * kSortTile);
  }
  __syncthreads();
  const auto from_a = static_cast<int>(splits[1] - splits[0]);
  for (int slot = static_cast<int>(threadIdx.x); slot < kSortTile; slot += kSortThreads) {
    tile[slot] = slot < from_a ? a[splits[0] + slot] : b[before - splits[0] + slot - from_a];
  }
  __syncthreads();
  tile.merge(0, from_a, kSortTile);
  for (int slot = static_cast<int>(threadIdx.x); slot < kSortTile; slot += kSortThreads) {
    if (arguments.target != nullptr) {
      static_cast<Item*>(arguments.target)[row * arguments.source_length + start + slot] = tile[slot];
    } else {
      store_result(arguments, row, start + slot, tile[slot].position());
    }
  }
}

__global__ void search_sorted(const __grid_constant__ SearchArguments arguments) {
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const uint64_t key = load_key(arguments.format, arguments.values, i);
    const int64_t first = arguments.values_per_row.divide(i) * arguments.length;
    int64_t low = 0;
    for (int64_t high = arguments.length; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      const uint64_t other = load_key(arguments.format, arguments.sequences, first + middle);
      if (other < key || (other == key && arguments.counts_equals)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (arguments.is_narrow) {
      static_cast<int32_t*>(arguments.places)[i] = static_cast<int32_t>(low);
    } else {
      static_cast<int64_t*>(arguments.places)[i] = low;
    }
  }
}

}  // namespace rush::cuda
