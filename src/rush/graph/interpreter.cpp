#include <algorithm>

#include "rush/core/host.h"
#include "rush/core/thread_state.h"
#include "rush/graph/function.h"
#include "rush/graph/program.h"
#include "rush/ops/autocast.h"
#include "rush/ops/recorder.h"

namespace rush::ir {
namespace {

using Tag = Datum::Tag;

/// After so many trips of its loops, a graph lets the host's other threads run.
constexpr uint32_t kTripsBetweenPauses = 1U << 17;

Datum fresh_copy(const Datum& datum) {
  return map_leaves(datum, [](const Datum& leaf) { return leaf; });
}

Datum packed(Data results) {
  if (results.size() == 1) return std::move(results[0]);
  return results.empty() ? Datum() : Datum::tuple(results);
}

void unpack(const Datum& iterable, int64_t count, Data& results) {
  results = items_of(iterable);
  check<ErrorKind::Value>(results.size() <= count, "too many values to unpack (expected {})", count);
  check<ErrorKind::Value>(results.size() == count, "not enough values to unpack (expected {}, got {})", count,
                          results.size());
}

void call_function(const Function& function, Data arguments, int64_t output_count, Data& results) {
  const Nesting nesting;
  const std::shared_ptr<const Program> program = function.program();
  check<ErrorKind::Type>(arguments.size() == std::ssize(program->inputs), "{}() takes {} arguments, but {} were given",
                         function.name(), program->inputs.size(), arguments.size());
  results = run(*program, std::move(arguments));
  if (output_count == 1) results = {packed(std::move(results))};
}

Datum call_host(const InstructionDetail& detail, const Inputs& inputs) {
  const HostObject& function = detail.attribute.host_object();
  const Datum result = function.call(inputs.copies());
  if (detail.type.kind() == TypeKind::HostObject) return result;
  std::optional<Datum> converted = conform(result, detail.type);
  if (!converted) {
    fail<ErrorKind::Type>("{}() is to return {}, but returned {}", function.describe(), detail.type.annotation(),
                          type_of(result).annotation());
  }
  return std::move(*converted);
}

void set_attribute(Object& object, const std::string& name, const Datum& value) {
  if (Object::Slot* slot = object.find(name)) {
    slot->value = value;
  } else {
    object.define({name, value, TypeKind::Any});
  }
}

void run_primitive(const Instruction& instruction, const InstructionDetail& detail, const Inputs& inputs,
                   Data& results) {
  switch (instruction.form) {
    case Form::Uninitialized: results.emplace_back(); break;
    case Form::IsInstance: results.emplace_back(is_any_instance(inputs[0], detail.attribute.items())); break;
    case Form::ListConstruct: results.emplace_back(Datum::list()).sequence().items = inputs.copies(); break;
    case Form::TupleConstruct:
      results.emplace_back(Datum::tuple({}, detail.type)).sequence().items = inputs.copies();
      break;
    case Form::DictConstruct: {
      Dict& dict = results.emplace_back(make_ref<Dict>()).dict();
      for (int64_t i = 0; i < inputs.size(); i += 2) dict.set(inputs[i], inputs[i + 1]);
      break;
    }
    case Form::ListUnpack:
    case Form::TupleUnpack: unpack(inputs[0], instruction.output_count, results); break;
    case Form::TupleIndex: results.push_back(item_of(inputs[0], inputs[1])); break;
    case Form::CreateObject: results.emplace_back(make_ref<Object>(detail.type)); break;
    case Form::GetAttr: results.push_back(inputs[0].object().at(detail.attribute.string()).value); break;
    case Form::SetAttr: set_attribute(inputs[0].object(), detail.attribute.string(), inputs[1]); break;
    case Form::CallMethod: {
      const Ref<Function> method(&inputs[0].object().method(detail.attribute.string()));
      call_function(*method, inputs.copies(), instruction.output_count, results);
      break;
    }
    case Form::CallFunction:
      call_function(inputs[0].function(), inputs.copies(1), instruction.output_count, results);
      break;
    case Form::PythonOp: results.push_back(call_host(detail, inputs)); break;
    default: break;
  }
}

/// One call of a program.
class Frame {
 public:
  Frame(const Program& program, Data arguments) : program_(program), storage_(program.register_count) {
    std::ranges::move(arguments, registers_);
  }

  Data run() {
    const Instruction* instruction = first_;
    try {
      for (const Instruction* end = first_ + program_.instructions.size(); instruction != end;) {
        instruction = step(*instruction);
      }
    } catch (Error& error) {
      const Ref<Location>& location = detail_of(*instruction).location;
      // This keeps the error's own class.
      if (location) error = Error(error.kind(), format("{}\n{}", error.what(), location->describe()));
      throw;
    }
    Data outputs;
    for (const Operand operand : program_.outputs) outputs.push_back(at(operand));
    return outputs;
  }

 private:
  const Datum& at(Operand operand) const { return operand >= 0 ? registers_[operand] : constants_[~operand]; }
  const InstructionDetail& detail_of(const Instruction& instruction) const {
    return program_.details[&instruction - first_];
  }

  /// Returns the next.
  const Instruction* step(const Instruction& instruction) {
    const Operand* inputs = program_.operands.data() + instruction.operands;
    const Operand* outputs = inputs + instruction.input_count;
    bool jumps = false;
    switch (instruction.opcode) {
      case Opcode::Move:
        for (int32_t i = 0; i < instruction.input_count; ++i) registers_[outputs[i]] = at(inputs[i]);
        break;
      case Opcode::Fresh: registers_[outputs[0]] = fresh_copy(at(inputs[0])); break;
      case Opcode::Jump: jumps = true; break;
      case Opcode::JumpUnless: jumps = !at(inputs[0]).to_bool(); break;
      case Opcode::NextTrip: jumps = !start_trip(inputs, outputs[0]); break;
      case Opcode::Builtin: {
        Datum result = instruction.builtin(gather(inputs, instruction.input_count));
        if (instruction.output_count > 0) registers_[outputs[0]] = std::move(result);
        break;
      }
      default: call(instruction, gather(inputs, instruction.input_count), outputs);
    }
    const Operand* freed = outputs + instruction.output_count;
    for (int32_t i = 0; i < instruction.free_count; ++i) registers_[freed[i]] = Datum();
    return jumps ? first_ + instruction.target : &instruction + 1;
  }

  Inputs gather(const Operand* operands, int32_t count) {
    if (count > gathered_.size()) gathered_.resize(count);
    const Datum** gathered = gathered_.data();
    for (int32_t i = 0; i < count; ++i) gathered[i] = &at(operands[i]);
    return Span<const Datum*>(gathered, gathered + count);
  }

  [[gnu::noinline]] void call(const Instruction& instruction, const Inputs& inputs, const Operand* outputs) {
    const InstructionDetail& detail = detail_of(instruction);
    Data results;
    if (instruction.opcode == Opcode::Operator) {
      invoke_operator(*instruction.op, inputs, results);
    } else if (instruction.opcode == Opcode::Dynamic) {
      results.push_back(invoke_dynamically(detail.attribute.string(), inputs));
    } else {
      run_primitive(instruction, detail, inputs, results);
    }
    check(results.size() == instruction.output_count, "this call gave {} results, but its node has {} outputs",
          results.size(), instruction.output_count);
    for (int32_t i = 0; i < instruction.output_count; ++i) registers_[outputs[i]] = std::move(results[i]);
  }

  bool start_trip(const Operand* inputs, Operand trip_number) {
    const int64_t trips = at(inputs[2]).to_int();
    if (!at(inputs[0]).to_bool() || trips >= at(inputs[1]).to_int()) return false;
    registers_[trip_number] = trips;
    registers_[inputs[2]] = trips + 1;
    host.check_interrupt();
    if (++trip_count_ % kTripsBetweenPauses == 0) const LongComputation pause;
    return true;
  }

  const Program& program_;
  const Instruction* const first_ = program_.instructions.data();
  const Datum* const constants_ = program_.constants.data();
  SmallVector<Datum, 32> storage_;
  Datum* const registers_ = storage_.data();
  SmallVector<const Datum*, 16> gathered_;
  uint32_t trip_count_ = 0;
};

const Datum* find_argument(Span<Function::Argument> arguments, const std::string& name) {
  const auto* found = std::ranges::find(arguments, name, &Function::Argument::name);
  return found != arguments.end() ? &found->value : nullptr;
}

[[noreturn]] void reject_call(const Function& function, const Program& program, const std::string& problem) {
  std::string parameters;
  for (const auto& [name, type] : program.inputs) {
    parameters += format("{}{} {}", parameters.empty() ? "" : ", ", type.annotation(), name);
  }
  fail<ErrorKind::Type>("{0}() {1}\nDeclaration: {0}({2})", function.name(), problem, parameters);
}

void bind_arguments(const Function& function, const Program& program, Data& arguments,
                    Span<Function::Argument> keywords) {
  const Span<Program::Input> inputs = program.inputs;
  if (arguments.size() > inputs.size()) {
    reject_call(
        function, program,
        format("expected at most {} argument(s) but received {} argument(s).", inputs.size(), arguments.size()));
  }
  for (const Function::Argument& keyword : keywords) {
    if (std::ranges::count(inputs.drop_first(arguments.size()), keyword.name, &Program::Input::name) > 0) continue;
    reject_call(function, program, format("got an unknown or repeated keyword argument '{}'.", keyword.name));
  }
  for (const Program::Input& input : inputs.drop_first(arguments.size())) {
    const Datum* given = find_argument(keywords, input.name);
    const Datum* preset = find_argument(function.defaults(), input.name);
    if (given == nullptr && preset == nullptr) {
      reject_call(function, program, format("is missing value for argument '{}'.", input.name));
    }
    arguments.push_back(given != nullptr ? *given : fresh_copy(*preset));
  }
  for (int64_t i = 0; i < inputs.size(); ++i) {
    if (is_instance(arguments[i], inputs[i].type) || inputs[i].type.kind() == TypeKind::HostObject) continue;
    std::optional<Datum> converted = conform(arguments[i], inputs[i].type);
    if (!converted) {
      const bool is_foreign = arguments[i].tag() == Tag::HostObject;
      reject_call(function, program,
                  format("Expected a value of type '{}' for argument '{}' but instead found type '{}'.",
                         inputs[i].type.annotation(), inputs[i].name,
                         is_foreign ? arguments[i].host_object().describe() : type_of(arguments[i]).annotation()));
    }
    arguments[i] = std::move(*converted);
  }
}

}  // namespace

bool is_any_instance(const Datum& datum, Span<Datum> types) {
  return std::ranges::any_of(types, [&](const Datum& type) {
    const bool is_any_tuple = type.type().kind() == TypeKind::Tuple && type.type().parts().empty();
    return is_any_tuple ? datum.tag() == Tag::Tuple : is_instance(datum, type.type());
  });
}

Data run(const Program& program, Data arguments) {
  Frame frame(program, std::move(arguments));
  return frame.run();
}

Function::Function(std::string name, std::shared_ptr<Graph> graph, std::vector<Argument> defaults)
    : name_(std::move(name)), graph_(std::move(graph)), defaults_(std::move(defaults)) {}

Function::~Function() = default;

std::shared_ptr<const Program> Function::program() const {
  std::shared_ptr<const Program> program;
  {
    const std::lock_guard lock(mutex_);
    program = program_;
  }
  if (program && program->graph_version == graph_->version()) return program;
  // Lowering and freeing may call the host, so neither is done under the lock.
  program = lower(*graph_);
  std::shared_ptr<const Program> replaced = program;
  const std::lock_guard lock(mutex_);
  program_.swap(replaced);
  return program;
}

Datum Function::call(Data arguments, Span<Argument> keywords) const {
  const Nesting nesting;
  const std::shared_ptr<const Program> lowered = program();
  bind_arguments(*this, *lowered, arguments, keywords);
  const bool was_grad_enabled = thread_state.grad_enabled;
  const bool was_autocast_enabled = is_autocast_enabled();
  const DType usual_autocast_dtype = autocast_dtype();
  try {
    Data results;
    run_deferred(Phase::Forward, [&] { results = run(*lowered, std::move(arguments)); });
    set_autocast_dtype(usual_autocast_dtype);  // Turning autocast off leaves the graph's.
    return packed(std::move(results));
  } catch (const std::exception&) {
    thread_state.grad_enabled = was_grad_enabled;  // A graph has no `finally` to end its no_grad blocks.
    set_autocast_enabled(was_autocast_enabled);
    set_autocast_dtype(usual_autocast_dtype);
    throw;
  }
}

}  // namespace rush::ir
