#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace rush {

/// Decides which exception a Python caller sees.
enum class ErrorKind : uint8_t { Runtime, Index, Value, Type, NotImplemented, OutOfMemory };

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Appends the operator's name, unless the message has it. The outermost caller that knows the name does this.
  void name_operator(std::string_view name);

 private:
  ErrorKind kind_;
  std::string message_;
};

// A type can appear in a message once it has an append_text() overload in its own namespace.
void append_text(std::string& text, std::string_view value);
void append_text(std::string& text, std::span<const int64_t> values);  // [2, 3]
void append_text(std::string& text, double value);
template <std::integral T>
void append_text(std::string& text, T value) {
  text += std::to_string(value);
}

namespace detail {

struct FormatArgument {
  template <class T>
  FormatArgument(const T& argument)
      : value(&argument),
        append([](std::string& text, const void* erased) { append_text(text, *static_cast<const T*>(erased)); }) {}

  const void* value;
  void (*append)(std::string&, const void*);
};

std::string format(const char* pattern, std::initializer_list<FormatArgument> arguments);
[[noreturn, gnu::cold]] void raise(ErrorKind kind, const char* pattern,
                                   std::initializer_list<FormatArgument> arguments);

}  // namespace detail

/// Replaces each `{}` with the next argument, and `{2}` with the third.
template <class... Args>
std::string format(const char* pattern, const Args&... arguments) {
  return detail::format(pattern, {arguments...});
}

template <ErrorKind kind = ErrorKind::Runtime, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* pattern, const Args&... arguments) {
  detail::raise(kind, pattern, {arguments...});
}

/// Throws unless `condition` holds. The message is only built on failure, but its arguments are always evaluated.
template <ErrorKind kind = ErrorKind::Runtime, class... Args>
[[gnu::always_inline]] inline void check(bool condition, const char* pattern, const Args&... arguments) {
  if (!condition) [[unlikely]] {
    fail<kind>(pattern, arguments...);
  }
}

/// Reports a condition that does not stop the call: a UserWarning in Python, a line on stderr in C++.
void warn(const std::string& message);

}  // namespace rush
