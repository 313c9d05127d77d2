// The kernels of ops/reductions.yaml. Floats have vectorised reducers; integers reduce as 64 bits, and complex numbers
// as complex128.

#include "rush/impl/reductions.h"

#include <bit>
#include <cmath>
#include <limits>

#include "rush/api/copies.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/reduce.h"
#include "rush/cpu/scalar_reducer.h"
#include "rush/ops/formulas/complex_math.h"
#include "rush/ops/reduced_dims.h"

namespace rush::cpu {
namespace {

using Complex = formulas::Complex<double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
struct Sum {
  using Element = T;
  using State = T;
  static T identity() { return 0; }
  static T term(T x, int64_t /*index*/, double /*parameter*/) { return x; }
  static T combine(T a, T b) { return a + b; }
};

template <class T>
struct Product : Sum<T> {
  static T identity() { return 1; }
  static T combine(T a, T b) { return a * b; }
};

// A bool is read as a byte, since memory from outside may hold any.
struct Any : Sum<uint8_t> {
  static uint8_t term(uint8_t x, int64_t /*index*/, double /*parameter*/) { return x != 0 ? 1 : 0; }
  static uint8_t combine(uint8_t a, uint8_t b) { return a | b; }
};

struct All : Any {
  static uint8_t identity() { return 1; }
  static uint8_t combine(uint8_t a, uint8_t b) { return a & b; }
};

struct CountTrue : Sum<int64_t> {
  using Element = uint8_t;
  static int64_t term(uint8_t x, int64_t /*index*/, double /*parameter*/) { return x != 0 ? 1 : 0; }
};

struct Xor : Sum<int64_t> {
  static int64_t combine(int64_t a, int64_t b) { return a ^ b; }
};

struct XorDoubles : Xor {
  using Element = double;
  static int64_t term(double x, int64_t /*index*/, double /*parameter*/) { return std::bit_cast<int64_t>(x); }
};

struct PowerSum : Sum<double> {
  static double term(double x, int64_t /*index*/, double power) { return std::pow(std::abs(x), power); }
};

struct AbsMin : Sum<double> {
  static double identity() { return kInfinity; }
  static double term(double x, int64_t /*index*/, double /*parameter*/) { return std::abs(x); }
  static double combine(double a, double b) { return b < a || std::isnan(b) ? b : a; }
};

template <class T, bool kIsMax>
struct Bound : Sum<T> {
  static T identity() { return kIsMax ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max(); }
  static bool beats(T a, T b) { return kIsMax ? a > b : a < b; }
  static T combine(T a, T b) { return beats(b, a) ? b : a; }
};

template <class T, bool kIsMax>
struct ArgBound {
  using Element = T;
  using State = Extreme<T>;
  /// It keeps its index only if every element ties with it, and then the first is the answer.
  static State identity() { return {0, Bound<T, kIsMax>::identity()}; }
  static State term(T x, int64_t index, double /*parameter*/) { return {index, x}; }
  static State combine(State a, State b) { return Bound<T, kIsMax>::beats(b.value, a.value) ? b : a; }
};

struct ComplexMoments {
  using Element = Complex;
  struct State {
    Moments real;
    Moments imag;
  };
  static State identity() { return {}; }
  static State term(Complex z, int64_t /*index*/, double /*parameter*/) { return {{1, z.real, 0}, {1, z.imag, 0}}; }
  static State combine(State a, const State& b) {
    a.real.merge(b.real);
    a.imag.merge(b.imag);
    return a;
  }
};

constexpr const Reducer& kAny = kScalarReducer<Any, DType::Bool>;
constexpr const Reducer& kAll = kScalarReducer<All, DType::Bool>;
constexpr const Reducer& kCountTrue = kScalarReducer<CountTrue, DType::Bool>;

// Integers wrap, which only unsigned arithmetic may do.
const Reducer& sum_reducer(DType dtype) {
  if (is_floating(dtype)) return float_reducers(dtype).sum;
  if (is_complex(dtype)) return kScalarReducer<Sum<Complex>>;
  return dtype == DType::Bool ? kAny : kScalarReducer<Sum<uint64_t>, DType::Int64>;
}

const Reducer& product_reducer(DType dtype) {
  if (is_floating(dtype)) return float_reducers(dtype).product;
  if (is_complex(dtype)) return kScalarReducer<Product<Complex>>;
  return dtype == DType::Bool ? kAll : kScalarReducer<Product<uint64_t>, DType::Int64>;
}

void reduce_into(const Tensor& out, const Tensor& self, const ReducedDims& dims, const Reducer& reducer) {
  reduce(self, dims.mask(), reducer, FieldWriter(out, reducer));
}

/// A `dtype` argument rounds the elements as well as the result.
void accumulate_into(const Tensor& out, const Tensor& self, const ReducedDims& dims, const Reducer& reducer) {
  const bool rounds = self.dtype() != out.dtype() && is_half(real_dtype(out.dtype()));
  if (rounds) return reduce_into(out, to(self, out.dtype()), dims, reducer);
  reduce_into(out, self, dims, reducer);
}

/// Applies `finish` to every float or double of the final states.
template <class Finish>
void reduce_and_finish(const Tensor& out, const Tensor& self, const ReducedDims& dims, const Reducer& reducer,
                       const Finish& finish, double parameter = 0) {
  const FieldWriter write(out, reducer);
  const auto sink = [&](void* states, int64_t count, int64_t first, int64_t step) {
    const auto finish_all = [&](auto* numbers) {
      const Finish apply = finish;
      int64_t left = is_complex(reducer.dtype) ? 2 * count : count;
      for (; left >= 4; left -= 4, numbers += 4) {  // A loop of known length is vectorised.
        for (int k = 0; k < 4; ++k) numbers[k] = apply(numbers[k]);
      }
      for (int64_t k = 0; k < left; ++k) numbers[k] = apply(numbers[k]);
    };
    if (reducer.dtype == DType::Float32) {
      finish_all(static_cast<float*>(states));
    } else {
      finish_all(static_cast<double*>(states));
    }
    write(states, count, first, step);
  };
  reduce(self, dims.mask(), reducer, sink, parameter);
}

template <bool kIsMax>
const Reducer& bound_reducer(DType dtype) {
  if (is_floating(dtype)) return kIsMax ? float_reducers(dtype).max : float_reducers(dtype).min;
  if (dtype == DType::Bool) return kIsMax ? kAny : kAll;
  if (dtype == DType::UInt8) return kScalarReducer<Bound<uint8_t, kIsMax>>;
  if (compute_dtype(dtype) == DType::Int32) return kScalarReducer<Bound<int32_t, kIsMax>>;
  return dtype == DType::UInt64 ? kScalarReducer<Bound<uint64_t, kIsMax>> : kScalarReducer<Bound<int64_t, kIsMax>>;
}

template <bool kIsMax>
const Reducer& extreme_reducer(DType dtype) {
  if (is_floating(dtype)) return kIsMax ? float_reducers(dtype).arg_max : float_reducers(dtype).arg_min;
  if (dtype == DType::UInt64) return kScalarReducer<ArgBound<uint64_t, kIsMax>>;
  return kScalarReducer<ArgBound<int64_t, kIsMax>>;
}

void find_extremes(const Tensor& values, const Tensor& indices, const Tensor& self, std::optional<int64_t> dim,
                   const Reducer& reducer) {
  // Only then do all the dimensions merge into one, along which the driver counts.
  if (!dim && !self.is_contiguous()) return find_extremes(values, indices, contiguous(self), dim, reducer);
  const FieldWriter write_values(values, reducer, reducer.dtype, offsetof(Extreme<double>, value));
  const FieldWriter write_indices(indices, reducer, DType::Int64, offsetof(Extreme<double>, index));
  const auto sink = [&](void* states, int64_t count, int64_t first, int64_t step) {
    write_values(states, count, first, step);
    write_indices(states, count, first, step);
  };
  reduce(self, ReducedDims::one(self.sizes(), dim).mask(), reducer, sink);
}

enum class Spread : uint8_t { Variance, StandardDeviation };

/// Computes in double for every dtype: a standard deviation may fit a float where its square does not.
void find_spread(const Tensor& spread, const Tensor& mean, const Tensor& self, const OptionalIntSpan& dim,
                 const std::optional<Scalar>& correction, Spread kind) {
  const ReducedDims dims(self.sizes(), dim);
  const double freedom = std::fmax(static_cast<double>(dims.count()) - (correction ? correction->to_double() : 1), 0);
  const bool has_parts = self.is_complex();
  const Reducer& reducer = has_parts ? kScalarReducer<ComplexMoments> : float_reducers(DType::Float64).moments;
  const FieldWriter write_spread(spread, reducer, DType::Float64, offsetof(Moments, count));
  const FieldWriter write_mean(mean, reducer, reducer.dtype, offsetof(Moments, mean));
  const auto sink = [&](void* states, int64_t count, int64_t first, int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      Moments* parts = static_cast<Moments*>(states) + (has_parts ? 2 * i : i);
      const double squares = has_parts ? parts[0].squares + parts[1].squares : parts[0].squares;
      // The fields become the spread and then the mean's real and imaginary parts.
      const double variance = squares / freedom;
      const double lost = parts[0].count == 0 ? NAN : 0;
      parts[0] = {(kind == Spread::Variance ? variance : std::sqrt(variance)) + lost, parts[0].mean + lost,
                  has_parts ? parts[1].mean + lost : 0};
    }
    write_spread(states, count, first, step);
    write_mean(states, count, first, step);
  };
  reduce(self, dims.mask(), reducer, sink);
}

/// The magnitudes of complex numbers, in float64.
Tensor magnitudes(const Tensor& self) {
  const Tensor numbers = contiguous(to(self, DType::Complex128));
  Tensor result = Tensor::allocate(self.sizes(), DType::Float64);
  const auto* source = numbers.data<Complex>();
  auto* target = result.mutable_data<double>();
  const bool has_room = self.dtype() != DType::Complex128;  // For the squares, in double.
  parallel_for(self.numel(), kGrain / 4, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Complex z = source[i];
      target[i] = has_room && isfinite(z) ? std::sqrt(z.real * z.real + z.imag * z.imag) : abs(z);
    }
  });
  return result;
}

}  // namespace

void sum_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                const Tensor& out) {
  const ReducedDims dims(self.sizes(), dim);
  if (self.dtype() == DType::Bool && out.dtype() == DType::Int64) {
    return reduce(self, dims.mask(), kCountTrue, FieldWriter(out, kCountTrue, DType::Int64));
  }
  accumulate_into(out, self, dims, sum_reducer(out.dtype()));
}

void nansum_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                   const Tensor& out) {
  const ReducedDims dims(self.sizes(), dim);
  if (!self.is_floating_point()) return accumulate_into(out, self, dims, sum_reducer(out.dtype()));
  if (out.is_floating_point()) return accumulate_into(out, self, dims, float_reducers(out.dtype()).nan_sum);
  // NaN must go before the cast, which would make a number of it. A sum over no dimension does that.
  const Tensor numbers = Tensor::allocate(self.sizes(), self.dtype());
  reduce_into(numbers, self, ReducedDims::exactly(self.sizes(), IntSpan()), float_reducers(self.dtype()).nan_sum);
  reduce_into(out, numbers, dims, sum_reducer(out.dtype()));
}

void mean_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                 const Tensor& out) {
  const ReducedDims dims(self.sizes(), dim);
  const auto divide = [count = dims.count()]<class T>(T sum) { return sum / static_cast<T>(count); };
  reduce_and_finish(out, self, dims, sum_reducer(out.dtype()), divide);
}

void prod_kernel(const Tensor& self, std::optional<DType> /*dtype*/, const Tensor& out) {
  accumulate_into(out, self, ReducedDims(self.sizes(), std::nullopt), product_reducer(out.dtype()));
}

void prod_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, std::optional<DType> /*dtype*/,
                     const Tensor& out) {
  accumulate_into(out, self, ReducedDims::one(self.sizes(), dim), product_reducer(out.dtype()));
}

void amax_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, const Tensor& out) {
  reduce_into(out, self, ReducedDims(self.sizes(), dim), bound_reducer<true>(self.dtype()));
}

void amin_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, const Tensor& out) {
  reduce_into(out, self, ReducedDims(self.sizes(), dim), bound_reducer<false>(self.dtype()));
}

void max_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_extremes(values, indices, self, dim, extreme_reducer<true>(self.dtype()));
}

void min_dim_kernel(const Tensor& self, int64_t dim, bool /*keepdim*/, const Tensor& values, const Tensor& indices) {
  find_extremes(values, indices, self, dim, extreme_reducer<false>(self.dtype()));
}

void argmax_kernel(const Tensor& self, std::optional<int64_t> dim, bool /*keepdim*/, const Tensor& out) {
  find_extremes(Tensor(), out, self, dim, extreme_reducer<true>(self.dtype()));
}

void argmin_kernel(const Tensor& self, std::optional<int64_t> dim, bool /*keepdim*/, const Tensor& out) {
  find_extremes(Tensor(), out, self, dim, extreme_reducer<false>(self.dtype()));
}

void all_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, const Tensor& out) {
  reduce_into(out, self, ReducedDims::exactly(self.sizes(), dim), kAll);
}

void any_kernel(const Tensor& self, OptionalIntSpan dim, bool /*keepdim*/, const Tensor& out) {
  reduce_into(out, self, ReducedDims::exactly(self.sizes(), dim), kAny);
}

void count_nonzero_kernel(const Tensor& self, IntSpan dim, const Tensor& out) {
  reduce(self, ReducedDims(self.sizes(), dim).mask(), kCountTrue, FieldWriter(out, kCountTrue, DType::Int64));
}

void hash_kernel(const Tensor& self, IntSpan dim, bool /*keepdim*/, int64_t /*mode*/, const Tensor& out) {
  const Reducer& reducer = self.is_floating_point() ? kScalarReducer<XorDoubles> : kScalarReducer<Xor>;
  reduce(self, ReducedDims(self.sizes(), dim).mask(), reducer, FieldWriter(out, reducer, DType::UInt64));
}

void var_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                const Tensor& out) {
  find_spread(out, Tensor(), self, dim, correction, Spread::Variance);
}

void std_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                const Tensor& out) {
  find_spread(out, Tensor(), self, dim, correction, Spread::StandardDeviation);
}

void var_mean_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                     const Tensor& spread, const Tensor& mean) {
  find_spread(spread, mean, self, dim, correction, Spread::Variance);
}

void std_mean_kernel(const Tensor& self, OptionalIntSpan dim, const std::optional<Scalar>& correction, bool /*keepdim*/,
                     const Tensor& spread, const Tensor& mean) {
  find_spread(spread, mean, self, dim, correction, Spread::StandardDeviation);
}

void vector_norm_kernel(const Tensor& self, const Scalar& ord, OptionalIntSpan dim, bool keepdim,
                        std::optional<DType> dtype, const Tensor& out) {
  if (self.is_complex()) return vector_norm_kernel(magnitudes(self), ord, dim, keepdim, dtype, out);
  const ReducedDims dims(self.sizes(), dim);
  const FloatReducers& reducers = float_reducers(self.dtype() == DType::Float64 ? self.dtype() : out.dtype());
  const double order = ord.to_double();
  if (order == 0) return reduce(self, dims.mask(), kCountTrue, FieldWriter(out, kCountTrue, DType::Int64));
  // The norm of one element needs no power, which might overflow.
  if (order == 1 || dims.count() == 1) return reduce_into(out, self, dims, reducers.abs_sum);
  if (order == kInfinity) return reduce_into(out, self, dims, reducers.abs_max);
  if (order == -kInfinity) return reduce_into(out, self, dims, kScalarReducer<AbsMin>);
  if (order == 2) return reduce_and_finish(out, self, dims, reducers.square_sum, [](auto x) { return std::sqrt(x); });
  const auto root = [order]<class T>(T sum) { return static_cast<T>(std::pow(sum, 1 / order)); };
  reduce_and_finish(out, self, dims, kScalarReducer<PowerSum>, root, order);
}

}  // namespace rush::cpu
