// Strs, which are held as UTF-8 and counted in characters, and the nodes that speak to the user.
#include <algorithm>
#include <cstdio>

#include "rush/graph/builtins.h"
#include "rush/graph/formatting.h"

namespace rush::ir {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

std::string_view first_character(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && !starts_character(text[length])) ++length;
  return text.substr(0, length);
}

int64_t code_point(std::string_view character) {
  const int length = static_cast<int>(std::min<size_t>(character.size(), 4));
  int64_t code = static_cast<uint8_t>(character[0]) & (length == 1 ? 0xFF : 0x7F >> length);
  for (int i = 1; i < length; ++i) code = code << 6 | (character[i] & 0x3F);
  return code;
}

bool is_space(std::string_view character) {
  const int64_t c = code_point(character);
  return (c >= 9 && c <= 13) || (c >= 28 && c <= 32) || c == 0x85 || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

Datum ordinal(const Inputs& in) {
  const int64_t count = character_count(in[0].string());
  check<ErrorKind::Type>(count == 1, "ord() expected a character, but string of length {} found", count);
  return code_point(in[0].string());
}

Datum character(const Inputs& in) {
  const int64_t code = in[0].to_int();
  check<ErrorKind::Value>(code >= 0 && code < 0x110000, "chr() arg not in range(0x110000)");
  check<ErrorKind::Value>(code < 0xD800 || code > 0xDFFF, "a str in a graph cannot hold a surrogate");
  if (code < 0x80) return std::string(1, static_cast<char>(code));
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string text(1, static_cast<char>(0xFF80 >> following | code >> (6 * following)));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  return text;
}

/// The core has no Unicode tables, and would rather refuse than answer differently from Python.
const std::string& ascii(const Datum& text) {
  check<ErrorKind::NotImplemented>(std::ranges::all_of(text.string(), [](char c) { return (c & 0x80) == 0; }),
                                   "in a graph, the case and the class of a character are known only for ASCII");
  return text.string();
}

template <char kFrom, char kTo>
Datum change_case(const Inputs& in) {
  std::string text = ascii(in[0]);
  for (char& c : text) c = c >= kFrom && c <= kFrom + 25 ? static_cast<char>(c - kFrom + kTo) : c;
  return text;
}

template <const char* kMembers>
Datum is_made_of(const Inputs& in) {
  return !ascii(in[0]).empty() && in[0].string().find_first_not_of(kMembers) == kNowhere;
}

constexpr char kDigits[] = "0123456789";
constexpr char kLetters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

template <bool kLeft, bool kRight>
Datum strip(const Inputs& in) {
  const std::string_view text = in[0].string();
  size_t first = kLeft ? kNowhere : 0;
  size_t end = kRight ? 0 : text.size();
  for (size_t position = 0; position < text.size();) {
    const std::string_view next = first_character(text.substr(position));
    const bool is_kept = in[1].is_none() ? !is_space(next) : in[1].string().find(next) == kNowhere;
    if (is_kept) first = std::min(first, position);
    position += next.size();
    if (is_kept) end = std::max(end, position);
  }
  return std::string(first < end ? text.substr(first, end - first) : "");
}

/// The length of the run of spaces, or of other characters, that starts `text`.
size_t run_length(std::string_view text, bool of_spaces) {
  size_t length = 0;
  while (length < text.size() && is_space(first_character(text.substr(length))) == of_spaces) {
    length += first_character(text.substr(length)).size();
  }
  return length;
}

Data split_at(std::string_view text, std::string_view separator, int64_t most_splits) {
  Data parts;
  for (size_t found = 0; parts.size() != most_splits && (found = text.find(separator)) != kNowhere;) {
    parts.emplace_back(std::string(text.substr(0, found)));
    text.remove_prefix(found + separator.size());
  }
  parts.emplace_back(std::string(text));
  return parts;
}

Datum split(const Inputs& in) {
  std::string_view text = in[0].string();
  const int64_t most_splits = in[2].to_int();
  if (!in[1].is_none()) {
    check<ErrorKind::Value>(!in[1].string().empty(), "empty separator");
    return Datum::list(split_at(text, in[1].string(), most_splits));
  }
  Data parts;
  for (text.remove_prefix(run_length(text, true)); !text.empty(); text.remove_prefix(run_length(text, true))) {
    const size_t length = parts.size() == most_splits ? text.size() : run_length(text, false);
    parts.emplace_back(std::string(text.substr(0, length)));
    text.remove_prefix(length);
  }
  return Datum::list(parts);
}

std::string joined(Span<Datum> parts, std::string_view separator) {
  std::string text;
  for (const Datum& part : parts) text.append(&part == parts.begin() ? "" : separator).append(part.string());
  return text;
}

/// What lies between the first `most` occurrences of `part`. An empty one occurs around every character.
Data between(std::string_view text, std::string_view part, int64_t most) {
  if (!part.empty()) return split_at(text, part, most);
  Data parts;
  if (most != 0) parts.emplace_back("");
  for (; parts.size() != most && !parts.empty() && !text.empty(); text.remove_prefix(parts.back().string().size())) {
    parts.emplace_back(std::string(first_character(text)));
  }
  parts.emplace_back(std::string(text));
  return parts;
}

Datum find(const Inputs& in) {
  const std::string_view text = in[0].string();
  const size_t found = text.find(in[1].string());
  return found == kNowhere ? -1 : character_count(text.substr(0, found));
}

Datum index_of(const Inputs& in) {
  Datum position = find(in);
  check<ErrorKind::Value>(position.to_int() >= 0, "substring not found");
  return position;
}

template <bool kAtStart>
Datum has_affix(const Inputs& in) {
  const std::string& text = in[0].string();
  return std::ranges::any_of(
      in[1].is_sequence() ? in[1].items() : Span<Datum>(&in[1], &in[1] + 1),
      [&](const Datum& affix) { return kAtStart ? text.starts_with(affix.string()) : text.ends_with(affix.string()); });
}

Datum print(const Inputs& in) {
  std::string line;
  for (int64_t i = 0; i < in.size(); ++i) line += (i > 0 ? " " : "") + python_str(in[i]);
  text_hooks.print(line);
  return {};
}

Datum raise_exception(const Inputs& in) {
  const bool is_named = in.size() > 1 && !in[1].is_none();
  raise(is_named ? in[1].string().c_str() : "Exception", python_str(in[0]));
}

Datum give_warning(const Inputs& in) {
  warn(python_str(in[0]));
  return {};
}

constexpr char kToText[] = "(str self) -> str";
constexpr char kTest[] = "(str self) -> bool";
constexpr char kStrip[] = "(str self, str? chars=None) -> str";
constexpr char kSearch[] = "(str self, str part) -> int";
constexpr char kAffix[] = "(str self, str affix) -> bool | (str self, str[] affixes) -> bool";

constexpr Builtin kBuiltins[] = {
    {"aten::str", "(Any value) -> str", [](const Inputs& in) -> Datum { return python_str(in[0]); }},
    {"aten::repr", "(Any value) -> str", [](const Inputs& in) -> Datum { return python_repr(in[0]); }},
    {"aten::format", "(str self, ...) -> str",
     [](const Inputs& in) -> Datum { return format_fields(in[0].string(), in.copies(1)); }},
    {"aten::format_value", "(Any value, str spec) -> str",
     [](const Inputs& in) -> Datum { return format_value(in[0], in[1].string()); }},
    {"aten::ord", "(str self) -> int", ordinal},
    {"aten::chr", "(int code) -> str", character},
    {"aten::upper", kToText, change_case<'a', 'A'>},
    {"aten::lower", kToText, change_case<'A', 'a'>},
    {"aten::isdigit", kTest, is_made_of<kDigits>},
    {"aten::isalpha", kTest, is_made_of<kLetters>},
    {"aten::strip", kStrip, strip<true, true>},
    {"aten::lstrip", kStrip, strip<true, false>},
    {"aten::rstrip", kStrip, strip<false, true>},
    {"aten::split", "(str self, str? sep=None, int maxsplit=-1) -> str[]", split},
    {"aten::join", "(str self, str[] parts) -> str",
     [](const Inputs& in) -> Datum { return joined(in[1].items(), in[0].string()); }},
    {"aten::replace", "(str self, str old, str new, int count=-1) -> str",
     [](const Inputs& in) -> Datum {
       return joined(between(in[0].string(), in[1].string(), in[3].to_int()), in[2].string());
     }},
    {"aten::count", kSearch,
     [](const Inputs& in) -> Datum { return between(in[0].string(), in[1].string(), -1).size() - 1; }},
    {"aten::find", kSearch, find},
    {"aten::index", kSearch, index_of},
    {"aten::startswith", kAffix, has_affix<true>},
    {"aten::endswith", kAffix, has_affix<false>},

    {"prim::Print", "(...) -> ()", print, BuiltinEffect::Speaks},
    {"prim::RaiseException", "(Any message) -> () | (Any message, str? cls) -> ()", raise_exception,
     BuiltinEffect::Speaks},
    {"aten::warn", "(Any message) -> () | (Any message, int stacklevel) -> ()", give_warning, BuiltinEffect::Speaks},
};

}  // namespace

TextHooks text_hooks = {
    [](const std::string& line) { std::puts(line.c_str()); },
    [](const Tensor& tensor) {
      return format("tensor(sizes={}, dtype={})", tensor.sizes(), traits(tensor.dtype()).name);
    },
};

Data characters_of(const std::string& text) {
  Data characters;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(characters.back().string().size())) {
    characters.emplace_back(std::string(first_character(rest)));
  }
  return characters;
}

int64_t character_count(std::string_view text) { return std::ranges::count_if(text, starts_character); }

std::string_view character_at(std::string_view text, int64_t position) {
  for (; position > 0; --position) text.remove_prefix(first_character(text).size());
  return first_character(text);
}

Span<Builtin> text_builtins() { return kBuiltins; }

}  // namespace rush::ir
