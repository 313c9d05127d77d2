// The autograd layer, and the one node class that serves every operator in the table.
#include <bit>
#include <cstring>

#include "rush/api/copies.h"
#include "rush/autograd/kept_values.h"
#include "rush/autograd/variable.h"
#include "rush/autograd/views.h"
#include "rush/core/thread_state.h"
#include "rush/dispatch/call.h"
#include "rush/dispatch/derivative.h"
#include "rush/ops/targets.h"

namespace rush {
namespace {

bool contains(uint32_t set, int64_t position) { return ((set >> position) & 1U) != 0; }

/// The size of one item of an argument that points to plain data; 0 for any other.
int64_t item_bytes(const Value& value, ArgumentType type) {
  if (value.is_number()) return sizeof(Scalar);
  if (!value.is_list()) return 0;
  switch (type) {
    case ArgumentType::IntList:
    case ArgumentType::FloatList: return 8;
    case ArgumentType::ScalarList: return sizeof(Scalar);
    case ArgumentType::BoolList:
    case ArgumentType::String: return 1;
    default: return 0;
  }
}

class OperatorNode final : public Node {
 public:
  OperatorNode(const Operator& op, const Value* arguments) : op_(op), derivative_(*op.derivative) {
    arguments_.append(Span<Value>(arguments, arguments + op.arguments.size()));
    if (derivative_.choose_name != nullptr) name_ = derivative_.choose_name(arguments);
    uint32_t wanted = 0;
    for_each_argument(edge_arguments(), [&](int position) {
      const bool is_differentiable = contains(derivative_.arguments, position);
      for (const Tensor& tensor : places(arguments[position])) {
        if (edges.emplace_back(is_differentiable ? gradient_edge(tensor) : Edge()).node) wanted |= 1U << position;
        // A view that was made while nothing was recorded leads nowhere, but its results still require gradients.
        is_needed_ |= is_differentiable && tensor.defined() && tensor.requires_grad();
      }
    });
    for (const GradientFormula& formula : derivative_.formulas) {
      if ((formula.inputs & wanted) == 0) continue;
      saved_arguments_ |= formula.saved_arguments;
      described_arguments_ |= formula.described_arguments;
      saved_results_ |= formula.saved_results;
    }
  }

  bool is_needed() const { return is_needed_; }
  std::string name() const override { return name_; }

  void save_arguments() {
    for_each_argument(saved_arguments_, [&](int position) {
      for (const Tensor& tensor : places(arguments_[position])) {
        const bool is_doomed =
            op_.variant == Variant::InPlace && tensor.defined() && tensor.storage() == arguments_[0].tensor().storage();
        if (is_doomed) {
          saved_.emplace_back(clone(tensor));
        } else {
          saved_.emplace_back(tensor);
        }
      }
    });
    for_each_argument(described_arguments_, [&](int position) {
      const Value& value = arguments_[position];
      for (const Tensor& tensor : places(value)) {
        if (tensor.defined()) {
          infos_.emplace_back(tensor.info());
        } else {
          infos_.emplace_back(Layout(), value.is_number() ? value.number().dtype() : default_dtype(), kCPU);
        }
      }
    });
    first_saved_result_ = static_cast<int32_t>(saved_.size());
    keep_plain_arguments();
  }

  /// Adds a slot for an output, and saves the output if a formula needs it. Returns false if it has no gradient.
  bool add_output(const Tensor& output) {
    const int64_t index = op_.return_type == ReturnType::TensorList ? 0 : slots.size();
    const bool is_differentiable = output.defined() && is_floating_or_complex(output.dtype()) &&
                                   (derivative_.results == 0 || contains(derivative_.results, index));
    const int64_t slot = add_slot(is_differentiable ? &output.info() : nullptr);
    if (contains(saved_results_, index)) saved_.emplace_back(output, is_differentiable ? slot : -1);
    return is_differentiable;
  }

  void apply(TensorList& grads, Span<bool> wanted, TensorList& computed) override {
    bool has_gradient = false;
    for (const Tensor& grad : grads) has_gradient |= grad.defined();
    if (!has_gradient) return;
    Call call(*this, grads, wanted, computed);
    uint32_t missing = 0;
    for_each_argument(derivative_.arguments,
                      [&](int position) { missing |= call.needs(position) ? 1U << position : 0; });
    for (const GradientFormula& formula : derivative_.formulas) {
      if ((formula.inputs & missing) != 0) formula.compute(call);
      missing &= ~formula.inputs;
    }
    if (missing != 0) {
      fail<ErrorKind::NotImplemented>("derivative for aten::{} is not implemented, with respect to '{}'", op_.name,
                                      op_.arguments[std::countr_zero(missing)].name);
    }
  }

  void release_saved() override {
    if (saved_.empty()) return;
    is_released_ = true;
    saved_.clear();
  }

  std::vector<KeptValue> kept_values() {
    uint32_t read_arguments = 0;
    for (const GradientFormula& formula : derivative_.formulas) read_arguments |= formula.saved_arguments;
    std::vector<KeptValue> kept;
    const auto point_at = [&](int64_t first, int64_t size) {
      kept.back().is_released = is_released_;
      kept.back().tensors = is_released_ ? nullptr : saved_.data() + first;
      kept.back().count = size;
    };
    for (int position = 0; position < arguments_.size(); ++position) {
      const Argument& argument = op_.arguments[position];
      const Value& value = arguments_[position];
      const bool holds_tensors = contains(op_.tensor_arguments, position);
      if (holds_tensors ? !contains(read_arguments, position) : value.tag() == Value::Tag::Pointer) continue;
      const bool is_plain = !holds_tensors || value.is_number();
      kept.push_back({argument.name, argument.type, is_plain ? value : Value()});
      if (!is_plain && contains(saved_arguments_, position))
        point_at(index_in(saved_arguments_, position), count(position));
    }
    int64_t next = first_saved_result_;
    for_each_argument(saved_results_, [&](int index) {
      const bool is_list = op_.return_type == ReturnType::TensorList;
      kept.push_back({result_name(index), is_list ? ArgumentType::TensorList : ArgumentType::Tensor});
      point_at(next++, is_list ? slots.size() : 1);
    });
    return kept;
  }

 private:
  std::string result_name(int index) const {
    if (op_.return_names == nullptr) return op_.return_count > 1 ? format("result{}", index) : "result";
    std::string_view names = op_.return_names;
    for (; index > 0; --index) names.remove_prefix(names.find(' ') + 1);
    return std::string(names.substr(0, names.find(' ')));
  }

  class Call final : public BackwardCall {
   public:
    Call(OperatorNode& node, TensorSpan grads, Span<bool> wanted, TensorList& computed)
        : BackwardCall(node.arguments_.data(), grads), node_(node), wanted_(wanted), computed_(computed) {}

    Tensor tensor(int position) const override {
      if (arguments[position].is_number()) return Tensor::wrap_number(arguments[position].number());
      return node_.unpack(node_.index_in(node_.saved_arguments_, position));
    }
    TensorList tensors(int position) const override {
      return unpack_range(node_.index_in(node_.saved_arguments_, position), node_.count(position));
    }
    const TensorInfo& info(int position) const override { return infos(position)[0]; }
    Span<TensorInfo> infos(int position) const override {
      const Span<TensorInfo> all = node_.infos_;
      return all.drop_first(node_.index_in(node_.described_arguments_, position)).first(node_.count(position));
    }
    Tensor result(int index) const override {
      return node_.unpack(node_.first_saved_result_ + std::popcount(node_.saved_results_ & ((1U << index) - 1)));
    }
    TensorList results() const override { return unpack_range(node_.first_saved_result_, node_.slots.size()); }

    const Tensor& first_grad() const override {
      int64_t slot = 0;
      while (!node_.slots[slot].is_differentiable) ++slot;
      return grads[slot];
    }
    bool needs(int position) const override {
      for (const bool is_wanted : wanted_.drop_first(first_edge(position)).first(node_.count(position))) {
        if (is_wanted) return true;
      }
      return false;
    }
    void set(int position, Tensor gradient) override { computed_[first_edge(position)] = std::move(gradient); }
    void set(int position, TensorList gradients) override {
      check(gradients.size() == node_.count(position), "{} gave {} gradients for {} tensors", node_.name(),
            gradients.size(), node_.count(position));
      int64_t edge = first_edge(position);
      for (Tensor& gradient : gradients) computed_[edge++] = std::move(gradient);
    }

   private:
    int64_t first_edge(int position) const { return node_.index_in(node_.edge_arguments(), position); }
    TensorList unpack_range(int64_t first, int64_t count) const {
      TensorList list;
      for (int64_t i = 0; i < count; ++i) list.push_back(node_.unpack(first + i));
      return list;
    }

    OperatorNode& node_;
    Span<bool> wanted_;
    TensorList& computed_;
  };

  /// A tensor that is overwritten always has the first edge, even if no gradient flows to it.
  uint32_t edge_arguments() const { return derivative_.arguments | (op_.variant == Variant::InPlace ? 1U : 0U); }

  /// The tensors of an argument, with an undefined one in the place of None or a number.
  static TensorSpan places(const Value& value) {
    return value.is_tensor() || value.is_list() ? value.tensors()
                                                : TensorSpan(&Value::kNoTensor, &Value::kNoTensor + 1);
  }
  int64_t count(int position) const { return places(arguments_[position]).size(); }
  /// Where an argument's tensors start, among those of a set of arguments.
  int64_t index_in(uint32_t set, int position) const {
    int64_t index = 0;
    for_each_argument(set & ((1U << position) - 1), [&](int earlier) { index += count(earlier); });
    return index;
  }

  Tensor unpack(int64_t index) {
    if (is_released_) fail_for_released_graph(*this);
    return saved_[index].unpack(*this, thread_state.grad_enabled);
  }

  /// Copies the numbers, lists and strings that the caller only lent.
  void keep_plain_arguments() {
    const auto byte_count = [&](int64_t position) {
      const Value& value = arguments_[position];
      return item_bytes(value, op_.arguments[position].type) * (value.is_list() ? value.list<char>().size() : 1);
    };
    int64_t words = 0;
    for (int64_t position = 0; position < arguments_.size(); ++position) words += (byte_count(position) + 7) / 8;
    plain_data_.reserve(words);
    int64_t* next = plain_data_.data();
    for (int64_t position = 0; position < arguments_.size(); ++position) {
      const int64_t bytes = byte_count(position);
      if (bytes == 0) continue;
      Value& value = arguments_[position];
      if (value.is_number()) {
        value = *::new (next) Scalar(value.number());
      } else {
        const auto* copy = static_cast<const char*>(std::memcpy(next, value.list<char>().data(), bytes));
        value = Span<char>(copy, copy + value.list<char>().size());
      }
      next += (bytes + 7) / 8;
    }
  }

  const Operator& op_;
  const Derivative& derivative_;
  const char* name_ = derivative_.node_name;
  SmallVector<Value, 4> arguments_;
  SmallVector<int64_t, 6> plain_data_;
  SmallVector<SavedTensor, 2> saved_;  // Arguments, and then results.
  SmallVector<TensorInfo, 1> infos_;
  uint32_t saved_arguments_ = 0;
  uint32_t described_arguments_ = 0;
  uint32_t saved_results_ = 0;
  int32_t first_saved_result_ = 0;
  bool is_needed_ = false;
  bool is_released_ = false;
};

void run_unrecorded(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  const SuppressLayers recorded_here(keys::kAutograd);
  redispatch(op, remaining, arguments, results);
}

void record_in_place(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  check<ErrorKind::NotImplemented>(arguments[0].is_tensor(), "{}() cannot be differentiated", op.name);
  const Tensor& self = arguments[0].tensor();
  Ref<OperatorNode> node = make_ref<OperatorNode>(op, arguments);
  if (!is_floating_or_complex(self.dtype()) || (!node->is_needed() && !self.requires_grad())) {
    return run_unrecorded(op, remaining, arguments, results);
  }
  check_in_place(self);
  node->save_arguments();
  run_unrecorded(op, remaining, arguments, results);
  // A view that has only changed its layout is still a part of its base, from which it takes its history.
  if (op.origin != nullptr && op.origin->is_view && self.base().defined()) return;
  if (node->add_output(self)) rebase_history(self, {std::move(node)}, 0);
}

bool is_in_use(const Operator& op, const Value* arguments, const Tensor& output) {
  bool found = (output.impl()->own_keys() & keys::kAutograd) != 0;
  for_each_tensor(op.tensor_arguments, arguments, [&](const Tensor& input) { found |= input.is_same(output); });
  return found;
}

void autograd_layer(const Operator& op, KeySet remaining, const Value* arguments, Results& results) {
  if (thread_state.inference_mode) return run_unrecorded(op, remaining, arguments, results);  // Despite enable_grad.
  if (op.variant == Variant::InPlace) return record_in_place(op, remaining, arguments, results);
  if (op.variant == Variant::Out) {
    bool may_have_gradient = false;
    for_each_tensor(op.versioned_arguments, arguments,
                    [&](const Tensor& out) { may_have_gradient |= is_floating_or_complex(out.dtype()); });
    if (may_have_gradient) check_out_needs_no_gradient(op, arguments);
    return run_unrecorded(op, remaining, arguments, results);
  }
  const Ref<OperatorNode> node = make_ref<OperatorNode>(op, arguments);
  if (!node->is_needed()) return run_unrecorded(op, remaining, arguments, results);
  node->save_arguments();
  run_unrecorded(op, remaining, arguments, results);
  for (Tensor& output : results.tensors) {
    // History belongs to this output alone, even if the kernel handed back a tensor that others hold.
    if (output.defined() && output.impl()->use_count() > 1 && is_in_use(op, arguments, output))
      output = detached(output);
    if (node->add_output(output)) set_history(output, {node, node->slots.size() - 1});
  }
}

const RegisterLayer autograd(keys::kAutograd, autograd_layer);

}  // namespace

std::vector<KeptValue> kept_values(Node& node) {
  auto* recorded = dynamic_cast<OperatorNode*>(&node);
  return recorded != nullptr ? recorded->kept_values() : std::vector<KeptValue>();
}

}  // namespace rush
