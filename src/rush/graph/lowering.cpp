// Lowers a graph to a Program. It works from the last node to the first, because a value's last use is then the first
// that it meets: the instruction that frees a register is known when that instruction is made.
#include <algorithm>

#include "rush/graph/program.h"

namespace rush::ir {
namespace {

using Operands = SmallVector<Operand, 8>;

/// Operators only read a list; anything else might change it, or hand it to someone who does.
bool only_operators_read(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) {
    if (use.user->form() != Form::Call || use.user->owner() == nullptr) return false;
    const Schema* schema = resolve(*use.user).schema;
    return schema != nullptr && schema->op != nullptr && !schema->op->returns_written;
  });
}

Datum attribute_for(const Node& node) {
  switch (node.form()) {
    case Form::IsInstance: return node.attribute("types");
    case Form::GetAttr:
    case Form::SetAttr:
    case Form::CallMethod: return node.attribute("name");
    case Form::PythonOp: return node.attribute("function");
    default: return {};
  }
}

class Lowering {
 public:
  Lowering(const Graph& graph, Program& program) : program_(program), operands_(graph.value_count()) {
    assign_operands(graph.block());
    for (const Value* input : graph.inputs())
      program.inputs.push_back({std::string(input->base_name()), input->type()});
    for (const Operand output : operands_of(graph.outputs())) {
      program.outputs.push_back(output);
      make_live(output);
    }
    lower(graph.block());
    free_unless_live(operands_of(graph.inputs()));

    put_in_order();
  }

 private:
  /// Turns the instructions round, and leaves out what does nothing.
  void put_in_order() {
    const std::vector<Instruction> reversed = std::exchange(program_.instructions, {});
    std::vector<InstructionDetail> details = std::exchange(program_.details, {});
    std::vector<int32_t> positions(reversed.size() + 1);  // By the target that here() gave.
    for (size_t target = reversed.size(); target > 0; --target) {
      positions[target] = here();
      Instruction instruction = reversed[target - 1];
      Operand* freed =
          program_.operands.data() + instruction.operands + instruction.input_count + instruction.output_count;
      const auto owns_nothing = [&](Operand operand) { return holds_number_[operand]; };
      instruction.free_count =
          static_cast<int32_t>(std::remove_if(freed, freed + instruction.free_count, owns_nothing) - freed);
      if (instruction.opcode == Opcode::Move && instruction.input_count + instruction.free_count == 0) continue;
      program_.instructions.push_back(instruction);
      program_.details.push_back(std::move(details[target - 1]));
    }
    positions[0] = here();
    for (Instruction& instruction : program_.instructions) instruction.target = positions[instruction.target];
  }

  void assign_operands(const Block& block) {
    for (const Value* input : block.inputs()) operands_[input->index()] = add_register(input->type());
    for (const Node* node : block.nodes()) {
      for (const Block* inner : node->blocks()) assign_operands(*inner);
      for (const Value* output : node->outputs()) {
        const Datum* constant = output->constant();
        const bool is_shared = constant != nullptr && (!holds_containers(*constant) || only_operators_read(*output));
        operands_[output->index()] = is_shared ? add_constant(*constant) : add_register(output->type());
      }
    }
  }

  Operand add_constant(const Datum& value) {
    program_.constants.push_back(value);
    return ~static_cast<Operand>(program_.constants.size() - 1);
  }

  Operand add_register(const Type& type) {
    holds_number_.push_back(type.kind() >= TypeKind::None && type.kind() <= TypeKind::Float);
    is_live_.push_back(false);
    return program_.register_count++;
  }

  Operands operands_of(Span<Value*> values) const {
    Operands operands;
    for (const Value* value : values) operands.push_back(operands_[value->index()]);
    return operands;
  }

  /// True if it was not: so this is its last use.
  bool make_live(Operand operand) {
    if (operand < 0 || std::exchange(is_live_[operand], true)) return false;
    made_live_.push_back(operand);
    return true;
  }

  /// As a jump's target: the instruction that was made last, counted from the end.
  int32_t here() const { return static_cast<int32_t>(program_.instructions.size()); }

  Instruction& emit(Opcode opcode, Span<Operand> inputs, Span<Operand> outputs, const Node* node = nullptr,
                    Span<Operand> also_freed = {}) {
    Operands freed(also_freed);
    for (const Operand output : outputs) {
      if (!std::exchange(is_live_[output], false)) freed.push_back(output);
    }
    for (const Operand input : inputs) {
      if (make_live(input)) freed.push_back(input);
    }
    const Instruction instruction{.opcode = opcode,
                                  .input_count = static_cast<int32_t>(inputs.size()),
                                  .output_count = static_cast<int32_t>(outputs.size()),
                                  .free_count = static_cast<int32_t>(freed.size()),
                                  .operands = static_cast<int32_t>(program_.operands.size())};
    for (const Span<Operand> part : {inputs, outputs, Span<Operand>(freed)}) {
      program_.operands.insert(program_.operands.end(), part.begin(), part.end());
    }
    InstructionDetail& detail = program_.details.emplace_back();
    if (node != nullptr) {
      detail = {attribute_for(*node), node->outputs().empty() ? Type() : node->output().type(), node->location()};
    }
    return program_.instructions.emplace_back(instruction);
  }

  void move(Span<Operand> from, Span<Operand> to) {
    if (!from.empty()) emit(Opcode::Move, from, to);
  }

  void free_unless_live(Span<Operand> registers) {
    Operands dead;
    for (const Operand operand : registers) {
      if (!is_live_[operand]) dead.push_back(operand);
    }
    if (!dead.empty()) emit(Opcode::Move, {}, {}, nullptr, dead);
  }

  void lower(const Block& block) {
    for (const Node* node = block.return_node().previous(); node->form() != Form::Param; node = node->previous()) {
      if (node->form() == Form::If) {
        lower_if(*node);
      } else if (node->form() == Form::Loop) {
        lower_loop(*node);
      } else {
        lower_plain(*node);
      }
    }
  }

  [[gnu::noinline]] void lower_plain(const Node& node) {
    const Operands inputs = operands_of(node.inputs());
    const Operands outputs = operands_of(node.outputs());
    if (node.form() == Form::Constant) {
      if (outputs[0] >= 0) emit(Opcode::Fresh, {add_constant(*node.output().constant())}, outputs);
    } else if (node.form() == Form::Cast) {
      move(inputs, outputs);
    } else if (node.form() != Form::Call) {
      emit(Opcode::Primitive, inputs, outputs, &node).form = node.form();
    } else if (const Schema* schema = resolve(node).schema) {
      Instruction& call = emit(schema->op != nullptr ? Opcode::Operator : Opcode::Builtin, inputs, outputs, &node);
      call.op = schema->op;
      call.builtin = schema->op != nullptr ? nullptr : schema->builtin->run;
    } else {
      emit(Opcode::Dynamic, inputs, outputs, &node);
      program_.details.back().attribute = node.kind();
    }
  }

  /// Lowers one branch, and leaves the liveness as it found it. Returns the registers whose last use is in there.
  Operands lower_branch(const Block& block, Span<Operand> results) {
    const size_t mark = made_live_.size();
    SmallVector<bool, 8> was_live;
    for (const Operand result : results) was_live.push_back(is_live_[result]);
    move(operands_of(block.outputs()), results);
    lower(block);
    Operands consumed;
    for (; made_live_.size() > mark; made_live_.pop_back()) {
      if (std::exchange(is_live_[made_live_.back()], false)) consumed.push_back(made_live_.back());
    }
    for (int64_t i = 0; i < results.size(); ++i) is_live_[results[i]] = was_live[i];
    return consumed;
  }

  /// Makes the instruction at `position` free what only the other branch needed.
  void free_at(int32_t position, Span<Operand> others, Span<Operand> own) {
    Instruction& instruction = program_.instructions[position];
    instruction.operands = static_cast<int32_t>(program_.operands.size());
    for (const Operand operand : own) is_live_[operand] = true;
    for (const Operand operand : others) {
      if (!is_live_[operand]) program_.operands.push_back(operand);
    }
    for (const Operand operand : own) is_live_[operand] = false;
    instruction.free_count = static_cast<int32_t>(program_.operands.size()) - instruction.operands;
  }

  void lower_if(const Node& node) {
    const Operands results = operands_of(node.outputs());
    const int32_t end = here();
    const Operands used_by_else = lower_branch(node.block(1), results);
    emit(Opcode::Move, {}, {});
    const int32_t else_start = here();
    emit(Opcode::Jump, {}, {}).target = end;
    const Operands used_by_then = lower_branch(node.block(0), results);
    emit(Opcode::Move, {}, {});
    free_at(else_start - 1, used_by_then, used_by_else);
    free_at(here() - 1, used_by_else, used_by_then);
    for (const Operand result : results) is_live_[result] = false;
    for (const Operand operand : used_by_then) make_live(operand);
    for (const Operand operand : used_by_else) make_live(operand);
    emit(Opcode::JumpUnless, operands_of(node.inputs()), {}, &node).target = else_start;
  }

  /// Between trips, the node's outputs hold the carried values.
  void lower_loop(const Node& node) {
    const Block& body = node.block(0);
    const Operands inputs = operands_of(node.inputs());
    const Operands parameters = operands_of(body.inputs());
    const Operands results = operands_of(node.outputs());
    const Operand trips = add_register(TypeKind::Int);
    Operands state{add_register(TypeKind::Bool)};  // The condition, and then the carried values.
    state.append(results);

    // What the body reads from outside must last for every trip.
    Operands lasting = outer_operands(body);
    lasting.push_back(inputs[0]);
    lasting.push_back(trips);
    lasting.append(state);
    Operands freed;
    for (const Operand operand : lasting) {
      if (make_live(operand)) freed.push_back(operand);
    }
    emit(Opcode::Move, {}, {}, nullptr, freed);
    const int32_t end = here();
    emit(Opcode::Jump, {}, {});
    move(operands_of(body.outputs()), state);
    lower(body);
    move(results, Span<Operand>(parameters).drop_first(1));
    emit(Opcode::NextTrip, {state[0], inputs[0], trips}, {parameters[0]}, &node).target = end;
    program_.instructions[end].target = here();

    Operands initial(Span<Operand>(inputs).drop_first(1));
    initial.push_back(add_constant(0));
    state.push_back(trips);
    move(initial, state);
  }

  /// Registers are numbered in the order of the text, so those from outside a block come before its first.
  Operands outer_operands(const Block& block) const {
    const Operand first_inner = operands_[block.inputs()[0]->index()];
    Operands outer;
    const auto add = [&](Span<Value*> values) {
      for (const Operand operand : operands_of(values)) {
        if (operand >= 0 && operand < first_inner) outer.push_back(operand);
      }
    };
    add(block.outputs());
    for (const Node* node : block.all_nodes()) {
      add(node->inputs());
      for (const Block* inner : node->blocks()) add(inner->outputs());
    }
    return outer;
  }

  Program& program_;
  std::vector<Operand> operands_;  // By value.
  SmallVector<bool, 64> is_live_;  // By register: something later reads it.
  SmallVector<bool, 64> holds_number_;
  std::vector<Operand> made_live_;
};

}  // namespace

std::shared_ptr<const Program> lower(const Graph& graph) {
  verify(graph);
  auto program = std::make_shared<Program>();
  program->graph_version = graph.version();
  const Lowering lowering(graph, *program);
  return program;
}

}  // namespace rush::ir
