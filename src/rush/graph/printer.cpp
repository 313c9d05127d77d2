#include <algorithm>
#include <charconv>
#include <cmath>

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/core/thread_state.h"
#include "rush/graph/function.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

constexpr int64_t kMostElementsShown = 10;

/// The length of the well-formed UTF-8 character of several bytes that starts `text`, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : uint8_t{0}; };
  const uint8_t first = byte(0);
  if (first < 0xC2 || first > 0xF4) return 0;
  const size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  const uint8_t lowest = first == 0xE0 || first == 0xC2 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;  // C2 80 is a control.
  const uint8_t highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  bool is_valid = byte(1) >= lowest && byte(1) <= highest;
  for (size_t i = 2; i < length; ++i) is_valid &= (byte(i) & 0xC0) == 0x80;
  return is_valid ? length : 0;
}

std::string escaped(std::string_view text) {
  const std::string whole = quoted(text);
  return whole.substr(1, whole.size() - 2);
}

/// PyTorch writes 1.0 as `1.`.
std::string float_literal(double value) {
  std::string text = float_text(value);
  if (text.ends_with(".0")) text.pop_back();
  return text;
}

std::string number_literal(const Scalar& number) {
  if (number.is_integer_or_bool()) return number.is_bool() ? std::to_string(number.to_int()) : format("{}", number);
  if (!number.is_complex()) return float_literal(number.real());
  return format("complex({}, {})", float_literal(number.real()), float_literal(number.imag()));
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  void write(const Graph& graph) {
    text += "graph(";
    write_values(graph.inputs(), true, ",\n      ");
    text += "):\n";
    for (const Node* node : graph.block().nodes()) write(*node, 1);
    text += "  return (";
    write_values(graph.outputs(), false);
    text += ")\n";
  }

  void write(const Node& node, size_t level) {
    if (options_.records != nullptr) write_full_location(node.location().get(), level);
    text.append(2 * level, ' ');
    write_values(node.outputs(), true);
    text += " = " + node.kind();
    for (const Node::Attribute& attribute : node.attributes()) {
      text += (&attribute == node.attributes().begin() ? "[" : ", ") + spelled(attribute.name) + "=";
      const bool is_typed = node.form() == Form::Constant && node.outputs().size() == 1 && attribute.name == "value";
      if (!is_typed || !write_short_form(attribute.value, node.output().type())) write(attribute.value);
    }
    text += node.attributes().empty() ? "(" : "](";
    write_values(node.inputs(), false);
    text += ')';
    if (const Ref<Location>& from = node.location(); from && options_.shows_locations && options_.records == nullptr) {
      text += format(" # {}:{}:{}", escaped(from->file), from->line, from->column);
    }
    text += '\n';
    for (int64_t i = 0; i < node.blocks().size(); ++i) write(node.block(i), i, level + 1);
  }

  void write(const Datum& datum) {
    const Nesting nesting;
    const bool is_record = datum.is_tensor() || (datum.tag() >= Tag::Object && datum.tag() <= Tag::HostObject);
    if (is_record && options_.records != nullptr) {
      text += format("@{}", options_.records->number_of(datum));
      return;
    }
    switch (datum.tag()) {
      case Tag::None: text += "None"; break;
      case Tag::Bool: text += datum.to_bool() ? "True" : "False"; break;
      case Tag::Int:
      case Tag::Float:
      case Tag::Complex: text += number_literal(datum.to_scalar()); break;
      case Tag::DType: text += format("dtype({})", datum.to_int()); break;
      case Tag::Layout: text += format("layout({})", datum.to_int()); break;
      case Tag::MemoryFormat: text += format("memory_format({})", datum.to_int()); break;
      case Tag::Device: text += format("device(\"{}\")", datum.to_device()); break;
      case Tag::Tensor: write_tensor(datum.tensor(), false); break;
      case Tag::String: text += quoted(datum.string()); break;
      case Tag::List: write_items("[", datum.items(), ", ", "]"); break;
      case Tag::Tuple:
        if (!datum.sequence().type.name().empty()) text += format("{} ", datum.sequence().type);
        write_items("(", datum.items(), ", ", ")");
        break;
      case Tag::Dict: write_items("dict(", datum.dict().entries(), ": ", ")"); break;
      case Tag::Object: text += format("<Object {}>", datum.object().type()); break;
      case Tag::Function: text += format("<Function {}>", spelled(datum.function().name())); break;
      case Tag::HostObject: text += format("<PyObject {}>", spelled(datum.host_object().describe())); break;
      case Tag::Type:
        // These could pass for a tuple and a string.
        const std::string type = format("{}", datum.type());
        text += type[0] == '(' || type[0] == '"' || type.starts_with("NamedTuple") ? "type(" + type + ")" : type;
    }
  }

  std::string text;

 private:
  void write(const Block& block, int64_t index, size_t level) {
    text.append(2 * level, ' ') += format("block{}(", index);
    write_values(block.inputs(), true);
    text += "):\n";
    for (const Node* node : block.nodes()) write(*node, level + 1);
    text.append(2 * level + 2, ' ') += "-> (";
    write_values(block.outputs(), false);
    text += ")\n";
  }

  void write_values(Span<Value*> values, bool with_types, const char* separator = ", ") {
    for (int64_t i = 0; i < values.size(); ++i) {
      text += (i > 0 ? separator : "") + ("%" + spelled(values[i]->name()));
      if (with_types) text += format(" : {}", values[i]->type());
    }
  }

  void write_full_location(const Location* location, size_t level) {
    if (location == std::exchange(last_location_, location)) return;
    text.append(2 * level, ' ') += location == nullptr
                                       ? "at()\n"
                                       : format("at({}, {}, {}, {})\n", quoted(location->file), location->line,
                                                location->column, quoted(location->text));
  }

  /// A constant's type tells the rest.
  bool write_short_form(const Datum& datum, const Type& type) {
    if (options_.records != nullptr || datum.tag() > Tag::Tensor || type_of(datum).kind() != type.kind()) return false;
    if (datum.is_int()) {
      text += std::to_string(datum.to_int());
    } else if (datum.tag() == Tag::Device) {
      text += format("\"{}\"", datum.to_device());
    } else if (datum.is_tensor()) {
      const TensorFacts& facts = type.facts();
      write_tensor(datum.tensor(),
                   facts.dtype == datum.tensor().dtype() && facts.sizes && *facts.sizes == datum.tensor().sizes());
    } else {
      return false;
    }
    return true;
  }

  void write_tensor(const Tensor& tensor, bool is_described) {
    if (tensor.numel() > kMostElementsShown || !tensor.device().is_cpu() || tensor.is_python_subclass() ||
        is_storage_only(tensor.dtype())) {
      text += "<Tensor>";
      return;
    }
    if (!is_described) append_text(text, Type::tensor({.dtype = tensor.dtype(), .sizes = Dims(tensor.sizes())}));
    const SuppressLayers unseen(keys::kAboveKernels | keys::kPython | keys::kOuterLayers);
    const Tensor packed = clone(tensor, MemoryFormat::Contiguous);
    text += '{';
    for (int64_t i = 0; i < packed.numel(); ++i) {
      text += (i > 0 ? ", " : "") +
              number_literal(Scalar::load(packed.data<char>() + i * packed.itemsize(), packed.dtype()));
    }
    text += '}';
  }

  void write_items(const char* open, Span<Datum> items, const char* after_even, const char* close) {
    text += open;
    for (int64_t i = 0; i < items.size(); ++i) {
      if (i > 0) text += i % 2 == 1 ? after_even : ", ";
      write(items[i]);
    }
    text += close;
  }

  const PrintOptions& options_;
  const Location* last_location_ = nullptr;
};

}  // namespace

bool is_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.';
  });
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (const size_t length = character_length(text.substr(i))) {
      result += text.substr(i, length);
      i += length - 1;
    } else if (const size_t special = std::string_view("\"\\\n\t\r").find(text[i]); special != std::string_view::npos) {
      result += {'\\', "\"\\ntr"[special]};
    } else if (byte < 0x20 || byte >= 0x7F) {
      result += {'\\', static_cast<char>('0' + byte / 64), static_cast<char>('0' + byte / 8 % 8),
                 static_cast<char>('0' + byte % 8)};
    } else {
      result += text[i];
    }
  }
  return result + '"';
}

std::string spelled(std::string_view name) { return is_word(name) ? std::string(name) : quoted(name); }

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  const bool is_fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  char digits[48];
  const auto style = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(digits, std::to_chars(digits, digits + sizeof digits, value, style).ptr);
  return is_fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string to_text(const Graph& graph, const PrintOptions& options) {
  Printer printer(options);
  printer.write(graph);
  return std::move(printer.text);
}

std::string to_text(const Node& node, const PrintOptions& options) {
  Printer printer(options);
  printer.write(node, 0);
  return std::move(printer.text);
}

std::string to_text(const Datum& datum, const PrintOptions& options) {
  Printer printer(options);
  printer.write(datum);
  return std::move(printer.text);
}

}  // namespace rush::ir
