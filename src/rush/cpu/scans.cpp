// The kernels of ops/scans.yaml. Each line is scanned strictly in order, and floats accumulate in double, so that a
// running sum of non-negative numbers never falls.

#include "rush/impl/scans.h"

#include <cmath>

#include "rush/api/copies.h"
#include "rush/core/dtype_switch.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/parallel.h"
#include "rush/cpu/reducer.h"
#include "rush/ops/formulas/complex_math.h"
#include "rush/ops/reduced_dims.h"

namespace rush::cpu {
namespace {

using Complex = formulas::Complex<double>;

constexpr int64_t kRowsAtOnce = 8;  // The most that a vector of doubles follows.
constexpr int64_t kColumnsAtOnce = 256;

// A scanner has start(), the state before a line, and step(state, at, index), which takes in the element at offset
// `at`, the `index`th of its line, and writes its results.

template <class Scanner>
void scan_row(Scanner scanner, int64_t at, int64_t length) {
  auto state = scanner.start();
  for (int64_t index = 0; index < length; ++index) scanner.step(state, at + index, index);
}

/// A scanner with a vectorised loop overloads this, and returns how many of the rows it did.
template <class Scanner>
int64_t scan_rows_together(const Scanner& /*scanner*/, int64_t /*begin*/, int64_t /*end*/, int64_t /*length*/) {
  return 0;
}

template <class Scanner>
void scan_columns(Scanner scanner, int64_t at, int64_t width, AroundDim shape) {
  decltype(scanner.start()) states[kColumnsAtOnce];
  for (int64_t column = 0; column < width; ++column) states[column] = scanner.start();
  for (int64_t index = 0; index < shape.length; ++index, at += shape.inner) {
    for (int64_t column = 0; column < width; ++column) scanner.step(states[column], at + column, index);
  }
}

template <class Scanner>
void scan(const Scanner& scanner, AroundDim shape) {
  if (shape.inner == 1) {
    const int64_t grain = kRowsAtOnce * grain_for(kRowsAtOnce * shape.length * Scanner::kCost);
    return parallel_for(shape.outer, grain, [&](int64_t row, int64_t end) {
      for (row += scan_rows_together(scanner, row, end, shape.length); row < end; ++row) {
        scan_row(scanner, row * shape.length, shape.length);
      }
    });
  }
  const int64_t strips = (shape.inner + kColumnsAtOnce - 1) / kColumnsAtOnce;
  const int64_t grain = grain_for(shape.length * (shape.inner / strips) * Scanner::kCost);
  parallel_for(shape.outer * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t column = strip % strips * kColumnsAtOnce;
      const int64_t width = shape.inner - column < kColumnsAtOnce ? shape.inner - column : kColumnsAtOnce;
      scan_columns(scanner, strip / strips * shape.length * shape.inner + column, width, shape);
    }
  });
}

struct Add {
  static constexpr double kIdentity = 0;
  static constexpr int64_t kCost = 4;
  static auto combine(auto a, auto b) { return a + b; }
};

struct Multiply : Add {
  static constexpr double kIdentity = 1;
  static auto combine(auto a, auto b) { return a * b; }
};

struct LogAddExp {
  static constexpr double kIdentity = -__builtin_inf();
  static constexpr int64_t kCost = 100;

  static double combine(double a, double b) {
    if (a == b && std::isinf(a)) return a;
    return a < b ? b + std::log1p(std::exp(a - b)) : a + std::log1p(std::exp(b - a));
  }

  static Complex combine(Complex a, Complex b) {
    if (isnan(a) || isnan(b)) return {NAN, NAN};
    const Complex large = a.real <= b.real ? b : a;
    const Complex small = a.real <= b.real ? a : b;
    if (small.real == kIdentity) return large;
    if (std::isinf(small.real)) return log(exp(large) + exp(small));
    return large + log1p(exp(small - large));
  }
};

template <class Op, class T>
struct Accumulator {
  using State = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  static constexpr int64_t kCost = Op::kCost;

  const T* source;
  T* target;

  static State start() { return static_cast<State>(Op::kIdentity); }
  void step(State& state, int64_t at, int64_t /*index*/) const {
    state = Op::combine(state, static_cast<State>(source[at]));
    target[at] = static_cast<T>(state);
  }
};

int64_t scan_rows_together(const Accumulator<Add, float>& scanner, int64_t begin, int64_t end, int64_t length) {
  const int64_t at = begin * length;
  return RUSH_WITH_ACTIVE_ISA(sum_rows_running(scanner.target + at, scanner.source + at, end - begin, length));
}

/// The last of equals wins, and NaN beats any number.
template <class T>
struct RunningExtreme {
  struct State {
    T value;
    int64_t index;
  };
  static constexpr int64_t kCost = 8;

  const T* source;
  T* values;
  int64_t* indices;
  bool is_max;

  static State start() { return {}; }
  void step(State& best, int64_t at, int64_t index) const {
    const T x = source[at];
    if (index == 0 || std::isnan(x) || (is_max ? x >= best.value : x <= best.value)) best = {x, index};
    values[at] = best.value;
    indices[at] = best.index;
  }
};

/// Calls body.operator()<T>(source, target) with packed elements of the one of Types that `dtype` names. The two may be
/// the same memory.
template <class... Types, class Body>
void compute_as(DType dtype, const Tensor& self, const Tensor& out, const Body& body) {
  const Tensor target = out.dtype() == dtype ? out : Tensor::allocate(out.sizes(), dtype);
  // A `dtype` argument rounds the elements as well as the result.
  const bool is_ready = self.dtype() == dtype && out.dtype() == dtype && self.is_contiguous();
  if (!is_ready) copy_(target, out.dtype() == dtype ? self : to(self, out.dtype()));
  switch_dtype<Types...>(
      dtype, "scan", [&]<class T>() { body(is_ready ? self.data<T>() : target.data<T>(), target.mutable_data<T>()); });
  if (!target.is_same(out)) convert(out.mutable_data(), out.dtype(), target.data(), dtype, out.numel());
}

template <class Op>
void accumulate(const Tensor& self, int64_t dim, const Tensor& out) {
  const auto body = [&]<class T>(const T* source, T* target) {
    if constexpr (std::is_integral_v<T>) {  // Only unsigned arithmetic may wrap.
      scan(Accumulator<Op, uint64_t>{reinterpret_cast<const uint64_t*>(source), reinterpret_cast<uint64_t*>(target)},
           AroundDim(self.sizes(), dim));
    } else {
      scan(Accumulator<Op, T>{source, target}, AroundDim(self.sizes(), dim));
    }
  };
  if (out.is_complex()) return compute_as<Complex>(DType::Complex128, self, out, body);
  if (out.is_floating_point()) return compute_as<float, double>(compute_dtype(out.dtype()), self, out, body);
  if constexpr (!std::is_same_v<Op, LogAddExp>) {
    if (out.dtype() == DType::Bool) fail_for_dtype(std::is_same_v<Op, Add> ? "cumsum" : "cumprod", DType::Bool);
    compute_as<int64_t>(DType::Int64, self, out, body);
  }
}

void track_extreme(const Tensor& self, int64_t dim, bool is_max, const Tensor& values, const Tensor& indices) {
  const bool fits_int64 = is_integer_or_bool(self.dtype()) && self.dtype() != DType::UInt64;
  const DType dtype = fits_int64 ? DType::Int64 : compute_dtype(self.dtype());
  compute_as<float, double, int64_t, uint64_t>(dtype, self, values, [&]<class T>(const T* source, T* target) {
    scan(RunningExtreme<T>{source, target, indices.mutable_data<int64_t>(), is_max}, AroundDim(self.sizes(), dim));
  });
}

}  // namespace

void cumsum_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  accumulate<Add>(self, dim, out);
}

void cumprod_kernel(const Tensor& self, int64_t dim, std::optional<DType> /*dtype*/, const Tensor& out) {
  accumulate<Multiply>(self, dim, out);
}

void logcumsumexp_kernel(const Tensor& self, int64_t dim, const Tensor& out) { accumulate<LogAddExp>(self, dim, out); }

void cummax_kernel(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices) {
  track_extreme(self, dim, true, values, indices);
}

void cummin_kernel(const Tensor& self, int64_t dim, const Tensor& values, const Tensor& indices) {
  track_extreme(self, dim, false, values, indices);
}

}  // namespace rush::cpu
