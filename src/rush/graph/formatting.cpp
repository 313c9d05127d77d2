#include "rush/graph/formatting.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "rush/graph/builtins.h"
#include "rush/graph/function.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

constexpr size_t kNowhere = std::string_view::npos;
constexpr int kLargestWidth = 1 << 20;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string string_repr(const std::string& text) {
  const char quote = text.find('\'') != kNowhere && text.find('"') == kNowhere ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\') {
      result += {'\\', c};
    } else if (const size_t escape = std::string_view("\n\r\t").find(c); escape != kNowhere) {
      result += {'\\', "nrt"[escape]};
    } else if (static_cast<uint8_t>(c) < 0x20 || c == 0x7F) {
      result += {'\\', 'x', static_cast<char>('0' + c / 16), "0123456789abcdef"[c % 16]};
    } else {
      result += c;
    }
  }
  return result + quote;
}

std::string complex_repr(const Scalar& number) {
  const auto part = [](double value) {
    const std::string text = float_text(value);
    return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  };
  const std::string imaginary = part(number.imag()) + "j";
  if (number.real() == 0 && !std::signbit(number.real())) return imaginary;
  return format("({}{}{})", part(number.real()), imaginary[0] == '-' ? "" : "+", imaginary);
}

std::string container_repr(const Datum& datum) {
  const Nesting nesting;
  const bool is_dict = datum.tag() == Tag::Dict;
  const Data items = is_dict ? datum.dict().entries() : datum.sequence().items;
  const Type type = is_dict ? Type() : datum.sequence().type;
  std::string text;
  for (int64_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += is_dict && i % 2 == 1 ? ": " : ", ";
    if (i < type.fields().size()) text += type.fields()[i] + "=";
    text += python_repr(items[i]);
  }
  if (datum.tag() != Tag::Tuple) return is_dict ? "{" + text + "}" : "[" + text + "]";
  const std::string& name = type.name();
  return format("{}({}{})", name.substr(name.rfind('.') + 1), text, items.size() == 1 && name.empty() ? "," : "");
}

std::string digits_of(double value, std::chars_format style, int precision) {
  constexpr int kLongestWholePart = 320;
  std::string text(precision + kLongestWholePart, '\0');
  text.resize(std::to_chars(text.data(), text.data() + text.size(), value, style, precision).ptr - text.data());
  return text;
}

/// [[fill]align][sign][0][width][grouping][.precision][type]
struct Spec {
  explicit Spec(std::string_view text) {
    const std::string_view whole = text;
    const auto take_one_of = [&](std::string_view choices) {
      if (text.empty() || choices.find(text[0]) == kNowhere) return '\0';
      return std::exchange(text, text.substr(1))[0];
    };
    const auto take_number = [&](int& number) {
      if (text.empty() || !is_digit(text[0])) return;
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      check<ErrorKind::Value>(error == std::errc() && number <= kLargestWidth,
                              "Too many decimal digits in format string");
      text.remove_prefix(end - text.data());
    };
    const std::string_view first = character_at(text, 0);
    if (text.size() > first.size() && std::string_view("<>^=").find(text[first.size()]) != kNowhere) {
      fill = first;
      text.remove_prefix(first.size());
    }
    align = take_one_of("<>^=");
    sign = take_one_of("+- ");
    pads_with_zeros = fill.empty() && take_one_of("0") != '\0';
    take_number(width);
    grouping = take_one_of(",_");
    if (take_one_of(".") != '\0') {
      take_number(precision);
      check<ErrorKind::Value>(precision >= 0, "Format specifier missing precision");
    }
    type = take_one_of("sdboxXeEfFgG%");
    check<ErrorKind::Value>(text.empty(), "Invalid format specifier '{}'", whole);
    if (fill.empty()) fill = pads_with_zeros ? "0" : " ";
  }

  std::string padded(const std::string& prefix, const std::string& body, char default_align) const {
    const int64_t room = std::max<int64_t>(0, width - character_count(prefix + body));
    const auto padding = [&](int64_t count) { return repeat(std::string(fill), count).string(); };
    const char where = align != '\0' ? align : default_align;
    if (where == '=') return prefix + padding(room) + body;
    const int64_t before = where == '<' ? 0 : where == '^' ? room / 2 : room;
    return padding(before) + prefix + body + padding(room - before);
  }

  std::string_view fill;
  char align = '\0';
  char sign = '\0';
  bool pads_with_zeros = false;
  int width = 0;
  char grouping = '\0';
  int precision = -1;
  char type = '\0';
};

std::string format_magnitude(double value, const Spec& spec) {
  const char type = static_cast<char>(spec.type | 0x20);
  const int precision = spec.precision >= 0 ? spec.precision : 6;
  if (spec.type == '%') return digits_of(value * 100, std::chars_format::fixed, precision) + "%";
  if (type == 'f' || type == 'e' || type == 'g') {
    using enum std::chars_format;
    return digits_of(value, type == 'f' ? fixed : type == 'e' ? scientific : general, precision);
  }
  if (spec.precision < 0 || !std::isfinite(value)) return float_text(value);
  // Like 'g', but a fixed number keeps a digit after its point, and so turns scientific one digit sooner.
  const int significant = std::max(precision, 1);
  std::string text = digits_of(value, std::chars_format::scientific, significant - 1);
  const size_t e = text.find('e');
  if (std::stoi(text.substr(e + 1)) == significant - 1) {
    return text.substr(0, text.find_last_not_of("0.", e - 1) + 1).append(value == 0 ? "0" : "") + text.substr(e);
  }
  text = digits_of(value, std::chars_format::general, significant);
  return text.find_first_of(".e") == kNowhere ? text + ".0" : text;
}

std::string format_number(const Datum& value, const Spec& spec) {
  const size_t radix = std::string_view("dboxX").find(spec.type != '\0' || !value.is_int() ? spec.type : 'd');
  check<ErrorKind::Value>(spec.type != 's' && (radix == kNowhere || (value.is_int() && spec.precision < 0)),
                          "this format specifier does not suit an object of type '{}'", value.kind_name());
  std::string body;
  if (radix == kNowhere) {
    body = format_magnitude(std::abs(value.to_double()), spec);
  } else {
    constexpr int kBases[] = {10, 2, 8, 16, 16};
    char digits[66];
    body.assign(digits, std::to_chars(digits, digits + sizeof digits, value.to_int(), kBases[radix]).ptr);
    if (body[0] == '-') body.erase(0, 1);
  }
  if (spec.type >= 'A' && spec.type <= 'Z') {
    for (char& c : body) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  }
  const bool is_negative = std::signbit(value.to_double()) && !std::isnan(value.to_double());
  const std::string sign = is_negative ? "-" : spec.sign == '+' ? "+" : spec.sign == ' ' ? " " : "";
  if (spec.grouping != '\0') {
    const bool is_decimal = radix == kNowhere || radix == 0;
    check<ErrorKind::Value>(is_decimal && !spec.pads_with_zeros,
                            "in a graph, only decimal digits that are not padded with zeros can be grouped");
    for (auto end = std::ranges::find_if_not(body, is_digit) - body.begin(); end > 3; end -= 3) {
      body.insert(end - 3, 1, spec.grouping);
    }
  }
  return spec.padded(sign, body, spec.pads_with_zeros ? '=' : '>');
}

/// Without the spaces around it, a leading plus, and the underscores between its digits.
std::string bare_number(const std::string& text) {
  constexpr char kSpaces[] = " \t\n\r\f\v";
  const size_t end = text.find_last_not_of(kSpaces) + 1;
  std::string bare;
  for (size_t i = text.find_first_not_of(kSpaces); i < end; ++i) {
    if (text[i] != '_' || i == 0 || !is_digit(text[i - 1]) || !is_digit(text[i + 1])) bare += text[i];
  }
  return bare.starts_with('+') && !bare.starts_with("+-") ? bare.substr(1) : bare;
}

}  // namespace

std::string python_repr(const Datum& datum) {
  constexpr const char* kLayouts[] = {"strided",    "sparse_coo", "sparse_csr", "sparse_csc",
                                      "sparse_bsr", "sparse_bsc", "jagged"};
  constexpr const char* kFormats[] = {"contiguous_format", "preserve_format", "channels_last", "channels_last_3d"};
  switch (datum.tag()) {
    case Tag::Float: return float_text(datum.to_double());
    case Tag::Complex: return complex_repr(datum.to_scalar());
    case Tag::DType: return format("torch.{}", traits(datum.to_dtype()).name);
    case Tag::Layout: return format("torch.{}", kLayouts[static_cast<int>(datum.to_layout())]);
    case Tag::MemoryFormat: return format("torch.{}", kFormats[static_cast<int>(datum.to_memory_format())]);
    case Tag::Device: {
      const Device device = datum.to_device();
      return format(device.index < 0 ? "device(type='{0}')" : "device(type='{0}', index={1})",
                    device_type_name(device.type), int{device.index});
    }
    case Tag::Tensor: return text_hooks.describe(datum.tensor());
    case Tag::String: return string_repr(datum.string());
    case Tag::List:
    case Tag::Tuple:
    case Tag::Dict: return container_repr(datum);
    default: return to_text(datum);
  }
}

std::string python_str(const Datum& datum) {
  if (datum.tag() == Tag::Device) return format("{}", datum.to_device());
  return datum.is_string() ? datum.string() : python_repr(datum);
}

std::string format_value(const Datum& value, std::string_view spec_text) {
  if (value.is_tensor() && value.tensor().dim() == 0 && !value.tensor().is_meta()) {
    return format_value(value.to_scalar(), spec_text);
  }
  if (spec_text.empty()) return python_str(value);
  check<ErrorKind::Type>(value.is_real() || value.is_string(), "unsupported format string passed to {}.__format__",
                         value.kind_name());
  const Spec spec(spec_text);
  if (value.is_real()) return format_number(value, spec);
  check<ErrorKind::Value>(
      (spec.type == '\0' || spec.type == 's') && spec.sign == '\0' && spec.grouping == '\0' && spec.align != '=',
      "this format specifier does not suit an object of type 'str'");
  const std::string_view text = value.string();
  const size_t length = spec.precision < 0 ? text.size() : character_at(text, spec.precision).data() - text.data();
  return spec.padded("", std::string(text.substr(0, length)), '<');
}

std::string format_fields(std::string_view pattern, Span<Datum> values) {
  std::string text;
  int64_t next_index = 0;
  for (size_t brace = 0; (brace = pattern.find_first_of("{}")) != kNowhere;) {
    text += pattern.substr(0, brace);
    pattern.remove_prefix(brace);
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      text += pattern[0];
      pattern.remove_prefix(2);
      continue;
    }
    const size_t close = pattern.find('}');
    check<ErrorKind::Value>(close != 0 && close != kNowhere, "Single '{}' encountered in format string",
                            pattern.substr(0, 1));
    const std::string_view field = pattern.substr(1, close - 1);
    pattern.remove_prefix(close + 1);
    const std::string_view head = field.substr(0, field.find(':'));
    const std::string number(head.substr(0, head.find('!')));
    const std::string_view conversion = head.substr(number.size());
    check<ErrorKind::Value>(
        std::ranges::all_of(number, is_digit) && (conversion.empty() || conversion == "!r" || conversion == "!s"),
        "in a graph, a format's fields go by position, unlike '{}'", field);
    const int64_t index = number.empty() ? next_index++ : parse_int(number);
    check<ErrorKind::Index>(index < values.size(), "Replacement index {} out of range for positional args tuple",
                            index);
    Datum value = values[index];
    if (!conversion.empty()) value = conversion == "!r" ? python_repr(value) : python_str(value);
    text += format_value(value, field.substr(std::min(head.size() + 1, field.size())));
  }
  return text.append(pattern);
}

int64_t parse_int(const std::string& text) {
  const std::string bare = bare_number(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), value);
  if (error == std::errc::invalid_argument || end != bare.data() + bare.size()) {
    fail<ErrorKind::Value>("invalid literal for int() with base 10: {}", string_repr(text));
  }
  if (error != std::errc()) raise("OverflowError", format("{} does not fit the 64 bits of an int", bare));
  return value;
}

double parse_float(const std::string& text) {
  const std::string bare = bare_number(text);
  double value = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), value);
  if (error == std::errc::invalid_argument || end != bare.data() + bare.size() || bare.ends_with(')')) {
    fail<ErrorKind::Value>("could not convert string to float: {}", string_repr(text));
  }
  // Out of range, strtod() gives the zero or the infinity that Python does.
  return error == std::errc() ? value : std::strtod(bare.c_str(), nullptr);
}

double round_in_decimal(double finite, int digits) {
  if (digits >= 0) return parse_float(digits_of(finite, std::chars_format::fixed, digits));
  // A leading zero takes the carry.
  std::string whole =
      std::string(1 - digits, '0') + digits_of(std::abs(std::trunc(finite)), std::chars_format::fixed, 0);
  size_t last_kept = whole.size() + digits - 1;
  const std::string half = "5" + std::string(-digits - 1, '0');
  const int order = whole.compare(last_kept + 1, kNowhere, half);
  const bool rounds_up = order > 0 || (order == 0 && (finite != std::trunc(finite) || whole[last_kept] % 2 == 1));
  whole.resize(last_kept + 1);
  for (; rounds_up && ++whole[last_kept] > '9'; --last_kept) whole[last_kept] = '0';
  return std::copysign(parse_float(format("{}e{}", whole, -digits)), finite);
}

}  // namespace rush::ir
