// The passes that compute ahead of time.
#include <algorithm>

#include "rush/api/binary.h"
#include "rush/api/copies.h"
#include "rush/api/factories.h"
#include "rush/api/unary.h"
#include "rush/api/views.h"
#include "rush/core/thread_state.h"
#include "rush/graph/effects.h"
#include "rush/graph/passes.h"
#include "rush/graph/program.h"
#include "rush/ops/arithmetic.h"

namespace rush::ir {
namespace {

/// A result may be this much larger than what it is made from, and still be worth keeping.
constexpr int64_t kFreeBytes = 1 << 20;

/// Folding must give what any later call would, whatever modes are on just now.
struct PlainModes {
  const InferenceMode ordinary_tensors{false};
  const NoGrad no_grad;
  const SuppressLayers unseen{keys::kOuterLayers | keys::kPython};
};

struct Contents {
  explicit Contents(Span<Datum> data) {
    for (const Datum& datum : data) for_each_part(datum, [&](const Datum& part) { add(part); });
  }

  void add(const Datum& part) {
    nbytes += part.is_string() ? std::ssize(part.string()) : int64_t{sizeof(Datum)};
    is_plain &= part.tag() < Datum::Tag::Object;
    if (!part.is_tensor()) return;
    const Tensor& tensor = part.tensor();
    has_tensors = true;
    nbytes += tensor.storage()->nbytes();
    is_plain &= !tensor.requires_grad() && !tensor.is_python_subclass();
  }

  int64_t nbytes = 0;
  bool has_tensors = false;
  bool is_plain = true;
};

class ConstantFolding {
 public:
  explicit ConstantFolding(Graph& graph) : graph_(graph), aliases_(graph) {
    for (const Node* node : graph.block().all_nodes()) has_autocast_ |= node->kind() == "aten::set_autocast";
  }

  void visit(const Block& block) {
    for (Node* node = block.param_node().next(); node->form() != Form::Return;) {
      Node& before = *node->previous();
      if (node->form() == Form::If && take_branch(*node)) {
        node = before.next();
        continue;
      }
      Node& current = *std::exchange(node, node->next());
      if (current.form() == Form::Loop && skip_loop(current)) continue;
      for (const Block* inner : current.blocks()) visit(*inner);
      if (current.form() == Form::If) forward_common_outputs(current);
      if (current.blocks().empty() && !simplify(current)) evaluate(current);
    }
  }

 private:
  /// Null unless the value is a constant that nothing changes.
  const Datum* known(const Value& value) const { return aliases_.may_be_written(value) ? nullptr : value.constant(); }

  /// A use may have chosen its overload by the value's type, so that stays.
  void forward(Value& value, Value& source) {
    Value* heir = &source;
    if (value.type().kind() != source.type().kind()) {
      const InsertingBefore place(value.node());
      const Datum* constant = known(source);
      if (constant != nullptr && !source.type().is_mutable() && is_instance(*constant, value.type())) {
        heir = &graph_.insert_constant(*constant, value.type());
      } else {
        heir = &graph_.insert(graph_.create("prim::unchecked_cast", {&source})).output().set_type(value.type());
      }
    }
    aliases_.merge(value, *heir);
    value.replace_all_uses_with(*heir);
  }

  bool replace(Node& node, Span<Value*> sources) {
    for (int64_t i = 0; i < sources.size(); ++i) forward(node.output(i), *sources[i]);
    node.destroy();
    return true;
  }

  bool take_branch(Node& node) {
    const Datum* condition = known(node.input(0));
    if (condition == nullptr || !condition->is_int()) return false;
    const Block& taken = node.block(condition->to_bool() ? 0 : 1);
    for (Node* inner : taken.nodes()) inner->place_before(node);
    return replace(node, Values(taken.outputs()));
  }

  bool skip_loop(Node& node) {
    const auto is_at_most_zero = [&](const Value* value) {
      const Datum* constant = known(*value);
      return constant != nullptr && constant->is_int() && constant->to_int() <= 0;
    };
    return std::ranges::any_of(node.inputs().first(2), is_at_most_zero) &&
           replace(node, Values(node.inputs().drop_first(2)));
  }

  void forward_common_outputs(const Node& node) {
    for (int64_t i = 0; i < node.outputs().size(); ++i) {
      Value& first = *node.block(0).outputs()[i];
      if (&first == node.block(1).outputs()[i] && !node.output(i).uses().empty()) forward(node.output(i), first);
    }
  }

  /// The items of a list or a tuple that the graph makes, and that stays as it was made.
  std::optional<Values> known_items(const Value& sequence) const {
    const Form form = sequence.node().form();
    const bool is_fixed =
        form == Form::TupleConstruct || (form == Form::ListConstruct && !aliases_.may_be_written(sequence));
    return is_fixed ? Values(sequence.node().inputs()) : std::optional<Values>();
  }

  bool replace_with_constants(Node& node, Span<Datum> results) {
    const InsertingBefore place(node);
    for (int64_t i = 0; i < results.size(); ++i) {
      Value& output = node.output(i);
      const bool keeps_type = !results[i].is_tensor() || output.type().kind() != TypeKind::Tensor;
      Value& constant = graph_.insert_constant(results[i], keeps_type ? output.type() : std::optional<Type>());
      aliases_.merge(output, constant);
      output.replace_all_uses_with(constant);
    }
    node.destroy();
    return true;
  }

  /// What can be told without knowing all the inputs' values.
  bool simplify(Node& node) {
    if (node.inputs().empty() || node.outputs().empty()) return false;
    const std::string& kind = node.kind();
    Value& first = node.input(0);
    if (node.form() == Form::Cast && first.type() == node.output().type()) return replace(node, {&first});
    if (kind == "aten::dropout" || kind == "aten::feature_dropout" || kind == "aten::alpha_dropout") {
      const Datum* is_training = known(node.input(node.inputs().size() - 1));
      return is_training != nullptr && is_training->is(false) && replace(node, {&first});
    }
    const std::optional<Values> items = known_items(first);
    if (!items) return false;
    if (node.form() == Form::ListUnpack || node.form() == Form::TupleUnpack) {
      return items->size() == node.outputs().size() && replace(node, *items);
    }
    if (kind == "aten::len")
      return node.output().type() == TypeKind::Int && replace_with_constants(node, {items->size()});
    const Datum* index =
        node.form() == Form::TupleIndex || kind == "aten::__getitem__" ? known(node.input(1)) : nullptr;
    if (index == nullptr || !index->is_int() || index->to_int() < -items->size() || index->to_int() >= items->size()) {
      return false;
    }
    return replace(node, {(*items)[wrap_dim(index->to_int(), items->size())]});
  }

  /// Runs the node as a graph of its own, so that folding has the interpreter's meaning.
  static Data run_alone(const Node& node) {
    const std::shared_ptr<Graph> graph = Graph::make();
    Node& copy = graph->create_clone(
        node, [&](Value& input) -> Value& { return graph->insert_constant(*input.constant()).set_type(input.type()); });
    for (Value* output : graph->insert(copy).outputs()) graph->block().return_node().add_input(*output);
    const PlainModes plain;
    return run(*lower(*graph), {});
  }

  void evaluate(Node& node) {
    const Form form = node.form();
    if (form == Form::Constant || form == Form::Uninitialized || form == Form::CreateObject || !node.has_uses()) return;
    Data arguments;
    for (const Value* input : node.inputs()) {
      if (known(*input) == nullptr) return;
      arguments.push_back(*known(*input));
    }
    const Contents given(arguments);
    if (!given.is_plain || !effects_of(node).is_pure()) return;
    for (const Value* output : node.outputs()) {
      // A factory's result depends on the default dtype and device, and is cheaper to make than to store.
      if (output->type().kind() == TypeKind::Tensor && !given.has_tensors) return;
      if (has_autocast_ && given.has_tensors && output->type().is_mutable()) return;
      // Each call must make its own, which for a constant is true of containers but not of tensors.
      const bool is_exposed = aliases_.may_be_written(*output) || aliases_.may_escape(*output);
      if (is_exposed && (given.has_tensors || std::ranges::any_of(arguments, holds_containers))) return;
    }
    Data results;
    try {
      results = run_alone(node);
    } catch (const Error&) {
      return;  // It is raised if the node ever runs.
    }
    const Contents made(results);
    if (made.nbytes > given.nbytes + kFreeBytes || (made.has_tensors && !given.has_tensors)) return;
    for (int64_t i = 0; i < results.size(); ++i) {
      if (!is_instance(results[i], node.output(i).type())) return;
    }
    replace_with_constants(node, results);
  }

  Graph& graph_;
  AliasAnalysis aliases_;
  bool has_autocast_ = false;
};

/// A convolution or a linear layer, and the batch norm that follows it.
class BatchNormFolding {
 public:
  BatchNormFolding(Node& norm, const AliasAnalysis& aliases)
      : norm_(norm), layer_(norm.input(0).node()), aliases_(aliases) {}

  void fold() {
    if (!read_norm() || !read_layer() || !has_only_shape_readers()) return;
    const PlainModes plain;
    const auto wide = [](const Tensor& tensor) { return to(tensor, DType::Float64); };
    Tensor scale = rsqrt(wide(variance_) + epsilon_);
    if (gain_.defined()) scale = scale * wide(gain_);
    Tensor bias = scale * (bias_.defined() ? wide(bias_) - wide(mean_) : -wide(mean_));
    if (shift_.defined()) bias = bias + wide(shift_);

    // A transposed convolution's weight is (groups × inputs, outputs of a group, ...).
    const Tensor factors = is_transposed_ ? reshape(scale, {groups_, 1, -1, 1}) : reshape(scale, {-1, 1});
    const Tensor grouped = is_transposed_
                               ? reshape(wide(weight_), {groups_, weight_.size(0) / groups_, weight_.size(1), -1})
                               : reshape(wide(weight_), {weight_.size(0), -1});
    const Tensor weight = copy_(empty_like(weight_), reshape(grouped * factors, weight_.sizes()));

    Graph& graph = layer_.graph();
    const InsertingBefore place(layer_);
    const std::string name(layer_.input(1).has_name() ? layer_.input(1).base_name() : "weight");
    layer_.replace_input(1, graph.insert_constant(weight).set_name(name + "_fused_bn"));
    layer_.replace_input(2, graph.insert_constant(to(bias, weight_.dtype())).set_name(name + "_fused_bn_bias"));
    norm_.output().replace_all_uses_with(layer_.output());
    norm_.destroy();
  }

 private:
  /// False unless the input is a constant that stays as it is: None, or a floating tensor without gradients.
  bool read(const Value& input, Tensor& tensor) const {
    const Datum* constant = aliases_.may_be_written(input) ? nullptr : input.constant();
    if (constant == nullptr || !constant->is_tensor()) return constant != nullptr && constant->is_none();
    tensor = constant->tensor();
    return tensor.is_floating_point() && tensor.numel() > 0 && Contents({*constant}).is_plain;
  }

  static const Datum* constant_argument(const Node& node, const char* name) {
    const Schema* schema = resolve(node).schema;
    const Value* input = schema != nullptr ? named_input(node, *schema, name) : nullptr;
    return input != nullptr ? input->constant() : nullptr;
  }

  bool read_norm() {
    const Datum* is_training = constant_argument(norm_, "training");
    const Datum* epsilon = constant_argument(norm_, "eps");
    if (is_training == nullptr || !is_training->is(false) || epsilon == nullptr || !epsilon->is_real()) return false;
    epsilon_ = epsilon->to_double();
    return read(norm_.input(1), gain_) && read(norm_.input(2), shift_) && read(norm_.input(3), mean_) &&
           read(norm_.input(4), variance_) && mean_.defined() && variance_.defined();
  }

  bool read_layer() {
    const std::string& kind = layer_.kind();
    const bool is_convolution = kind == "aten::convolution" || (kind.starts_with("aten::conv") && kind.ends_with("d"));
    if (!is_convolution && kind != "aten::linear") return false;
    if (resolve(layer_).schema == nullptr || layer_.inputs().size() < 3 || layer_.outputs().size() != 1) return false;
    if (!read(layer_.input(1), weight_) || !read(layer_.input(2), bias_) || !weight_.defined() || weight_.dim() < 2) {
      return false;
    }
    is_transposed_ = kind.starts_with("aten::conv_transpose");
    if (kind == "aten::convolution") {
      const Datum* is_transposed = constant_argument(layer_, "transposed");
      if (is_transposed == nullptr || !is_transposed->is_int()) return false;
      is_transposed_ = is_transposed->to_bool();
    }
    if (is_transposed_) {
      const Datum* groups = constant_argument(layer_, "groups");
      if (groups == nullptr || !groups->is_int() || groups->to_int() < 1) return false;
      groups_ = groups->to_int();
      if (weight_.size(0) % groups_ != 0) return false;
    }
    const int64_t channels = is_transposed_ ? groups_ * weight_.size(1) : weight_.size(0);
    for (const Tensor* vector : {&gain_, &shift_, &mean_, &variance_, &bias_}) {
      if (vector->defined() && (vector->sizes() != IntSpan{channels} || vector->device() != weight_.device()))
        return false;
    }
    return normalizes_channels();
  }

  /// Batch norm works along dimension 1, which holds the layer's channels only if its result has the weight's rank.
  /// A linear layer's may have any rank. A convolution's has another only without a batch, which batch norm needs.
  bool normalizes_channels() const {
    const std::optional<Dims>& sizes = layer_.output().type().facts().sizes;
    return sizes ? sizes->size() == weight_.dim() : layer_.kind() != "aten::linear";
  }

  /// The layer's result must go to the norm alone, apart from questions about its shape.
  bool has_only_shape_readers() const {
    if (layer_.owner() != norm_.owner()) return false;
    return std::ranges::all_of(layer_.output().uses(), [&](const Use& use) {
      const std::string& kind = use.user->kind();
      const bool reads_shape =
          kind == "aten::dim" || kind == "aten::size" || kind == "prim::dtype" || kind == "prim::device";
      return (use.user == &norm_ && use.offset == 0) || (reads_shape && use.user->is_before(norm_));
    });
  }

  Node& norm_;
  Node& layer_;
  const AliasAnalysis& aliases_;
  Tensor gain_;
  Tensor shift_;
  Tensor mean_;
  Tensor variance_;
  Tensor weight_;
  Tensor bias_;
  double epsilon_ = 0;
  bool is_transposed_ = false;
  int64_t groups_ = 1;
};

}  // namespace

void fold_constants(Graph& graph) {
  verify(graph);
  ConstantFolding(graph).visit(graph.block());
  eliminate_dead_code(graph);
}

void fold_batch_norms(Graph& graph) {
  verify(graph);
  const AliasAnalysis aliases(graph);
  for (Node* node : graph.block().all_nodes()) {
    if (node->kind() == "aten::batch_norm" && resolve(*node).schema != nullptr) BatchNormFolding(*node, aliases).fold();
  }
  eliminate_dead_code(graph);
}

}  // namespace rush::ir
