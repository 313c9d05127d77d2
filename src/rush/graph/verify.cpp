#include "rush/graph/schema.h"
#include "rush/graph/text.h"

namespace rush::ir {
namespace {

constexpr int kAny = -1;

/// What a form of node has.
struct Arity {
  int least_inputs;
  int most_inputs;
  int outputs;
  int blocks = 0;
};

Arity arity_of(Form form) {
  switch (form) {
    case Form::Constant:
    case Form::Uninitialized:
    case Form::CreateObject: return {0, 0, 1};
    case Form::If: return {1, 1, kAny, 2};
    case Form::Loop: return {2, kAny, kAny, 1};
    case Form::Cast:
    case Form::IsInstance:
    case Form::GetAttr: return {1, 1, 1};
    case Form::ListConstruct:
    case Form::TupleConstruct:
    case Form::DictConstruct:
    case Form::PythonOp: return {0, kAny, 1};
    case Form::ListUnpack:
    case Form::TupleUnpack: return {1, 1, kAny};
    case Form::TupleIndex: return {2, 2, 1};
    case Form::SetAttr: return {2, 2, 0};
    case Form::CallMethod:
    case Form::CallFunction: return {1, kAny, kAny};
    default: return {0, kAny, kAny};
  }
}

void check_count(int64_t count, int64_t wanted, const char* what) {
  check(wanted == kAny || count == wanted, "the number of {} is {}, and should be {}", what, count, wanted);
}

void check_node(const Node& node) {
  const Arity arity = arity_of(node.form());
  const int64_t input_count = node.inputs().size();
  const int64_t output_count = node.outputs().size();
  check_count(input_count, arity.most_inputs, "its inputs");
  check(input_count >= arity.least_inputs, "it needs at least {} inputs", arity.least_inputs);
  check_count(output_count, arity.outputs, "its outputs");
  check_count(node.blocks().size(), arity.blocks, "its blocks");
  switch (node.form()) {
    case Form::If:
      for (const Block* block : node.blocks()) {
        check_count(block->inputs().size(), 0, "a block's inputs");
        check_count(block->outputs().size(), output_count, "a block's outputs");
      }
      break;
    case Form::Loop:
      check_count(output_count, input_count - 2, "its outputs");
      check_count(node.block(0).inputs().size(), output_count + 1, "its block's inputs");
      check_count(node.block(0).outputs().size(), output_count + 1, "its block's outputs");
      break;
    case Form::IsInstance:
      for (const Datum& type : node.attribute("types").items()) type.type();
      break;
    case Form::TupleConstruct:
      if (node.output().type().kind() == TypeKind::Tuple) {
        check_count(input_count, node.output().type().parts().size(), "its inputs");
      }
      break;
    case Form::DictConstruct: check(input_count % 2 == 0, "its last key has no value"); break;
    case Form::CreateObject: check(node.output().type().kind() == TypeKind::Class, "its type is not a class"); break;
    case Form::GetAttr:
    case Form::SetAttr:
    case Form::CallMethod: node.attribute("name").string(); break;
    case Form::PythonOp: node.attribute("function").host_object(); break;
    case Form::Call: check_count(output_count, std::ssize(resolve_or_fail(node).results), "its outputs"); break;
    default: break;
  }
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : is_visible_(graph.value_count()) {}

  void visit(const Block& block) {
    const size_t outer_count = visible_.size();
    define_outputs(block.param_node());
    for (const Node* node = block.param_node().next(); node->form() != Form::Param; node = node->next()) {
      check_alone(*node);
      for (const Block* inner : node->blocks()) visit(*inner);
      define_outputs(*node);
    }
    for (; visible_.size() > outer_count; visible_.pop_back()) is_visible_[visible_.back()] = false;
  }

 private:
  void define_outputs(const Node& node) {
    for (const Value* output : node.outputs()) {
      is_visible_[output->index()] = true;
      visible_.push_back(output->index());
    }
  }

  void check_alone(const Node& node) const {
    try {
      for (const Value* input : node.inputs()) {
        if (!is_visible_[input->index()]) fail("%{} is not defined where it is used", spelled(input->name()));
      }
      check_node(node);
    } catch (const Error& error) {
      const std::string text = to_text(node);
      constexpr size_t kMostShown = 500;
      fail("The graph is not valid at this node:\n  {}\n{}", text.substr(0, std::min(text.find('\n'), kMostShown)),
           error.what());
    }
  }

  SmallVector<bool, 64> is_visible_;
  std::vector<int64_t> visible_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).visit(graph.block()); }

}  // namespace rush::ir
