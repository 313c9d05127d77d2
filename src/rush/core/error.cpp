#include "rush/core/error.h"

#include <charconv>

#include "rush/core/host.h"

namespace rush {

void Error::name_operator(std::string_view name) {
  if (message_.find(name) == std::string::npos) message_ += format(" (in {})", name);
}

void append_text(std::string& text, std::string_view value) { text += value; }

void append_text(std::string& text, std::span<const int64_t> values) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(values[i]);
  }
  text += ']';
}

void append_text(std::string& text, double value) {
  char digits[32];
  text.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

std::string detail::format(const char* pattern, std::initializer_list<FormatArgument> arguments) {
  std::string text;
  size_t next = 0;
  for (const char* c = pattern; *c != '\0'; ++c) {
    const bool automatic = c[0] == '{' && c[1] == '}';
    const bool numbered = c[0] == '{' && c[1] >= '0' && c[1] <= '9' && c[2] == '}';
    const size_t index = automatic ? next++ : numbered ? static_cast<size_t>(c[1] - '0') : arguments.size();
    if (index >= arguments.size()) {
      text += *c;
      continue;
    }
    const FormatArgument& argument = arguments.begin()[index];
    argument.append(text, argument.value);
    c += automatic ? 1 : 2;
  }
  return text;
}

void detail::raise(ErrorKind kind, const char* pattern, std::initializer_list<FormatArgument> arguments) {
  throw Error(kind, format(pattern, arguments));
}

void warn(const std::string& message) { host.warn(message.c_str()); }

}  // namespace rush
