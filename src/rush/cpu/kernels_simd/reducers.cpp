// The vectorised reducers and running sums. See Note [Reductions].

#include "rush/cpu/simd/rows.h"

namespace rush::cpu::RUSH_ISA {
namespace {

// A reduction whose state is one number says what an element adds (term) and how states combine.
// The term of kIdentity must change no state.

struct Sum {
  static constexpr double kIdentity = 0;
  static auto term(auto x) { return x; }
  static auto combine(auto a, auto b) { return a + b; }
};

struct NanSum : Sum {
  static auto term(auto x) { return select(isnan(x), 0, x); }
};

struct AbsSum : Sum {
  static auto term(auto x) { return abs(x); }
};

struct SquareSum : Sum {
  static auto term(auto x) { return x * x; }
};

struct Product : Sum {
  static constexpr double kIdentity = 1;
  static auto combine(auto a, auto b) { return a * b; }
};

struct Max : Sum {
  static constexpr double kIdentity = -__builtin_inf();
  static auto combine(auto a, auto b) { return maximum(a, b); }
  static bool beats(auto a, auto b) { return a > b; }
};

struct Min : Sum {
  static constexpr double kIdentity = __builtin_inf();
  static auto combine(auto a, auto b) { return minimum(a, b); }
  static bool beats(auto a, auto b) { return a < b; }
};

struct AbsMax : Max {
  static constexpr double kIdentity = 0;
  static auto term(auto x) { return abs(x); }
};

template <class T>
constexpr DType kDType = sizeof(T) == 4 ? DType::Float32 : DType::Float64;

/// For loops that are not worth compiling twice: every place is a partial vector, which may be full.
template <class T>
RUSH_SIMD_INLINE PartialVector<T> place_in(const Block& block, int64_t column) {
  return {block.columns - column < Vec<T>::size ? block.columns - column : Vec<T>::size, column};
}

template <class Op, class T>
struct PlainLoops {
  using V = Vec<T>;

  [[gnu::noinline]] static void fold_rows(void* states, const Block& block) {
    const auto combine = [](V a, V b) { return Op::combine(a, b); };
    for (int64_t r = 0; r < block.rows; ++r) {
      const T* row = block.row<T>(r);
      const auto term = [row](auto place) RUSH_INLINE_BODY { return Op::term(place.load(row, Op::kIdentity)); };
      const V lanes = fold_vectors<T, 4>(0, block.columns, V(Op::kIdentity), term, combine);
      static_cast<T*>(states)[r] = shuffles::fold<V::size / 2>(lanes, combine);
    }
  }

  [[gnu::noinline]] static V fold_strip(const Block& block, int64_t rows, PartialVector<T> place) {
    V even = Op::kIdentity;
    V odd = Op::kIdentity;
    for (int64_t r = 1; r < rows; r += 2) {
      even = Op::combine(even, Op::term(place.load(block.row<T>(r - 1))));
      odd = Op::combine(odd, Op::term(place.load(block.row<T>(r))));
    }
    if (rows % 2 != 0) even = Op::combine(even, Op::term(place.load(block.row<T>(rows - 1))));
    return Op::combine(even, odd);
  }

  [[gnu::noinline]] static void fold_columns(void* states, const Block& block) {
    constexpr int64_t kWidth = 4;  // Vectors, which cover whole cache lines in every set.
    T* const totals = static_cast<T*>(states);
    int64_t column = 0;
    for (; column + kWidth * V::size <= block.columns; column += kWidth * V::size) {
      V strip[kWidth] = {Op::kIdentity, Op::kIdentity, Op::kIdentity, Op::kIdentity};
      for (int64_t r = 0; r < block.rows; ++r) {
        const T* row = block.row<T>(r) + column;
#pragma GCC unroll 4
        for (int64_t k = 0; k < kWidth; ++k) strip[k] = Op::combine(strip[k], Op::term(V::load(row + k * V::size)));
      }
#pragma GCC unroll 4
      for (int64_t k = 0; k < kWidth; ++k) strip[k].store(totals + column + k * V::size);
    }
    for (; column < block.columns; column += V::size) {
      const PartialVector<T> place = place_in<T>(block, column);
      place.store(totals, fold_strip(block, block.rows, place));
    }
  }

  static void merge(void* states, const void* later, int64_t count) {
    T* const totals = static_cast<T*>(states);
    const T* const others = static_cast<const T*>(later);
    int64_t i = 0;
    for (; i + V::size <= count; i += V::size) Op::combine(V::load(totals + i), V::load(others + i)).store(totals + i);
    for (; i < count; ++i) totals[i] = Op::combine(V(totals[i]), V(others[i]))[0];
  }

  static constexpr Reducer kReducer{kDType<T>, sizeof(T), fold_rows, fold_columns, merge};
};

/// Finds each extreme first and its place second, while the block is still in the cache.
template <class Op, class T>
struct ExtremeLoops {
  using V = Vec<T>;

  static int64_t find_first(const T* row, int64_t length, T value) {
    const auto matches = [value](V x) RUSH_INLINE_BODY { return x == value; };
    int64_t index = 0;
    if (__builtin_isnan(value)) {
      while (index + 1 < length && !__builtin_isnan(row[index])) ++index;
      return index;
    }
    for (; index + 4 * V::size < length; index += 4 * V::size) {
      const T* group = row + index;
      if (any((matches(V::load(group)) | matches(V::load(group + V::size))) |
              (matches(V::load(group + 2 * V::size)) | matches(V::load(group + 3 * V::size))))) {
        break;
      }
    }
    for (; index + V::size < length; index += V::size) {
      const uint32_t lanes = matches(V::load(row + index)).bits();
      if (lanes != 0) return index + __builtin_ctz(lanes);
    }
    // The last element stands in if another thread has changed the row meanwhile.
    const uint32_t lanes = matches(V::load(row + index, length - index)).bits() | (1U << (length - index - 1));
    return index + __builtin_ctz(lanes);
  }

  static void fold_rows(void* states, const Block& block) {
    for (int64_t r = 0; r < block.rows; ++r) {
      const T* row = block.row<T>(r);
      T value;
      PlainLoops<Op, T>::fold_rows(&value, {.data = row, .rows = 1, .columns = block.columns});
      const int64_t index = find_first(row, block.columns, value);
      static_cast<Extreme<T>*>(states)[r] = {block.first_index + index, row[index]};
    }
  }

  static void fold_columns(void* states, const Block& block) {
    for (int64_t column = 0; column < block.columns; column += V::size) {
      const PartialVector<T> place = place_in<T>(block, column);
      const V values = PlainLoops<Op, T>::fold_strip(block, block.rows, place);
      V rows = 0;
      for (int64_t r = block.rows - 1; r >= 0; --r) {
        const V x = place.load(block.row<T>(r));
        rows = select(x == values || isnan(x), r, rows);
      }
      auto* const extremes = static_cast<Extreme<T>*>(states) + column;
      for (int lane = 0; lane < place.count; ++lane) {
        extremes[lane] = {block.first_index + static_cast<int64_t>(rows[lane]), values[lane]};
      }
    }
  }

  static void merge(void* states, const void* later, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Extreme<T>& best = static_cast<Extreme<T>*>(states)[i];
      const Extreme<T>& other = static_cast<const Extreme<T>*>(later)[i];
      const bool is_first_nan = __builtin_isnan(other.value) && !__builtin_isnan(best.value);
      // Choosing an address compiles without a branch, which random data would defeat.
      const Extreme<T>* const candidates[] = {&best, &other};
      best = *candidates[Op::beats(other.value, best.value) || is_first_nan ? 1 : 0];
    }
  }

  static constexpr Reducer kReducer{kDType<T>, sizeof(Extreme<T>), fold_rows, fold_columns, merge};
};

template <class T>
struct MomentLoops {
  using V = Vec<T>;

  static void fold_rows(void* states, const Block& block) {
    for (int64_t r = 0; r < block.rows; ++r) {
      static_cast<Moments*>(states)[r] = row_moments(block.row<T>(r), block.columns);
    }
  }

  static void fold_columns(void* states, const Block& block) {
    const int64_t sample = sample_size(block.rows);
    // Two strips at a time hide latency. Past the last column, the second has no lanes.
    for (int64_t column = 0; column < block.columns; column += 2 * V::size) {
      const int64_t next = column + V::size < block.columns ? column + V::size : block.columns;
      const PartialVector<T> places[] = {place_in<T>(block, column), place_in<T>(block, next)};
      const V rough_means[] = {PlainLoops<Sum, T>::fold_strip(block, sample, places[0]) / sample,
                               PlainLoops<Sum, T>::fold_strip(block, sample, places[1]) / sample};
      V distances[] = {0, 0};
      V squares[] = {0, 0};
      for (int64_t r = 0; r < block.rows; ++r) {
#pragma GCC unroll 2
        for (int k = 0; k < 2; ++k) {
          const V distance = places[k].load(block.row<T>(r)) - rough_means[k];
          distances[k] += distance;
          squares[k] = fma(distance, distance, squares[k]);
        }
      }
      store(states, block.rows, places[0], rough_means[0], distances[0], squares[0]);
      store(states, block.rows, places[1], rough_means[1], distances[1], squares[1]);
    }
  }

  static void store(void* states, int64_t count, PartialVector<T> place, V rough_mean, V distances, V squares) {
    for (int lane = 0; lane < place.count; ++lane) {
      static_cast<Moments*>(states)[place.index + lane] =
          corrected_moments(static_cast<double>(count), rough_mean[lane], distances[lane], squares[lane]);
    }
  }

  static void merge(void* states, const void* later, int64_t count) {
    for (int64_t i = 0; i < count; ++i) static_cast<Moments*>(states)[i].merge(static_cast<const Moments*>(later)[i]);
  }

  static constexpr Reducer kReducer{kDType<T>, sizeof(Moments), fold_rows, fold_columns, merge};
};

template <class T>
constexpr FloatReducers kReducersOf{
    .sum = PlainLoops<Sum, T>::kReducer,
    .nan_sum = PlainLoops<NanSum, T>::kReducer,
    .product = PlainLoops<Product, T>::kReducer,
    .max = PlainLoops<Max, T>::kReducer,
    .min = PlainLoops<Min, T>::kReducer,
    .abs_sum = PlainLoops<AbsSum, T>::kReducer,
    .abs_max = PlainLoops<AbsMax, T>::kReducer,
    .square_sum = PlainLoops<SquareSum, T>::kReducer,
    .arg_max = ExtremeLoops<Max, T>::kReducer,
    .arg_min = ExtremeLoops<Min, T>::kReducer,
    .moments = MomentLoops<T>::kReducer,
};

/// g++ 12 would convert the two halves apart.
RUSH_SIMD_INLINE Vec<double> to_doubles(native::Vector<float, Vec<double>::size> x) {
#if defined(RUSH_SIMD_AVX512)
  return native::Doubles(_mm512_maskz_cvtps_pd(0xff, x));
#elif defined(RUSH_SIMD_AVX2)
  return native::Doubles(_mm256_cvtps_pd(x));
#else
  return __builtin_convertvector(x, native::Doubles);
#endif
}

}  // namespace

int64_t sum_rows_running(float* target, const float* source, int64_t rows, int64_t length) {
  using Doubles = Vec<double>;
  constexpr int64_t kSide = Doubles::size;
  using Floats = native::Vector<float, kSide>;
  // Each lane follows one row. Squares are transposed to bring a row's next element into its lane.
  for (int64_t row = 0; row + kSide <= rows; row += kSide, source += kSide * length, target += kSide * length) {
    Doubles totals = 0;
    int64_t column = 0;
    for (; column + kSide <= length; column += kSide) {
      Doubles square[kSide];
#pragma GCC unroll 8
      for (int64_t k = 0; k < kSide; ++k) {
        square[k] = to_doubles(native::load<Floats>(source + k * length + column));
      }
      transpose(square);
#pragma GCC unroll 8
      for (Doubles& step : square) step = totals += step;
      transpose(square);
#pragma GCC unroll 8
      for (int64_t k = 0; k < kSide; ++k) {
        const Floats rounded = __builtin_convertvector(square[k].lanes, Floats);
        std::memcpy(target + k * length + column, &rounded, sizeof(rounded));
      }
    }
    double tails[kSide];
    totals.store(tails);
    for (; column < length; ++column) {
      for (int64_t k = 0; k < kSide; ++k) {
        target[k * length + column] = static_cast<float>(tails[k] += source[k * length + column]);
      }
    }
  }
  return rows / kSide * kSide;
}

constinit const FloatReducers kFloatReducers[2] = {kReducersOf<float>, kReducersOf<double>};

}  // namespace rush::cpu::RUSH_ISA
