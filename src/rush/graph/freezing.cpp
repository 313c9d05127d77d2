// The passes that look through calls and modules.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "rush/autograd/variable.h"
#include "rush/graph/effects.h"
#include "rush/graph/function.h"
#include "rush/graph/passes.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

/// Calls that each make two calls would otherwise fill the memory.
constexpr int64_t kMostInlinedValues = 1 << 22;

/// Finds what a value is from the attributes that lead to it from the graph's first argument.
class Receiver {
 public:
  Receiver(const Graph& graph, Object* object) : graph_(graph), object_(object) {}

  Object* object_of(const Value& value) const {
    if (value.node().form() == Form::Param) {
      return value.offset() == 0 && value.node().owner() == &graph_.block() ? object_ : nullptr;
    }
    const Object::Slot* slot = slot_of(value.node());
    return slot != nullptr && slot->value.tag() == Tag::Object ? &slot->value.object() : nullptr;
  }

  /// The slot that a prim::GetAttr reads, if that is known.
  const Object::Slot* slot_of(const Node& node) const {
    if (node.form() != Form::GetAttr) return nullptr;
    const Nesting nesting;
    Object* owner = object_of(node.input(0));
    return owner != nullptr ? owner->find(node.attribute("name").string()) : nullptr;
  }

 private:
  const Graph& graph_;
  Object* object_;
};

Function* callee_of(const Node& node, const Receiver& receiver) {
  if (node.form() == Form::CallFunction) {
    const Datum* constant = node.input(0).constant();
    return constant != nullptr && constant->tag() == Tag::Function ? &constant->function() : nullptr;
  }
  const Object* object = node.form() == Form::CallMethod ? receiver.object_of(node.input(0)) : nullptr;
  return object != nullptr ? object->find_method(node.attribute("name").string()) : nullptr;
}

void inline_call(Node& call, const Function& callee) {
  Graph& graph = call.graph();
  verify(*callee.graph());
  const InsertingBefore place(call);
  const Values arguments(call.inputs().drop_first(call.form() == Form::CallFunction ? 1 : 0));
  Values results = graph.insert_graph(*callee.graph(), arguments);
  if (call.outputs().size() == 1 && results.size() != 1) {
    Value& packed = results.empty() ? graph.insert_constant({})
                                    : graph.insert(graph.create("prim::TupleConstruct", results)).output();
    results = {&packed.set_type(call.output().type())};
  }
  check(results.size() == call.outputs().size(), "{}() gives {} results, but its call has {} outputs", callee.name(),
        results.size(), call.outputs().size());
  for (int64_t i = 0; i < results.size(); ++i) call.output(i).replace_all_uses_with(*results[i]);
  call.destroy();
}

/// A module's state, as far as the frozen methods need it.
class Freezer {
 public:
  Freezer(Object& module, Span<std::string> preserved) : module_(module) {
    if (module.find_method("forward") != nullptr || preserved.empty()) add_method("forward");
    for (const std::string& name : preserved) {
      if (module.find_method(name) != nullptr) {
        add_method(name);
      } else {
        preserve(name);
      }
    }
  }

  Ref<Object> freeze(bool folds_batch_norms) {
    // Switches such as `training` go first: they decide which of the writes to buffers are really there.
    do {
      find_variable_slots();
    } while (replace_attributes([](const Datum& value) { return !type_of(value).is_mutable(); }));
    find_written_slots();
    replace_attributes([](const Datum& value) { return !holds_objects(value); });

    for (const auto& [name, graph] : methods_) {
      if (folds_batch_norms) fold_batch_norms(*graph);
      pool_constants(*graph);
      eliminate_common_subexpressions(*graph);
      eliminate_dead_code(*graph);
    }
    find_variable_slots();
    for (const auto& [name, graph] : methods_) {
      const Receiver receiver(*graph, &module_);
      for (const Node* node : graph->block().all_nodes()) variable_.insert(receiver.slot_of(*node));
    }
    Ref<Object> frozen = remains_of(module_);
    for (const auto& [name, graph] : methods_) {
      const Span<Function::Argument> defaults = module_.method(name).defaults();
      frozen->add_method(name, make_ref<Function>(name, graph->copy(), std::vector(defaults.begin(), defaults.end())));
    }
    return frozen;
  }

 private:
  static bool holds_objects(const Datum& value) {
    bool found = false;
    for_each_part(value, [&](const Datum& part) { found |= part.tag() == Tag::Object; });
    return found;
  }

  void add_method(const std::string& name) {
    const std::shared_ptr<Graph> graph = module_.method(name).graph()->copy();
    inline_calls(*graph, &module_);
    fold_constants(*graph);
    methods_.emplace_back(name, graph);
  }

  void preserve(const std::string& path) {
    Object* owner = &module_;
    for (std::string_view rest = path;;) {
      const size_t dot = rest.find('.');
      const Object::Slot* slot = owner->find(rest.substr(0, dot));
      const bool is_last = dot == std::string_view::npos;
      check(slot != nullptr && (is_last || slot->value.tag() == Tag::Object),
            "Specified attribute or method {} does not exist in the module", path);
      preserved_.insert(slot);
      if (is_last) return expose(slot->value, preserved_);
      owner = &slot->value.object();
      rest.remove_prefix(dot + 1);
    }
  }

  /// Other code gets to see the objects in `value`, so all their slots and methods must stay.
  void expose(const Datum& value, std::unordered_set<const void*>& kept) const {
    const Nesting nesting;
    for_each_part(value, [&](const Datum& part) {
      if (part.tag() != Tag::Object || !kept.insert(&part.object()).second) return;
      for (const Object::Slot& slot : part.object().slots()) {
        kept.insert(&slot);
        expose(slot.value, kept);
      }
    });
  }

  void expose_if_passed_on(const Value& value, const Datum& held) {
    const bool is_only_looked_into =
        held.tag() == Tag::Object && std::ranges::all_of(value.uses(), [](const Use& use) {
          return use.offset == 0 && (use.user->form() == Form::GetAttr || use.user->form() == Form::SetAttr);
        });
    if (!is_only_looked_into) expose(held, variable_);
  }

  void find_variable_slots() {
    variable_ = preserved_;
    variable_.insert(written_.begin(), written_.end());
    for (const auto& [name, graph] : methods_) {
      const Receiver receiver(*graph, &module_);
      if (!graph->inputs().empty()) expose_if_passed_on(*graph->inputs()[0], Ref<Object>(&module_));
      for (const Node* node : graph->block().all_nodes()) {
        if (const Object::Slot* slot = receiver.slot_of(*node)) expose_if_passed_on(node->output(), slot->value);
        Object* owner = node->form() == Form::SetAttr ? receiver.object_of(node->input(0)) : nullptr;
        if (const Object::Slot* slot = owner != nullptr ? owner->find(node->attribute("name").string()) : nullptr) {
          variable_.insert(slot);
          expose(slot->value, variable_);
        }
      }
    }
  }

  /// Tries the graphs with every attribute as a constant, to see which of those they write.
  void find_written_slots() {
    std::vector<const Object::Slot*> slots;
    std::vector<AliasAnalysis> analyses;
    for (const auto& [name, original] : methods_) {
      const std::shared_ptr<Graph> graph = original->copy();
      const Receiver receiver(*graph, &module_);
      for (Node* node : graph->block().all_nodes()) {
        const Object::Slot* slot = receiver.slot_of(*node);
        if (slot == nullptr || holds_objects(slot->value)) continue;
        const InsertingBefore place(*node);
        node->output().replace_all_uses_with(graph->insert_constant(slot->value).set_type(node->output().type()));
        slots.push_back(slot);
      }
      analyses.emplace_back(*graph);
    }
    for (const Object::Slot* slot : slots) {
      if (std::ranges::any_of(analyses, [&](const auto& aliases) { return aliases.may_be_written(slot->value); })) {
        written_.insert(slot);
      }
    }
    find_variable_slots();
  }

  /// True if that changed anything.
  bool replace_attributes(bool (*is_chosen)(const Datum& value)) {
    bool has_changed = false;
    for (const auto& [name, graph] : methods_) {
      const Receiver receiver(*graph, &module_);
      for (Node* node : graph->block().all_nodes()) {
        const Object::Slot* slot = receiver.slot_of(*node);
        if (slot == nullptr || variable_.contains(slot) || !is_chosen(slot->value)) continue;
        const InsertingBefore place(*node);
        Value& constant =
            graph->insert_constant(map_leaves(slot->value, [&](const Datum& leaf) { return frozen(leaf); }));
        if (!slot->value.is_tensor() || node->output().type().kind() != TypeKind::Tensor) {
          constant.set_type(node->output().type());
        }
        node->output().replace_all_uses_with(constant.set_name(path_of(*node)));
        node->destroy();
        has_changed = true;
      }
      fold_constants(*graph);
    }
    return has_changed;
  }

  static std::string path_of(const Node& node) {
    std::string path;
    for (const Node* step = &node; step->form() == Form::GetAttr; step = &step->input(0).node()) {
      path.insert(0, "." + step->attribute("name").string());
    }
    return "self" + path;
  }

  /// A tensor without its gradients. Tied weights stay one tensor.
  Datum frozen(const Datum& leaf) {
    if (!leaf.is_tensor()) return leaf;
    Datum& copy = copies_[leaf.identity()];
    if (copy.is_none()) copy = detached(leaf.tensor());
    return copy;
  }

  Ref<Object> remains_of(const Object& object) {
    const Nesting nesting;
    if (const auto found = copies_.find(&object); found != copies_.end()) return Ref<Object>(&found->second.object());
    auto copy = make_ref<Object>(object.type());
    copies_[&object] = copy;
    for (const Object::Slot& slot : object.slots()) {
      if (!variable_.contains(&slot)) continue;
      const Datum value = map_leaves(slot.value, [&](const Datum& leaf) {
        return leaf.tag() == Tag::Object ? Datum(remains_of(leaf.object())) : leaf;
      });
      copy->define({slot.name, value, slot.type, slot.role});
    }
    for (const Object::Slot& method : variable_.contains(&object) ? object.methods() : Span<Object::Slot>()) {
      copy->add_method(method.name, Ref<Function>(&method.value.function()));
    }
    return copy;
  }

  Object& module_;
  std::vector<std::pair<std::string, std::shared_ptr<Graph>>> methods_;
  // Slots, and objects that are kept whole.
  std::unordered_set<const void*> preserved_;
  std::unordered_set<const void*> written_;
  std::unordered_set<const void*> variable_;  // Both of those, and what the methods set or pass on.
  std::unordered_map<const void*, Datum> copies_;
};

}  // namespace

void inline_calls(Graph& graph, Object* receiver_object) {
  verify(graph);
  const Receiver receiver(graph, receiver_object);
  const int64_t value_limit = graph.value_count() + kMostInlinedValues;
  // Each round inlines one level of calls.
  for (int depth = 0, count = 1; count > 0; ++depth) {
    count = 0;
    for (Node* node : graph.block().all_nodes()) {
      const Ref<Function> callee(callee_of(*node, receiver));
      if (!callee) continue;
      check(depth < Nesting::kLimit && graph.value_count() < value_limit && count++ < kMostInlinedValues,
            "{}() cannot be inlined: the calls are recursive, or too many", callee->name());
      inline_call(*node, *callee);
    }
  }
}

Ref<Object> freeze(Object& module, Span<std::string> preserved, bool folds_batch_norms) {
  return Freezer(module, preserved).freeze(folds_batch_norms);
}

}  // namespace rush::ir
