// The kernels of ops/scans.yaml.

#include "rush/impl/cuda/scans.h"

#include "rush/api/copies.h"
#include "rush/cuda/arguments.h"
#include "rush/cuda/device/reduce.h"
#include "rush/cuda/device/scans.h"

namespace rush::cuda {
namespace {

void scan(const char* scanner, const Tensor& self, int64_t dim, const Tensor& out, const Tensor& indices = Tensor(),
          bool seeks_largest = false) {
  const bool is_common = kFloatingTypes.contains(out.dtype()) || out.dtype() == DType::UInt64;
  const DType dtype = is_common ? out.dtype() : out.is_complex() ? compute_dtype(out.dtype()) : DType::Int64;
  // A `dtype` argument rounds the elements as well as the result.
  const Tensor input = contiguous(to(to(self, out.dtype()), dtype));
  const Tensor output = dtype == out.dtype() ? out : allocate_tensor(out.sizes(), dtype);
  RowPlan plan(AroundDim(self.sizes(), dim), are_quad_aligned({input, output}), kScanThreads);
  const int64_t part_length = plan.split(plan.rows.length);
  const int64_t parts = plan.shape.grid.y;
  const Workspace totals(parts > 1 ? plan.rows.count * parts * kMostStateBytes : 0);
  ScanArguments arguments{plan.rows,     part_length,  input.data(), nullptr, static_cast<int64_t*>(to_write(indices)),
                          totals.data(), seeks_largest};
  if (parts > 1) launch({"scans.cuh", "scan", {scanner, dtype}}, plan.shape, arguments);
  arguments.output = output.mutable_data();
  launch({"scans.cuh", "scan", {scanner, dtype}}, plan.shape, arguments);
  if (!output.is_same(out)) copy_(out, output);
}

}  // namespace

void cumsum_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  if (out.dtype() == DType::Bool) fail_for_dtype("cumsum", DType::Bool);
  scan("RunningSum", self, dim, out);
}

void cumprod_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  if (out.dtype() == DType::Bool) fail_for_dtype("cumprod", DType::Bool);
  scan("RunningProduct", self, dim, out);
}

void logcumsumexp_kernel(const Tensor& self, int64_t dim, const Tensor& out) {
  if (out.is_complex()) fall_back_to_cpu("complex tensors");
  scan("RunningLogSumExp", self, dim, out);
}

void cummax_kernel(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices) {
  scan("RunningExtreme", self, dim, values, indices, true);
}

void cummin_kernel(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices) {
  scan("RunningExtreme", self, dim, values, indices, false);
}

}  // namespace rush::cuda
