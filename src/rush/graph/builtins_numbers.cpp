// Python's operators and its `math` module. An int that would need more than 64 bits raises OverflowError.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "rush/graph/builtins.h"
#include "rush/graph/formatting.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

[[noreturn]] void overflow() { raise("OverflowError", "the result does not fit the 64 bits of an int"); }

[[noreturn]] void unsupported(const char* symbol, const Datum& a, const Datum& b) {
  fail<ErrorKind::Type>("unsupported operand type(s) for {}: '{}' and '{}'", symbol, a.kind_name(), b.kind_name());
}

void check_divisor(bool is_nonzero, const char* message) {
  if (!is_nonzero) raise("ZeroDivisionError", message);
}

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t checked_difference(int64_t a, int64_t b) {
  if (__builtin_sub_overflow(a, b, &a)) overflow();
  return a;
}

int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

int64_t whole_to_int(double whole) {
  check<ErrorKind::Value>(!std::isnan(whole), "cannot convert float NaN to integer");
  if (whole < -0x1p63 || whole >= 0x1p63) overflow();
  return static_cast<int64_t>(whole);
}

bool are_ints(const Inputs& in) { return in[0].is_int() && in[1].is_int(); }
bool are_reals(const Inputs& in) { return in[0].is_real() && in[1].is_real(); }
bool is_repeatable(const Datum& datum) { return datum.is_sequence() || datum.is_string(); }

void check_reals(const char* symbol, const Inputs& in) {
  if (!are_reals(in)) unsupported(symbol, in[0], in[1]);
}

std::pair<Scalar, Scalar> complex_operands(const char* symbol, const Inputs& in) {
  if (!in[0].is_number() || !in[1].is_number()) unsupported(symbol, in[0], in[1]);
  return {in[0].to_scalar(), in[1].to_scalar()};
}

Datum add(const Inputs& in) {
  if (are_ints(in)) return checked_sum(in[0].to_int(), in[1].to_int());
  if (are_reals(in)) return in[0].to_double() + in[1].to_double();
  if (is_repeatable(in[0])) return concatenate(in[0], in[1]);
  const auto [a, b] = complex_operands("+", in);
  return Scalar::complex(a.real() + b.real(), a.imag() + b.imag());
}

Datum subtract(const Inputs& in) {
  if (are_ints(in)) return checked_difference(in[0].to_int(), in[1].to_int());
  if (are_reals(in)) return in[0].to_double() - in[1].to_double();
  const auto [a, b] = complex_operands("-", in);
  return Scalar::complex(a.real() - b.real(), a.imag() - b.imag());
}

Datum multiply(const Inputs& in) {
  if (are_ints(in)) return checked_product(in[0].to_int(), in[1].to_int());
  if (are_reals(in)) return in[0].to_double() * in[1].to_double();
  if (is_repeatable(in[0])) return repeat(in[0], in[1].to_int());
  if (is_repeatable(in[1])) return repeat(in[1], in[0].to_int());
  const auto [a, b] = complex_operands("*", in);
  return Scalar::complex(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
}

uint64_t magnitude(int64_t x) { return x < 0 ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x); }

/// Rounds once, though either int may have more bits than a float.
double divide_ints(int64_t a, int64_t b) {
  if ((magnitude(a) | magnitude(b)) >> 53 == 0 || a == 0) return static_cast<double>(a) / static_cast<double>(b);
  const int shift = 64 + __builtin_clzll(magnitude(a));
  const auto scaled = static_cast<__uint128_t>(magnitude(a)) << shift;
  const __uint128_t sticky_quotient = scaled / magnitude(b) | (scaled % magnitude(b) != 0 ? 1 : 0);
  return std::ldexp(static_cast<double>(sticky_quotient), -shift) * ((a < 0) != (b < 0) ? -1 : 1);
}

Datum divide(const Inputs& in) {
  const auto [a, b] = complex_operands("/", in);
  check_divisor(b.to_bool(), "division by zero");
  if (are_ints(in)) return divide_ints(a.to_int(), b.to_int());
  if (are_reals(in)) return a.real() / b.real();
  // Dividing by the larger part first keeps the squares from overflowing.
  const double scale = std::max(std::abs(b.real()), std::abs(b.imag()));
  const double re = b.real() / scale;
  const double im = b.imag() / scale;
  const double norm = re * b.real() + im * b.imag();
  return Scalar::complex((a.real() * re + a.imag() * im) / norm, (a.imag() * re - a.real() * im) / norm);
}

int64_t floor_remainder(int64_t a, int64_t b) {
  check_divisor(b != 0, "integer division or modulo by zero");
  const int64_t rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Datum modulo(const Inputs& in) {
  if (are_ints(in)) return floor_remainder(in[0].to_int(), in[1].to_int());
  check_reals("%", in);
  const double divisor = in[1].to_double();
  check_divisor(divisor != 0, "float modulo by zero");
  const double rest = std::fmod(in[0].to_double(), divisor);
  if (rest == 0) return std::copysign(0.0, divisor);
  return (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

Datum floor_divide(const Inputs& in) {
  if (are_ints(in)) {
    const int64_t a = in[0].to_int();
    const int64_t b = in[1].to_int();
    check_divisor(b != 0, "integer division or modulo by zero");
    if (b == -1) return checked_difference(0, a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
  check_reals("//", in);
  const double a = in[0].to_double();
  const double b = in[1].to_double();
  check_divisor(b != 0, "float floor division by zero");
  const double rest = std::fmod(a, b);
  const double nearly_whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (nearly_whole == 0) return std::copysign(0.0, a / b);
  const double below = std::floor(nearly_whole);
  return nearly_whole - below > 0.5 ? below + 1 : below;
}

/// Python raises where C gives a NaN or an infinity that no argument brought.
double checked_result(double result, double a, double b, bool is_pole) {
  const bool is_new_nan = std::isnan(result) && !std::isnan(a) && !std::isnan(b);
  const bool is_new_infinity = std::isinf(result) && std::isfinite(a) && std::isfinite(b);
  check<ErrorKind::Value>(!is_new_nan && !(is_new_infinity && is_pole), "math domain error");
  if (is_new_infinity) raise("OverflowError", "math range error");
  return result;
}

Datum power(const Inputs& in) {
  check_reals("**", in);
  if (are_ints(in) && in[1].to_int() >= 0) {
    int64_t result = 1;
    int64_t base = in[0].to_int();
    for (int64_t exponent = in[1].to_int(); exponent > 0; exponent /= 2) {
      if (exponent % 2 == 1) result = checked_product(result, base);
      if (exponent > 1) base = checked_product(base, base);
    }
    return result;
  }
  const double base = in[0].to_double();
  const double exponent = in[1].to_double();
  check_divisor(base != 0 || !(exponent < 0) || std::isinf(exponent), "0.0 cannot be raised to a negative power");
  return checked_result(std::pow(base, exponent), base, exponent, false);
}

Datum negate(const Inputs& in) {
  return in[0].is_int() ? Datum(checked_difference(0, in[0].to_int())) : Datum(-in[0].to_scalar());
}

Datum absolute(const Inputs& in) {
  if (in[0].is_int()) return in[0].to_int() < 0 ? negate(in) : in[0].to_int();
  return std::hypot(in[0].to_scalar().real(), in[0].to_scalar().imag());
}

Datum bitwise(const Inputs& in, int64_t result) {
  return in[0].tag() == Tag::Bool && in[1].tag() == Tag::Bool ? Datum(result != 0) : Datum(result);
}

int64_t shift_count(const Datum& count) {
  check<ErrorKind::Value>(count.to_int() >= 0, "negative shift count");
  return std::min<int64_t>(count.to_int(), 64);
}

Datum shift_left(const Inputs& in) {
  const int64_t value = in[0].to_int();
  const int64_t count = shift_count(in[1]);
  if (value == 0) return 0;
  if (count == 64 || (value << count) >> count != value) overflow();
  return value << count;
}

Datum round_to_digits(const Inputs& in) {
  const int64_t digits = std::clamp<int64_t>(in[1].to_int(), -400, 400);
  if (in[0].is_int()) {
    if (digits >= 0) return in[0].to_int();
    __int128_t unit = 1;
    for (int64_t i = 0; i < std::min<int64_t>(-digits, 20); ++i) unit *= 10;
    const __int128_t rest = (in[0].to_int() % unit + unit) % unit;
    __int128_t rounded = in[0].to_int() - rest;
    if (2 * rest > unit || (2 * rest == unit && rounded / unit % 2 != 0)) rounded += unit;
    if (rounded != static_cast<int64_t>(rounded)) overflow();
    return static_cast<int64_t>(rounded);
  }
  const double value = in[0].to_double();
  if (!std::isfinite(value)) return value;
  const double rounded = round_in_decimal(value, static_cast<int>(digits));
  if (std::isinf(rounded)) raise("OverflowError", "rounded value too large to represent");
  return rounded;
}

Datum to_int(const Inputs& in) {
  if (in[0].is_string()) return parse_int(in[0].string());
  const Datum number = in[0].to_scalar();
  return number.is_int() ? number.to_int() : whole_to_int(std::trunc(number.to_double()));
}

template <double (*round)(double)>
Datum rounded(const Inputs& in) {
  return in[0].is_int() ? in[0].to_int() : whole_to_int(round(in[0].to_double()));
}

/// Ints and floats are compared exactly. Neither is less than the other if one is NaN.
bool is_less_number(const Datum& a, const Datum& b) {
  if (a.is_int() && b.is_int()) return a.to_int() < b.to_int();
  if (a.to_double() != b.to_double() || a.is_int() == b.is_int()) return a.to_double() < b.to_double();
  // The int may have been rounded to the float.
  if (a.to_double() >= 0x1p63) return a.is_int();
  const auto whole = static_cast<int64_t>(a.to_double());
  return a.is_int() ? a.to_int() < whole : whole < b.to_int();
}

bool is_at_most(const Datum& a, const Datum& b) { return is_less(a, b) || equals(a, b); }

template <bool kWantsMost>
Datum extreme(const Inputs& in) {
  const Data items = in.size() == 1 ? items_of(in[0]) : in.copies();
  check<ErrorKind::Value>(!items.empty(), "{}() arg is an empty sequence", kWantsMost ? "max" : "min");
  const Datum* best = items.begin();
  for (const Datum& item : Span<Datum>(items).drop_first(1)) {
    if (kWantsMost ? is_less(*best, item) : is_less(item, *best)) best = &item;
  }
  return *best;
}

/// `kHasPoles`: an infinite result is at a pole, not an overflow.
template <double (*function)(double), bool kHasPoles = false>
Datum math(const Inputs& in) {
  const double x = in[0].to_double();
  return checked_result(function(x), x, 0, kHasPoles);
}

template <double (*function)(double)>
Datum gamma_function(const Inputs& in) {
  const double x = in[0].to_double();
  return checked_result(function(x), x, 0, x <= 0 && x == std::floor(x));
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // lgamma() itself writes a global.
}

template <double (*function)(double, double)>
Datum math_of_two(const Inputs& in) {
  const double a = in[0].to_double();
  const double b = in[1].to_double();
  return checked_result(function(a, b), a, b, false);
}

Datum logarithm(const Inputs& in) {
  const auto natural = [](double x) { return checked_result(std::log(x), x, 0, true); };
  const double result = natural(in[0].to_double());
  if (in.size() == 1) return result;
  check_divisor(in[1].to_double() != 1, "float division by zero");
  return result / natural(in[1].to_double());
}

Datum greatest_common_divisor(const Inputs& in) {
  return Scalar(std::gcd(magnitude(in[0].to_int()), magnitude(in[1].to_int())));
}

Datum factorial(const Inputs& in) {
  check<ErrorKind::Value>(in[0].to_int() >= 0, "factorial() not defined for negative values");
  int64_t product = 1;
  for (int64_t factor = in[0].to_int(); factor > 1; --factor) product = checked_product(product, factor);
  return product;
}

Datum range_length(const Inputs& in) {
  const __int128_t step = in[2].to_int();
  check<ErrorKind::Value>(step != 0, "range() arg 3 must not be zero");
  const __int128_t span = __int128_t{in[1].to_int()} - in[0].to_int();
  const __int128_t length = (span + step + (step > 0 ? -1 : 1)) / step;
  if (length > INT64_MAX) overflow();
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

Datum range_item(const Inputs& in) {
  const __int128_t item = __int128_t{in[0].to_int()} * in[2].to_int() + in[1].to_int();
  if (item != static_cast<int64_t>(item)) overflow();
  return static_cast<int64_t>(item);
}

#define WITH_FLOATS                                                                                                \
  "(int a, float b) -> float | (float a, int b) -> float | (float a, float b) -> float | (Scalar a, Scalar b) -> " \
  "Scalar"
#define ARITHMETIC "(int a, int b) -> int | " WITH_FLOATS

constexpr char kSameKind[] = "(int a) -> int | (float a) -> float | (Scalar a) -> Scalar";
constexpr char kBitwise[] = "(bool a, bool b) -> bool | (int a, int b) -> int";
constexpr char kOfInts[] = "(int a, int b) -> int";
// The last overload takes anything, but must lose to an operator that takes a tensor and a number.
constexpr char kComparison[] = "(Scalar a, Scalar b) -> bool | (Any a, Any b) -> bool";
constexpr char kExtreme[] = ARITHMETIC " | (t[] items) -> t | (t a, t b) -> t";
constexpr char kToInt[] = "(int a) -> int | (float a) -> int | (Scalar a) -> int";
constexpr char kMath[] = "(float a) -> float";
constexpr char kMathOfTwo[] = "(float a, float b) -> float";
constexpr char kTest[] = "(float a) -> bool";

constexpr Builtin kBuiltins[] = {
    {"aten::add", ARITHMETIC " | (str a, str b) -> str | (t[] a, t[] b) -> t[]", add, BuiltinEffect::Shares},
    {"aten::sub", ARITHMETIC, subtract},
    {"aten::mul",
     ARITHMETIC " | (str a, int n) -> str | (int n, str a) -> str | (t[] a, int n) -> t[] | (int n, t[] a) -> t[]",
     multiply, BuiltinEffect::Shares},
    {"aten::div", "(int a, int b) -> float | " WITH_FLOATS, divide},
    {"aten::floordiv", ARITHMETIC, floor_divide},
    {"aten::remainder", ARITHMETIC, modulo},
    {"aten::pow", "(int a, int b) -> Scalar | " WITH_FLOATS, power},
    {"aten::neg", kSameKind, negate},
    {"aten::abs", kSameKind, absolute},
    {"aten::__and__", kBitwise, [](const Inputs& in) { return bitwise(in, in[0].to_int() & in[1].to_int()); }},
    {"aten::__or__", kBitwise, [](const Inputs& in) { return bitwise(in, in[0].to_int() | in[1].to_int()); }},
    {"aten::__xor__", kBitwise, [](const Inputs& in) { return bitwise(in, in[0].to_int() ^ in[1].to_int()); }},
    {"aten::bitwise_not", "(int a) -> int", [](const Inputs& in) -> Datum { return ~in[0].to_int(); }},
    {"aten::__lshift__", kOfInts, shift_left},
    {"aten::__rshift__", kOfInts,
     [](const Inputs& in) -> Datum { return in[0].to_int() >> std::min<int64_t>(shift_count(in[1]), 63); }},

    {"aten::eq", kComparison, [](const Inputs& in) -> Datum { return equals(in[0], in[1]); }},
    {"aten::ne", kComparison, [](const Inputs& in) -> Datum { return !equals(in[0], in[1]); }},
    {"aten::lt", kComparison, [](const Inputs& in) -> Datum { return is_less(in[0], in[1]); }},
    {"aten::gt", kComparison, [](const Inputs& in) -> Datum { return is_less(in[1], in[0]); }},
    {"aten::le", kComparison, [](const Inputs& in) -> Datum { return is_at_most(in[0], in[1]); }},
    {"aten::ge", kComparison, [](const Inputs& in) -> Datum { return is_at_most(in[1], in[0]); }},
    {"aten::__is__", "(Any a, Any b) -> bool", [](const Inputs& in) -> Datum { return in[0].is(in[1]); }},
    {"aten::__isnot__", "(Any a, Any b) -> bool", [](const Inputs& in) -> Datum { return !in[0].is(in[1]); }},
    {"aten::__not__", "(Any a) -> bool", [](const Inputs& in) -> Datum { return !in[0].to_bool(); }},
    {"prim::min", kExtreme, extreme<false>, BuiltinEffect::Shares},
    {"prim::max", kExtreme, extreme<true>, BuiltinEffect::Shares},

    {"aten::Bool", "(Any a) -> bool", [](const Inputs& in) -> Datum { return in[0].to_bool(); }},
    {"aten::Int", "(Tensor a) -> int | (Scalar a) -> int | (str a) -> int", to_int},
    {"aten::Float", "(Tensor a) -> float | (Scalar a) -> float | (str a) -> float",
     [](const Inputs& in) -> Datum { return in[0].is_string() ? parse_float(in[0].string()) : in[0].to_double(); }},
    {"aten::floor", kToInt, rounded<std::floor>},
    {"aten::ceil", kToInt, rounded<std::ceil>},
    {"aten::trunc", kToInt, rounded<std::trunc>},
    {"aten::round", kToInt, rounded<std::nearbyint>},
    {"aten::round", "(int a, int ndigits) -> int | (float a, int ndigits) -> float | (Scalar a, int ndigits) -> Scalar",
     round_to_digits},

    {"aten::sqrt", kMath, math<std::sqrt>},
    {"aten::exp", kMath, math<std::exp>},
    {"aten::expm1", kMath, math<std::expm1>},
    {"aten::log", "(float a) -> float | (float a, float base) -> float", logarithm},
    {"aten::log2", kMath, math<std::log2, true>},
    {"aten::log10", kMath, math<std::log10, true>},
    {"aten::log1p", kMath, math<std::log1p, true>},
    {"aten::fabs", kMath, math<std::fabs>},
    {"aten::sin", kMath, math<std::sin>},
    {"aten::cos", kMath, math<std::cos>},
    {"aten::tan", kMath, math<std::tan>},
    {"aten::asin", kMath, math<std::asin>},
    {"aten::acos", kMath, math<std::acos>},
    {"aten::atan", kMath, math<std::atan>},
    {"aten::sinh", kMath, math<std::sinh>},
    {"aten::cosh", kMath, math<std::cosh>},
    {"aten::tanh", kMath, math<std::tanh>},
    {"aten::asinh", kMath, math<std::asinh>},
    {"aten::acosh", kMath, math<std::acosh>},
    {"aten::atanh", kMath, math<std::atanh, true>},
    {"aten::erf", kMath, math<std::erf>},
    {"aten::erfc", kMath, math<std::erfc>},
    {"aten::gamma", kMath, gamma_function<std::tgamma>},
    {"aten::lgamma", kMath, gamma_function<log_gamma>},
    {"aten::degrees", kMath, [](const Inputs& in) -> Datum { return in[0].to_double() * (180 / std::numbers::pi); }},
    {"aten::radians", kMath, [](const Inputs& in) -> Datum { return in[0].to_double() * (std::numbers::pi / 180); }},
    {"aten::atan2", kMathOfTwo, math_of_two<std::atan2>},
    {"aten::fmod", kMathOfTwo, math_of_two<std::fmod>},
    {"aten::copysign", kMathOfTwo, math_of_two<std::copysign>},
    {"aten::hypot", kMathOfTwo,
     [](const Inputs& in) -> Datum { return std::hypot(in[0].to_double(), in[1].to_double()); }},
    {"aten::isnan", kTest, [](const Inputs& in) -> Datum { return std::isnan(in[0].to_double()); }},
    {"aten::isinf", kTest, [](const Inputs& in) -> Datum { return std::isinf(in[0].to_double()); }},
    {"aten::isfinite", kTest, [](const Inputs& in) -> Datum { return std::isfinite(in[0].to_double()); }},
    {"aten::gcd", kOfInts, greatest_common_divisor},
    {"aten::factorial", "(int a) -> int", factorial},

    {"aten::__range_length", "(int start, int stop, int step) -> int", range_length},
    {"aten::__derive_index", "(int trip, int start, int step) -> int", range_item},
};

#undef ARITHMETIC
#undef WITH_FLOATS

}  // namespace

bool is_less(const Datum& a, const Datum& b) {
  if (a.is_real() && b.is_real()) return is_less_number(a, b);
  if (a.is_string() && b.is_string()) return a.string() < b.string();  // UTF-8 sorts as its code points do.
  if (a.is_tensor() || b.is_tensor()) return is_less(a.to_scalar(), b.to_scalar());
  if (!a.is_sequence() || !b.is_sequence()) unsupported("<", a, b);
  const Nesting nesting;
  const auto [x, y] = std::mismatch(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), equals);
  return y != b.items().end() && (x == a.items().end() || is_less(Datum(*x), Datum(*y)));
}

Span<Builtin> number_builtins() { return kBuiltins; }

}  // namespace rush::ir
