// Python functions that autograd calls: gradient hooks, node hooks, and the hooks that pack saved tensors.
#include "bindings/hooks.h"

#include "rush/dispatch/value.h"

namespace rush::python {
namespace {

void replace_gradient(Tensor& gradient, nb::handle replacement, nb::handle hook) {
  const nb::str name(nb::getattr(hook, "__name__", hook));
  if (!replacement.is_none() && !is_tensor(replacement.ptr())) {
    fail<ErrorKind::Type>("expected Variable, but hook '{}' returned '{}'", name.c_str(), type_name(replacement.ptr()));
  }
  const Tensor& value = replacement.is_none() ? Value::kNoTensor : tensor_of(replacement.ptr());
  if (value.defined()) {
    check(gradient.defined(), "can't replace a None gradient with a non-None value, as hook '{}' did", name.c_str());
    check(value.dtype() == gradient.dtype(), "hook '{}' has changed the type of value (was {} got {})", name.c_str(),
          gradient.dtype(), value.dtype());
    check(value.sizes() == gradient.sizes(), "hook '{}' has changed the size of value (was {} got {})", name.c_str(),
          gradient.sizes(), value.sizes());
  }
  gradient = value;
}

class PythonHooks final : public Hook {
 public:
  explicit PythonHooks(HookKind kind) : kind_(kind), dict_(nb::module_::import_("collections").attr("OrderedDict")()) {}

  void* host_reference() const override { return dict_.ptr(); }

  void call(TensorList& values, TensorSpan incoming) override {
    // A hook may remove itself.
    for (const nb::handle hook : nb::list(dict_.attr("values")())) {
      const nb::object given = nb::steal(wrap_tuple(values));
      const nb::object result =
          call_back(hook, kind_ == HookKind::AfterNode    ? nb::make_tuple(given, nb::steal(wrap_tuple(incoming)))
                          : kind_ == HookKind::BeforeNode ? nb::make_tuple(given)
                                                          : nb::tuple(given));
      if (result.is_none()) continue;
      check(kind_ != HookKind::Accumulation, "Tensor post accumulate grad hooks should return None.");
      const nb::tuple replacements = kind_ == HookKind::Gradient ? nb::make_tuple(result) : nb::tuple(result);
      check(static_cast<int64_t>(replacements.size()) == values.size(),
            "hook has returned an incorrect number of values (got {}, but expected {})", replacements.size(),
            values.size());
      for (int64_t i = 0; i < values.size(); ++i) replace_gradient(values[i], replacements[i], hook);
    }
  }

 private:
  HookKind kind_;
  nb::object dict_;
};

class PythonPacked final : public PackedTensor {
 public:
  PythonPacked(nb::object value, nb::object unpack_hook)
      : value_(std::move(value)), unpack_hook_(std::move(unpack_hook)) {}

  Tensor unpack() override {
    // The hook may run backward, which frees this object.
    const nb::object result = call_back(nb::object(unpack_hook_), nb::make_tuple(value_));
    check<ErrorKind::Type>(is_tensor(result.ptr()),
                           "Output of saved tensor unpack_hook expected to be a Tensor but got result of type {}",
                           type_name(result.ptr()));
    return tensor_of(result.ptr());
  }

 private:
  nb::object value_;
  nb::object unpack_hook_;
};

/// One level of the thread's stack of hooks.
class PythonSavedTensorHooks final : public SavedTensorHooks {
 public:
  PythonSavedTensorHooks(nb::object pack_hook, nb::object unpack_hook)
      : pack_hook_(std::move(pack_hook)), unpack_hook_(std::move(unpack_hook)) {}

  std::unique_ptr<PackedTensor> pack(const Tensor& tensor) override {
    const nb::object pack_hook = pack_hook_;  // The hook may pop this level.
    nb::object unpack_hook = unpack_hook_;
    const uint32_t version = tensor.version();
    nb::object value = call_back(pack_hook, nb::make_tuple(tensor));
    check(tensor.version() == version, "A saved tensor pack hook is modifying its input in place.");
    return std::make_unique<PythonPacked>(std::move(value), std::move(unpack_hook));
  }

  SavedTensorHooks* const outer = saved_tensor_hooks;

 private:
  nb::object pack_hook_;
  nb::object unpack_hook_;
};

const Binding binding([](nb::module_& module) {
  module.def("_push_saved_tensors_hooks", [](nb::object pack_hook, nb::object unpack_hook) {
    saved_tensor_hooks = new PythonSavedTensorHooks(std::move(pack_hook), std::move(unpack_hook));
  });
  module.def("_has_saved_tensors_hooks", [] { return saved_tensor_hooks != nullptr; });
  module.def("_pop_saved_tensors_hooks", [] {
    const auto* innermost = dynamic_cast<PythonSavedTensorHooks*>(saved_tensor_hooks);
    if (innermost == nullptr) fail("no saved tensor hooks are in effect");
    delete std::exchange(saved_tensor_hooks, innermost->outer);
  });
});

}  // namespace

nb::object hook_dict(HookList& hooks, HookKind kind) {
  for (const auto& hook : hooks) {
    if (hook->host_reference() != nullptr) return nb::borrow(static_cast<PyObject*>(hook->host_reference()));
  }
  return nb::borrow(static_cast<PyObject*>(hooks.emplace_back(std::make_shared<PythonHooks>(kind))->host_reference()));
}

int visit_hooks(const HookList& hooks, visitproc visit, void* arg) {
  for (const auto& hook : hooks) {
    if (hook.use_count() == 1) Py_VISIT(static_cast<PyObject*>(hook->host_reference()));
  }
  return 0;
}

int visit_hooks(const Node& node, visitproc visit, void* arg) {
  if (!node.hooks) return 0;
  int result = visit_hooks(node.hooks->before, visit, arg) | visit_hooks(node.hooks->after, visit, arg);
  for (const auto& output : node.hooks->slots) result |= visit_hooks(output.tensor_hooks, visit, arg);
  return result;
}

TensorList tensors_in(nb::handle sequence) {
  TensorList tensors;
  for (const nb::handle item : sequence) tensors.push_back(is_tensor(item.ptr()) ? tensor_of(item.ptr()) : Tensor());
  return tensors;
}

TensorList checked_tensors(const nb::tuple& items, const char* what, bool takes_none) {
  for (const nb::handle item : items) {
    if (is_tensor(item.ptr()) || (takes_none && item.is_none())) continue;
    fail<ErrorKind::Type>("{} must be Tensors{}, but got {}", what, takes_none ? " or None" : "",
                          type_name(item.ptr()));
  }
  return tensors_in(items);
}

std::unique_ptr<SavedTensorHooks> make_saved_tensor_hooks(nb::object pack_hook, nb::object unpack_hook) {
  return std::make_unique<PythonSavedTensorHooks>(std::move(pack_hook), std::move(unpack_hook));
}

}  // namespace rush::python
