#include "bindings/arguments.h"

#include <algorithm>

#include "bindings/integers.h"
#include "rush/api/copies.h"
#include "rush/core/thread_state.h"

namespace rush::python {
namespace {

bool is_list_type(ArgumentType type) { return type >= ArgumentType::TensorList; }

const char* describe(ArgumentType type) {
  constexpr const char* kNames[] = {"Tensor",
                                    "Number",
                                    "int",
                                    "float",
                                    "bool",
                                    "str",
                                    "torch.dtype",
                                    "torch.device",
                                    "torch.layout",
                                    "torch.memory_format",
                                    "torch.Generator",
                                    "torch.Storage",
                                    "tuple of Tensors",
                                    "tuple of Tensors",
                                    "tuple of Scalars",
                                    "tuple of ints",
                                    "tuple of floats",
                                    "tuple of bools"};
  return kNames[static_cast<int>(type)];
}

std::string_view python_name(const Argument& argument) {
  return std::string_view(argument.name) == "self" ? "input" : argument.name;
}

/// The schema's word for one of Python's or NumPy's.
std::string_view schema_name(std::string_view keyword) {
  if (keyword == "input" || keyword == "x" || keyword == "a" || keyword == "x1") return "self";
  if (keyword == "axis") return "dim";
  if (keyword == "keepdims") return "keepdim";
  return keyword == "x2" ? "other" : keyword;
}

/// Compares without measuring the name first.
bool is_named(const Argument& argument, std::string_view name) {
  if (argument.name[0] != name[0]) return false;
  for (size_t i = 1; i < name.size(); ++i) {
    if (argument.name[i] != name[i] || name[i] == '\0') return false;
  }
  return argument.name[name.size()] == '\0';
}

int64_t position_of(const Operator& op, std::string_view name) {
  for (int64_t position = 0; position < op.arguments.size(); ++position) {
    if (is_named(op.arguments[position], name)) return position;
  }
  return -1;
}

/// A list of integers that is the only positional argument, as in view(2, 3).
bool takes_separate_ints(const Operator& op, const PythonArguments& call, int64_t position) {
  return op.arguments[position].type == ArgumentType::IntList && position == (call.is_method ? 1 : 0) &&
         (position + 1 == op.arguments.size() || op.arguments[position + 1].is_keyword_only);
}

Span<PyObject*> items_of(PyObject* sequence) {
  PyObject** items = PySequence_Fast_ITEMS(sequence);
  return Span<PyObject*>(items, items + PySequence_Fast_GET_SIZE(sequence));
}

template <class T>
bool store(const std::optional<T>& result, Value& value) {
  if (result) value = *result;
  return result.has_value();
}

std::string describe_call(const PythonArguments& call) {
  std::string text;
  for (int64_t i = call.is_method ? 1 : 0; i < call.positional_count + call.keyword_count(); ++i) {
    if (!text.empty()) text += ", ";
    if (i >= call.positional_count)
      text += format("{}=", utf8_of(PyTuple_GET_ITEM(call.keywords, i - call.positional_count)));
    text += type_name(call.values[i]);
  }
  return text;
}

}  // namespace

void ParsedArguments::release() noexcept {
  for (const TensorSpan list : tensors_) {
    for (const Tensor& tensor : list) tensor.~Tensor();
  }
  for (const Block block : blocks_) deallocate(block.address, block.nbytes);
}

template <class T>
[[gnu::always_inline]] inline T* ParsedArguments::reserve(int64_t count) {
  const size_t nbytes = (count * sizeof(T) + 7) / 8 * 8;
  if (arena_used_ + nbytes <= sizeof arena_)
    return reinterpret_cast<T*>(arena_ + std::exchange(arena_used_, arena_used_ + nbytes));
  return static_cast<T*>(blocks_.emplace_back(Block{allocate(nbytes), nbytes}).address);
}

const Tensor& ParsedArguments::hold(Tensor tensor) {
  const Tensor* held = ::new (reserve<Tensor>(1)) Tensor(std::move(tensor));
  tensors_.emplace_back(held, held + 1);
  return *held;
}

std::optional<Scalar> ParsedArguments::read_number(PyObject* object) const {
  if (!is_tensor(object)) return as_number(object);
  const Tensor& tensor = tensor_of(object);
  // A number has no gradient, so a tensor that needs one must not pass for a number.
  const bool needs_gradient = tensor.requires_grad() && thread_state.grad_enabled;
  if (!is_lenient_ || tensor.dim() > 0 || needs_gradient) return std::nullopt;
  return item(tensor);
}

std::optional<double> ParsedArguments::read_real(PyObject* object) const {
  if (PyLong_Check(object)) {  // It may be too wide for a Scalar.
    const double real = PyLong_AsDouble(object);
    if (real == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
    return real;
  }
  const std::optional<Scalar> number = read_number(object);
  return number && !number->is_complex() ? std::optional(number->real()) : std::nullopt;
}

[[gnu::always_inline]] inline bool ParsedArguments::read_tensors(const Argument& argument, Span<PyObject*> items,
                                                                 Value& value) {
  for (PyObject* item : items) {
    if (!is_tensor(item) && (item != Py_None || argument.type != ArgumentType::OptionalTensorList)) return false;
  }
  auto* list = reserve<Tensor>(items.size());
  const TensorSpan tensors = tensors_.emplace_back(list, list + items.size());
  for (PyObject* item : items) ::new (list++) Tensor(item == Py_None ? Value::kNoTensor : tensor_of(item));
  value = tensors;
  return true;
}

bool ParsedArguments::read_list(const Argument& argument, Span<PyObject*> items, Value& value) {
  const auto read_each = [&]<class T>(T* list, const auto& read_item) {
    for (int64_t i = 0; i < items.size(); ++i) {
      const auto item = read_item(items[i]);
      if (!item) return false;
      ::new (list + i) T(*item);
    }
    value = Span<T>(list, list + items.size());
    return true;
  };
  switch (argument.type) {
    case ArgumentType::IntList:
      return read_each(reserve<int64_t>(items.size()), [](PyObject* item) {
        int64_t small = 0;
        return read_small_integer(item, small) ? small : as_integer(item);
      });
    case ArgumentType::ScalarList:
      return read_each(reserve<Scalar>(items.size()), [&](PyObject* item) { return read_number(item); });
    case ArgumentType::FloatList:
      return read_each(reserve<double>(items.size()), [&](PyObject* item) { return read_real(item); });
    case ArgumentType::BoolList:
      return read_each(reserve<bool>(items.size()),
                       [](PyObject* item) { return PyBool_Check(item) ? item == Py_True : std::optional<bool>(); });
    default: return read_tensors(argument, items, value);
  }
}

bool ParsedArguments::read(const Operator& op, const Argument& argument, PyObject* object, Value& value) {
  if (object == Py_None) {
    value = Value();
    return argument.is_optional;
  }
  if (is_list_type(argument.type)) {
    if (PyTuple_Check(object)) return read_list(argument, items_of(object), value);
    // Converting an item can run code that changes the list, unless it is a tensor.
    if (PyList_Check(object) && argument.type <= ArgumentType::OptionalTensorList) {
      return read_list(argument, items_of(object), value);
    }
    if (PyList_Check(object)) return read_list(argument, items_of(owned(PyList_AsTuple(object)).ptr()), value);
    if (argument.type != ArgumentType::IntList || argument.list_size == 0) return false;
    const bool is_int = PyLong_Check(object) && !PyBool_Check(object);
    const std::optional<int64_t> single = is_int || is_lenient_ ? as_integer(object) : std::nullopt;
    if (!single) return false;
    auto* list = reserve<int64_t>(argument.list_size);
    value = IntSpan(list, std::fill_n(list, argument.list_size, *single));
    return true;
  }
  switch (argument.type) {
    case ArgumentType::Tensor:
      if (is_tensor(object)) {
        value = tensor_of(object);
        return true;
      }
      if (!argument.takes_number && !(is_by_schema_ && is_lenient_ && &argument != op.arguments.data())) return false;
      [[fallthrough]];
    case ArgumentType::Scalar: {
      const std::optional<Scalar> number = read_number(object);
      if (!number) return false;
      if (argument.type == ArgumentType::Scalar || op.elementwise != nullptr) {
        value = *::new (reserve<Scalar>(1)) Scalar(*number);
        return true;
      }
      value = hold(Tensor::wrap_number(*number));
      return true;
    }
    case ArgumentType::Int:
      return (is_lenient_ || (!PyBool_Check(object) && !is_tensor(object))) && store(as_integer(object), value);
    case ArgumentType::Float: return store(read_real(object), value);
    case ArgumentType::Bool: {
      const std::optional<Scalar> number = PyBool_Check(object) || is_lenient_ ? as_number(object) : std::nullopt;
      if (number) value = number->to_bool();
      return number && number->is_bool();
    }
    case ArgumentType::String:
      if (PyUnicode_Check(object)) value = utf8_of(object);
      return PyUnicode_Check(object);
    case ArgumentType::DType: return store(as_dtype(object), value);
    case ArgumentType::Device: return store(as_device(object), value);
    case ArgumentType::Layout: return store(as_layout(object), value);
    case ArgumentType::MemoryFormat: return store(as_memory_format(object), value);
    case ArgumentType::Generator: value = as_generator(object); return !value.is_none();
    default: {
      const Storage* storage = as_storage(object);
      if (storage != nullptr) value = *storage;
      return storage != nullptr;
    }
  }
}

/// Does what read() would for the commonest arguments, and is false for all others.
[[gnu::always_inline]] inline bool ParsedArguments::read_common(const Operator& op, const Argument& argument,
                                                                PyObject* object, Value& value) {
  const ArgumentType type = argument.type;
  PyTypeObject* actual = Py_TYPE(object);
  if (type == ArgumentType::Tensor && (actual == tensor_type || actual->tp_base == tensor_type)) {
    value = tensor_of(object);
    return true;
  }
  if (type == ArgumentType::TensorList && (actual == &PyList_Type || actual == &PyTuple_Type)) {
    return read_tensors(argument, items_of(object), value);
  }
  int64_t integer = 0;
  const bool is_integer = read_small_integer(object, integer);
  if (type == ArgumentType::Int && is_integer) {
    value = integer;
    return true;
  }
  if (!is_integer && actual != &PyFloat_Type) return false;
  const bool takes_number = type == ArgumentType::Scalar ||
                            (type == ArgumentType::Tensor && argument.takes_number && op.elementwise != nullptr);
  if (!takes_number) return false;
  Scalar* number = reserve<Scalar>(1);
  value = is_integer ? *::new (number) Scalar(integer) : *::new (number) Scalar(PyFloat_AS_DOUBLE(object));
  return true;
}

/// Reads all the remaining positional values into a list of integers, if they are small ints and it takes them so.
[[gnu::always_inline]] inline bool ParsedArguments::read_common_list(const Operator& op, const PythonArguments& call,
                                                                     int64_t position) {
  const Argument& argument = op.arguments[position];
  const int64_t count = call.positional_count - position;
  if (argument.type != ArgumentType::IntList || argument.is_keyword_only || !PyLong_CheckExact(call.values[position])) {
    return false;
  }
  if (!(count == 1 && argument.list_size == 1) && !takes_separate_ints(op, call, position)) return false;
  auto* list = reserve<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    if (!read_small_integer(call.values[position + i], list[i])) return false;
  }
  values_[position] = IntSpan(list, list + count);
  return true;
}

bool ParsedArguments::assign(const Operator& op, int64_t position, PyObject* object) {
  const Argument& argument = op.arguments[position];
  if (((assigned_ >> position) & 1U) != 0)
    return refuse("got multiple values for argument '{}'", python_name(argument));
  assigned_ |= 1U << position;
  if (read_common(op, argument, object, values_[position]) || read(op, argument, object, values_[position]))
    return true;
  if (explanation_ == nullptr) return false;
  std::string found = type_name(object);
  if (is_list_type(argument.type) && (PyTuple_Check(object) || PyList_Check(object))) {
    found +=
        format(" of ({})", describe_call({items_of(object).data(), std::min<int64_t>(items_of(object).size(), 16)}));
  }
  return refuse("argument '{}' (position {}) must be {}, not {}", python_name(argument), position + 1,
                describe(argument.type), found);
}

bool ParsedArguments::assign_out(const Operator& op, PyObject* out) {
  if (op.variant != Variant::Out) return refuse("got an unexpected keyword argument 'out'");
  if (op.return_count <= 1) return assign(op, static_cast<int>(op.arguments.size()) - 1, out);
  if ((!PyTuple_Check(out) && !PyList_Check(out)) || items_of(out).size() != op.return_count) {
    return refuse("argument 'out' must be tuple of {} Tensors", op.return_count);
  }
  for (int64_t i = 0; i < op.return_count; ++i) {
    const int64_t position = op.first_out_argument() + i;
    if (!assign(op, position, items_of(out)[i])) return false;
    values_[position] = hold(values_[position].optional_tensor());  // A list may be emptied before the call ends.
  }
  return true;
}

bool ParsedArguments::assign_keyword(const Operator& op, PyObject* keyword, PyObject* object) {
  const std::string_view name =
      PyUnicode_IS_COMPACT_ASCII(keyword)
          ? std::string_view(static_cast<const char*>(PyUnicode_DATA(keyword)), PyUnicode_GET_LENGTH(keyword))
          : utf8_of(keyword);
  if (name == "out" && !is_by_schema_) return object == Py_None || assign_out(op, object);
  int64_t position = name.empty() ? -1 : position_of(op, name);
  if (position < 0 && !name.empty()) position = position_of(op, schema_name(name));
  if (position >= 0) return assign(op, position, object);
  if (op.device_argument >= 0 && name == "requires_grad" && (PyBool_Check(object) || object == Py_None)) {
    requires_grad_ = object == Py_True;
    return true;
  }
  // A factory without a `generator` has an overload with one, but None is at home in either.
  if (op.device_argument >= 0 && object == Py_None && (name == "generator" || name == "names")) return true;
  return refuse("got an unexpected keyword argument '{}'", name);
}

/// The first `given` values have been assigned, each to the argument in the same place.
bool ParsedArguments::assign_positional(const Operator& op, const PythonArguments& call, int64_t given) {
  const Span<Argument> arguments = op.arguments;
  const int64_t first = given;
  if (call.is_method && given == 0) {
    if (!assign(op, std::max<int64_t>(position_of(op, "self"), 0), call.values[given++])) return false;
  }
  for (int64_t position = first; given < call.positional_count; ++position) {
    if (((assigned_ >> position) & 1U) != 0) continue;
    if (position == arguments.size() || arguments[position].is_keyword_only) {
      return refuse("takes {} positional arguments but {} were given", given - call.is_method,
                    call.positional_count - call.is_method);
    }
    PyObject* object = call.values[given];
    if (takes_separate_ints(op, call, position) && PyIndex_Check(object) != 0) {
      assigned_ |= 1U << position;
      const Span<PyObject*> items(call.values + given, call.values + call.positional_count);
      if (read_list(arguments[position], items, values_[position])) break;
      return refuse("argument '{}' must be tuple of ints, not ({})", arguments[position].name,
                    describe_call({items.data(), items.size()}));
    }
    if (!assign(op, position, object)) return false;
    ++given;
  }
  return true;
}

[[gnu::always_inline]] inline bool ParsedArguments::try_overload(const Operator& op, const PythonArguments& call) {
  const Span<Argument> arguments = op.arguments;
  int64_t given = 0;
  bool is_done = call.positional_count == 0;
  if (!call.is_method || std::string_view(arguments[0].name, 2) == "se") {
    const int64_t limit = std::min(call.positional_count, arguments.size());
    while (given < limit && !arguments[given].is_keyword_only &&
           read_common(op, arguments[given], call.values[given], values_[given])) {
      ++given;
    }
    is_done = given == call.positional_count;
    const bool has_no_place = !is_done && (given == limit || arguments[given].is_keyword_only);
    if (has_no_place && explanation_ == nullptr) return false;
    if (!is_done && !has_no_place && read_common_list(op, call, given)) {
      is_done = true;
      ++given;
    }
  }
  assigned_ = (1U << given) - 1;
  if (!is_done && !assign_positional(op, call, given)) return false;
  for (int64_t i = 0; i < call.keyword_count(); ++i) {
    if (!assign_keyword(op, PyTuple_GET_ITEM(call.keywords, i), call.values[call.positional_count + i])) return false;
  }
  for (uint32_t missing = ~assigned_ & ((1U << arguments.size()) - 1); missing != 0; missing &= missing - 1) {
    const int position = __builtin_ctz(missing);
    const Argument& argument = arguments[position];
    if (!argument.has_default && !(argument.is_optional && argument.is_keyword_only)) {
      return refuse("missing 1 required positional arguments: \"{}\"", python_name(argument));
    }
    values_[position] = argument.default_value;
  }
  if (op.device_argument >= 0 && op.tensor_arguments == 0 && values_[op.device_argument].is_none()) {
    values_[op.device_argument] = thread_state.default_device;
  }
  return true;
}

const Operator* ParsedArguments::match(Span<const Operator*> overloads, const PythonArguments& call) {
  is_by_schema_ = call.is_by_schema;
  for (is_lenient_ = false;; is_lenient_ = true) {
    for (const Operator* op : overloads) {
      if (op->variant == Variant::Out && call.keywords == nullptr) continue;
      if (try_overload(*op, call)) return op;
    }
    if (is_lenient_) return nullptr;
  }
}

void ParsedArguments::reject(Span<const Operator*> overloads, const PythonArguments& call) {
  bool has_out = false;
  for (int64_t i = 0; i < call.keyword_count(); ++i) has_out |= utf8_of(PyTuple_GET_ITEM(call.keywords, i)) == "out";
  has_out &= std::ranges::any_of(overloads, [](const Operator* op) { return op->variant == Variant::Out; });
  std::string explanation;
  std::string listing;
  int count = 0;
  explanation_ = &explanation;
  for (const Operator* op : overloads) {
    if ((op->variant == Variant::Out) != has_out && overloads.size() > 1) continue;
    try_overload(*op, call);
    listing += format("\n * {}\n      {}", op->schema, explanation);
    ++count;
  }
  const char* name = overloads[0]->name;
  check<ErrorKind::Type>(count != 1, explanation.starts_with("argument") ? "{}(): {}" : "{}() {}", name, explanation);
  fail<ErrorKind::Type>("{}() received an invalid combination of arguments - got ({}), but expected one of:{}", name,
                        describe_call(call), listing);
}

}  // namespace rush::python
