// Lists, tuples and dicts, and what strs and tensors have in common with them.
#include <algorithm>

#include "rush/api/views.h"
#include "rush/graph/builtins.h"
#include "rush/graph/formatting.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

/// The most items of a list, and bytes of a str, that repeating or joining makes.
constexpr int64_t kLongest = INT32_MAX / 2;

void check_length(__int128_t length) {
  if (length > kLongest) raise("MemoryError", format("a list or a str may have at most {} items", kLongest));
}

Datum like(const Datum& sequence, Span<Datum> items) {
  if (!sequence.is_string()) return sequence.tag() == Tag::Tuple ? Datum::tuple(items) : Datum::list(items);
  std::string text;
  for (const Datum& character : items) text += character.string();
  return text;
}

int64_t position_in(const Datum& container, int64_t length, int64_t index) {
  check<ErrorKind::Index>(index >= -length && index < length, "{} index out of range",
                          container.is_string() ? "string" : container.kind_name());
  return index < 0 ? index + length : index;
}

int64_t position_in(const Datum& sequence, const Datum& index) {
  const int64_t wanted = index.to_int();
  return position_in(sequence, sequence.items().size(), wanted);
}

[[noreturn]] void missing_key(const Datum& key) { raise("KeyError", python_repr(key)); }

Datum length(const Inputs& in) {
  if (in[0].is_string()) return character_count(in[0].string());
  if (in[0].tag() == Tag::Dict) return in[0].dict().size();
  if (!in[0].is_tensor()) return in[0].items().size();
  check<ErrorKind::Type>(in[0].tensor().dim() > 0, "len() of a 0-d tensor");
  return in[0].tensor().size(0);
}

/// As in Python, a tensor of one element is compared by its value, unless it is the very item.
bool is_item(const Datum& item, const Datum& wanted) {
  if (item.is(wanted)) return true;
  const auto is_numeric = [](const Datum& datum) { return datum.is_tensor() || datum.is_number(); };
  return is_numeric(item) && is_numeric(wanted) ? equals(item.to_scalar(), wanted.to_scalar()) : equals(item, wanted);
}

/// The first position, or -1.
int64_t find_item(const Datum& sequence, const Datum& wanted) {
  for (int64_t i = 0; i < sequence.items().size(); ++i) {
    if (is_item(Datum(sequence.items()[i]), wanted)) return i;
  }
  return -1;
}

Datum contains(const Inputs& in) {
  if (in[0].is_string()) return in[0].string().find(in[1].string()) != std::string::npos;
  return in[0].tag() == Tag::Dict ? in[0].dict().find(in[1]) != nullptr : find_item(in[0], in[1]) >= 0;
}

Datum index_of(const Inputs& in) {
  const int64_t position = find_item(in[0], in[1]);
  if (position < 0) fail<ErrorKind::Value>("{} is not in {}", python_repr(in[1]), in[0].kind_name());
  return position;
}

Datum count_items(const Inputs& in) {
  return std::ranges::count_if(items_of(in[0]), [&](const Datum& item) { return is_item(item, in[1]); });
}

Datum slice_items(const Inputs& in) {
  const int64_t step = in[3].is_none() ? 1 : std::max(in[3].to_int(), -INT64_MAX);
  check<ErrorKind::Value>(step != 0, "slice step cannot be zero");
  const Data items = in[0].is_string() ? characters_of(in[0].string()) : in[0].sequence().items;
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + items.size();
  const auto bound = [&](const Datum& given, int64_t if_none) {
    if (given.is_none()) return if_none;
    const int64_t index = given.to_int();
    return std::clamp(index < 0 ? index + items.size() : index, lowest, highest);
  };
  const int64_t start = bound(in[1], step > 0 ? lowest : highest);
  const int64_t stop = bound(in[2], step > 0 ? highest : lowest);
  const int64_t distance = step > 0 ? stop - start : start - stop;
  Data chosen;
  for (int64_t i = 0; distance > 0 && i <= (distance - 1) / std::abs(step); ++i)
    chosen.push_back(items[start + i * step]);
  return like(in[0], chosen);
}

Datum set_item(const Inputs& in) {
  if (in[0].tag() == Tag::Dict) {
    in[0].dict().set(in[1], in[2]);
  } else {
    const int64_t position = position_in(in[0], in[1]);
    in[0].mutable_list().items[position] = in[2];
  }
  return in[0];
}

Datum take_item(const Datum& list, int64_t position) {
  Data& items = list.mutable_list().items;
  Datum item = std::move(items[position]);
  items.erase(position);
  return item;
}

Datum pop(const Inputs& in) {
  if (in[0].tag() != Tag::Dict) {
    check<ErrorKind::Index>(!in[0].items().empty(), "pop from empty list");
    return take_item(in[0], position_in(in[0], in.size() > 1 ? in[1] : Datum(-1)));
  }
  check<ErrorKind::Type>(in.size() > 1, "a dict's pop() needs a key");
  const Datum* found = in[0].dict().find(in[1]);
  if (found == nullptr && in.size() < 3) missing_key(in[1]);
  Datum value = found != nullptr ? *found : in[2];
  in[0].dict().erase(in[1]);
  return value;
}

Datum remove_item(const Inputs& in) {
  take_item(in[0], position_in(in[0], index_of(in)));
  return {};
}

Datum append(const Inputs& in) {
  in[0].mutable_list().items.push_back(in[1]);
  return in[0];
}

Datum extend(const Inputs& in) {
  const Data added = items_of(in[1]);
  check_length(added.size() + in[0].items().size());
  in[0].mutable_list().items.append(added);
  return {};
}

Datum insert_item(const Inputs& in) {
  const int64_t index = in[1].to_int();
  Data& items = in[0].mutable_list().items;
  items.insert(std::clamp<int64_t>(index < 0 ? index + items.size() : index, 0, items.size()), in[2]);
  return {};
}

Datum clear(const Inputs& in) {
  if (in[0].tag() == Tag::Dict) {
    in[0].dict().clear();
  } else {
    const Data freed = std::move(in[0].mutable_list().items);
  }
  return {};
}

Datum reverse(const Inputs& in) {
  std::ranges::reverse(in[0].mutable_list().items);
  return {};
}

/// A merge sort of our own, because the library's may leave the array if NaNs make the order inconsistent.
Datum sort(const Inputs& in) {
  const bool is_descending = in[1].to_bool();
  Data items = in[0].mutable_list().items;
  for (int64_t width = 1; width < items.size(); width *= 2) {
    Data merged;
    for (int64_t start = 0; start < items.size(); start += 2 * width) {
      const int64_t middle = std::min(start + width, items.size());
      const int64_t end = std::min(middle + width, items.size());
      for (int64_t left = start, right = middle; merged.size() < end;) {
        const bool takes_right =
            left == middle ||
            (right < end && (is_descending ? is_less(items[left], items[right]) : is_less(items[right], items[left])));
        merged.push_back(std::move(items[takes_right ? right++ : left++]));
      }
    }
    items = std::move(merged);
  }
  std::swap(in[0].mutable_list().items, items);
  return {};
}

void add_entries(Dict& dict, const Dict& other) {
  const Data entries = other.entries();
  for (int64_t i = 0; i < entries.size(); i += 2) dict.set(entries[i], entries[i + 1]);
}

Datum copy(const Inputs& in) {
  if (in[0].tag() != Tag::Dict) return Datum::list(in[0].items());
  auto dict = make_ref<Dict>();
  add_entries(*dict, in[0].dict());
  return dict;
}

Datum update(const Inputs& in) {
  add_entries(in[0].dict(), in[1].dict());
  return {};
}

/// A list of `choose(entry)` for each key and value.
Datum view_of(const Dict& dict, Datum (*choose)(Span<Datum> entry)) {
  const Data entries = dict.entries();
  Datum list = Datum::list();
  for (const Datum* entry = entries.begin(); entry != entries.end(); entry += 2) {
    list.sequence().items.push_back(choose(Span<Datum>(entry, entry + 2)));
  }
  return list;
}

Datum keys_of(const Dict& dict) {
  return view_of(dict, [](Span<Datum> entry) { return entry[0]; });
}

Datum get(const Inputs& in) {
  const Datum* found = in[0].dict().find(in[1]);
  if (found != nullptr) return *found;
  return in.size() > 2 ? in[2] : Datum();
}

Datum set_default(const Inputs& in) {
  if (in[0].dict().find(in[1]) == nullptr) in[0].dict().set(in[1], in[2]);
  return get(in);
}

using enum BuiltinEffect;

constexpr Builtin kBuiltins[] = {
    {"aten::len", "(t[] self) -> int | (str self) -> int | (Dict(k, v) self) -> int | (Tensor self) -> int", length},
    {"aten::__getitem__", "(t[] self, int index) -> t | (str self, int index) -> str | (Dict(k, v) self, k key) -> v",
     [](const Inputs& in) { return item_of(in[0], in[1]); }, Shares},
    {"aten::__contains__",
     "(t[] self, Any item) -> bool | (str self, str part) -> bool | (Dict(k, v) self, Any key) -> bool", contains},
    {"aten::index", "(t[] self, Any item) -> int", index_of},
    {"aten::count", "(t[] self, Any item) -> int", count_items},
    {"aten::slice",
     "(t[] self, int? start=None, int? end=None, int? step=1) -> t[] | "
     "(str self, int? start=None, int? end=None, int? step=1) -> str",
     slice_items, Shares},
    {"aten::list", "(t[] self) -> t[] | (str self) -> str[] | (Dict(k, v) self) -> k[] | (Tensor self) -> Tensor[]",
     [](const Inputs& in) { return Datum::list(items_of(in[0])); }, Shares},
    {"aten::copy", "(t[] self) -> t[] | (Dict(k, v) self) -> Dict(k, v)", copy, Shares},
    {"aten::_set_item", "(t[] self, int index, Any item) -> t[] | (Dict(k, v) self, k key, Any value) -> Dict(k, v)",
     set_item, Writes},
    {"aten::Delete", "(t[] self, int index) -> () | (Dict(k, v) self, k key) -> ()", pop, Writes},
    {"aten::pop",
     "(t[] self, int index=-1) -> t | (Dict(k, v) self, k key) -> v | (Dict(k, v) self, k key, v default) -> v | "
     "(Dict(k, v) self, k key, v? default) -> v?",
     pop, Writes},
    {"aten::clear", "(t[] self) -> () | (Dict(k, v) self) -> ()", clear, Writes},

    {"aten::append", "(t[] self, Any item) -> t[]", append, Writes},
    {"aten::extend", "(t[] self, Any items) -> ()", extend, Writes},
    {"aten::insert", "(t[] self, int index, Any item) -> ()", insert_item, Writes},
    {"aten::remove", "(t[] self, Any item) -> ()", remove_item, Writes},
    {"aten::reverse", "(t[] self) -> ()", reverse, Writes},
    {"aten::sort", "(t[] self, bool reverse=False) -> ()", sort, Writes},

    {"aten::keys", "(Dict(k, v) self) -> k[]", [](const Inputs& in) { return keys_of(in[0].dict()); }, Shares},
    {"aten::values", "(Dict(k, v) self) -> v[]",
     [](const Inputs& in) { return view_of(in[0].dict(), [](Span<Datum> entry) { return entry[1]; }); }, Shares},
    {"aten::items", "(Dict(k, v) self) -> ((k, v)[])",
     [](const Inputs& in) { return view_of(in[0].dict(), [](Span<Datum> entry) { return Datum::tuple(entry); }); },
     Shares},
    {"aten::get",
     "(Dict(k, v) self, k key) -> v? | (Dict(k, v) self, k key, v default) -> v | "
     "(Dict(k, v) self, k key, v? default) -> v?",
     get, Shares},
    {"aten::setdefault", "(Dict(k, v) self, k key, v default) -> v", set_default, Writes},
    {"aten::update", "(Dict(k, v) self, Dict(k, v) other) -> ()", update, Writes},
};

}  // namespace

Datum concatenate(const Datum& a, const Datum& b) {
  if (a.is_string()) {
    check_length(a.string().size() + b.string().size());
    return a.string() + b.string();
  }
  check_length(a.items().size() + b.items().size());
  Datum joined = like(a, a.items());
  joined.sequence().items.append(b.items());
  return joined;
}

Datum repeat(const Datum& sequence, int64_t count) {
  const int64_t length = sequence.is_string() ? std::ssize(sequence.string()) : sequence.items().size();
  if (length == 0 || count < 0) count = 0;
  check_length(__int128_t{length} * count);
  if (sequence.is_string()) {
    std::string text;
    for (int64_t i = 0; i < count; ++i) text += sequence.string();
    return text;
  }
  Datum repeated = like(sequence, {});
  repeated.sequence().items.reserve(length * count);
  for (int64_t i = 0; i < count; ++i) repeated.sequence().items.append(sequence.items());
  return repeated;
}

Datum item_of(const Datum& container, const Datum& key) {
  if (container.tag() == Tag::Dict) {
    const Datum* found = container.dict().find(key);
    if (found == nullptr) missing_key(key);
    return *found;
  }
  if (container.is_string()) {
    const std::string& text = container.string();
    return std::string(character_at(text, position_in(container, character_count(text), key.to_int())));
  }
  const int64_t position = position_in(container, key);
  return container.items()[position];
}

Data items_of(const Datum& iterable) {
  if (iterable.is_string()) return characters_of(iterable.string());
  if (iterable.tag() == Tag::Dict) return keys_of(iterable.dict()).sequence().items;
  if (!iterable.is_tensor()) return iterable.sequence().items;
  check<ErrorKind::Type>(iterable.tensor().dim() > 0, "iteration over a 0-d tensor");
  Data rows;
  for (const Tensor& row : unbind(iterable.tensor(), 0)) rows.emplace_back(row);
  return rows;
}

Span<Builtin> container_builtins() { return kBuiltins; }

}  // namespace rush::ir
