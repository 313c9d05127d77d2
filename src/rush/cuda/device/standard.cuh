#pragma once

// NVRTC has no standard library. This is the part of one that kernels, and the headers that they share with the CPU,
// may use. The standard headers themselves are empty in device code.

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

// GCC's names, which the shared headers use.
#define __builtin_inf() __builtin_bit_cast(double, 0x7ff0000000000000UL)
#define __builtin_nan(payload) __builtin_bit_cast(double, 0x7ff8000000000000UL)
#define __builtin_nanf(payload) __builtin_bit_cast(float, 0x7fc00000U)

namespace std {

class string;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class T>
inline constexpr bool is_same_v<T, T> = true;
template <class T, class... Types>
inline constexpr bool is_one_of = (is_same_v<T, Types> || ...);

template <class T>
inline constexpr bool is_floating_point_v = is_one_of<T, float, double>;
template <class T>
inline constexpr bool is_unsigned_v = is_one_of<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>;
template <class T>
inline constexpr bool is_integral_v = is_unsigned_v<T> || is_one_of<T, int8_t, int16_t, int32_t, int64_t, long long>;
template <class T>
inline constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;
template <class T>
inline constexpr bool is_signed_v = is_arithmetic_v<T> && !is_unsigned_v<T>;

template <class A, class B>
concept same_as = is_same_v<A, B>;
template <class T>
concept integral = is_integral_v<T>;
template <class T>
concept floating_point = is_floating_point_v<T>;
template <class T>
concept arithmetic = is_arithmetic_v<T>;

template <bool kCondition, class Yes, class No>
struct conditional {
  using type = Yes;
};
template <class Yes, class No>
struct conditional<false, Yes, No> {
  using type = No;
};
template <bool kCondition, class Yes, class No>
using conditional_t = typename conditional<kCondition, Yes, No>::type;
template <class T>
using type_identity_t = conditional_t<true, T, void>;

template <class T>
T value_of_type();
template <class A, class B>
using common_type_t = decltype(true ? value_of_type<A>() : value_of_type<B>());
template <class T>
using make_unsigned_t = conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                                      conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class To, class From>
constexpr To bit_cast(const From& from) {
  if constexpr (is_arithmetic_v<To> && is_arithmetic_v<From>) {
    return __builtin_bit_cast(To, from);
  } else {  // NVRTC's builtin fails on classes.
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
  }
}

template <class T>
T exchange(T& variable, type_identity_t<T> value) {
  const T previous = variable;
  variable = value;
  return previous;
}

namespace numbers {
inline constexpr double egamma = 0.577215664901532860606512090082402431;
inline constexpr double inv_sqrtpi = 0.564189583547756286948079451560772586;
inline constexpr double ln2 = 0.693147180559945309417232121458176568;
inline constexpr double log2e = 1.442695040888963407359924681001892137;
inline constexpr double pi = 3.141592653589793238462643383279502884;
inline constexpr double sqrt2 = 1.414213562373095048801688724209698079;
}  // namespace numbers

/// As in <cmath>, a function works in float if all its arguments are floats, and otherwise in double.
template <class... Types>
using math_t = conditional_t<(is_same_v<Types, float> && ...), float, double>;

#define RUSH_MATH_FUNCTION(name)                        \
  template <arithmetic... Types>                        \
  math_t<Types...> name(Types... arguments) {           \
    if constexpr (is_same_v<math_t<Types...>, float>) { \
      return ::name##f(arguments...);                   \
    } else {                                            \
      return ::name(static_cast<double>(arguments)...); \
    }                                                   \
  }
RUSH_MATH_FUNCTION(acos)
RUSH_MATH_FUNCTION(acosh)
RUSH_MATH_FUNCTION(asin)
RUSH_MATH_FUNCTION(asinh)
RUSH_MATH_FUNCTION(atan)
RUSH_MATH_FUNCTION(atan2)
RUSH_MATH_FUNCTION(atanh)
RUSH_MATH_FUNCTION(ceil)
RUSH_MATH_FUNCTION(copysign)
RUSH_MATH_FUNCTION(cos)
RUSH_MATH_FUNCTION(cosh)
RUSH_MATH_FUNCTION(erf)
RUSH_MATH_FUNCTION(erfc)
RUSH_MATH_FUNCTION(erfinv)
RUSH_MATH_FUNCTION(exp)
RUSH_MATH_FUNCTION(exp2)
RUSH_MATH_FUNCTION(expm1)
RUSH_MATH_FUNCTION(fabs)
RUSH_MATH_FUNCTION(floor)
RUSH_MATH_FUNCTION(fma)
RUSH_MATH_FUNCTION(fmod)
RUSH_MATH_FUNCTION(hypot)
RUSH_MATH_FUNCTION(lgamma)
RUSH_MATH_FUNCTION(log)
RUSH_MATH_FUNCTION(log10)
RUSH_MATH_FUNCTION(log1p)
RUSH_MATH_FUNCTION(log2)
RUSH_MATH_FUNCTION(logb)
RUSH_MATH_FUNCTION(nearbyint)
RUSH_MATH_FUNCTION(nextafter)
RUSH_MATH_FUNCTION(pow)
RUSH_MATH_FUNCTION(sin)
RUSH_MATH_FUNCTION(sinh)
RUSH_MATH_FUNCTION(sqrt)
RUSH_MATH_FUNCTION(tan)
RUSH_MATH_FUNCTION(tanh)
RUSH_MATH_FUNCTION(tgamma)
RUSH_MATH_FUNCTION(trunc)
#undef RUSH_MATH_FUNCTION

template <floating_point T>
T ldexp(T x, int exponent) {
  return is_same_v<T, float> ? ::ldexpf(static_cast<float>(x), exponent) : ::ldexp(static_cast<double>(x), exponent);
}

template <arithmetic T>
T abs(T x) {
  if constexpr (is_floating_point_v<T>) {
    return std::fabs(x);
  } else if constexpr (is_signed_v<T>) {
    return x < 0 ? -x : x;
  } else {
    return x;
  }
}

template <arithmetic T>
bool isnan(T x) {
  return x != x;
}

template <arithmetic T>
bool isinf(T x) {
  return is_floating_point_v<T> && std::fabs(x) == static_cast<math_t<T>>(__builtin_inf());
}

template <arithmetic T>
bool isfinite(T x) {
  return !is_floating_point_v<T> || std::fabs(x) < static_cast<math_t<T>>(__builtin_inf());
}

template <arithmetic T>
bool signbit(T x) {
  if constexpr (is_floating_point_v<T>) {
    return (bit_cast<make_unsigned_t<T>>(x) >> (8 * sizeof(T) - 1)) != 0;
  } else {
    return is_signed_v<T> && static_cast<int64_t>(x) < 0;
  }
}

}  // namespace std

inline double lgamma_r(double x, int* /*sign*/) { return ::lgamma(x); }
