#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rush/graph/schema.h"

// A graph as the interpreter runs it: one list of instructions over registers, which shares nothing with the graph.

namespace rush::ir {

/// A register, or if it is negative the constant at `~operand`.
using Operand = int32_t;

enum class Opcode : uint8_t {
  Operator,
  Builtin,
  Dynamic,    // A call whose overload the values choose.
  Primitive,  // A node of another Form than Call.
  Fresh,      // Copies a constant's lists and dicts.
  Move,       // Each input to the output at its place. No output is an input too.
  Jump,
  JumpUnless,  // condition
  NextTrip,    // condition, most trips, trips so far -> trip number. It counts the trip, or jumps if the loop is over.
};

struct Instruction {
  Opcode opcode;
  Form form = Form::Call;
  int32_t input_count = 0;
  int32_t output_count = 0;
  int32_t free_count = 0;  // Registers that nothing reads afterwards.
  int32_t operands = 0;    // Where the inputs, the outputs and those registers are in Program::operands.
  int32_t target = 0;
  const Operator* op = nullptr;
  Datum (*builtin)(const Inputs& inputs) = nullptr;
};

/// What few instructions need, and errors.
struct InstructionDetail {
  Datum attribute;
  Type type;  // That of the first output.
  Ref<Location> location;
};

struct Program {
  struct Input {
    std::string name;
    Type type;
  };

  uint64_t graph_version = 0;
  std::vector<Input> inputs;  // They arrive in the first registers.
  std::vector<Operand> outputs;
  int32_t register_count = 0;
  std::vector<Instruction> instructions;
  std::vector<InstructionDetail> details;
  std::vector<Operand> operands;
  Data constants;
};

/// Verifies the graph first.
std::shared_ptr<const Program> lower(const Graph& graph);

/// Returns the graph's outputs. An error gains the location of the node that it came from.
Data run(const Program& program, Data arguments);

/// Python's isinstance(), for the `types` of a prim::isinstance.
bool is_any_instance(const Datum& datum, Span<Datum> types);

}  // namespace rush::ir
