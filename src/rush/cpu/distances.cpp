#include "rush/cpu/distances.h"

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/cpu/parallel.h"
#include "rush/impl/linalg.h"
#include "rush/ops/linalg.h"

namespace rush::cpu {

void cdist_kernel(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> /*compute_mode*/,
                  const Tensor& out) {
  const int64_t rows = x1.size(-2);
  const int64_t count = x2.size(-2);
  const int64_t width = x1.size(-1);
  const Tensor points = contiguous(expand(x1, linalg::batch_sizes(out, {rows, width})));
  const Tensor others = contiguous(expand(mT(x2), linalg::batch_sizes(out, {width, count})));
  const char* point_bytes = points.data<char>();
  const char* other_bytes = others.data<char>();
  char* out_bytes = out.mutable_data<char>();
  const DType dtype = out.dtype();
  const int64_t size = out.itemsize();
  parallel_for(out.numel() / count, grain_for(count * (width + 1)), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      RUSH_WITH_ACTIVE_ISA(
          measure_distances({dtype, p, width, count, point_bytes + i * width * size,
                             other_bytes + i / rows * width * count * size, count, out_bytes + i * count * size}));
    }
  });
}

void pdist_kernel(const Tensor& self, double p, const Tensor& out) {
  const int64_t count = self.size(0);
  const int64_t width = self.size(1);
  const Tensor others = contiguous(t(self));
  const char* point_bytes = self.data<char>();
  const char* other_bytes = others.data<char>();
  char* out_bytes = out.mutable_data<char>();
  const DType dtype = out.dtype();
  const int64_t size = out.itemsize();
  parallel_for(count - 1, grain_for(count * (width + 1) / 2), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t earlier_pairs = i * count - i * (i + 1) / 2;
      RUSH_WITH_ACTIVE_ISA(measure_distances({dtype, p, width, count - i - 1, point_bytes + i * width * size,
                                              other_bytes + (i + 1) * size, count, out_bytes + earlier_pairs * size}));
    }
  });
}

}  // namespace rush::cpu
