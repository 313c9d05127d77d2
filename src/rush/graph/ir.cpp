#include "rush/graph/ir.h"

#include <algorithm>
#include <unordered_map>

#include "rush/graph/text.h"

namespace rush::ir {

struct Graph::Store {
  std::vector<std::unique_ptr<GraphPart>> parts;
  std::unordered_map<std::string, Value*> named_values;
  int64_t last_suffix = 0;
};

namespace {

constexpr int64_t kMaxOutputs = 1 << 20;

Form form_of(std::string_view kind) {
  constexpr std::string_view kNames[] = {"Param",         "Return",         "Constant",       "If",
                                         "Loop",          "Uninitialized",  "unchecked_cast", "isinstance",
                                         "ListConstruct", "TupleConstruct", "DictConstruct",  "ListUnpack",
                                         "TupleUnpack",   "TupleIndex",     "CreateObject",   "GetAttr",
                                         "SetAttr",       "CallMethod",     "CallFunction",   "PythonOp"};
  static_assert(std::size(kNames) == static_cast<size_t>(Form::Call));
  if (!kind.starts_with("prim::")) return Form::Call;
  return static_cast<Form>(std::ranges::find(kNames, kind.substr(6)) - kNames);
}

bool is_number(std::string_view text) { return text.find_first_not_of("0123456789") == std::string_view::npos; }

int64_t checked_index(int64_t index, int64_t count, const Node& node, const char* what) {
  check<ErrorKind::Index>(index >= 0 && index < count, "{} has no {} {}", node.kind(), what, index);
  return index;
}

Node* parent_of(const Node& node) { return node.owner() != nullptr ? node.owner()->owner() : nullptr; }

int depth_of(const Node& node) {
  int depth = 0;
  for (const Node* outer = parent_of(node); outer != nullptr; outer = parent_of(*outer)) ++depth;
  return depth;
}

int height_of(const Node& node) {
  int height = 0;
  for (const Block* block : node.blocks()) {
    for (const Node* inner = &block->return_node(); inner->form() != Form::Param; inner = inner->previous()) {
      height = std::max(height, height_of(*inner) + 1);
    }
  }
  return height;
}

void check_depth(int depth) { check(depth <= kMaxBlockDepth, "blocks may be nested at most {} deep", kMaxBlockDepth); }

void collect(const Block& block, bool includes_ends, std::vector<Node*>& nodes) {
  if (includes_ends) nodes.insert(nodes.end(), {&block.param_node(), &block.return_node()});
  for (Node* node = block.param_node().next(); node != &block.return_node(); node = node->next()) {
    nodes.push_back(node);
    for (const Block* inner : node->blocks()) collect(*inner, includes_ends, nodes);
  }
}

/// Copies nodes into a graph, and remembers which value stands for which.
class Cloner {
 public:
  Cloner(Graph& target, FunctionRef<Value&(Value&)> outer, bool keeps_numbers)
      : target_(target), outer_(outer), keeps_numbers_(keeps_numbers) {}

  void bind(const Value& original, Value& copy) { copies_[&original] = &copy; }
  Value& copy_of(Value& original) const {
    const auto found = copies_.find(&original);
    return found != copies_.end() ? *found->second : outer_(original);
  }

  Node& clone(const Node& node) {
    Node& copy = target_.create(node.kind(), {}, 0);
    copy.set_location(node.location());
    for (Value* input : Values(node.inputs())) copy.add_input(copy_of(*input));
    for (const auto& [name, value] : node.attributes()) copy.set_attribute(name, value);
    clone_outputs(node, copy);
    for (const Block* block : SmallVector<Block*, 2>(node.blocks())) clone(*block, copy.add_block());
    return copy;
  }

  void clone(const Block& block, Block& copy) {
    clone_outputs(block.param_node(), copy.param_node());
    for (const Node* node : block.nodes()) clone(*node).place_before(copy.return_node());
    for (Value* output : Values(block.outputs())) copy.return_node().add_input(copy_of(*output));
  }

 private:
  void clone_outputs(const Node& node, Node& copy) {
    for (const Value* output : node.outputs()) {
      Value& value = copy.add_output(output->type());
      if (output->has_name()) value.set_name(output->name());
      if (keeps_numbers_) value.set_number(output->number());
      bind(*output, value);
    }
  }

  Graph& target_;
  FunctionRef<Value&(Value&)> outer_;
  bool keeps_numbers_;
  std::unordered_map<const Value*, Value*> copies_;
};

constexpr auto kUndefined = [](Value& value) -> Value& { fail("%{} is used before it is defined", value.name()); };

}  // namespace

std::string Location::describe() const {
  const size_t start = text.find_first_not_of(" \t");
  return format("  File \"{}\", line {}", file, line) +
         (start != std::string::npos ? "\n    " + text.substr(start) : "");
}

void GraphPart::check_alive() const { check(!is_destroyed_, "this node, value or block has been destroyed"); }

Value::Value(Node& node, int64_t offset)
    : GraphPart(node.graph()),
      node_(node),
      offset_(offset),
      index_(graph().value_count_++),
      number_(graph().next_number_++) {}

Value& Value::set_type(Type type) {
  graph().edit(*this);
  type_ = std::move(type);
  return *this;
}

void Value::replace_all_uses_with(Value& other) {
  graph().edit(other);
  while (&other != this && !uses_.empty()) uses_.back().user->replace_input(uses_.back().offset, other);
}

const Datum* Value::constant() const {
  static const Datum& none = *new Datum;
  if (node_.form() != Form::Constant) return nullptr;
  const Datum* value = node_.find_attribute("value");
  return value != nullptr ? value : &none;
}

void Value::set_number(int64_t number) {
  number_ = number;
  graph().next_number_ = std::max(graph().next_number_, number + 1);
}

std::string_view Value::base_name() const {
  const std::string_view name = name_;
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos && dot + 1 < name.size() && is_number(name.substr(dot + 1)) ? name.substr(0, dot)
                                                                                                   : name;
}

Value& Value::set_name(std::string_view name) {
  graph().edit(*this);
  check(name.empty() || !is_number(name), "Invalid name: '{}'; numbers are kept for values without a name", name);
  Graph::Store& store = *graph().store_;
  std::string wanted(name);
  store.named_values.erase(name_);
  name_ = std::move(wanted);
  Value* displaced = name_.empty() ? nullptr : std::exchange(store.named_values[name_], this);
  if (displaced == nullptr) return *this;
  do {
    displaced->name_ = format("{}.{}", base_name(), ++store.last_suffix);
  } while (!store.named_values.emplace(displaced->name_, displaced).second);
  return *this;
}

Node::Node(Graph& graph, std::string_view kind) : GraphPart(graph), kind_(kind), form_(form_of(kind)) {}

void Node::set_location(Ref<Location> location) {
  graph().edit(*this);
  location_ = std::move(location);
}

Value& Node::input(int64_t index) const { return *inputs_[checked_index(index, inputs_.size(), *this, "input")]; }
Value& Node::output(int64_t index) const { return *outputs_[checked_index(index, outputs_.size(), *this, "output")]; }
Block& Node::block(int64_t index) const { return *blocks_[checked_index(index, blocks_.size(), *this, "block")]; }

Use& Node::use_at(int64_t index) const {
  Use* use = inputs_[index]->uses_.end() - 1;
  while (use->user != this || use->offset != index) --use;
  return *use;
}

void Node::drop_use(int64_t index) {
  auto& uses = inputs_[index]->uses_;
  uses.erase(&use_at(index) - uses.begin());
}

void Node::insert_input(int64_t index, Value& value) {
  graph().edit(*this);
  graph().edit(value);
  checked_index(index, form_ == Form::Param ? 0 : inputs_.size() + 1, *this, "place for input");
  for (int64_t i = inputs_.size() - 1; i >= index; --i) ++use_at(i).offset;
  inputs_.insert(index, &value);
  value.uses_.push_back({this, index});
}

void Node::replace_input(int64_t index, Value& value) {
  graph().edit(value);
  drop_use(checked_index(index, inputs_.size(), *this, "input"));
  inputs_[index] = &value;
  value.uses_.push_back({this, index});
}

void Node::remove_input(int64_t index) {
  graph().edit(*this);
  drop_use(checked_index(index, inputs_.size(), *this, "input"));
  for (int64_t i = index + 1; i < inputs_.size(); ++i) --use_at(i).offset;
  inputs_.erase(index);
}

Value& Node::add_output(Type type) {
  graph().edit(*this);
  check(form_ != Form::Return, "prim::Return cannot have outputs");
  outputs_.push_back(&graph().own(new Value(*this, outputs_.size())));
  return outputs_.back()->set_type(std::move(type));
}

void Node::erase_output(int64_t index) {
  Value& value = output(index);
  check(value.uses().empty(), "%{} cannot be erased, because it is still in use", value.name());
  value.set_name("").is_destroyed_ = true;
  outputs_.erase(index);
  for (int64_t i = index; i < outputs_.size(); ++i) outputs_[i]->offset_ = i;
}

void Node::permute_outputs(IntSpan order) {
  graph().edit(*this);
  Values permuted;
  SmallVector<bool, 16> is_taken(outputs_.size());
  for (const int64_t index : order) {
    if (index < 0 || index >= outputs_.size() || std::exchange(is_taken[index], true)) break;
    permuted.push_back(outputs_[index]);
  }
  check(permuted.size() == outputs_.size() && order.size() == outputs_.size(), "{} is not a permutation of {} values",
        order, outputs_.size());
  outputs_ = std::move(permuted);
  for (int64_t i = 0; i < outputs_.size(); ++i) outputs_[i]->offset_ = i;
}

bool Node::has_uses() const {
  return std::ranges::any_of(outputs_, [](const Value* value) { return !value->uses().empty(); });
}

Block& Node::add_block() {
  graph().edit(*this);
  check(form_ != Form::Param && form_ != Form::Return, "{} cannot have blocks", kind_);
  check_depth(depth_of(*this) + 1);
  blocks_.push_back(&graph().own(new Block(graph(), this)));
  return *blocks_.back();
}

void Node::erase_block(int64_t index) {
  std::vector<Node*> doomed;
  collect(block(index), true, doomed);
  const std::vector<Attribute> freed_last = destroy_together(doomed, *this);
  blocks_.erase(index);
}

const Datum* Node::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  return found != attributes_.end() ? &found->value : nullptr;
}

const Datum& Node::attribute(std::string_view name) const {
  const Datum* value = find_attribute(name);
  if (value == nullptr) fail("required keyword attribute '{}' is undefined in {}", name, kind_);
  return *value;
}

Node& Node::set_attribute(std::string_view name, Datum value) {
  graph().edit(*this);
  const auto found = std::ranges::find(attributes_, name, &Attribute::name);
  std::swap(found != attributes_.end() ? found->value : attributes_.emplace_back(Attribute{std::string(name)}).value,
            value);
  return *this;
}

void Node::remove_attribute(std::string_view name) {
  graph().edit(*this);
  const Datum freed_last = attribute(name);
  attributes_.erase(std::ranges::find(attributes_, name, &Attribute::name));
}

bool Node::is_before(const Node& other) const {
  for (const Node* a = this; a != nullptr && a->owner_ != nullptr; a = parent_of(*a)) {
    for (const Node* b = &other; b != nullptr; b = parent_of(*b)) {
      if (a->owner_ != b->owner_) continue;
      if (a == b) return a == this && b != &other;
      while (a != b && a->form_ != Form::Return) a = a->next_;
      return a == b;
    }
    // Two blocks of one node.
    for (const Node* b = &other; parent_of(*a) != nullptr && b != nullptr; b = parent_of(*b)) {
      if (parent_of(*a) != parent_of(*b)) continue;
      const Span<Block*> blocks = parent_of(*a)->blocks();
      return std::ranges::find(blocks, a->owner_) < std::ranges::find(blocks, b->owner_);
    }
  }
  fail("only nodes that have been inserted in one graph are in an order");
}

void Node::unlink() {
  if (owner_ == nullptr) return;
  previous_->next_ = next_;
  next_->previous_ = previous_;
  owner_ = nullptr;
  previous_ = next_ = nullptr;
}

void Node::place_before(Node& other) {
  graph().edit(*this);
  graph().edit(other);
  check(form_ != Form::Param && form_ != Form::Return, "{} cannot be moved", kind_);
  check(other.owner_ != nullptr, "a node cannot go beside a {} that is in no block", other.kind_);
  check(other.form_ != Form::Param, "nothing can go before a block's parameters, or after its return");
  if (&other == this) return;
  if (!blocks_.empty()) {
    for (const Node* outer = parent_of(other); outer != nullptr; outer = parent_of(*outer)) {
      check(outer != this, "a node cannot go inside one of its own blocks");
    }
    check_depth(depth_of(other) + height_of(*this));
  }
  unlink();
  owner_ = other.owner_;
  next_ = &other;
  previous_ = std::exchange(other.previous_, this);
  previous_->next_ = this;
}

void Node::place_after(Node& other) { place_before(other.next_ != nullptr ? *other.next_ : other); }

void Node::destroy() {
  check(form_ != Form::Param && form_ != Form::Return, "{} cannot be destroyed", kind_);
  std::vector<Node*> doomed{this};
  for (const Block* block : blocks_) collect(*block, true, doomed);
  destroy_together(doomed, owner_ != nullptr ? *next_ : graph().block().return_node());
}

std::vector<Node::Attribute> Node::destroy_together(Span<Node*> nodes, Node& next_insertion_point) {
  Graph& graph = nodes[0]->graph();
  graph.edit(*nodes[0]);
  const Use* outside_use = nullptr;
  for (Node* node : nodes) node->is_destroyed_ = true;
  for (const Node* node : nodes) {
    for (const Value* output : node->outputs_) {
      for (const Use& use : output->uses()) outside_use = use.user->is_destroyed_ ? outside_use : &use;
    }
  }
  if (outside_use != nullptr) {
    for (Node* node : nodes) node->is_destroyed_ = false;
    fail("a node cannot be destroyed while its outputs are in use, and {} uses %{}", outside_use->user->kind_,
         outside_use->user->input(outside_use->offset).name());
  }
  for (Node* node : nodes) {
    for (; !node->inputs_.empty(); node->inputs_.pop_back()) node->drop_use(node->inputs_.size() - 1);
  }
  std::vector<Attribute> attributes;
  for (Node* node : nodes) {
    for (Value* output : node->outputs_) output->set_name("").is_destroyed_ = true;
    node->outputs_.clear();
    node->blocks_.clear();
    for (Attribute& attribute : std::exchange(node->attributes_, {})) attributes.push_back(std::move(attribute));
    // A destroyed block stays a ring of two.
    if (node->form_ == Form::Param || node->form_ == Form::Return) {
      node->owner_->is_destroyed_ = true;
    } else {
      node->unlink();
    }
  }
  if (graph.insertion_point_->is_destroyed_) graph.insertion_point_ = &next_insertion_point;
  return attributes;
}

Block::Block(Graph& graph, Node* owner)
    : GraphPart(graph),
      owner_(owner),
      param_(&graph.own(new Node(graph, "prim::Param"))),
      return_(&graph.own(new Node(graph, "prim::Return"))) {
  param_->owner_ = return_->owner_ = this;
  param_->next_ = param_->previous_ = return_;
  return_->next_ = return_->previous_ = param_;
}

std::vector<Node*> Block::nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = param_->next(); node != return_; node = node->next()) nodes.push_back(node);
  return nodes;
}

std::vector<Node*> Block::all_nodes() const {
  std::vector<Node*> nodes;
  collect(*this, false, nodes);
  return nodes;
}

Graph::Graph() : store_(std::make_unique<Store>()) {
  block_ = &own(new Block(*this, nullptr));
  insertion_point_ = &block_->return_node();
}

Graph::~Graph() = default;

std::shared_ptr<Graph> Graph::make() { return std::shared_ptr<Graph>(new Graph); }

template <class Part>
Part& Graph::own(Part* part) {
  store_->parts.push_back(std::unique_ptr<GraphPart>(part));
  return *part;
}

void Graph::edit(const GraphPart& part) {
  check(&part.graph() == this, "this node, value or block belongs to another graph");
  part.check_alive();
  ++version_;
}

std::shared_ptr<Graph> Graph::copy() const {
  std::shared_ptr<Graph> graph = make();
  Cloner(*graph, kUndefined, true).clone(*block_, graph->block());
  return graph;
}

Node& Graph::create(std::string_view kind, Span<Value*> inputs, int64_t output_count) {
  const size_t colons = kind.find("::");
  check(colons != std::string_view::npos && is_word(kind.substr(0, colons)) && is_word(kind.substr(colons + 2)),
        "a node's kind must look like aten::add, unlike {}", quoted(kind));
  check(form_of(kind) > Form::Return, "only a block can make a {}", kind);
  check(output_count >= 0 && output_count <= kMaxOutputs, "a node cannot have {} outputs", output_count);
  for (const Value* input : inputs) edit(*input);
  Node& node = own(new Node(*this, kind));
  node.location_ = current_location;
  for (Value* input : inputs) node.add_input(*input);
  for (int64_t i = 0; i < output_count; ++i) node.add_output();
  return node;
}

Node& Graph::create_clone(const Node& node, FunctionRef<Value&(Value&)> outer) {
  node.check_alive();
  return Cloner(*this, outer, false).clone(node);
}

void Graph::set_insertion_point(Node& node) {
  check(&node.graph() == this && node.owner() != nullptr, "the insertion point must be a node that is in this graph");
  node.check_alive();
  insertion_point_ = &node;
}

Node& Graph::insert(Node& node) {
  check(node.owner() == nullptr, "this {} is in a block already", node.kind());
  node.place_before(*insertion_point_);
  return node;
}

Value& Graph::insert_constant(const Datum& value, const std::optional<Type>& type) {
  const Type actual = value.is_tensor() ? Type::tensor(TensorFacts::of(value.tensor())) : type_of(value);
  const std::optional<Datum> held = type ? conform(value, *type) : value;
  if (!held) fail<ErrorKind::Type>("a constant of type {} cannot hold a {}", type.value_or(actual), actual);
  Node& node = insert(create("prim::Constant"));
  if (!held->is_none()) node.set_attribute("value", *held);
  return node.output().set_type(type.value_or(actual));
}

Values Graph::insert_graph(const Graph& callee, Span<Value*> inputs) {
  if (&callee == this) return insert_graph(*copy(), inputs);
  check(inputs.size() == callee.inputs().size(), "the graph takes {} inputs, but {} were given", callee.inputs().size(),
        inputs.size());
  Cloner cloner(*this, kUndefined, false);
  for (int64_t i = 0; i < inputs.size(); ++i) {
    edit(*inputs[i]);
    cloner.bind(*callee.inputs()[i], *inputs[i]);
  }
  for (const Node* node : callee.block().nodes()) insert(cloner.clone(*node));
  Values outputs;
  for (Value* output : callee.outputs()) outputs.push_back(&cloner.copy_of(*output));
  return outputs;
}

InsertingBefore::InsertingBefore(Node& node) : previous_point_(node.graph().insertion_point()) {
  node.graph().set_insertion_point(node);
  previous_location_ = std::exchange(node.graph().current_location, node.location());
}

InsertingBefore::~InsertingBefore() {
  Graph& graph = previous_point_.graph();
  const bool is_usable = !previous_point_.is_destroyed() && previous_point_.owner() != nullptr;
  graph.set_insertion_point(is_usable ? previous_point_ : graph.block().return_node());
  graph.current_location = std::move(previous_location_);
}

}  // namespace rush::ir
