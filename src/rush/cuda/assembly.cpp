// The kernels of ops/assembly.yaml.

#include "rush/impl/cuda/assembly.h"

#include <algorithm>

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/device/assembly.h"

namespace rush::cuda {
namespace {

/// Gathers pieces, and copies as many with one launch as its arguments hold.
class Joiner {
 public:
  Joiner(const Tensor& out, int64_t dim) : out_(out), order_(memory_order(out.sizes(), {Dims(out.strides())})) {
    // Seen in the order of memory, `out` is a matrix whose rows are the dimensions from `dim` inwards.
    std::ranges::reverse(order_);
    for (int64_t i = 0; order_[i] != dim; ++i) arguments_.rows *= out.size(order_[i]);
    arguments_.target_row_bytes = out.numel() / arguments_.rows * out.itemsize();
    slice_bytes_ = arguments_.target_row_bytes / out.size(dim);
  }

  /// False if `input`, which goes `start` slices into the result, is not a matrix in the same way.
  bool try_add(const Tensor& input, int64_t start) {
    if (input.dtype() != out_.dtype()) return false;
    Layout permuted;
    for (const int64_t d : order_) {
      permuted.sizes.push_back(input.sizes()[d]);
      permuted.strides.push_back(input.strides()[d]);
    }
    const int64_t width = input.numel() / arguments_.rows;
    const std::optional<Layout> matrix = permuted.try_view({arguments_.rows, width});
    if (!matrix || (width > 1 && matrix->strides[1] != 1)) return false;
    const char* source = input.data<char>();
    char* target = out_.mutable_data<char>() + start * slice_bytes_;
    const int64_t bytes = width * input.itemsize();
    const int64_t row_bytes = arguments_.rows > 1 ? matrix->strides[0] * input.itemsize() : 0;
    const int32_t word = common_word({source, target}, {bytes, row_bytes, arguments_.target_row_bytes});
    arguments_.pieces[count_++] = {source, target, row_bytes, bytes / word, word};
    most_words_ = std::max(most_words_, bytes / word);
    if (count_ == JoinArguments::kMostPieces) flush();
    return true;
  }

  void flush() {
    LaunchShape shape = cover(arguments_.rows * std::exchange(most_words_, 0));
    shape.grid.y = std::exchange(count_, 0);
    launch({"assembly.cuh", "join_pieces"}, shape, arguments_);
  }

 private:
  const Tensor& out_;
  Dims order_;
  JoinArguments arguments_{.rows = 1};
  int64_t slice_bytes_;
  int64_t count_ = 0;
  int64_t most_words_ = 0;
};

void keep_band(const Tensor& self, int64_t lowest, int64_t highest, const Tensor& out) {
  const int32_t word = std::min(common_word({self.data(), out.data()}, {self.itemsize()}), 8);
  const char* type = word == 8 ? "uint64_t" : word == 4 ? "uint32_t" : word == 2 ? "uint16_t" : "uint8_t";
  const int64_t words = self.itemsize() / word;
  launch({"assembly.cuh", "keep_band", {type}}, cover(self.numel() * words),
         BandArguments{self.data<char>(), out.mutable_data<char>(), self.numel() * words, words, self.size(-1),
                       self.size(-2), lowest, highest});
}

}  // namespace

void cat_kernel(TensorSpan tensors, int64_t dim, const Tensor& out) {
  dim = wrap_dim(dim, out.dim());
  Joiner joiner(out, dim);
  int64_t start = 0;
  for (const Tensor& input : tensors) {
    if (input.numel() == 0) continue;
    if (!joiner.try_add(input, start)) copy_(narrow(out, dim, start, input.size(dim)), input);
    start += input.size(dim);
  }
  joiner.flush();
}

void tril_kernel(const Tensor& self, int64_t diagonal, const Tensor& out) { keep_band(self, INT64_MIN, diagonal, out); }
void triu_kernel(const Tensor& self, int64_t diagonal, const Tensor& out) { keep_band(self, diagonal, INT64_MAX, out); }

}  // namespace rush::cuda
