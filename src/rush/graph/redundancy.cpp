// The passes that remove what is not needed, or is there twice.
#include <algorithm>
#include <unordered_set>

#include "rush/graph/effects.h"
#include "rush/graph/passes.h"

namespace rush::ir {
namespace {

/// Marks what the outputs and the effects need, and sweeps away the rest.
class DeadCode {
 public:
  explicit DeadCode(const Graph& graph) : is_needed_(graph.value_count()) {
    for (const Value* output : graph.outputs()) need(*output);
    for (const Node* node : graph.block().all_nodes()) {
      if (!effects_of(*node).is_pure()) keep(*node);
    }
    while (!pending_.empty()) {
      const Value& value = *pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  /// From the last node to the first, so that each goes after its users.
  void sweep(const Block& block) const {
    for (Node* node = block.return_node().previous(); node->form() != Form::Param;) {
      Node& current = *std::exchange(node, node->previous());
      if (kept_.contains(&current)) {
        if (!current.blocks().empty()) sweep_inside(current);
      } else {
        current.destroy();
      }
    }
  }

 private:
  void need(const Value& value) {
    if (!std::exchange(is_needed_[value.index()], true)) pending_.push_back(&value);
  }

  void keep(const Node& start) {
    for (const Node* node = &start; node != nullptr && kept_.insert(node).second; node = node->owner()->owner()) {
      const bool is_loop = node->form() == Form::Loop;
      for (const Value* input : is_loop ? node->inputs().first(2) : node->inputs()) need(*input);
      if (is_loop) need(*node->block(0).outputs()[0]);
    }
  }

  void need_carried(const Node& loop, int64_t position) {
    need(loop.input(position + 2));
    need(loop.output(position));
    need(*loop.block(0).outputs()[position + 1]);
  }

  void follow(const Value& value) {
    const Node& node = value.node();
    if (node.form() == Form::Param) {
      const Node* loop = node.owner()->owner();
      if (loop != nullptr && value.offset() > 0) need_carried(*loop, value.offset() - 1);
      return;
    }
    keep(node);
    if (node.form() == Form::Loop) need_carried(node, value.offset());
    if (node.form() != Form::If) return;
    for (const Block* block : node.blocks()) need(*block->outputs()[value.offset()]);
  }

  void sweep_inside(Node& node) const {
    const int64_t skipped = node.form() == Form::Loop ? 1 : 0;  // The trip number and the condition.
    Dims dead;
    for (int64_t i = node.outputs().size() - 1; i >= 0; --i) {
      if (!is_needed_[node.output(i).index()]) dead.push_back(i);
    }
    for (const Block* block : node.blocks()) {
      for (const int64_t position : dead) block->return_node().remove_input(position + skipped);
      sweep(*block);
    }
    for (const int64_t position : dead) {
      node.erase_output(position);
      if (node.form() != Form::Loop) continue;
      node.block(0).param_node().erase_output(position + 1);
      node.remove_input(position + 2);
    }
  }

  SmallVector<bool, 64> is_needed_;
  std::vector<const Value*> pending_;
  std::unordered_set<const Node*> kept_;
};

struct SameComputation {
  size_t operator()(const Node* node) const {
    size_t hash = std::hash<std::string>()(node->kind());
    for (const Value* input : node->inputs()) hash = hash * 31 + input->index();
    for (const Node::Attribute& attribute : node->attributes()) hash = hash * 31 + hash_of(attribute.value);
    return hash;
  }

  bool operator()(const Node* a, const Node* b) const {
    const auto same_attribute = [](const Node::Attribute& x, const Node::Attribute& y) {
      return x.name == y.name && is_interchangeable(x.value, y.value);
    };
    return a->kind() == b->kind() && std::ranges::equal(a->inputs(), b->inputs()) &&
           std::ranges::equal(a->outputs(), b->outputs(), {}, &Value::type, &Value::type) &&
           std::ranges::equal(a->attributes(), b->attributes(), same_attribute);
  }
};

using Computations = std::unordered_set<Node*, SameComputation, SameComputation>;

/// After such a node the same call may give another answer: the grad mode may have changed, for one.
bool is_barrier(const Node* node) {
  const Effects effects = effects_of(*node);
  return effects.is_opaque || effects.uses_modes;
}

class CommonSubexpressions {
 public:
  explicit CommonSubexpressions(const Graph& graph) : aliases_(graph) {}

  void visit(const Block& block) {
    std::vector<Node*> added;
    for (Node* node : block.nodes()) {
      if (is_barrier(node) ||
          (node->form() == Form::Loop && std::ranges::any_of(node->block(0).all_nodes(), is_barrier))) {
        available_ = Computations();
      }
      for (const Block* inner : node->blocks()) visit(*inner);
      if (!is_candidate(*node)) continue;
      const auto [earlier, is_first] = known_like(*node).insert(node);
      if (is_first) {
        added.push_back(node);
      } else if (!both_escape(**earlier, *node)) {
        replace(*node, **earlier);
      }
    }
    for (Node* node : added) {
      Computations& known = known_like(*node);
      if (const auto found = known.find(node); found != known.end() && *found == node) known.erase(found);
    }
  }

 private:
  Computations& known_like(const Node& node) { return node.form() == Form::Constant ? constants_ : available_; }

  bool is_candidate(const Node& node) const {
    const auto is_written = [&](const Value* value) { return aliases_.may_be_written(*value); };
    return node.blocks().empty() && node.form() != Form::CreateObject && effects_of(node).is_pure() &&
           std::ranges::none_of(node.inputs(), is_written) && std::ranges::none_of(node.outputs(), is_written);
  }

  /// The caller would find that writing to one changes the other. Reading an attribute twice makes nothing new.
  bool both_escape(const Node& earlier, const Node& later) const {
    const auto escapes = [&](const Value* value) { return aliases_.may_escape(*value); };
    // In a loop, the later node makes a new value on each trip.
    const bool may_repeat = earlier.owner() != later.owner();
    return later.form() != Form::GetAttr && std::ranges::any_of(later.outputs(), escapes) &&
           (may_repeat || std::ranges::any_of(earlier.outputs(), escapes));
  }

  void replace(Node& node, const Node& earlier) {
    for (int64_t i = 0; i < node.outputs().size(); ++i) {
      aliases_.merge(node.output(i), earlier.output(i));
      node.output(i).replace_all_uses_with(earlier.output(i));
    }
    node.destroy();
  }

  AliasAnalysis aliases_;
  Computations constants_;
  Computations available_;  // Since the last barrier.
};

}  // namespace

void eliminate_dead_code(Graph& graph) {
  verify(graph);
  DeadCode(graph).sweep(graph.block());
}

void eliminate_common_subexpressions(Graph& graph) {
  verify(graph);
  CommonSubexpressions(graph).visit(graph.block());
}

void pool_constants(Graph& graph) {
  verify(graph);
  const AliasAnalysis aliases(graph);
  Computations pooled;
  Node* last = &graph.block().param_node();
  for (Node* node : graph.block().all_nodes()) {
    if (node->form() != Form::Constant) continue;
    Value& value = node->output();
    // Each time that its node runs, a constant's lists and dicts are new ones.
    if (holds_containers(*value.constant()) && (aliases.may_be_written(value) || aliases.may_escape(value))) continue;
    if (const auto [earlier, is_first] = pooled.insert(node); is_first) {
      node->place_after(*std::exchange(last, node));
    } else {
      value.replace_all_uses_with((*earlier)->output());
      node->destroy();
    }
  }
}

}  // namespace rush::ir
