#include "rush/impl/factories.h"

#include <cmath>
#include <numbers>

#include "rush/api/assembly.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/special.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/core/function_ref.h"
#include "rush/ops/arithmetic.h"
#include "rush/ops/gradients/factories.h"

namespace rush {
namespace {

DType dtype_in(const TensorOptions& options) { return options.dtype ? *options.dtype : default_dtype(); }

Device device_in(const TensorOptions& options) { return options.device.value_or(kCPU); }

/// Throws unless a sequence can go from `start` to `end` in steps of `step`.
void check_progression(double start, double end, double step) {
  check(step > 0 || step < 0, "step must be nonzero");
  check(std::isfinite(start) && std::isfinite(end), "unsupported range: {} -> {}", start, end);
  check(step > 0 ? end >= start : end <= start,
        "upper bound and lower bound inconsistent with step sign: going from {} to {} in steps of {}", start, end,
        step);
}

TensorSpec progression_spec(double length, DType dtype, const char* name) {
  if (!(kIntegerTypes | kFloatingTypes).contains(dtype)) fail_for_dtype(name, dtype);
  check(length >= 0 && length < 0x1p63, "invalid size, possible overflow? There would be {} elements", length);
  return {{static_cast<int64_t>(length)}, dtype};
}

/// Exact, where float64 would lose the last steps of a large range.
int64_t integer_arange_length(int64_t start, int64_t end, int64_t step) {
  check<ErrorKind::Value>(step != 0, "step must be nonzero");
  const __int128 distance = step > 0 ? __int128{end} - start : __int128{start} - end;
  check(distance >= 0, "upper bound and lower bound inconsistent with step sign: going from {} to {} in steps of {}",
        start, end, step);
  const __int128 stride = step > 0 ? step : -__int128{step};
  const __int128 length = stride == 1 ? distance : (distance + stride - 1) / stride;
  check(length <= INT64_MAX, "invalid size, possible overflow? The range is from {} to {}", start, end);
  return static_cast<int64_t>(length);
}

/// The places in a matrix whose column minus row is at least `lowest` and less than `limit`, in row-major order.
Tensor band_indices(int64_t rows, int64_t columns, __int128 lowest, __int128 limit, const TensorOptions& options,
                    const char* name) {
  check(rows >= 0, "row must be non-negative, got {}", rows);
  check(columns >= 0, "col must be non-negative, got {}", columns);
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (dtype != DType::Int32 && dtype != DType::Int64) fail_for_dtype(name, dtype);
  const auto clamp = [](__int128 value, int64_t high) {
    return static_cast<int64_t>(value < 0 ? 0 : value > high ? high : value);
  };
  // Row r has clamp(r + diagonal) places left of a diagonal, and this is the sum of clamp(k) for all k below `end`.
  const auto ramp_area = [&](__int128 end) {
    const __int128 rising = clamp(end, columns);
    return rising * (rising - 1) / 2 + (end > columns ? (end - columns) * columns : 0);
  };
  const auto left_of = [&](__int128 diagonal) { return ramp_area(diagonal + rows) - ramp_area(diagonal); };
  const int64_t count = clamp(left_of(limit) - left_of(lowest), INT64_MAX);
  if (count == 0 || device_in(options).is_meta()) return Tensor::allocate({2, count}, dtype, device_in(options));

  const Tensor indices = Tensor::allocate({2, count}, DType::Int64);
  auto* data = indices.mutable_data<int64_t>();
  for (int64_t row = clamp(1 - limit, rows), written = 0; written < count; ++row) {
    const int64_t end = clamp(row + limit, columns);
    for (int64_t column = clamp(row + lowest, columns); column < end; ++column, ++written) {
      data[written] = row;
      data[count + written] = column;
    }
  }
  return to(indices, device_in(options), dtype);
}

/// Samples `shape` at even steps from 0 to 1. A periodic window leaves out the sample at 1.
Tensor sample_window(int64_t length, bool periodic, const TensorOptions& options, std::string_view name,
                     FunctionRef<Tensor(const Tensor&)> shape) {
  const DType dtype = dtype_in(options);
  check(is_floating_or_complex(dtype), "{} expects floating point dtypes, got: {}", name, dtype);
  check(length >= 0, "{} requires non-negative window_length, got window_length={}", name, length);
  if (length <= 1) return ones({length}, {dtype, device_in(options)});
  // Only the rising half is computed, and the rest mirrors it.
  const int64_t period = periodic ? length : length - 1;
  const int64_t rising = period / 2 + 1;
  const Tensor places = arange(0, rising, 1, {DType::Float64, device_in(options)});
  const Tensor half = to(shape(places / static_cast<double>(period)), dtype);
  return cat({half, flip(narrow(half, 0, periodic ? 1 : 0, length - rising), {0})});
}

Tensor cos_of_turns(const Tensor& turns) { return cos(turns * (2 * std::numbers::pi)); }

}  // namespace

namespace impl {

Tensor empty(IntSpan size, const TensorOptions& options, std::optional<MemoryFormat> memory_format) {
  if (memory_format.value_or(MemoryFormat::Contiguous) == MemoryFormat::Contiguous) {
    return Tensor::allocate(size, dtype_in(options), device_in(options));
  }
  return Tensor::allocate(Layout::packed(size, *memory_format), dtype_in(options), device_in(options));
}

Tensor empty_strided(IntSpan size, IntSpan stride, const TensorOptions& options) {
  check(size.size() == stride.size(), "dimensionality of sizes ({}) must match dimensionality of strides ({})",
        size.size(), stride.size());
  return Tensor::allocate(Layout{size, stride}, dtype_in(options), device_in(options));
}

Tensor empty_permuted(IntSpan size, IntSpan physical_layout, const TensorOptions& options) {
  check(size.size() == physical_layout.size(),
        "Number of dimensions in size does not match the length of the physical_layout; i.e. len(size) = {} is not "
        "equal to len(physical_layout) = {}",
        size.size(), physical_layout.size());
  Dims innermost_first;
  Dims uses(size.size());
  for (const int64_t dim : physical_layout) {
    check(dim >= 0 && dim < size.size(), "Dimension out of range (expected to be between 0 and {}, but got {})",
          size.size() - 1, dim);
    check(uses[dim]++ == 0, "Duplicate dim not allowed, but got {}", physical_layout);
    innermost_first.insert(0, dim);
  }
  return Tensor::allocate(Layout::packed_in_order(size, innermost_first), dtype_in(options), device_in(options));
}

Tensor zeros(IntSpan size, const TensorOptions& options) {
  Tensor result = Tensor::allocate(size, dtype_in(options), device_in(options));
  rush::zero_(result);
  return result;
}

Tensor full(IntSpan size, const Scalar& fill_value, const TensorOptions& options) {
  const DType dtype = options.dtype ? *options.dtype : fill_value.natural_dtype();
  Tensor result = Tensor::allocate(size, dtype, device_in(options));
  rush::fill_(result, fill_value);
  return result;
}

Tensor eye(int64_t n, int64_t m, const TensorOptions& options) {
  check(n >= 0, "n must be greater or equal to 0, got {}", n);
  check(m >= 0, "m must be greater or equal to 0, got {}", m);
  Tensor result = impl::zeros({n, m}, options);
  if (result.numel() > 0) rush::fill_(result.alias({{n < m ? n : m}, {m + 1}}), 1);
  return result;
}

Tensor empty_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> memory_format) {
  const TensorOptions wanted = options.with_defaults(self.options());
  if (memory_format.value_or(MemoryFormat::Preserve) != MemoryFormat::Preserve) {
    return impl::empty(self.sizes(), wanted, memory_format);
  }
  const Layout layout = self.is_contiguous() ? Layout{self.sizes(), self.strides()} : self.layout().packed_alike();
  return Tensor::allocate(layout, dtype_in(wanted), device_in(wanted));
}

Tensor zeros_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> memory_format) {
  Tensor result = impl::empty_like(self, options, memory_format);
  rush::zero_(result);
  return result;
}

Tensor full_like(const Tensor& self, const Scalar& fill_value, const TensorOptions& options,
                 std::optional<MemoryFormat> memory_format) {
  Tensor result = impl::empty_like(self, options, memory_format);
  rush::fill_(result, fill_value);
  return result;
}

TensorSpec arange_shape(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options) {
  const bool are_integers = start.is_integer_or_bool() && end.is_integer_or_bool() && step.is_integer_or_bool();
  const DType dtype = are_integers ? options.dtype.value_or(DType::Int64) : dtype_in(options);
  check_progression(start.to_double(), end.to_double(), step.to_double());
  if (dtype == DType::Int64) return {{integer_arange_length(start.to_int(), end.to_int(), step.to_int())}, dtype};
  const double length = std::ceil((end.real() - start.real()) / step.real());
  if (is_integer(dtype) && length > 0) {
    for (const double value : {start.real(), start.real() + (length - 1) * step.real()}) {
      Scalar(std::trunc(value)).check_fits(dtype);
    }
  }
  return progression_spec(length, dtype, "arange_cpu");
}

TensorSpec range_shape(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options) {
  check_progression(start.to_double(), end.to_double(), step.to_double());
  return progression_spec(std::floor((end.real() - start.real()) / step.real()) + 1, dtype_in(options), "range_cpu");
}

TensorSpec linspace_shape(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options) {
  check(steps >= 0, "number of steps must be non-negative, but got {}", steps);
  DType dtype = dtype_in(options);
  if (start.is_complex() || end.is_complex()) {
    const DType inferred = complex_dtype(default_dtype());
    dtype = options.dtype.value_or(inferred);
    check(is_complex(dtype), "inferred dtype {} can't be safely cast to passed dtype {}", inferred, dtype);
  }
  if (steps > 1) {
    if (!(kIntegerTypes | kFloatingTypes | kComplexTypes).contains(dtype)) fail_for_dtype("linspace_cpu", dtype);
    start.check_fits(dtype);
    end.check_fits(dtype);
  }
  return {{steps}, dtype};
}

Tensor tril_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return band_indices(row, col, -__int128{row}, __int128{offset < col ? offset : col} + 1, options, "tril_indices");
}

Tensor triu_indices(int64_t row, int64_t col, int64_t offset, const TensorOptions& options) {
  return band_indices(row, col, offset < col ? offset : col, col, options, "triu_indices");
}

Tensor hann_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return sample_window(window_length, periodic, options, "hann_window",
                       [](const Tensor& x) { return 0.5 - 0.5 * cos_of_turns(x); });
}

Tensor hamming_window(int64_t window_length, bool periodic, double alpha, double beta, const TensorOptions& options) {
  return sample_window(window_length, periodic, options, "hamming_window",
                       [&](const Tensor& x) { return alpha - beta * cos_of_turns(x); });
}

Tensor bartlett_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return sample_window(window_length, periodic, options, "bartlett_window", [](const Tensor& x) { return 2 * x; });
}

Tensor blackman_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return sample_window(window_length, periodic, options, "blackman_window",
                       [](const Tensor& x) { return 0.42 - 0.5 * cos_of_turns(x) + 0.08 * cos_of_turns(2 * x); });
}

Tensor kaiser_window(int64_t window_length, bool periodic, double beta, const TensorOptions& options) {
  return sample_window(window_length, periodic, options, "kaiser_window", [&](const Tensor& x) {
    return rush::i0(2 * beta * rush::sqrt(x * (1 - x))) / rush::i0(rush::full({}, beta, x.options()));
  });
}

}  // namespace impl

Scalar gradients::endpoint(const Tensor& tensor, const TensorOptions& options) {
  check(tensor.dim() == 0, "only supports 0-dimensional start and end tensors, but got one with {} dimension(s).",
        tensor.dim());
  if (device_in(options).is_meta()) return tensor.is_complex() ? Scalar::complex(0, 0) : Scalar(0);
  return item(tensor);
}

}  // namespace rush
