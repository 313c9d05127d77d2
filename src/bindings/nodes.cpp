// Backward nodes as Python objects, and the nodes whose backward is written in Python.
#include <nanobind/stl/string.h>

#include "bindings/hooks.h"
#include "rush/api/factories.h"
#include "rush/autograd/function.h"
#include "rush/autograd/saved_tensor.h"
#include "rush/autograd/variable.h"
#include "rush/core/thread_state.h"

namespace rush::python {
namespace {

struct NodeObject {
  PyObject header;
  Ref<Node> node;
  PyObject* dict;
  PyObject* weak_references;
};

constinit PyTypeObject* node_type = nullptr;
constinit PyTypeObject* function_type = nullptr;

NodeObject& object_of(PyObject* self) { return *reinterpret_cast<NodeObject*>(self); }

/// The node of an autograd.Function. Its Python object is the `ctx`.
class FunctionNode final : public Node {
 public:
  std::string name() const override { return type_name(context().ptr()); }

  /// Returns which of the arguments need a gradient.
  nb::tuple connect_inputs(const nb::tuple& arguments) {
    nb::list needs_gradient;
    for (const Tensor& input : tensors_in(arguments)) {
      const bool is_needed = input.defined() && input.requires_grad();
      is_recorded_ |= is_needed && thread_state.grad_enabled;
      edges.push_back(thread_state.grad_enabled ? gradient_edge(input) : Edge());
      is_tensor_input_.push_back(input.defined());
      needs_gradient.append(is_needed);
    }
    return nb::tuple(needs_gradient);
  }

  nb::tuple connect_results(const nb::tuple& arguments, const nb::tuple& results, nb::handle dirty,
                            nb::handle non_differentiable, nb::handle to_save) {
    TensorList outputs = tensors_in(results);
    // First, since connecting can throw after it has made this node the history of an input.
    for (const Tensor& output : outputs) {
      output_specs_.push_back(output.defined() ? GradientSpec{output.sizes(), output.dtype(), output.device(), true}
                                               : GradientSpec());
    }
    connect_outputs(is_recorded_ ? this : nullptr,
                    {tensors_in(arguments), tensors_in(dirty), tensors_in(non_differentiable)}, outputs);
    nb::list connected;
    for (int64_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      connected.append(output.defined() ? nb::steal(wrap(output)) : nb::object(results[i]));
    }
    for (const Tensor& tensor : is_recorded_ ? tensors_in(to_save) : TensorList()) {
      int64_t slot = outputs.size() - 1;
      while (slot >= 0 && !(outputs[slot].is_same(tensor) && slots[slot].is_differentiable)) --slot;
      saved_.emplace_back(tensor, slot);
    }
    return nb::tuple(connected);
  }

  TensorList saved_tensors() {
    TensorList tensors;
    // An unpack hook may run backward, and so release the rest.
    while (tensors.size() < saved_.size()) tensors.push_back(saved_[tensors.size()].unpack(*this, true));
    if (is_released_) fail_for_released_graph(*this);
    return tensors;
  }

  void release_saved() override {
    is_released_ |= !saved_.empty();
    saved_.clear();
  }

  void apply(TensorList& grads, Span<bool> /*wanted*/, TensorList& computed) override {
    const bool materializes = nb::cast<bool>(context().attr("materialize_grads"));
    TensorList arguments = grads;
    for (int64_t i = 0; materializes && i < arguments.size(); ++i) {
      const GradientSpec& spec = output_specs_[i];
      if (!arguments[i].defined() && spec.is_differentiable)
        arguments[i] = zeros(spec.sizes, {spec.dtype, spec.device});
    }
    const nb::object result = call_back(nb::getattr(context(), "apply"), nb::steal(wrap_tuple(arguments)));
    const nb::tuple gradients = PyTuple_Check(result.ptr()) ? nb::borrow<nb::tuple>(result) : nb::make_tuple(result);
    auto count = static_cast<int64_t>(gradients.size());
    while (count > edges.size() && gradients[count - 1].is_none()) --count;
    check(count == edges.size(), "function {} returned an incorrect number of gradients (expected {}, got {})", name(),
          edges.size(), gradients.size());
    for (int64_t i = 0; i < count; ++i) {
      PyObject* gradient = PyTuple_GET_ITEM(gradients.ptr(), i);
      if (gradient == Py_None) continue;
      check(is_tensor_input_[i],
            "function {} returned a gradient different than None at position {}, but the corresponding forward input "
            "was not a Variable",
            name(), i + 1);
      if (!is_tensor(gradient)) fail("expected Variable or None (got {})", type_name(gradient));
      computed[i] = tensor_of(gradient);
    }
  }

 private:
  nb::handle context() const { return static_cast<PyObject*>(host_object); }

  SmallVector<bool, 8> is_tensor_input_;
  SmallVector<GradientSpec, 1> output_specs_;  // Unlike the slots, these describe outputs without a gradient too.
  SmallVector<SavedTensor, 2> saved_;
  bool is_recorded_ = false;
  bool is_released_ = false;
};

/// See Note [Host objects].
PyObject* attach(PyTypeObject* type, Ref<Node> node) {
  PyObject* self = owned(type->tp_alloc(type, 0)).release().ptr();
  node->host_object = self;
  const Ref<Node>& attached = *::new (&object_of(self).node) Ref<Node>(std::move(node));
  return attached->use_count() > 1 ? Py_NewRef(self) : self;
}

void deallocate_node(PyObject* self) {
  NodeObject& object = object_of(self);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  object.node->host_object = nullptr;
  // First, since the node of a leaf can be found, and given a new object, until it is gone.
  object.node = {};
  if (object.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object.dict);
  type->tp_free(self);
  Py_DECREF(type);
}

int traverse_node(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object_of(self).dict);
  return object_of(self).node ? visit_hooks(*object_of(self).node, visit, arg) : 0;
}

int clear_node(PyObject* self) {
  Py_CLEAR(object_of(self).dict);
  return 0;
}

PyObject* new_function_node(PyTypeObject* type, PyObject* /*args*/, PyObject* /*kwargs*/) {
  return guarded([&] { return attach(type, make_ref<FunctionNode>()); });
}

FunctionNode& function_node_of(nb::handle self) { return dynamic_cast<FunctionNode&>(node_of(self)); }

nb::tuple next_functions(nb::handle self) {
  nb::list pairs;
  for (const Edge& edge : node_of(self).edges)
    pairs.append(nb::make_tuple(nb::steal(wrap_node(edge.node.get())), edge.slot));
  return nb::tuple(pairs);
}

nb::object accumulated_variable(nb::handle self) {
  const Tensor leaf = accumulated_leaf(node_of(self));
  if (!leaf.defined()) throw nb::attribute_error("only AccumulateGrad has a variable");
  return nb::cast(leaf);
}

nb::object add_node_hook(HookList& hooks, HookKind kind, nb::handle hook) {
  return package_attribute("autograd.graph", "_add_hook")(hook_dict(hooks, kind), hook);
}

template <class F>
void add_method(PyTypeObject* type, const char* name, F function) {
  nb::cpp_function_def(function, nb::scope(reinterpret_cast<PyObject*>(type)), nb::name(name), nb::is_method());
}

template <class F>
void add_property(PyTypeObject* type, const char* name, F function) {
  const nb::handle property(reinterpret_cast<PyObject*>(&PyProperty_Type));
  nb::setattr(reinterpret_cast<PyObject*>(type), name, property(nb::cpp_function(function)));
}

void bind(nb::module_& module) {
  static PyMemberDef members[] = {{"__dictoffset__", T_PYSSIZET, offsetof(NodeObject, dict), READONLY},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(NodeObject, weak_references), READONLY},
                                  {}};
  static PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {}};
  constexpr unsigned kFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE;
  PyType_Slot node_slots[] = {slot(Py_tp_dealloc, deallocate_node), slot(Py_tp_traverse, traverse_node),
                              slot(Py_tp_clear, clear_node),        {Py_tp_members, members},
                              {Py_tp_getset, attributes},           {}};
  PyType_Spec node_spec = {"rushlight._C._Node", sizeof(NodeObject), 0,
                           kFlags | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, node_slots};
  node_type = add_type(module, node_spec);
  add_method(node_type, "name", [](nb::handle self) { return node_of(self).name(); });
  add_method(node_type, "_sequence_nr", [](nb::handle self) { return node_of(self).sequence_number; });
  add_method(node_type, "register_hook", [](nb::handle self, nb::handle hook) {
    return add_node_hook(node_of(self).make_hooks().after, HookKind::AfterNode, hook);
  });
  add_method(node_type, "register_prehook", [](nb::handle self, nb::handle hook) {
    return add_node_hook(node_of(self).make_hooks().before, HookKind::BeforeNode, hook);
  });
  add_property(node_type, "next_functions", next_functions);
  module.def("_accumulated_variable", accumulated_variable);

  PyType_Slot function_slots[] = {slot(Py_tp_new, new_function_node), {}};
  PyType_Spec function_spec = {"rushlight._C._FunctionBase", sizeof(NodeObject), 0, kFlags, function_slots};
  function_type = add_type(module, function_spec, node_type);
  add_method(function_type, "_connect_inputs", [](nb::handle self, const nb::tuple& arguments) {
    return function_node_of(self).connect_inputs(arguments);
  });
  add_method(function_type, "_connect_results",
             [](nb::handle self, const nb::tuple& arguments, const nb::tuple& results, nb::handle dirty,
                nb::handle non_differentiable, nb::handle to_save) {
               return function_node_of(self).connect_results(arguments, results, dirty, non_differentiable, to_save);
             });
  add_method(function_type, "_saved_tensors",
             [](nb::handle self) { return nb::steal(wrap_tuple(function_node_of(self).saved_tensors())); });
}

const Binding binding(bind);

}  // namespace

Node& node_of(nb::handle self) {
  check<ErrorKind::Type>(PyObject_TypeCheck(self.ptr(), node_type) != 0, "expected a node of the backward graph");
  return *object_of(self.ptr()).node;
}

PyObject* wrap_node(Node* node) {
  if (node == nullptr) Py_RETURN_NONE;
  Ref<Node> owner(node);
  if (node->host_object != nullptr) return Py_NewRef(static_cast<PyObject*>(node->host_object));
  const nb::object type = package_attribute("autograd.graph", "_node_class")(node->name());
  if (node->host_object != nullptr) return wrap_node(node);  // Another thread ran meanwhile.
  return attach(reinterpret_cast<PyTypeObject*>(type.ptr()), std::move(owner));
}

}  // namespace rush::python
