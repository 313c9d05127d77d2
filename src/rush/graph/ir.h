#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rush/graph/datum.h"

// Note [Editing graphs]
// A graph owns every node, value and block that was ever made in it. Destroying one only empties and marks it, so a
// pointer is safe for as long as its graph lives. Each edit checks what would break the data structure itself: parts
// of another graph, destroyed ones, a node inside itself, nesting past the limit. What only makes a wrong program,
// such as a use before its definition, is allowed until verify(), because edits pass through such states.

namespace rush::ir {

inline constexpr int kMaxBlockDepth = 400;

class Block;
class Graph;
class Node;

/// Where in a user's source a node comes from.
struct Location final : Boxed {
  Location(std::string file, int64_t line, int64_t column, std::string text)
      : file(std::move(file)), line(line), column(column), text(std::move(text)) {}
  /// As a traceback shows it.
  std::string describe() const;

  std::string file;
  int64_t line;
  int64_t column;
  std::string text;
};

/// The kinds of node that the IR itself gives a meaning. All others are calls of an operator or a builtin.
enum class Form : uint8_t {
  Param,
  Return,
  Constant,
  If,
  Loop,
  Uninitialized,
  Cast,
  IsInstance,
  ListConstruct,
  TupleConstruct,
  DictConstruct,
  ListUnpack,
  TupleUnpack,
  TupleIndex,
  CreateObject,
  GetAttr,
  SetAttr,
  CallMethod,
  CallFunction,
  PythonOp,
  Call,
};

struct Use {
  Node* user;
  int64_t offset;
};

/// What nodes, values and blocks have in common.
class GraphPart {
 public:
  GraphPart(const GraphPart&) = delete;
  GraphPart& operator=(const GraphPart&) = delete;
  virtual ~GraphPart() = default;

  Graph& graph() const { return graph_; }
  bool is_destroyed() const { return is_destroyed_; }
  /// Throws if this has been destroyed.
  void check_alive() const;

 protected:
  explicit GraphPart(Graph& graph) : graph_(graph) {}

 private:
  friend class Node;

  Graph& graph_;
  bool is_destroyed_ = false;
};

class Value final : public GraphPart {
 public:
  Node& node() const { return node_; }
  int64_t offset() const { return offset_; }
  const Type& type() const { return type_; }
  Value& set_type(Type type);
  Span<Use> uses() const { return uses_; }
  void replace_all_uses_with(Value& other);
  /// What a prim::Constant holds; null for any other value.
  const Datum* constant() const;

  /// Dense and below Graph::value_count(), for tables.
  int64_t index() const { return index_; }
  /// Unique in its graph, and the value's name in text unless it has another.
  int64_t number() const { return number_; }
  /// The caller sees to it that no other value has this number.
  void set_number(int64_t number);
  bool has_name() const { return !name_.empty(); }
  std::string name() const { return has_name() ? name_ : std::to_string(number_); }
  /// Without the `.2` that keeps it unique.
  std::string_view base_name() const;
  /// Any text but a number. A value that has this name already gets a suffix.
  Value& set_name(std::string_view name);

 private:
  friend class Node;
  Value(Node& node, int64_t offset);

  Node& node_;
  int64_t offset_;
  int64_t index_;
  int64_t number_;
  Type type_;
  std::string name_;
  SmallVector<Use, 2> uses_;
};

using Values = SmallVector<Value*, 4>;

class Node final : public GraphPart {
 public:
  struct Attribute {
    std::string name;
    Datum value;
  };

  /// "aten::add"
  const std::string& kind() const { return kind_; }
  Form form() const { return form_; }
  const Ref<Location>& location() const { return location_; }
  void set_location(Ref<Location> location);

  Span<Value*> inputs() const { return inputs_; }
  Value& input(int64_t index) const;
  void insert_input(int64_t index, Value& value);
  void add_input(Value& value) { insert_input(inputs_.size(), value); }
  void replace_input(int64_t index, Value& value);
  void remove_input(int64_t index);

  Span<Value*> outputs() const { return outputs_; }
  Value& output(int64_t index = 0) const;
  Value& add_output(Type type = {});
  /// Throws if it is in use.
  void erase_output(int64_t index);
  /// The output that was at `order[i]` goes to `i`.
  void permute_outputs(IntSpan order);
  bool has_uses() const;

  Span<Block*> blocks() const { return blocks_; }
  Block& block(int64_t index) const;
  Block& add_block();
  void erase_block(int64_t index);

  Span<Attribute> attributes() const { return attributes_; }
  /// Null if there is none.
  const Datum* find_attribute(std::string_view name) const;
  const Datum& attribute(std::string_view name) const;
  Node& set_attribute(std::string_view name, Datum value);
  void remove_attribute(std::string_view name);

  /// Null until the node is inserted. A block's nodes form a ring, from its parameter node to its return node.
  Block* owner() const { return owner_; }
  Node* previous() const { return previous_; }
  Node* next() const { return next_; }
  /// In the order of the text. Throws unless both are in the graph.
  bool is_before(const Node& other) const;
  /// Inserts the node, or moves it if it is in a block already.
  void place_before(Node& other);
  void place_after(Node& other);
  /// Destroys the node, with its outputs and its blocks. Throws if anything outside them uses one of those values.
  void destroy();

 private:
  friend class Block;
  friend class Graph;
  Node(Graph& graph, std::string_view kind);
  void unlink();
  Use& use_at(int64_t index) const;
  void drop_use(int64_t index);
  /// Returns their attributes: freeing one may call the host, which must find the graph whole.
  static std::vector<Attribute> destroy_together(Span<Node*> nodes, Node& next_insertion_point);

  std::string kind_;
  Form form_;
  Values inputs_;
  Values outputs_;
  SmallVector<Block*, 2> blocks_;
  std::vector<Attribute> attributes_;
  Ref<Location> location_;
  Block* owner_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
};

class Block final : public GraphPart {
 public:
  /// Null for a graph's own block.
  Node* owner() const { return owner_; }
  /// Its outputs are the block's inputs.
  Node& param_node() const { return *param_; }
  /// Its inputs are the block's outputs.
  Node& return_node() const { return *return_; }
  Span<Value*> inputs() const { return param_->outputs(); }
  Span<Value*> outputs() const { return return_->inputs(); }
  /// A copy of the list, without those two, so that the block can be edited meanwhile.
  std::vector<Node*> nodes() const;
  /// The same with the nodes of inner blocks, in the order of the text.
  std::vector<Node*> all_nodes() const;

 private:
  friend class Graph;
  friend class Node;
  Block(Graph& graph, Node* owner);

  Node* owner_;
  Node* param_;
  Node* return_;
};

/// A function's body in SSA form. See Note [Editing graphs].
class Graph : public std::enable_shared_from_this<Graph> {
 public:
  static std::shared_ptr<Graph> make();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  std::shared_ptr<Graph> copy() const;

  Block& block() const { return *block_; }
  Span<Value*> inputs() const { return block_->inputs(); }
  Span<Value*> outputs() const { return block_->outputs(); }
  /// Moves with every edit.
  uint64_t version() const { return version_; }
  int64_t value_count() const { return value_count_; }

  /// A node that is in no block yet. Its outputs are Tensors.
  Node& create(std::string_view kind, Span<Value*> inputs = {}, int64_t output_count = 1);
  /// A copy of a node of any graph, in no block yet. `outer` gives this graph's value for each that it uses.
  Node& create_clone(const Node& node, FunctionRef<Value&(Value&)> outer);

  /// The insert functions put nodes before this one. If it is destroyed, the next takes over.
  Node& insertion_point() const { return *insertion_point_; }
  void set_insertion_point(Node& node);
  Node& insert(Node& node);
  Value& insert_constant(const Datum& value, const std::optional<Type>& type = {});
  /// Inserts a copy of `callee`'s nodes, and returns what stands for its outputs.
  Values insert_graph(const Graph& callee, Span<Value*> inputs);

  /// Where new nodes come from, or null.
  Ref<Location> current_location;

 private:
  friend class Block;
  friend class Node;
  friend class Value;
  struct Store;

  Graph();
  template <class Part>
  Part& own(Part* part);
  /// Throws unless `part` is a living one of this graph. Counts as an edit.
  void edit(const GraphPart& part);

  std::unique_ptr<Store> store_;
  Block* block_ = nullptr;
  Node* insertion_point_ = nullptr;
  uint64_t version_ = 0;
  int64_t value_count_ = 0;
  int64_t next_number_ = 0;
};

/// Makes new nodes go before `node`, and come from where it does, for a scope.
class InsertingBefore {
 public:
  explicit InsertingBefore(Node& node);
  ~InsertingBefore();
  InsertingBefore(const InsertingBefore&) = delete;
  InsertingBefore& operator=(const InsertingBefore&) = delete;

 private:
  Node& previous_point_;
  Ref<Location> previous_location_;
};

/// Throws unless the graph can run: each value is defined where it is used, and each node has the inputs, outputs,
/// blocks and attributes that its kind needs.
void verify(const Graph& graph);

}  // namespace rush::ir
