// What `autograd.graph` needs to look into nodes, to call them, and to name a place in the graph by its edge.
#include <nanobind/stl/string_view.h>

#include "bindings/hooks.h"
#include "bindings/operators.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/kept_values.h"
#include "rush/autograd/variable.h"

namespace rush::python {
namespace {

nb::list kept_names(nb::handle node) {
  nb::list pairs;
  for (const KeptValue& kept : kept_values(node_of(node))) {
    pairs.append(nb::make_tuple(kept.name.c_str(), kept.type == ArgumentType::Tensor));
  }
  return pairs;
}

KeptValue find_kept(Node& node, std::string_view name) {
  for (const KeptValue& kept : kept_values(node)) {
    if (kept.name != name) continue;
    if (kept.is_released) fail_for_released_graph(node);
    return kept;
  }
  fail("{} keeps nothing named '{}'", node.name(), name);
}

nb::object kept_value(nb::handle object, std::string_view name) {
  Node& node = node_of(object);
  const KeptValue kept = find_kept(node, name);
  if (kept.type == ArgumentType::Tensor && kept.plain.is_number()) {
    return nb::steal(wrap(detached(Tensor::wrap_number(kept.plain.number()))));
  }
  if (kept.tensors == nullptr) {
    const nb::object plain = wrap_argument(kept.plain, kept.type);
    return PyList_Check(plain.ptr()) ? nb::tuple(plain) : plain;
  }
  TensorList tensors;
  for (int64_t i = 0; i < kept.count; ++i) tensors.push_back(find_kept(node, name).tensors[i].unpack(node, true));
  return nb::steal(kept.type == ArgumentType::Tensor ? wrap(tensors[0]) : wrap_tuple(tensors));
}

void pack_kept_tensor(nb::handle object, std::string_view name, nb::object pack_hook, nb::object unpack_hook) {
  Node& node = node_of(object);
  const KeptValue kept = find_kept(node, name);
  check(kept.count == 1, "Calling register_hooks on a saved tensor with value None is forbidden");
  SavedTensor packed = kept.tensors->packed_by(*make_saved_tensor_hooks(std::move(pack_hook), std::move(unpack_hook)));
  std::swap(*find_kept(node, name).tensors, packed);
}

nb::object call_node(nb::handle object, const nb::tuple& gradients) {
  Node& node = node_of(object);
  TensorList grads = checked_tensors(gradients, "gradients", true);
  check<ErrorKind::Type>(grads.size() == node.slots.size(), "expected {} arguments, got {} instead", node.slots.size(),
                         grads.size());
  for (int64_t i = 0; i < grads.size(); ++i) {
    if (!node.slots[i].is_differentiable) grads[i] = {};
    if (grads[i].defined()) grads[i] = conform_gradient(grads[i], node.slots[i], node, i);
  }
  SmallVector<bool, 8> wanted;
  for (const Edge& edge : node.edges) wanted.push_back(static_cast<bool>(edge.node));
  TensorList computed(node.edges.size());
  node.apply(grads, wanted, computed);
  return nb::steal(computed.size() == 1 ? wrap(computed[0]) : wrap_tuple(computed));
}

/// A tensor whose gradient is the one that arrives in a slot. Its values mean nothing.
Tensor tensor_on_edge(nb::handle object, int64_t slot) {
  Node& node = node_of(object);
  check(slot >= 0 && slot < node.slots.size() && node.slots[slot].is_differentiable,
        "{} has no differentiable output number {}", node.name(), slot);
  if (Tensor leaf = accumulated_leaf(node); leaf.defined()) return leaf;
  if (TensorImpl* retainer = node.slot_hooks(slot).retainer) return Tensor(Ref(retainer));
  const GradientSpec& spec = node.slots[slot];
  Tensor tensor = Tensor::allocate(Layout{spec.sizes, Dims(spec.sizes.size())}, spec.dtype, spec.device);
  set_history(tensor, {Ref(&node), slot});
  return tensor;
}

const Binding binding([](nb::module_& module) {
  module.def("_kept_names", kept_names);
  module.def("_kept_value", kept_value);
  module.def("_pack_kept_tensor", pack_kept_tensor);
  module.def("_call_node", call_node);
  module.def("_tensor_on_edge", tensor_on_edge);
  module.def("_gradient_node",
             [](const Tensor& tensor) { return nb::steal(wrap_node(gradient_edge(tensor).node.get())); });
  module.def("_will_engine_execute_node", [](nb::handle node) { return backward_reaches(node_of(node)); });
});

}  // namespace
}  // namespace rush::python
