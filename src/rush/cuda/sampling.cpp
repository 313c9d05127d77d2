// The random operators that choose among positions. Both are sorts of random keys, or searches with them.

#include "rush/cuda/device/sampling.h"
#include "rush/api/binary.h"
#include "rush/api/comparison.h"
#include "rush/api/copies.h"
#include "rush/api/random.h"
#include "rush/api/reductions.h"
#include "rush/api/scans.h"
#include "rush/api/sorting.h"
#include "rush/api/views.h"
#include "rush/cuda/arguments.h"
#include "rush/impl/cuda/random.h"
#include "rush/ops/arithmetic.h"

namespace rush::cuda {

void randperm_kernel(int64_t n, Generator* generator, const TensorOptions& /*options*/, const Tensor& out) {
  // Two of a billion 63-bit keys are seldom equal, and then only those two keep their order.
  copy_(out, sort(random_(allocate_tensor({n}, DType::Int64), generator))[1]);
}

void multinomial_kernel(const Tensor& self, int64_t num_samples, bool replacement, Generator* generator,
                        const Tensor& out) {
  const Tensor lowest = amin(self, {-1});
  const Tensor highest = amax(self, {-1});
  launch({"sampling.cuh", "check_weights", {compute_dtype(self.dtype())}}, cover(lowest.numel()),
         WeightBounds{floats_to_read(lowest), floats_to_read(highest), lowest.numel(), error_sink()});

  if (!replacement || num_samples == 1) {
    // Each category finishes after an exponential time whose rate is its weight, and the first to finish are chosen.
    const Tensor speeds = self / exponential_(allocate_tensor(self.sizes(), compute_dtype(self.dtype())), 1, generator);
    copy_(out, num_samples == 1 ? argmax(speeds, -1, true) : topk(speeds, num_samples)[1]);
    return;
  }
  // A parallel sum can step up by a rounding error where a weight is zero, so such places take the bound before them.
  const Tensor bounds = cummax(masked_fill(cumsum(self, -1, DType::Float64), self == 0, 0), -1)[0];
  const Tensor draws = uniform_(allocate_tensor(out.sizes(), DType::Float64), 0, 1, generator);
  const int64_t last = self.size(-1) - 1;
  searchsorted_out(out, narrow(bounds, -1, 0, last), mul_(draws, narrow(bounds, -1, last, 1)), false, true);
}

}  // namespace rush::cuda
