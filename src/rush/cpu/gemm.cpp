#include "rush/cpu/gemm.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

#include "rush/core/memory.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/gemm_kernels.h"
#include "rush/cpu/parallel.h"

// Note [The order of a product's sums]
// The method, and every cut along k, follow from the shapes and strides alone. Only cuts along m and n look at the
// threads or the caches, and they do not change the arithmetic of any element.

// Note [Packed factors]
// pack_factor() cuts k into the blocks that a product would use. Each block holds all the panels, one after another and
// at their full width, so whichever columns a thread takes, it reads one unbroken run of memory.

namespace rush::cpu {
namespace {

constexpr int64_t kBlockDepth = 512;
constexpr int64_t kThinBlockDepth = 4096;
constexpr int64_t kMostThinSums = 8192;
constexpr int64_t kMostTaskRows = 1536;
constexpr int64_t kShortTaskRows = 96;
constexpr int64_t kMostTaskColumns = 1024;
// In multiply-adds: about two microseconds.
constexpr int64_t kWorkPerThread = 80'000;
// Packing an element, or just waiting for it, takes as long as using it for this many rows.
constexpr int64_t kRowsPerRead = 12;

const GemmKernels& kernels_for(DType dtype) { return RUSH_WITH_ACTIVE_ISA(gemm_kernels(dtype)); }

/// See Note [Pairs of bfloat16].
const PairKernels* pairs_for(DType dtype) {
  return dtype == DType::BFloat16 ? RUSH_WITH_ACTIVE_ISA(pair_kernels()) : nullptr;
}

DType result_dtype(const Gemm& product) { return product.wide_result ? compute_dtype(product.dtype) : product.dtype; }

/// Leaves the rest of the second-level cache to the next block of b, and to the rows of a and c that pass through.
int64_t packed_block_bytes() {
  static const int64_t bytes = [] {
    int64_t cache = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    cache = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::clamp<int64_t>(cache / 4, 256 << 10, 512 << 10);
  }();
  return bytes;
}

template <class Pointer>
StridedMatrix<Pointer> starting_at(StridedMatrix<Pointer> matrix, DType dtype, int64_t batch, int64_t row,
                                   int64_t column) {
  using Bytes = std::conditional_t<std::is_same_v<Pointer, void*>, char*, const char*>;
  const int64_t offset = batch * matrix.batch_stride + row * matrix.row_stride + column * matrix.column_stride;
  if (matrix.data != nullptr) matrix.data = static_cast<Bytes>(matrix.data) + offset * itemsize(dtype);
  return matrix;
}

InputMatrix as_input(const OutputMatrix& matrix) {
  return {matrix.data, matrix.row_stride, matrix.column_stride, matrix.batch_stride};
}

/// The same product as c^T = b^T @ a^T.
void transpose(Gemm& product) {
  std::swap(product.m, product.n);
  product.a = std::exchange(product.b, product.a.transposed()).transposed();
  product.c = product.c.transposed();
  product.addend = product.addend.transposed();
}

bool has_plain_factors(const Gemm& product) {
  return product.a_source == nullptr && product.b_source == nullptr && !product.b_is_packed;
}

int64_t packed_block_depth(int64_t k, const PairKernels* pairs) {
  return std::min(even_piece(k, pairs != nullptr ? 2 * kBlockDepth : kBlockDepth, 16), k);
}

/// Tells the epilogue, if there is one, of whole products.
void announce_batches(const Gemm& product, int64_t first, int64_t end) {
  if (product.epilogue != nullptr) (*product.epilogue)(first* product.m, (end - first) * product.m, 0, product.n);
}

enum class Method : uint8_t {
  Packed,       // Copies b block by block into the order in which the register tiles read it.
  DotProducts,  // Few rows, and b's columns are packed: x @ w.T
  ScaledRows,   // Few rows, and b's rows are packed: x @ w
};

/// A rectangle of one batch's result, and a range of k.
struct Task {
  int64_t batch;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int64_t slice;
  int64_t first;
  int64_t end;

  int64_t depth() const { return end - first; }
};

class Multiplication {
 public:
  Multiplication(const Gemm& product, bool is_transposed)
      : product_(product),
        is_transposed_(is_transposed),
        kernels_(kernels_for(product.dtype)),
        wide_(compute_dtype(product.dtype)),
        method_(choose_method()),
        pairs_(method_ == Method::Packed && product.b_source == nullptr ? pairs_for(product.dtype) : nullptr) {
    cut_depth();
    cut_result();
  }

  void run() {
    const int64_t tasks = product_.batches * slices_ * tasks_across_ * tasks_down_;
    if (slices_ == 1) return run_tasks(tasks);

    const int64_t row_stride = round_up(product_.n, kernels_.panel_width);
    const int64_t slice_stride = product_.m * row_stride;
    const Scratch<char> memory(product_.batches * slices_ * slice_stride * itemsize(wide_));
    slice_sums_ = {memory.data(), row_stride, 1, slice_stride};
    run_tasks(tasks);
    parallel_for(product_.batches, grain_for(slices_ * slice_stride), [&](int64_t begin, int64_t end) {
      for (int64_t batch = begin; batch < end; ++batch) {
        finish({.batch = batch, .rows = product_.m, .columns = product_.n},
               starting_at(slice_sums_, wide_, batch * slices_, 0, 0), slices_);
      }
    });
  }

 private:
  Method choose_method() const {
    const int64_t m = product_.m;
    const int64_t n = product_.n;
    const int64_t k = product_.k;
    if (!has_plain_factors(product_) || m > 32) return Method::Packed;
    const bool has_packed_rows = product_.b.column_stride == 1 && n > 1;
    // Each dot product ends by adding up a vector's lanes, which only a long one pays for.
    if (product_.b.row_stride == 1 && !has_packed_rows && k >= (2 * m - 1) * kernels_.lanes) return Method::DotProducts;
    if (has_packed_rows && (m <= 2 || (m <= 16 && n >= 4 * kernels_.panel_width && n * k > 32768)))
      return Method::ScaledRows;
    return Method::Packed;
  }

  // A small result gives threads little to share, and a long k rounds many times. Slices of k, which are summed
  // apart and then added up, help with both. They also let ScaledRows give each thread one unbroken run of memory.
  void cut_depth() {
    const int64_t least = method_ == Method::ScaledRows    ? std::max<int64_t>(96 * product_.m, 32768 / product_.n)
                          : method_ == Method::DotProducts ? 4 * kThinBlockDepth
                                                           : (product_.m * product_.n <= 4096 ? 2 : 16) * kBlockDepth;
    slice_depth_ = product_.k;
    if (product_.k < 2 * least || product_.b_is_packed) return;
    constexpr int64_t kMostSliceSums = 1 << 17;
    const int64_t sums = product_.batches * product_.m * round_up(product_.n, kernels_.panel_width);
    const int64_t slices = std::bit_floor<uint64_t>(std::clamp<int64_t>(kMostSliceSums / sums, 1, product_.k / least));
    slice_depth_ = round_up(divide_up(product_.k, std::min<int64_t>(slices, 256)), 16);
    slices_ = divide_up(product_.k, slice_depth_);
  }

  void cut_result() {
    const int64_t m = product_.m;
    const int64_t n = product_.n;
    const int64_t k = product_.k;
    const bool packs = method_ == Method::Packed;
    const int64_t unit = kernels_.panel_width;
    block_depth_ = packs ? packed_block_depth(slice_depth_, pairs_)
                         : std::min(even_piece(slice_depth_, kThinBlockDepth, 16), slice_depth_);
    const int64_t most_columns =
        packs ? packed_block_bytes() / (std::max<int64_t>(steps(block_depth_), 64) * itemsize(wide_))
              : kMostThinSums / m;
    const int64_t most_panels = std::max<int64_t>(most_columns / unit, 1);
    // Narrow tasks are shared out most evenly, but a copy of a should serve several blocks of b.
    const bool copies_a = packs && !reads_a_in_place();
    task_columns_ = even_piece(n, copies_a ? kMostTaskColumns : most_panels * unit, unit);
    // A packed b that stays in the cache costs nothing to go through again, so short tasks can keep their sums there.
    const bool b_stays = reads_b_in_place() && k * n * itemsize(wide_) <= packed_block_bytes();
    const int64_t most_rows = b_stays ? kShortTaskRows : copies_a ? kMostTaskRows / 2 : kMostTaskRows;
    task_rows_ = std::min(even_piece(m, most_rows, kTileRows), m);

    const double work = static_cast<double>(product_.batches * n) * static_cast<double>(k) *
                        (static_cast<double>(m) + kRowsPerRead / 2.0);
    is_long_ = work >= 2 * kWorkPerThread;
    if (is_long_) share_between(static_cast<int64_t>(std::min<double>(available_threads(), work / kWorkPerThread)));
    block_columns_ = even_piece(task_columns_, most_panels * unit, unit);
    tasks_down_ = divide_up(m, task_rows_);
    tasks_across_ = divide_up(n, task_columns_);
  }

  /// Shrinks the blocks so that the threads finish soonest. More rows of blocks read b more often, and more columns a.
  void share_between(int64_t threads) {
    const int64_t unit = kernels_.panel_width;
    const int64_t layers = product_.batches * slices_;
    const int64_t fewest_down = divide_up(product_.m, task_rows_);
    const int64_t fewest_across = divide_up(product_.n, task_columns_);
    int64_t best_time = INT64_MAX;
    for (int64_t down = fewest_down; down < fewest_down + (method_ == Method::Packed ? threads : 1); ++down) {
      const int64_t rows = std::min(round_up(divide_up(product_.m, down), kTileRows), product_.m);
      const int64_t stacked = layers * divide_up(product_.m, rows);
      for (const int64_t across : {fewest_across, round_up(fewest_across, threads / std::gcd(threads, stacked))}) {
        const int64_t columns = round_up(divide_up(product_.n, across), unit);
        const int64_t rounds = divide_up(stacked * divide_up(product_.n, columns), threads);
        const int64_t time =
            rounds * (rows + kRowsPerRead) * (columns + (reads_a_in_place() ? kRowsPerRead / 2 : 2 * kRowsPerRead));
        if (time >= best_time) continue;
        best_time = time;
        task_rows_ = rows;
        task_columns_ = columns;
      }
    }
  }

  Task task_at(int64_t index) const {
    const auto take = [&index](int64_t count) { return count == 1 ? 0 : std::exchange(index, index / count) % count; };
    Task task{};
    task.column = take(tasks_across_) * task_columns_;
    task.row = take(tasks_down_) * task_rows_;
    task.slice = take(slices_);
    task.batch = index;
    task.rows = std::min(task_rows_, product_.m - task.row);
    task.columns = std::min(task_columns_, product_.n - task.column);
    task.first = task.slice * slice_depth_;
    task.end = std::min(task.first + slice_depth_, product_.k);
    return task;
  }

  /// One thread's working memory.
  struct Buffers {
    char* a;
    char* b;
    char* sums;
  };

  void run_tasks(int64_t tasks) const {
    const bool packs = method_ == Method::Packed;
    const auto bytes = [&](int64_t count) { return round_up(count * itemsize(wide_), 64); };
    int64_t a_bytes = reads_a_in_place() ? 0 : bytes(task_rows_ * packed_a_stride());
    if (const RowSource* source = product_.a_source) {
      a_bytes = round_up(task_rows_ * (block_depth_ / source->run_length + 2) * int64_t{sizeof(void*)}, 64);
    }
    const int64_t b_bytes = packs && !reads_b_in_place() ? bytes(steps(block_depth_) * block_columns_) : 0;
    const int64_t sums_bytes = slices_ > 1 || sums_in_place() ? 0 : bytes(task_rows_ * sums_stride());
    parallel_for(tasks, is_long_ ? 1 : tasks, [&](int64_t begin, int64_t end) {
      const Scratch<char> memory(a_bytes + b_bytes + sums_bytes);
      const Buffers buffers{memory.data(), memory.data() + a_bytes, memory.data() + a_bytes + b_bytes};
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        const OutputMatrix sums = sums_for(task, buffers);
        if (packs) {
          run_packed(task, index + 1 < tasks ? task_at(index + 1) : Task{}, buffers, sums);
        } else {
          run_thin(task, buffers, sums);
        }
        if (slices_ == 1 && !sums_in_place()) finish(task, sums, 1);
      }
    });
  }

  bool reads_a_in_place() const {
    const InputMatrix& a = product_.a;
    if (product_.dtype != wide_) return false;
    if (product_.a_source != nullptr) return true;
    // Otherwise each step along k is in another cache line, and too many of those share too few places in the cache.
    return a.column_stride == 1 || (method_ == Method::Packed && std::abs(a.column_stride) * block_depth_ <= 4096);
  }

  bool reads_b_in_place() const { return product_.b_is_packed && (product_.dtype == wide_ || pairs_ != nullptr); }

  /// How many values, or pairs of them, the register tiles read along this depth.
  int64_t steps(int64_t depth) const { return pairs_ != nullptr ? divide_up(depth, 2) : depth; }
  /// How many values a packed b holds for it.
  int64_t padded(int64_t depth) const { return pairs_ != nullptr ? round_up(depth, 2) : depth; }

  /// Whether the register tiles can finish the sums themselves, and keep their running sums in c.
  bool sums_in_place() const {
    return method_ == Method::Packed && slices_ == 1 && result_dtype(product_) == wide_ &&
           product_.c.column_stride == 1 && (product_.addend.column_stride == 0 || product_.addend.column_stride == 1);
  }

  // The padding keeps rows from falling on the same places in the cache.
  int64_t packed_a_stride() const { return round_up(steps(block_depth_), 16) + 16; }
  int64_t sums_stride() const { return task_columns_ + 16; }

  OutputMatrix sums_for(const Task& task, const Buffers& buffers) const {
    if (slices_ > 1) return starting_at(slice_sums_, wide_, task.batch * slices_ + task.slice, task.row, task.column);
    if (sums_in_place()) return starting_at(product_.c, wide_, task.batch, task.row, task.column);
    return {buffers.sums, sums_stride(), 1};
  }

  /// The part of a task whose b fits in the cache, from a depth and a column onwards.
  Task block_at(Task task, int64_t first, int64_t column) const {
    task.columns = std::min(block_columns_, task.column + task.columns - column);
    task.column = column;
    task.first = first;
    task.end = std::min(first + block_depth_, task.end);
    return task;
  }

  /// In the compute type.
  InputMatrix a_for(const Task& block, char* buffer) const {
    const InputMatrix a = starting_at(product_.a, product_.dtype, block.batch, block.row, block.first);
    if (reads_a_in_place()) return a;
    (pairs_ != nullptr ? pairs_->pack_a : kernels_.pack)(buffer, packed_a_stride(), a, block.rows, block.depth());
    return {buffer, packed_a_stride(), 1};
  }

  RunTable runs_for(const Task& block, char* buffer) const {
    const int64_t length = product_.a_source->run_length;
    const int64_t first_run = block.first / length;
    const auto** starts = reinterpret_cast<const void**>(buffer);
    product_.a_source->locate(
        {starts, block.batch, block.row, block.rows, first_run, divide_up(block.end, length) - first_run});
    return {starts, block.rows, length, block.first % length};
  }

  InputMatrix b_for(const Task& block) const {
    if (!product_.b_is_packed) return starting_at(product_.b, product_.dtype, block.batch, block.first, block.column);
    // See Note [Packed factors].
    const InputMatrix blocks{product_.b.data, round_up(product_.n, kernels_.panel_width), padded(block.depth()),
                             product_.b.batch_stride};
    return {starting_at(blocks, product_.dtype, block.batch, block.first, block.column).data, kernels_.panel_width, 1};
  }

  /// Of a block of a packed b.
  int64_t packed_size(const Task& block) const {
    return padded(block.depth()) * round_up(block.columns, kernels_.panel_width);
  }

  InputMatrix packed_b_for(const Task& block, char* buffer) const {
    if (reads_b_in_place()) return b_for(block);
    if (product_.b_is_packed) {
      convert(buffer, wide_, b_for(block).data, product_.dtype, packed_size(block));
      return {buffer, kernels_.panel_width, 1};
    }
    const int64_t width = std::min(kernels_.panel_width, round_up(block.columns, kernels_.lanes));
    if (product_.b_source == nullptr) {
      (pairs_ != nullptr ? pairs_->pack_b : kernels_.pack)(buffer, width, b_for(block), block.depth(), block.columns);
      return {buffer, width, 1};
    }
    for (int64_t column = 0; column < block.columns; column += width) {
      char* panel = buffer + column * block.depth() * itemsize(wide_);
      const int64_t columns = std::min(width, block.columns - column);
      if (columns < width) std::memset(panel, 0, width * block.depth() * itemsize(wide_));
      (*product_.b_source)({panel, width, block.batch, block.first, block.depth(), block.column + column, columns});
    }
    return {buffer, width, 1};
  }

  Upcoming memory_of_b(const Task& block) const {
    if (product_.b_source != nullptr || block.columns == 0) return {};
    const InputMatrix b = b_for(block);
    const auto* data = static_cast<const char*>(b.data);
    const int64_t size = itemsize(product_.dtype);
    if (product_.b_is_packed) return {data, 1, packed_size(block) * size};
    if (b.column_stride == 1) return {data, block.depth(), block.columns * size, b.row_stride * size};
    if (b.row_stride == 1) return {data, block.columns, block.depth() * size, b.column_stride * size};
    return {};
  }

  void run_packed(const Task& task, const Task& next_task, const Buffers& buffers, const OutputMatrix& sums) const {
    const bool finishes = sums_in_place();
    InputMatrix a{nullptr, 0, 1};
    RunTable runs;
    for (Task block = block_at(task, task.first, task.column), next{}; block.first < task.end; block = next) {
      const int64_t columns_done = block.column + block.columns - task.column;
      next = columns_done < task.columns ? block_at(task, block.first, task.column + columns_done)
                                         : block_at(task, block.end, task.column);
      if (block.column == task.column && product_.a_source != nullptr) runs = runs_for(block, buffers.a);
      if (block.column == task.column && product_.a_source == nullptr) a = a_for(block, buffers.a);
      Gemm part{wide_,
                block.rows,
                block.columns,
                steps(block.depth()),
                a,
                packed_b_for(block, buffers.b),
                starting_at(sums, wide_, 0, 0, block.column - task.column)};
      if (finishes) part.alpha = product_.alpha;
      const auto announce_rows = [&](int64_t row, int64_t rows, int64_t /*column*/, int64_t columns) {
        announce(block.batch, block.row + row, rows, block.column, columns);
      };
      const Epilogue epilogue = announce_rows;
      if (finishes && block.end == task.end) {
        part.activation = product_.activation;
        if (product_.epilogue != nullptr) part.epilogue = &epilogue;
      }
      if (block.first > task.first) {
        part.addend = as_input(part.c);
      } else if (finishes) {
        part.addend = starting_at(product_.addend, wide_, block.batch, block.row, block.column);
        part.beta = product_.beta;
      }
      (pairs_ != nullptr ? pairs_->multiply_packed : kernels_.multiply_packed)(
          part, runs,
          memory_of_b(next.first < task.end ? next : block_at(next_task, next_task.first, next_task.column)));
    }
  }

  void run_thin(const Task& task, const Buffers& buffers, const OutputMatrix& sums) const {
    const int64_t row_bytes = round_up(task.columns, kernels_.lanes) * itemsize(wide_);
    for (int64_t row = 0; row < task.rows; ++row) std::memset(starting_at(sums, wide_, 0, row, 0).data, 0, row_bytes);
    const auto add = method_ == Method::DotProducts ? kernels_.add_dot_products : kernels_.add_scaled_rows;
    for (int64_t first = task.first; first < task.end; first += block_depth_) {
      const Task block = block_at(task, first, task.column);
      add({block.rows, block.columns, block.depth(), a_for(block, buffers.a), b_for(block), sums});
    }
  }

  void finish(const Task& task, const OutputMatrix& sums, int64_t parts) const {
    const DType dtype = result_dtype(product_);
    Gemm part = product_;
    part.m = task.rows;
    part.n = task.columns;
    part.c = starting_at(part.c, dtype, task.batch, task.row, task.column);
    part.addend = starting_at(part.addend, dtype, task.batch, task.row, task.column);
    kernels_for(dtype).finish(part, as_input(sums), parts);
    if (product_.epilogue != nullptr) announce(task.batch, task.row, task.rows, task.column, task.columns);
  }

  void announce(int64_t batch, int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    if (!is_transposed_) return (*product_.epilogue)(batch * product_.m + row, rows, column, columns);
    // NOLINTNEXTLINE(readability-suspicious-call-argument)
    (*product_.epilogue)(batch* product_.n + column, columns, row, rows);
  }

  const Gemm& product_;
  const bool is_transposed_;  // From what the epilogue expects.
  const GemmKernels& kernels_;
  const DType wide_;
  const Method method_;
  const PairKernels* const pairs_;
  int64_t slices_ = 1;
  int64_t slice_depth_ = 0;
  int64_t block_depth_ = 0;
  int64_t block_columns_ = 0;
  int64_t task_rows_ = 0;
  int64_t task_columns_ = 0;
  int64_t tasks_down_ = 0;
  int64_t tasks_across_ = 0;
  bool is_long_ = false;
  OutputMatrix slice_sums_;  // A batch for each slice of each product.
};

/// With nothing to multiply, only the addend is left.
void multiply_empty(Gemm product) {
  const DType dtype = result_dtype(product);
  const int64_t bytes = round_up(product.n, 16) * itemsize(compute_dtype(dtype));
  const Scratch<char> zeros(bytes);
  std::memset(zeros.data(), 0, bytes);
  product.alpha = 0;
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    kernels_for(dtype).finish(product, {zeros.data(), 0, 1}, 1);
    product.c = starting_at(product.c, dtype, 1, 0, 0);
    product.addend = starting_at(product.addend, dtype, 1, 0, 0);
  }
  announce_batches(product, 0, product.batches);
}

/// Turns the product so that c's rows are packed, or so that its short side is m, and gives unused strides the
/// values that suit the kernels. Returns whether it is now transposed.
bool orient(Gemm& product) {
  if (product.beta == 0 || product.addend.data == nullptr) product.addend = {};
  bool turns = false;
  if (has_plain_factors(product)) {
    constexpr int64_t kNarrow = 4;
    const bool is_column_major = product.c.row_stride == 1 && product.c.column_stride != 1;
    turns = std::min(product.m, product.n) <= kNarrow ? product.n < product.m : is_column_major;
    turns |= product.m == 1 && product.n == 1 && product.b.row_stride != 1;
  }
  if (turns) transpose(product);
  if (product.n == 1) product.c.column_stride = product.addend.column_stride = 1;
  if (product.k == 1) product.a.column_stride = 1;
  return turns;
}

}  // namespace

void gemm(const Gemm& product) {
  if (product.m == 0 || product.n == 0 || product.batches == 0) return;
  if (product.k == 0 || product.alpha == 0) return multiply_empty(product);

  const GemmKernels& kernels = kernels_for(product.dtype);
  if (product.k <= kMostSmallDepth && !product.wide_result && has_plain_factors(product)) {
    // In vector operations. Finishing a sum costs about eight.
    constexpr int64_t kMostSmallCost = 500;
    const int64_t cost = product.m * ((product.n - 1) / kernels.lanes + 1) * (product.k + 8);
    if (cost <= kMostSmallCost) {
      return parallel_for(product.batches, product.batches == 1 ? 1 : grain_for(8 * cost),
                          [&](int64_t begin, int64_t end) {
                            kernels.multiply_small(product, begin, end);
                            announce_batches(product, begin, end);
                          });
    }
  }
  Gemm turned = product;
  const bool is_transposed = orient(turned);
  Multiplication(turned, is_transposed).run();
}

int64_t packed_factor_size(DType dtype, int64_t k, int64_t n) {
  return (pairs_for(dtype) != nullptr ? round_up(k, 2) : k) * round_up(n, kernels_for(dtype).panel_width);
}

void pack_factor(void* target, DType dtype, const InputMatrix& b, int64_t k, int64_t n) {
  const GemmKernels& kernels = kernels_for(dtype);
  const DType wide = compute_dtype(dtype);
  const int64_t width = kernels.panel_width;
  const int64_t panels = divide_up(n, width);
  const PairKernels* pairs = pairs_for(dtype);
  const bool narrows = wide != dtype && pairs == nullptr;
  const int64_t block_depth = packed_block_depth(k, pairs);
  parallel_for(divide_up(k, block_depth) * panels, grain_for(block_depth * width), [&](int64_t begin, int64_t end) {
    const Scratch<char> widened(narrows ? block_depth * width * itemsize(wide) : 0);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index / panels * block_depth;
      const int64_t column = index % panels * width;
      const int64_t depth = std::min(block_depth, k - first);
      const int64_t padded = round_up(depth, pairs != nullptr ? 2 : 1);
      char* panel = static_cast<char*>(target) + (first * panels * width + column * padded) * itemsize(dtype);
      char* values = narrows ? widened.data() : panel;
      if (n - column < width) std::memset(values, 0, padded * width * itemsize(narrows ? wide : dtype));
      (pairs != nullptr ? pairs->pack_b : kernels.pack)(values, width, starting_at(b, dtype, 0, first, column), depth,
                                                        std::min(width, n - column));
      if (narrows) convert(panel, dtype, values, wide, depth * width);
    }
  });
}

}  // namespace rush::cpu
