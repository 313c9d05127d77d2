#include "rush/graph/effects.h"

#include <algorithm>

namespace rush::ir {
namespace {

constexpr uint32_t kAllInputs = ~0U;

bool contains(uint32_t inputs, int64_t position) { return ((inputs >> std::min<int64_t>(position, 31)) & 1U) != 0; }

/// True if a constant argument turns off the operator's random numbers and running statistics.
bool is_switched_off(const Node& node, const Schema& schema) {
  for (const char* name : {"train", "training", "use_input_stats", "dropout_p"}) {
    const Value* input = named_input(node, schema, name);
    const Datum* constant = input != nullptr ? input->constant() : nullptr;
    if (constant != nullptr && constant->is_real() && !constant->to_bool()) return true;
  }
  return false;
}

bool draws_random_numbers(const Operator& op) {
  const std::string_view name = op.name;
  if (name.ends_with("_backward")) return false;
  return name.starts_with("rand") || name.find("dropout") != std::string_view::npos ||
         std::ranges::any_of(op.arguments, [](const Argument& argument) {
           return argument.type == ArgumentType::Generator || std::string_view(argument.name) == "dropout_p";
         });
}

Effects operator_effects(const Node& node, const Schema& schema) {
  const Operator& op = *schema.op;
  uint32_t statistics = op.written_arguments & ~op.versioned_arguments;
  for (int64_t i = 0; i < op.arguments.size(); ++i) {
    // The table does not say what a composite's parts write.
    if (op.is_composite() && std::string_view(op.arguments[i].name).starts_with("running_")) statistics |= 1U << i;
  }
  const bool is_off = is_switched_off(node, schema);
  Effects effects{.written_inputs = op.versioned_arguments | (is_off ? 0 : statistics),
                  .shared_inputs = op.versioned_arguments,
                  .is_random = !is_off && draws_random_numbers(op),
                  .is_seen = op.return_type == ReturnType::None && op.versioned_arguments == 0};
  // A composite may return its first tensor, or a view of it, though its schema does not say so. So does _unsafe_view.
  const bool is_unsafe = std::string_view(op.name).find("unsafe_") != std::string_view::npos;
  if (op.is_view || op.is_composite() || is_unsafe) effects.shared_inputs |= op.tensor_arguments & -op.tensor_arguments;
  if (std::string_view(op.name) == "set_") effects.shared_inputs = kAllInputs;
  return effects;
}

Effects call_effects(const Node& node) {
  const Schema* schema = resolve(node).schema;
  if (schema == nullptr) return {.is_opaque = true};
  if (schema->op != nullptr) return operator_effects(node, *schema);
  const BuiltinEffect effect = schema->builtin->effect;
  if (effect == BuiltinEffect::Speaks) return {.is_seen = true};
  // Gradients tell apart two tensors of equal values, so those count as written.
  if (effect == BuiltinEffect::Outside)
    return {.written_inputs = kAllInputs, .shared_inputs = kAllInputs, .uses_modes = true};
  return {.written_inputs = effect == BuiltinEffect::Writes ? 1U : 0U,
          .shared_inputs = effect == BuiltinEffect::None ? 0 : kAllInputs};
}

const void* memory_of(const Datum& datum) {
  if (datum.is_tensor()) return datum.tensor().storage().get();
  return datum.tag() >= Datum::Tag::List ? datum.identity() : nullptr;
}

}  // namespace

Effects effects_of(const Node& node) {
  switch (node.form()) {
    case Form::Call: return call_effects(node);
    case Form::SetAttr: return {.written_inputs = 1, .shared_inputs = kAllInputs};
    case Form::CallMethod:
    case Form::CallFunction:
    case Form::PythonOp: return {.is_opaque = true};
    case Form::If:
    case Form::Loop:
    case Form::IsInstance: return {};
    default: return {.shared_inputs = kAllInputs};
  }
}

AliasAnalysis::AliasAnalysis(const Graph& graph) {
  for (int64_t i = 0; i <= graph.value_count(); ++i) groups_.push_back({i});
  groups_[kOutside].escapes = true;
  for (const Value* input : graph.inputs()) {
    if (input->type().is_mutable()) join(kOutside, group_of(*input));
  }
  for (const Node* node : graph.block().all_nodes()) visit(*node);
  for (const Value* output : graph.outputs()) groups_[root(group_of(*output))].escapes = true;
}

int64_t AliasAnalysis::root(int64_t group) const {
  while (groups_[group].parent != group) group = groups_[group].parent = groups_[groups_[group].parent].parent;
  return group;
}

int64_t AliasAnalysis::group_of(const Value& value) { return value.index() + 1; }

void AliasAnalysis::join(int64_t a, int64_t b) {
  Group& absorbed = groups_[root(b)];
  Group& kept = groups_[root(a)];
  kept.is_written |= absorbed.is_written;
  kept.escapes |= absorbed.escapes;
  absorbed.parent = kept.parent;
}

void AliasAnalysis::join(const Value& a, const Value& b) {
  if (a.type().is_mutable() && b.type().is_mutable()) join(group_of(a), group_of(b));
}

void AliasAnalysis::visit_constant(const Value& value) {
  for_each_part(*value.constant(), [&](const Datum& part) {
    if (part.tag() == Datum::Tag::Object || part.tag() == Datum::Tag::HostObject) join(kOutside, group_of(value));
    if (const void* memory = memory_of(part))
      join(by_memory_.emplace(memory, group_of(value)).first->second, group_of(value));
  });
}

void AliasAnalysis::visit(const Node& node) {
  const Span<Value*> inputs = node.inputs();
  const Span<Value*> outputs = node.outputs();
  const auto join_each = [&](Span<Value*> values) {
    for (int64_t i = 0; i < outputs.size(); ++i) join(*outputs[i], *values.last(outputs.size())[i]);
  };
  if (node.form() == Form::Constant) return visit_constant(node.output());
  for (const Block* block : node.blocks()) join_each(block->outputs());
  if (node.form() == Form::Loop) {
    join_each(inputs);
    join_each(node.block(0).inputs());
  }

  const Effects effects = effects_of(node);
  if (effects.is_opaque) {
    for (const Span<Value*> values : {inputs, outputs}) {
      for (const Value* value : values) {
        if (value->type().is_mutable()) join(kOutside, group_of(*value));
      }
    }
    groups_[root(kOutside)].is_written = true;
    return;
  }
  for (int64_t i = 0; i < inputs.size(); ++i) {
    if (contains(effects.written_inputs, i) && inputs[i]->type().is_mutable()) {
      groups_[root(group_of(*inputs[i]))].is_written = true;
    }
    if (!contains(effects.shared_inputs, i)) continue;
    for (const Value* output : outputs) join(*output, *inputs[i]);
    // What is put in a container is shared with it.
    if (effects.shared_inputs == kAllInputs && effects.written_inputs != 0) join(*inputs[0], *inputs[i]);
  }
}

bool AliasAnalysis::may_be_written(const Value& value) const {
  if (!value.type().is_mutable()) return false;
  return group_of(value) >= std::ssize(groups_) || groups_[root(group_of(value))].is_written;
}

bool AliasAnalysis::may_escape(const Value& value) const {
  if (!value.type().is_mutable()) return false;
  return group_of(value) >= std::ssize(groups_) || groups_[root(group_of(value))].escapes;
}

bool AliasAnalysis::may_be_written(const Datum& constant) const {
  bool is_written = false;
  for_each_part(constant, [&](const Datum& part) {
    const auto found = by_memory_.find(memory_of(part));
    is_written |= found != by_memory_.end() && groups_[root(found->second)].is_written;
  });
  return is_written;
}

void AliasAnalysis::merge(const Value& value, const Value& heir) {
  if (group_of(value) >= std::ssize(groups_)) return;
  // New values that nobody has spoken for are assumed to be written.
  while (std::ssize(groups_) < group_of(heir)) groups_.push_back({std::ssize(groups_), true, true});
  if (std::ssize(groups_) == group_of(heir)) groups_.push_back({group_of(heir)});
  join(value, heir);
}

}  // namespace rush::ir
