// Tensor's autograd attributes, and the way into the engine.
#include <unordered_set>

#include "bindings/hooks.h"
#include "rush/autograd/engine.h"
#include "rush/autograd/forward.h"
#include "rush/autograd/variable.h"
#include "rush/autograd/views.h"

namespace rush::python {
namespace {

template <auto read>
PyObject* getter(PyObject* self, void* /*closure*/) {
  return guarded([&] { return wrap(read(tensor_of(self))); });
}

bool requires_grad(const Tensor& tensor) { return tensor.requires_grad(); }
bool retains_grad(const Tensor& tensor) {
  return find_variable(tensor) != nullptr && find_variable(tensor)->retains_grad;
}
int64_t output_nr(const Tensor& tensor) { return history_of(tensor).slot; }

const Tensor& visible_grad(const Tensor& tensor) {
  const Variable* variable = find_variable(tensor);
  if (variable != nullptr && variable->history.node && !variable->grad.defined() && !variable->retains_grad) {
    warn(
        "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. backward() does not fill it "
        "unless retain_grad() was called on that tensor");
  }
  return grad_of(tensor);
}

PyObject* get_grad_fn(PyObject* self, void* /*closure*/) {
  return guarded([&] { return wrap_node(history_of(tensor_of(self)).node.get()); });
}

int assign_requires_grad(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check(value != nullptr && PyBool_Check(value), "requires_grad must be a bool");
    check(is_leaf(tensor_of(self)), "you can only change requires_grad flags of leaf variables.");
    set_requires_grad(tensor_of(self), value == Py_True);
    return 0;
  });
}

int assign_grad(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    const bool clears = value == nullptr || value == Py_None;
    if (!clears && !is_tensor(value)) {
      fail<ErrorKind::Type>("assigned grad expected to be a Tensor or None but got grad of type {}", type_name(value));
    }
    set_grad(tensor_of(self), clears ? Tensor() : tensor_of(value));
    return 0;
  });
}

int assign_data(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check(value != nullptr, "Deleting tensor data is not allowed. Delete tensor instead!");
    if (!is_tensor(value)) fail<ErrorKind::Type>("Variable data has to be a tensor, but got {}", type_name(value));
    set_data(tensor_of(self), tensor_of(value));
    return 0;
  });
}

PyObject* requires_grad_method(PyObject* self, PyObject* args, PyObject* kwargs) {
  PyObject* required = Py_True;
  const char* names[] = {"requires_grad", nullptr};
  if (PyArg_ParseTupleAndKeywords(args, kwargs, "|O!:requires_grad_", const_cast<char**>(names), &PyBool_Type,
                                  &required) == 0) {
    return nullptr;
  }
  return guarded([&] { return wrap(set_requires_grad(tensor_of(self), required == Py_True)); });
}

PyObject* detach_method(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    detach_in_place(tensor_of(self));
    return Py_NewRef(self);
  });
}

PyObject* retain_grad_method(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    retain_grad(tensor_of(self));
    Py_RETURN_NONE;
  });
}

nb::object run_backward(const nb::tuple& outputs, const nb::tuple& grads, const nb::tuple& inputs, bool retain_graph,
                        bool create_graph, bool accumulates) {
  const TensorList roots = checked_tensors(outputs, "outputs", false);
  const TensorList seeds = checked_tensors(grads, "gradients", true);
  const TensorList targets = checked_tensors(inputs, "inputs", false);
  if (!accumulates) return nb::steal(wrap_tuple(grad(roots, targets, seeds, {retain_graph, create_graph})));
  backward(roots, seeds, {retain_graph, create_graph}, targets);
  return nb::none();
}

/// The leaves that a backward pass from `outputs` would reach.
nb::list leaves_behind(const nb::tuple& outputs) {
  std::unordered_set<const Node*> seen;
  SmallVector<Ref<Node>, 16> pending;
  const auto visit = [&](const Edge& edge) {
    if (edge.node && seen.insert(edge.node.get()).second) pending.push_back(edge.node);
  };
  for (const Tensor& output : tensors_in(outputs)) visit(gradient_edge(output));
  nb::list leaves;
  for (int64_t i = 0; i < pending.size(); ++i) {
    const Node& node = *pending[i];
    for (const Edge& edge : node.edges) visit(edge);
    if (const Tensor leaf = accumulated_leaf(node); leaf.defined()) leaves.append(nb::steal(wrap(leaf)));
  }
  return leaves;
}

std::string python_traceback() {
  return nb::str(nb::str("").attr("join")(nb::module_::import_("traceback").attr("format_stack")())).c_str();
}

void set_anomaly_enabled(bool enabled, bool check_nan) {
  anomaly_detection.describe_caller = enabled ? python_traceback : nullptr;
  anomaly_detection.checks_nan = check_nan;
}

void bind(nb::module_& module) {
  static PyGetSetDef attributes[] = {{"requires_grad", getter<requires_grad>, assign_requires_grad},
                                     {"grad", getter<visible_grad>, assign_grad},
                                     {"_grad", getter<grad_of>, assign_grad},
                                     {"data", getter<untracked_data>, assign_data},
                                     {"grad_fn", get_grad_fn},
                                     {"is_leaf", getter<is_leaf>},
                                     {"retains_grad", getter<retains_grad>},
                                     {"output_nr", getter<output_nr>},
                                     {}};
  static PyMethodDef methods[] = {{"requires_grad_", as_c_function(requires_grad_method), METH_VARARGS | METH_KEYWORDS},
                                  {"detach_", detach_method, METH_NOARGS},
                                  {"retain_grad", retain_grad_method, METH_NOARGS},
                                  {}};
  add_tensor_attributes(attributes);
  add_tensor_methods(methods);
  module.def("_run_backward", run_backward);
  module.def("_leaves_behind", leaves_behind);
  module.def("_current_graph_task_id", current_backward_id);
  module.def("_queue_callback", [](const nb::object& callback) { call_after_backward([callback] { callback(); }); });
  module.def("_increment_version", [](const Tensor& tensor) { tensor.bump_version(); });
  module.def("_gradient_hooks",
             [](const Tensor& tensor) { return hook_dict(gradient_hooks(tensor), HookKind::Gradient); });
  module.def("_accumulation_hooks",
             [](const Tensor& tensor) { return hook_dict(accumulation_hooks(tensor), HookKind::Accumulation); });
  module.def("_current_autograd_node", [] { return nb::steal(wrap_node(current_node())); });
  module.def("_next_sequence_nr", Node::next_sequence_number);
  module.def("_replay_view", [](const Tensor& base, const Tensor& view) { return replay_view(base, view.info(), 0); });
  module.def("_enter_dual_level", enter_dual_level);
  module.def("_exit_dual_level", exit_dual_level);
  module.def("_is_in_dual_level", is_in_dual_level);
  module.def("_make_dual", make_dual);
  module.def("_primal_of", primal_of);
  module.def("_tangent_of", tangent_of);
  module.def("_set_tangent", set_tangent, nb::arg(), nb::arg().none());
  module.def("is_anomaly_enabled", [] { return anomaly_detection.describe_caller != nullptr; });
  module.def("is_anomaly_check_nan_enabled", [] { return anomaly_detection.checks_nan.load(); });
  module.def("set_anomaly_enabled", set_anomaly_enabled, nb::arg("enabled"), nb::arg("check_nan") = true);
}

const Binding binding(bind);

}  // namespace
}  // namespace rush::python
