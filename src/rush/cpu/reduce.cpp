#include "rush/cpu/reduce.h"

#include <utility>

#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"

namespace rush::cpu {
namespace {

constexpr int64_t kTileBytes = 8192;     // The states that are in progress at once.
constexpr int64_t kGatherBytes = 16384;  // A block that has to be converted or packed.
// These bound how many additions follow one another before the pairwise tree takes over.
constexpr int64_t kRowLength = 2048;
constexpr int64_t kShortColumn = 16;  // Also the most streams that the prefetcher is asked to follow.
constexpr int64_t kLongColumn = 128;
constexpr int64_t kNarrowRow = 16;
constexpr int64_t kSmallBlock = 32;        // Elements that cost less than the calls around them.
constexpr int64_t kTaskSize = 2 * kGrain;  // An element is only loaded and added.
constexpr int64_t kEnoughTasks = 64;

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t at_least_one(int64_t a) { return a < 1 ? 1 : a; }
constexpr int64_t pieces(int64_t size, int64_t piece) { return size <= piece ? 1 : (size + piece - 1) / piece; }

struct Axis {
  int64_t size;
  int64_t stride;
  int64_t result_stride;

  /// Orders axes from the innermost. One that repeats its elements wraps around to the outermost.
  uint64_t depth() const { return static_cast<uint64_t>(stride) - 1; }
};

/// A stretch of a first axis, at one position of the other axes.
struct Piece {
  int64_t begin;
  int64_t size;
  int64_t offset;
  int64_t result_offset;
};

/// The kept or the reduced dimensions, cut into pieces along the first.
class Axes {
 public:
  void add(Axis axis) {
    axes_.push_back(axis);
    for (int64_t i = axes_.size() - 1; i > 0 && axes_[i].depth() < axes_[i - 1].depth(); --i) {
      std::swap(axes_[i], axes_[i - 1]);
    }
    count_ *= axis.size;
  }

  /// Joins neighbours that continue one another, and leaves at least one axis.
  void simplify() {
    if (axes_.empty()) axes_.push_back({1, 0, 0});
    for (int64_t i = axes_.size() - 1; i > 0; --i) {
      Axis& inner = axes_[i - 1];
      if (axes_[i].stride != inner.size * inner.stride) continue;
      if (axes_[i].result_stride != inner.size * inner.result_stride) continue;
      inner.size *= axes_[i].size;
      axes_.erase(i);
    }
  }

  void put_longest_first() {
    for (Axis& axis : axes_) {
      if (axis.size > first().size) std::swap(axis, axes_[0]);
    }
  }

  void cut(int64_t piece_size) {
    piece_size_ = smaller(piece_size, first().size);
    piece_count_ = pieces_per_line_ = pieces(first().size, piece_size);
    for (int64_t d = 1; d < axes_.size(); ++d) piece_count_ *= axes_[d].size;
  }

  const Axis& first() const { return axes_[0]; }
  int64_t count() const { return count_; }
  int64_t piece_size() const { return piece_size_; }
  int64_t piece_count() const { return piece_count_; }

  Piece piece(int64_t number) const {
    int64_t rest = number < pieces_per_line_ ? 0 : number / pieces_per_line_;
    const int64_t begin = (number - rest * pieces_per_line_) * piece_size_;
    Piece piece{begin, smaller(piece_size_, first().size - begin), begin * first().stride,
                begin * first().result_stride};
    for (int64_t d = 1; rest > 0; rest /= axes_[d++].size) {
      piece.offset += rest % axes_[d].size * axes_[d].stride;
      piece.result_offset += rest % axes_[d].size * axes_[d].result_stride;
    }
    return piece;
  }

 private:
  SmallVector<Axis, 4> axes_;
  int64_t count_ = 1;
  int64_t piece_size_ = 0;
  int64_t pieces_per_line_ = 0;
  int64_t piece_count_ = 0;
};

/// A tile is a piece of the kept axes, whose results are computed together. With a piece of the reduced axes it makes
/// a block.
class Reduction {
 public:
  [[gnu::noinline]] Reduction(const Tensor& input, uint64_t dims, const Reducer& reducer, double parameter)
      : data_(input.data<char>()), dtype_(input.dtype()), reducer_(reducer), parameter_(parameter) {
    const bool is_empty = input.numel() == 0;
    for (int64_t d = input.dim() - 1; d >= 0; --d) {
      const int64_t size = input.sizes()[d];
      if (size == 1) continue;
      const int64_t stride = is_empty ? 0 : input.strides()[d];
      if (((dims >> d) & 1U) != 0) {
        reduced_.add({size, stride, 0});
      } else {
        kept_.add({size, stride, kept_.count()});
      }
    }
    if (kept_.count() == 0) return;
    kept_.simplify();
    reduced_.simplify();
    choose_blocks();
  }

  void run(StateSink sink) const {
    if (kept_.count() == 0) return;
    const int64_t tiles = kept_.piece_count();
    const int64_t blocks = reduced_.piece_count();
    const int64_t tile_cost = kept_.piece_size() * reduced_.count();
    if (tile_cost >= 2 * kTaskSize) {
      const int64_t parts = smaller(smaller(blocks, tile_cost / kTaskSize), kEnoughTasks / tiles);
      if (parts > 1) return run_in_parts(parts, sink);
    }
    const int64_t grain = tiles == 1 ? 1 : at_least_one(kTaskSize / at_least_one(tile_cost));
    parallel_for(tiles, grain, [&](int64_t begin, int64_t end) {
      alignas(64) char states[kTileBytes];
      for (int64_t number = begin; number < end; ++number) {
        const Piece tile = kept_.piece(number);
        fold_blocks(states, tile, 0, blocks);
        sink(states, tile.size, tile.result_offset, kept_.first().result_stride);
      }
    });
  }

 private:
  const Axis& inner() const { return (by_rows_ ? reduced_ : kept_).first(); }
  const Axis& outer() const { return (by_rows_ ? kept_ : reduced_).first(); }
  bool is_gathered() const { return dtype_ != reducer_.dtype || (inner().stride != 1 && inner().size > 1); }
  bool has_even_steps() const { return outer().stride == inner().size * inner().stride; }

  void choose_blocks() {
    if (kept_.first().size * reduced_.first().size < kSmallBlock) {
      kept_.put_longest_first();
      reduced_.put_longest_first();
    }
    by_rows_ = kept_.first().size == 1 || reduced_.first().depth() < kept_.first().depth();
    // Gathering costs a call for each row, so those had better be the longer side.
    if (is_gathered() && !has_even_steps() && inner().size < 8 && outer().size > inner().size) by_rows_ = !by_rows_;
    if (reduced_.count() == 0) by_rows_ = true;
    is_gathered_ = is_gathered();

    const int64_t most_states = kTileBytes / reducer_.state_size / 16 * 16;
    const int64_t block_size = is_gathered_ ? kGatherBytes / itemsize(reducer_.dtype) : kTaskSize;
    if (by_rows_) {
      reduced_.cut(smaller(kRowLength, block_size));
      // Rows that take several blocks are read one at a time, from end to end.
      const int64_t length = at_least_one(reduced_.first().size);
      kept_.cut(length * most_states <= block_size ? most_states : at_least_one(block_size / length));
      if (length > reduced_.piece_size()) kept_.cut(1);
    } else {
      kept_.cut(smaller(most_states, block_size / kShortColumn));
      // Narrow rows make one stream between them, and a state of several numbers is slow to merge.
      const bool is_long = kept_.piece_size() <= kNarrowRow || reducer_.state_size > 8;
      reduced_.cut(is_long ? smaller(kLongColumn, block_size / kept_.piece_size()) : kShortColumn);
    }
  }

  /// With too few tiles to go round, threads also share each tile's blocks.
  void run_in_parts(int64_t parts, StateSink sink) const {
    const int64_t tiles = kept_.piece_count();
    const int64_t blocks = reduced_.piece_count();
    const int64_t part_bytes = pieces(kept_.piece_size() * reducer_.state_size, 64) * 64;
    const Scratch<char> partials(parts * tiles * part_bytes);
    const auto states = [&](int64_t part, int64_t tile) { return &partials[(part * tiles + tile) * part_bytes]; };
    const auto first_block = [&](int64_t part) { return blocks / parts * part + smaller(part, blocks % parts); };
    parallel_for(parts * tiles, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / tiles;
        fold_blocks(states(part, task % tiles), kept_.piece(task % tiles), first_block(part), first_block(part + 1));
      }
    });
    for (int64_t number = 0; number < tiles; ++number) {
      const Piece tile = kept_.piece(number);
      for (int64_t gap = 1; gap < parts; gap *= 2) {
        for (int64_t part = 0; part + gap < parts; part += 2 * gap) {
          reducer_.merge(states(part, number), states(part + gap, number), tile.size);
        }
      }
      sink(states(0, number), tile.size, tile.result_offset, kept_.first().result_stride);
    }
  }

  void fold_blocks(char* states, const Piece& tile, int64_t begin, int64_t end) const {
    if (end - begin <= 1) return fold_block(states, tile, reduced_.piece(begin));
    const int64_t middle = begin + (end - begin) / 2;
    fold_blocks(states, tile, begin, middle);
    merge_blocks(states, tile, middle, end);
  }

  // This and gather_and_fold() stay out of line, so that only the calls which need a buffer have it on the stack.
  [[gnu::noinline]] void merge_blocks(char* states, const Piece& tile, int64_t begin, int64_t end) const {
    alignas(64) char later[kTileBytes];
    fold_blocks(later, tile, begin, end);
    reducer_.merge(states, later, tile.size);
  }

  void fold_block(char* states, const Piece& tile, const Piece& stretch) const {
    const Block block{.data = data_ + (tile.offset + stretch.offset) * itemsize(dtype_),
                      .rows = by_rows_ ? tile.size : stretch.size,
                      .columns = by_rows_ ? stretch.size : tile.size,
                      .row_stride = outer().stride,
                      .first_index = stretch.begin,
                      .parameter = parameter_};
    if (is_gathered_) return gather_and_fold(states, block);
    fold(states, block);
  }

  [[gnu::noinline]] void gather_and_fold(char* states, Block block) const {
    alignas(64) char buffer[kGatherBytes];
    const int64_t width = itemsize(reducer_.dtype);
    const bool is_one_run = block.row_stride == block.columns * inner().stride;
    const int64_t runs = is_one_run ? 1 : block.rows;
    const int64_t length = is_one_run ? block.rows * block.columns : block.columns;
    for (int64_t run = 0; run < runs; ++run) {
      const char* source = static_cast<const char*>(block.data) + run * block.row_stride * itemsize(dtype_);
      convert(buffer + run * length * width, reducer_.dtype, width, source, dtype_, inner().stride * itemsize(dtype_),
              length);
    }
    block.data = buffer;
    block.row_stride = block.columns;
    fold(states, block);
  }

  void fold(char* states, const Block& block) const {
    (by_rows_ ? reducer_.fold_rows : reducer_.fold_columns)(states, block);
  }

  const char* data_;
  DType dtype_;
  const Reducer& reducer_;
  double parameter_;
  Axes kept_;
  Axes reduced_;
  bool by_rows_ = true;  // A block's rows lie along the reduced axis, rather than along the kept one.
  bool is_gathered_ = false;
};

/// Folds a small packed input as the one block that a Reduction would cut it into, without the cost of planning. False
/// unless it reduces the first few dimensions or the last few.
bool try_as_one_block(const Tensor& input, uint64_t dims, const Reducer& reducer, StateSink sink, double parameter) {
  if (input.numel() > kRowLength || input.numel() == 0 || !input.is_contiguous() || input.dtype() != reducer.dtype) {
    return false;
  }
  const IntSpan sizes = input.sizes();
  const auto is_reduced = [dims](int64_t d) { return ((dims >> d) & 1U) != 0; };
  int64_t d = sizes.size() - 1;
  const bool by_rows = d < 0 || is_reduced(d);
  int64_t columns = 1;
  int64_t rows = 1;
  for (; d >= 0 && is_reduced(d) == by_rows; --d) columns *= sizes[d];
  for (; d >= 0 && is_reduced(d) != by_rows; --d) rows *= sizes[d];
  const int64_t count = by_rows ? rows : columns;
  if (d >= 0 || columns == 1 || count * reducer.state_size > kTileBytes / 2) return false;
  if (!by_rows && (rows == 1 || rows > kShortColumn)) return false;
  alignas(64) char states[kTileBytes / 2];
  (by_rows ? reducer.fold_rows : reducer.fold_columns)(states, {input.data(), rows, columns, columns, 0, parameter});
  sink(states, count, 0, 1);
  return true;
}

}  // namespace

void reduce(const Tensor& input, uint64_t dims, const Reducer& reducer, StateSink sink, double parameter) {
  if (try_as_one_block(input, dims, reducer, sink, parameter)) return;
  Reduction(input, dims, reducer, parameter).run(sink);
}

FieldWriter::FieldWriter(const Tensor& out, const Reducer& reducer, DType field_dtype, size_t field_offset)
    : out_(out.defined() ? out.mutable_data<char>() : nullptr),
      out_dtype_(out.defined() ? out.dtype() : field_dtype),
      field_dtype_(field_dtype),
      state_size_(reducer.state_size),
      field_offset_(field_offset) {}

void FieldWriter::operator()(const void* states, int64_t count, int64_t first, int64_t step) const {
  if (out_ == nullptr) return;
  const int64_t width = itemsize(out_dtype_);
  convert(out_ + first * width, out_dtype_, (count == 1 ? 1 : step) * width,
          static_cast<const char*>(states) + field_offset_, field_dtype_, state_size_, count);
}

}  // namespace rush::cpu
