#include "rush/impl/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "rush/core/dtype_switch.h"
#include "rush/core/generator.h"
#include "rush/cpu/convert.h"
#include "rush/cpu/random_kernels.h"
#include "rush/cpu/samplers.h"
#include "rush/cpu/strided_loop.h"
#include "rush/ops/floating_limits.h"
#include "rush/ops/targets.h"

namespace rush::cpu {
namespace {

constexpr int64_t kBlock = 512;

template <class T>
const RandomKernels<T>& kernels() {
  return RUSH_WITH_ACTIVE_ISA(random_kernels<T>());
}

void with_stream(Generator* generator, int64_t draws, FunctionRef<void(RandomStream&)> body) {
  std::optional<LongComputation> long_computation;
  if (draws > kGrain) long_computation.emplace();
  RandomStream stream(generator);
  body(stream);
}

/// Fills `target` in the order of its memory, a block at a time. A block starts with the values of `parameter`, if any.
void fill_blocks(const Tensor& target, const Tensor& parameter, DType block_dtype, Generator* generator,
                 FunctionRef<void(RandomStream&, void*, int64_t)> produce) {
  check_writable(target);
  const Dims order = memory_order(target.sizes(), {Dims(target.strides())});
  const auto outermost_first = [&](IntSpan values) {
    Dims ordered;
    for (const int64_t d : order) ordered.insert(0, values[d]);
    return ordered;
  };
  StridedLoop loop(outermost_first(target.sizes()));
  loop.add(target.mutable_data(), outermost_first(target.strides()), target.itemsize());
  if (parameter.defined()) {
    loop.add(parameter.data(), outermost_first(broadcast_strides(parameter.layout(), target.sizes())),
             parameter.itemsize());
  }
  with_stream(generator, target.numel(), [&](RandomStream& stream) {
    loop.for_each_in_order([&](char* const* data, const int64_t* strides, int64_t count) {
      alignas(64) char block[kBlock * sizeof(double)];
      const int64_t size = itemsize(block_dtype);
      for (int64_t done = 0; done < count; done += kBlock) {
        const int64_t length = std::min(kBlock, count - done);
        if (parameter.defined()) {
          convert(block, block_dtype, size, data[1] + done * strides[1], parameter.dtype(), strides[1], length);
        }
        produce(stream, block, length);
        convert(data[0] + done * strides[0], target.dtype(), strides[0], block, block_dtype, size, length);
      }
    });
  });
}

template <class T, class Produce>
void fill(const Tensor& target, Generator* generator, const Produce& produce, const Tensor& parameter = {}) {
  fill_blocks(target, parameter, dtype_of<T>(), generator, [&](RandomStream& stream, void* block, int64_t count) {
    produce(stream, static_cast<T*>(block), count);
  });
}

/// Each element is sample(stream, that element of `parameter`).
void fill_one_by_one(const Tensor& target, const Tensor& parameter, Generator* generator,
                     FunctionRef<double(RandomStream&, double)> sample) {
  const auto produce = [&](RandomStream& stream, double* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = sample(stream, parameter.defined() ? values[i] : 0);
  };
  fill<double>(target, generator, produce, parameter);
}

/// Fills up to a block, and pads it for the kernels.
template <class T>
void draw_uniform(RandomStream& stream, T* values, int64_t count, T start = 0, T width = 1) {
  constexpr int64_t kDrawsEach = sizeof(T) == 8 ? 2 : 1;
  alignas(64) uint32_t draws[(kBlock + kRandomGranule) * kDrawsEach];
  stream.engine().fill(draws, count * kDrawsEach);
  std::memset(draws + count * kDrawsEach, 0, kRandomGranule * sizeof(T));
  kernels<T>().uniform(values, draws, (count + kRandomGranule - 1) / kRandomGranule * kRandomGranule, start, width);
}

/// A complex tensor's real and imaginary parts, in a last dimension. Any other is returned as it is.
Tensor as_parts(const Tensor& tensor) {
  if (!tensor.is_complex()) return tensor;
  Layout layout = tensor.layout();
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.offset *= 2;
  layout.sizes.push_back(2);
  layout.strides.push_back(1);
  return tensor.alias(layout, real_dtype(tensor.dtype()), 0);
}

/// Rounds to `dtype`, in place.
template <class T>
void round_to(DType dtype, T* values, int64_t count) {
  if (dtype == dtype_of<T>()) return;
  const Scratch<char> narrow(count * itemsize(dtype));
  convert(narrow.data(), dtype, values, dtype_of<T>(), count);
  convert(values, dtype_of<T>(), narrow.data(), dtype, count);
}

/// For a contiguous tensor of 16 or more. If runs of 16 leave some over, one more run overwrites the last 16.
template <class T>
void fill_with_normal_runs(const Tensor& target, T mean, T deviation, Generator* generator) {
  char* data = target.mutable_data<char>();
  const int64_t count = target.numel();
  const int64_t left_over = count % 16;
  with_stream(generator, count, [&](RandomStream& stream) {
    alignas(64) T values[kBlock];
    const auto draw = [&](int64_t first, int64_t length) {
      draw_uniform(stream, values, length);
      kernels<T>().normal(values, length, mean, deviation);
      convert(data + first * target.itemsize(), target.dtype(), values, dtype_of<T>(), length);
    };
    for (int64_t done = 0; done < count - left_over; done += kBlock) {
      draw(done, std::min(kBlock, count - left_over - done));
    }
    if (left_over == 0) return;
    if (!is_half(target.dtype())) draw_uniform(stream, values, left_over);  // PyTorch draws these, and drops them.
    draw(count - 16, 16);
  });
}

/// The rows of a tensor with one or two dimensions, as doubles.
class Rows {
 public:
  explicit Rows(const Tensor& tensor) : tensor_(tensor), values_(tensor.size(-1)) {}

  int64_t count() const { return tensor_.dim() == 2 ? tensor_.size(0) : 1; }
  double* read(int64_t row) const {
    const int64_t size = tensor_.itemsize();
    convert(values_.data(), DType::Float64, sizeof(double), tensor_.data<char>() + row * tensor_.stride(0) * size,
            tensor_.dtype(), tensor_.stride(-1) * size, tensor_.size(-1));
    return values_.data();
  }

 private:
  const Tensor& tensor_;
  Scratch<double> values_;
};

void check_weights(const Tensor& weights, bool replacement) {
  const Rows rows(weights);
  for (int64_t row = 0; row < rows.count(); ++row) {
    bool any_positive = false;
    const double* values = rows.read(row);
    for (const double weight : Span<double>(values, values + weights.size(-1))) {
      any_positive |= weight > 0;
      if (weight >= 0 && weight < INFINITY) continue;
      check(replacement, "probability tensor contains either `inf`, `nan` or element < 0");
      fail("invalid multinomial distribution (encountering probability entry {})",
           weight >= 0 ? "= infinity or NaN" : "< 0");
    }
    check(any_positive, "invalid multinomial distribution (sum of probabilities <= 0)");
  }
}

/// Each category finishes after an exponential time whose rate is its weight, and the first to finish are chosen.
void sample_by_race(const Tensor& weights, int64_t samples, Generator* generator, int64_t* chosen) {
  const Tensor times = Tensor::allocate(weights.layout().packed_alike(), weights.dtype());
  exponential_kernel(times, 1, generator);
  const int64_t categories = weights.size(-1);
  const Rows weight_rows(weights);
  const Rows time_rows(times);
  const Scratch<int64_t> order(categories);
  for (int64_t row = 0; row < weight_rows.count(); ++row, chosen += samples) {
    double* speeds = weight_rows.read(row);
    const double* time = time_rows.read(row);
    // A weight of zero must lose even to a speed that rounds to zero.
    for (int64_t i = 0; i < categories; ++i) speeds[i] = speeds[i] == 0 ? -1 : speeds[i] / time[i];
    round_to(weights.dtype(), speeds, categories);
    std::iota(order.data(), order.data() + categories, 0);
    std::partial_sort(order.data(), order.data() + samples, order.data() + categories,
                      [&](int64_t a, int64_t b) { return speeds[a] != speeds[b] ? speeds[a] > speeds[b] : a < b; });
    std::copy_n(order.data(), samples, chosen);
  }
}

template <class T>
void sample_by_search(const Tensor& weights, int64_t samples, Generator* generator, int64_t* chosen) {
  const int64_t categories = weights.size(-1);
  const Rows rows(weights);
  const Scratch<T> bounds(categories);
  for (int64_t row = 0; row < rows.count(); ++row, chosen += samples) {
    const double* values = rows.read(row);
    T total = 0;
    for (int64_t i = 0; i < categories; ++i) bounds[i] = total += static_cast<T>(values[i]);
    check(total < INFINITY, "invalid multinomial distribution (the sum of probabilities overflows)");
    for (int64_t i = 0; i < categories; ++i) bounds[i] /= total;
    with_stream(generator, samples, [&](RandomStream& stream) {
      for (int64_t i = 0; i < samples; ++i) {
        chosen[i] = std::lower_bound(bounds.data(), &bounds[categories - 1], next_uniform(stream)) - bounds.data();
      }
    });
  }
}

}  // namespace

void uniform_kernel(const Tensor& self, double from, double to, Generator* generator) {
  const Tensor parts = as_parts(self);
  const DType dtype = parts.dtype();
  switch_dtype<float, double>(compute_dtype(dtype), "uniform_", [&]<class T>() {
    const auto start = static_cast<T>(from);
    const auto end = static_cast<T>(to);
    T rounded_end = end;
    round_to(dtype, &rounded_end, 1);
    // Rounding can carry a value to the end, which is not in the range. The greatest draw shows whether it may.
    const bool may_reach_end = is_half(dtype) || std::fma(std::nextafter(T{1}, T{0}), end - start, start) >= end;
    fill<T>(parts, generator, [&](RandomStream& stream, T* values, int64_t count) {
      draw_uniform(stream, values, count, start, end - start);
      if (!may_reach_end) return;
      round_to(dtype, values, count);
      std::replace(values, values + count, rounded_end, start);
    });
  });
}

void normal_kernel(const Tensor& self, double mean, double std, Generator* generator) {
  const Tensor parts = as_parts(self);
  const double deviation = self.is_complex() ? std / std::numbers::sqrt2 : std;
  if (parts.numel() < 16 || !parts.is_contiguous()) {
    return fill_one_by_one(parts, {}, generator,
                           [&](RandomStream& stream, double) { return next_normal(stream) * deviation + mean; });
  }
  switch_dtype<float, double>(compute_dtype(parts.dtype()), "normal_", [&]<class T>() {
    fill_with_normal_runs(parts, static_cast<T>(mean), static_cast<T>(deviation), generator);
  });
}

void log_normal_kernel(const Tensor& self, double mean, double std, Generator* generator) {
  fill_one_by_one(self, {}, generator,
                  [&](RandomStream& stream, double) { return std::exp(next_normal(stream) * std + mean); });
}

void exponential_kernel(const Tensor& self, double lambd, Generator* generator) {
  fill<double>(self, generator, [&](RandomStream& stream, double* values, int64_t count) {
    draw_uniform(stream, values, count);
    kernels<double>().exponential(values, count, lambd);
  });
}

void cauchy_kernel(const Tensor& self, double median, double sigma, Generator* generator) {
  fill_one_by_one(self, {}, generator, [&](RandomStream& stream, double) {
    return median + sigma * std::tan(std::numbers::pi * (next_uniform(stream) - 0.5));
  });
}

void geometric_kernel(const Tensor& self, double p, Generator* generator) {
  const double log_failure = std::log1p(-p);
  fill_one_by_one(self, {}, generator, [&](RandomStream& stream, double) {
    return std::ceil(std::log(next_uniform(stream)) / log_failure);
  });
}

void bernoulli_kernel(const Tensor& self, double p, Generator* generator) {
  fill<double>(self, generator, [&](RandomStream& stream, double* values, int64_t count) {
    draw_uniform(stream, values, count);
    kernels<double>().bernoulli(values, count, p);
  });
}

void bernoulli_tensor_kernel(const Tensor& self, const Tensor& p, Generator* generator) {
  switch_dtype<float, double>(compute_dtype(p.dtype()), "bernoulli_", [&]<class T>() {
    const auto produce = [](RandomStream& stream, T* values, int64_t count) {
      alignas(64) T draws[kBlock];
      draw_uniform(stream, draws, count);
      for (int64_t i = 0; i < count; ++i) {
        check(values[i] >= 0 && values[i] <= 1, "Expected p_in >= 0 && p_in <= 1 to be true, but got {}", values[i]);
        values[i] = static_cast<int>(draws[i] < values[i]);
      }
    };
    fill<T>(self, generator, produce, p);
  });
}

void random_integers_kernel(const Tensor& self, int64_t first, int64_t last, bool is_wide, Generator* generator) {
  // For all of int64 the range wraps to zero, and the draws serve as they are.
  const uint64_t range = static_cast<uint64_t>(last) - static_cast<uint64_t>(first) + 1;
  // Two multiplications give the remainder of 32 bits exactly: Lemire, Kaser and Kurz (2019).
  const bool is_narrow = !is_wide && range - 1 < UINT32_MAX;
  const uint64_t reciprocal = is_narrow ? UINT64_MAX / range + 1 : 0;
  fill<int64_t>(self, generator, [&](RandomStream& stream, int64_t* values, int64_t count) {
    uint32_t draws[2 * kBlock];
    stream.engine().fill(draws, is_wide ? 2 * count : count);
    for (int64_t i = 0; is_narrow && i < count; ++i) {
      const auto remainder =
          static_cast<uint64_t>((static_cast<unsigned __int128>(reciprocal * draws[i]) * range) >> 64);
      values[i] = static_cast<int64_t>(remainder + static_cast<uint64_t>(first));
    }
    for (int64_t i = 0; !is_narrow && i < count; ++i) {
      const uint64_t bits = is_wide ? (uint64_t{draws[2 * i]} << 32) | draws[2 * i + 1] : draws[i];
      values[i] = static_cast<int64_t>(range == 0 ? bits : bits % range + static_cast<uint64_t>(first));
    }
  });
}

void randperm_kernel(int64_t n, Generator* generator, const TensorOptions& /*options*/, const Tensor& out) {
  const Tensor numbers = out.dtype() == DType::Int64 ? out : Tensor::allocate({n}, DType::Int64);
  int64_t* order = numbers.mutable_data<int64_t>();
  with_stream(generator, n, [&](RandomStream& stream) {
    MersenneTwister& engine = stream.engine();
    const bool is_wide = n >= UINT32_MAX / 20;  // The remainder of a single draw would be too uneven.
    std::iota(order, order + n, 0);
    // Choosing a batch of places first lets their cache misses overlap.
    constexpr int64_t kBatch = 64;
    for (int64_t first = 0; first + 1 < n; first += kBatch) {
      const int64_t count = std::min(kBatch, n - 1 - first);
      int64_t* places[kBatch];
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t left = n - first - i;
        places[i] =
            order + first + i + (is_wide ? engine.next64() % left : engine.next() % static_cast<uint32_t>(left));
        __builtin_prefetch(places[i]);
      }
      for (int64_t i = 0; i < count; ++i) std::swap(order[first + i], *places[i]);
    }
  });
  if (!numbers.is_same(out)) convert(out.mutable_data(), out.dtype(), order, DType::Int64, n);
}

void multinomial_kernel(const Tensor& self, int64_t num_samples, bool replacement, Generator* generator,
                        const Tensor& out) {
  check_weights(self, replacement && num_samples > 1);
  auto* chosen = out.mutable_data<int64_t>();
  if (!replacement || num_samples == 1) return sample_by_race(self, num_samples, generator, chosen);
  switch_dtype<float, double>(compute_dtype(self.dtype()), "multinomial",
                              [&]<class T>() { sample_by_search<T>(self, num_samples, generator, chosen); });
}

void poisson_kernel(const Tensor& self, Generator* generator, const Tensor& out) {
  fill_one_by_one(out, self, generator, [](RandomStream& stream, double rate) { return next_poisson(stream, rate); });
}

void binomial_kernel(const Tensor& count, const Tensor& prob, Generator* generator, const Tensor& out) {
  StridedLoop loop(out.sizes());
  loop.add_output(out);
  loop.add_input(count);
  loop.add_input(prob);
  with_stream(generator, out.numel(), [&](RandomStream& stream) {
    loop.for_each_in_order([&](char* const* data, const int64_t* strides, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const auto read = [&](int operand) {
          return Scalar::load(data[operand] + i * strides[operand], out.dtype()).real();
        };
        Scalar(next_binomial(stream, read(1), read(2))).store(data[0] + i * strides[0], out.dtype());
      }
    });
  });
}

void standard_gamma_kernel(const Tensor& self, Generator* generator, const Tensor& out) {
  const double least = floating_limits(out.dtype()).smallest_normal;
  fill_one_by_one(out, self, generator,
                  [&](RandomStream& stream, double shape) { return std::max(next_gamma(stream, shape), least); });
}

void rrelu_slopes_kernel(const Tensor& self, double lower, double upper, Generator* generator, const Tensor& out) {
  fill_one_by_one(out, self, generator, [&](RandomStream& stream, double value) {
    return value <= 0 ? next_uniform(stream) * (upper - lower) + lower : 1;
  });
}

}  // namespace rush::cpu
