#pragma once

#include "bindings/callbacks.h"
#include "rush/autograd/saved_tensor.h"

namespace rush::python {

/// What a Python hook is called with.
enum class HookKind : uint8_t { Gradient, Accumulation, BeforeNode, AfterNode };

/// The ordered dict whose values are called as hooks. It joins `hooks` on first use.
nb::object hook_dict(HookList& hooks, HookKind kind);

/// For the garbage collector: visits the Python objects that the hooks keep alive.
int visit_hooks(const HookList& hooks, visitproc visit, void* arg);
int visit_hooks(const Node& node, visitproc visit, void* arg);

/// The items of a sequence, with an undefined tensor in the place of anything that is not a tensor.
TensorList tensors_in(nb::handle sequence);
/// The same, but any other item raises a TypeError about `what`.
TensorList checked_tensors(const nb::tuple& items, const char* what, bool takes_none);

/// Throws unless `self` is a node's object.
Node& node_of(nb::handle self);

std::unique_ptr<SavedTensorHooks> make_saved_tensor_hooks(nb::object pack_hook, nb::object unpack_hook);

}  // namespace rush::python
