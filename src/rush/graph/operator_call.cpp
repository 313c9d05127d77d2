// Calls a row of the operator table with a graph's values.
#include <algorithm>

#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/graph/schema.h"

namespace rush::ir {
namespace {

/// A call's arguments, and whatever they point to that no register holds.
class ConvertedArguments {
 public:
  ConvertedArguments() {}  // NOLINT(modernize-use-equals-default): nothing is to be zeroed.
  ~ConvertedArguments() {
    for (const TensorSpan list : tensors_) {
      for (const Tensor& tensor : list) tensor.~Tensor();
    }
    for (const Span<char> block : blocks_) deallocate(const_cast<char*>(block.data()), block.size());
  }
  ConvertedArguments(const ConvertedArguments&) = delete;
  ConvertedArguments& operator=(const ConvertedArguments&) = delete;

  const rush::Value* convert(const Operator& op, const Inputs& inputs) {
    int64_t i = 0;
    try {
      for (; i < op.arguments.size(); ++i) values_[i] = convert(op, op.arguments[i], inputs[i]);
    } catch (const Error& error) {
      throw Error(error.kind(), format("{}(): argument '{}': {}", op.name, op.arguments[i].name, error.what()));
    }
    if (op.device_argument >= 0 && op.tensor_arguments == 0 && values_[op.device_argument].is_none()) {
      values_[op.device_argument] = thread_state.default_device;
    }
    return values_;
  }

 private:
  template <class T>
  T* reserve(int64_t count) {
    const size_t nbytes = (count * sizeof(T) + 7) / 8 * 8;
    char* block = arena_ + arena_used_;
    if (arena_used_ + nbytes <= sizeof arena_) {
      arena_used_ += nbytes;
    } else {
      block = static_cast<char*>(allocate(nbytes));
      blocks_.emplace_back(block, block + nbytes);
    }
    return reinterpret_cast<T*>(block);
  }

  /// Undefined ones, which live as long as the call.
  Tensor* reserve_tensors(int64_t count) {
    auto* tensors = reserve<Tensor>(count);
    for (int64_t i = 0; i < count; ++i) ::new (tensors + i) Tensor();
    tensors_.emplace_back(tensors, tensors + count);
    return tensors;
  }

  template <class T, class Convert>
  rush::Value convert_list(const Argument& argument, const Datum& datum, Convert convert_item) {
    if (argument.list_size > 0 && !datum.is_sequence()) {
      T* filled = reserve<T>(argument.list_size);
      return Span<T>(filled, std::fill_n(filled, argument.list_size, (datum.*convert_item)()));
    }
    const Data& items = datum.sequence().items;
    const int64_t count = items.size();
    T* list = reserve<T>(count);
    for (int64_t i = 0; i < count; ++i) {
      // Reading a tensor's value may let another thread run.
      check(items.size() == count, "the list changed while it was being read");
      ::new (list + i) T((Datum(items[i]).*convert_item)());
    }
    return Span<T>(list, list + count);
  }

  rush::Value convert_tensors(const Argument& argument, Span<Datum> items) {
    Tensor* list = reserve_tensors(items.size());
    for (int64_t i = 0; i < items.size(); ++i) {
      if (!items[i].is_none() || argument.type == ArgumentType::TensorList) list[i] = items[i].tensor();
    }
    return TensorSpan(list, list + items.size());
  }

  rush::Value convert(const Operator& op, const Argument& argument, const Datum& datum) {
    if (datum.is_none() && argument.is_optional) return {};
    switch (argument.type) {
      case ArgumentType::Tensor:
        if (!datum.is_number() || ((op.written_arguments >> (&argument - op.arguments.data())) & 1U) != 0) {
          return datum.tensor();
        }
        if (op.elementwise == nullptr || !argument.takes_number) {
          return *reserve_tensors(1) = Tensor::wrap_number(datum.to_scalar());
        }
        [[fallthrough]];
      case ArgumentType::Scalar: return *::new (reserve<Scalar>(1)) Scalar(datum.to_scalar());
      case ArgumentType::Int: return datum.to_int();
      case ArgumentType::Float: return datum.to_double();
      case ArgumentType::Bool: return datum.to_int() != 0;
      case ArgumentType::String: return std::string_view(datum.string());
      case ArgumentType::DType: return datum.to_dtype();
      case ArgumentType::Device: return datum.to_device();
      case ArgumentType::Layout: return datum.to_layout();
      case ArgumentType::MemoryFormat: return datum.to_memory_format();
      case ArgumentType::Generator:
        if (Generator* generator = datum.host_object().generator()) return generator;
        datum.reject("Generator");
      case ArgumentType::Storage: datum.reject("Storage");
      case ArgumentType::TensorList:
      case ArgumentType::OptionalTensorList: return convert_tensors(argument, datum.items());
      case ArgumentType::ScalarList: return convert_list<Scalar>(argument, datum, &Datum::to_scalar);
      case ArgumentType::IntList: return convert_list<int64_t>(argument, datum, &Datum::to_int);
      case ArgumentType::FloatList: return convert_list<double>(argument, datum, &Datum::to_double);
      case ArgumentType::BoolList: return convert_list<bool>(argument, datum, &Datum::to_bool);
    }
    return {};
  }

  union {
    rush::Value values_[kMaxArguments];
  };
  alignas(8) char arena_[384];
  size_t arena_used_ = 0;
  SmallVector<Span<char>, 1> blocks_;
  SmallVector<TensorSpan, 2> tensors_;
};

}  // namespace

void invoke_operator(const Operator& op, const Inputs& inputs, Data& results) {
  ConvertedArguments converted;
  const rush::Value* arguments = converted.convert(op, inputs);
  Results returned;
  try {
    call(op, arguments, returned);
  } catch (Error& error) {
    error.name_operator(op.name);
    throw;
  }
  if (op.returns_written) {
    for_each_argument(op.versioned_arguments, [&](int position) {
      if (results.size() < op.return_count) results.push_back(inputs[position]);
    });
    return;
  }
  switch (op.return_type) {
    case ReturnType::None: return;
    case ReturnType::Number: results.emplace_back(returned.number); return;
    case ReturnType::DType: results.emplace_back(static_cast<DType>(returned.number.to_int())); return;
    default: break;
  }
  Data& tensors =
      op.return_type == ReturnType::TensorList ? results.emplace_back(Datum::list()).sequence().items : results;
  for (Tensor& tensor : returned.tensors) tensors.emplace_back(std::move(tensor));
}

}  // namespace rush::ir
