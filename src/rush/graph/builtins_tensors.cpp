// What Python's Tensor has besides operators: its facts, its conversions, and the switches of autograd.

#include "rush/api/copies.h"
#include "rush/api/views.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/variable.h"
#include "rush/core/generator.h"
#include "rush/core/thread_state.h"
#include "rush/graph/builtins.h"
#include "rush/ops/autocast.h"

namespace rush::ir {
namespace {

template <auto fact>
Datum read(const Inputs& in) {
  return (in[0].tensor().*fact)();
}

Datum size(const Inputs& in) {
  const Tensor& self = in[0].tensor();
  return in.size() > 1 ? Datum(self.size(in[1].to_int())) : Datum::list_of(self.sizes());
}

Datum stride(const Inputs& in) {
  const Tensor& self = in[0].tensor();
  return in.size() > 1 ? Datum(self.stride(in[1].to_int())) : Datum::list_of(self.strides());
}

Datum nested_list(const char*& element, IntSpan sizes, DType dtype) {
  if (sizes.empty()) return Scalar::load(std::exchange(element, element + itemsize(dtype)), dtype);
  Datum list = Datum::list();
  list.sequence().items.reserve(sizes[0]);
  for (int64_t i = 0; i < sizes[0]; ++i)
    list.sequence().items.push_back(nested_list(element, sizes.drop_first(1), dtype));
  return list;
}

Datum to_list(const Inputs& in) {
  const Tensor& self = in[0].tensor();
  check(!self.is_meta() && !self.is_python_subclass(), "tolist() needs a tensor that holds its own values");
  const NoGrad no_grad;
  const Tensor packed = _to_copy(self, TensorOptions(kCPU), false, MemoryFormat::Contiguous);
  const char* element = packed.data<char>();
  return nested_list(element, packed.sizes(), packed.dtype());
}

/// The numbers in nested lists, and the dtype that they call for.
struct Elements {
  explicit Elements(const Datum& data) {
    for (const Datum* first = &data; first->is_sequence(); first = first->items().begin()) {
      check<ErrorKind::Value>(sizes.size() < kMaxDims, "too many dimensions");
      sizes.push_back(first->items().size());
      if (first->items().empty()) break;
    }
    gather(data, 0);
  }

  void gather(const Datum& data, int64_t dim) {
    if (dim == sizes.size()) {
      numbers.push_back(data.to_scalar());
      const DType own = data.is_tensor() ? data.tensor().dtype() : numbers.back().natural_dtype();
      dtype = dtype ? promote_types(*dtype, own) : own;
      return;
    }
    const Data items = data.sequence().items;
    check<ErrorKind::Value>(items.size() == sizes[dim], "expected sequence of length {} at dim {} (got {})", sizes[dim],
                            dim, items.size());
    for (const Datum& item : items) gather(item, dim + 1);
  }

  Dims sizes;
  SmallVector<Scalar, 8> numbers;
  std::optional<DType> dtype;
};

TensorOptions options_of(const Datum& dtype, const Datum& device) {
  return {dtype.is_none() ? std::optional<DType>() : dtype.to_dtype(),
          device.is_none() ? std::optional<Device>() : device.to_device()};
}

Tensor from_data(const Datum& data, const TensorOptions& options) {
  const Elements elements(data);
  const DType dtype = options.dtype.value_or(elements.dtype.value_or(default_dtype()));
  const Tensor tensor = Tensor::allocate(elements.sizes, dtype);
  char* next = tensor.mutable_data<char>();
  for (const Scalar& number : elements.numbers) {
    if (is_integer(dtype) || (number.is_complex() && dtype != DType::Bool)) number.check_fits(dtype);
    number.store(std::exchange(next, next + tensor.itemsize()), dtype);
  }
  return to(tensor, TensorOptions(options.device.value_or(thread_state.default_device)));
}

Datum make_tensor(const Inputs& in) {
  const TensorOptions options = options_of(in[1], in[2]);
  const Tensor tensor =
      in[0].is_tensor() ? to(detach(in[0].tensor()), options, false, true) : from_data(in[0], options);
  return set_requires_grad(tensor, in[3].to_bool());
}

Datum as_tensor(const Inputs& in) {
  const TensorOptions options = options_of(in[1], in[2]);
  return in[0].is_tensor() ? to(in[0].tensor(), options) : from_data(in[0], options);
}

Datum number_to_tensor(const Inputs& in) { return from_data(in[0], {in[0].to_scalar().dtype(), kCPU}); }

Datum make_device(const Inputs& in) {
  return in.size() > 1 ? Device::with_index(in[0].to_device().type, in[1].to_int()) : in[0].to_device();
}

Datum device_index(const Inputs& in) {
  const int64_t index = in[0].to_device().index;
  return index < 0 ? Datum() : Datum(index);
}

template <DeviceType type>
Datum is_on(const Inputs& in) {
  return in[0].tensor().device().type == type;
}

/// None stands for no gradients, and among them for a gradient of one.
TensorList gradients_for(const TensorList& outputs, const Datum& given) {
  TensorList gradients;
  if (given.is_none()) return gradients;
  for (const Datum& item : given.items()) gradients.push_back(item.is_none() ? Tensor() : item.tensor());
  check(gradients.size() == outputs.size(), "got {} tensors and {} gradients", outputs.size(), gradients.size());
  return gradients;
}

TensorList tensors_in(const Datum& list) {
  TensorList tensors;
  for (const Datum& item : list.items()) tensors.push_back(item.tensor());
  return tensors;
}

Datum differentiate(const Inputs& in) {
  const TensorList outputs = tensors_in(in[0]);
  const BackwardOptions options{in[3].to_bool(), in[4].to_bool()};
  Datum gradients = Datum::list();
  for (const Tensor& gradient : grad(outputs, tensors_in(in[1]), gradients_for(outputs, in[2]), options)) {
    gradients.sequence().items.emplace_back(gradient);
  }
  return gradients;
}

Datum accumulate_gradients(const Inputs& in) {
  const TensorList outputs = tensors_in(in[0]);
  backward(outputs, gradients_for(outputs, in[1]), {in[2].to_bool(), in[3].to_bool()});
  return {};
}

Datum set_autocast(const Inputs& in) {
  const Datum previous = is_autocast_enabled() ? Datum(autocast_dtype()) : Datum();
  if (!in[0].is_none()) {
    const DType dtype = in[0].to_dtype();
    check(dtype == DType::BFloat16 || dtype == DType::Float16, "autocast cannot compute in {}", dtype);
    set_autocast_dtype(dtype);
  }
  set_autocast_enabled(!in[0].is_none());
  if (in[0].is_none()) clear_autocast_cache();
  return previous;
}

Datum seed_generator(const Inputs& in) {
  default_generator().manual_seed(static_cast<uint64_t>(in[0].to_int()));
  return {};
}

constexpr char kInt[] = "(Tensor self) -> int";
constexpr char kBool[] = "(Tensor self) -> bool";
constexpr char kOfDims[] = "(Tensor self) -> int[] | (Tensor self, int dim) -> int";

using enum BuiltinEffect;

constexpr Builtin kBuiltins[] = {
    {"aten::size", kOfDims, size},
    {"aten::stride", kOfDims, stride},
    {"aten::dim", kInt, read<&Tensor::dim>},
    {"aten::numel", kInt, read<&Tensor::numel>},
    {"aten::element_size", kInt, read<&Tensor::itemsize>},
    {"aten::storage_offset", kInt, read<&Tensor::storage_offset>},
    {"aten::is_floating_point", kBool, read<&Tensor::is_floating_point>},
    {"aten::is_complex", kBool, read<&Tensor::is_complex>},
    {"aten::is_contiguous", "(Tensor self) -> bool | (Tensor self, MemoryFormat memory_format) -> bool",
     [](const Inputs& in) -> Datum {
       return in[0].tensor().is_contiguous(in.size() > 1 ? in[1].to_memory_format() : MemoryFormat::Contiguous);
     }},
    {"prim::dtype", "(Tensor self) -> ScalarType", read<&Tensor::dtype>},
    {"prim::device", "(Tensor self) -> Device", read<&Tensor::device>},
    {"prim::layout", "(Tensor self) -> Layout", [](const Inputs& /*in*/) -> Datum { return LayoutKind::Strided; }},
    {"prim::requires_grad", kBool, read<&Tensor::requires_grad>},
    {"prim::is_cpu", kBool, is_on<DeviceType::CPU>},
    {"prim::is_cuda", kBool, is_on<DeviceType::CUDA>},
    {"prim::is_meta", kBool, is_on<DeviceType::Meta>},

    {"prim::tolist", "(Tensor self) -> Any", to_list},
    {"aten::ScalarImplicit", "(Tensor self) -> Scalar", [](const Inputs& in) -> Datum { return in[0].to_scalar(); }},
    {"aten::IntImplicit", kInt, [](const Inputs& in) -> Datum { return in[0].to_int(); }},
    {"aten::FloatImplicit", "(Tensor self) -> float", [](const Inputs& in) -> Datum { return in[0].to_double(); }},
    {"prim::NumToTensor", "(Scalar number) -> Tensor", number_to_tensor},
    {"aten::tensor", "(Any data, ScalarType? dtype=None, Device? device=None, bool requires_grad=False) -> Tensor",
     make_tensor},
    {"aten::as_tensor", "(Any data, ScalarType? dtype=None, Device? device=None) -> Tensor", as_tensor, Shares},
    {"aten::to",
     "(Tensor self, Device? device, ScalarType? dtype=None, bool non_blocking=False, bool copy=False) -> Tensor",
     [](const Inputs& in) -> Datum {
       return to(in[0].tensor(), options_of(in[2], in[1]), in[3].to_bool(), in[4].to_bool());
     },
     Shares},

    {"aten::device", "(str type) -> Device | (Device type) -> Device | (str type, int index) -> Device", make_device},
    {"prim::type", "(Device self) -> str",
     [](const Inputs& in) -> Datum { return device_type_name(in[0].to_device().type); }},
    {"prim::index", "(Device self) -> int?", device_index},

    {"prim::grad", "(Tensor self) -> Tensor?", [](const Inputs& in) -> Datum { return grad_of(in[0].tensor()); },
     Outside},
    {"prim::data", "(Tensor self) -> Tensor", [](const Inputs& in) -> Datum { return untracked_data(in[0].tensor()); },
     Shares},
    {"aten::requires_grad_", "(Tensor self, bool requires_grad=True) -> Tensor",
     [](const Inputs& in) -> Datum { return set_requires_grad(in[0].tensor(), in[1].to_bool()); }, Writes},
    {"aten::is_grad_enabled", "() -> bool", [](const Inputs& /*in*/) -> Datum { return thread_state.grad_enabled; },
     Outside},
    {"aten::set_grad_enabled", "(bool mode) -> bool",
     [](const Inputs& in) -> Datum { return std::exchange(thread_state.grad_enabled, in[0].to_bool()); }, Outside},
    {"aten::grad",
     "(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs, bool retain_graph, bool create_graph) -> Tensor?[]",
     differentiate, Outside},
    {"aten::backward", "(Tensor[] tensors, Tensor?[]? grad_tensors, bool retain_graph, bool create_graph) -> ()",
     accumulate_gradients, Outside},
    {"aten::set_autocast", "(ScalarType? dtype) -> ScalarType?", set_autocast, Outside},
    {"aten::manual_seed", "(int seed) -> ()", seed_generator, Outside},
};

}  // namespace

Span<Builtin> tensor_builtins() { return kBuiltins; }

}  // namespace rush::ir
