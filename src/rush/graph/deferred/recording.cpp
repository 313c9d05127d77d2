#include "rush/graph/deferred/recording.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "rush/core/deferred_storage.h"

namespace rush::deferred {
namespace {

constexpr int64_t kScalarWords = 2;
constexpr int64_t kSlotWords = 5;

/// Out variants end with the tensors that they write, which are the step's outputs.
int64_t parameter_count(const Operator& op) {
  return op.variant == Variant::Out ? op.first_out_argument() : op.arguments.size();
}

int64_t item_bytes(ArgumentType type) {
  return type == ArgumentType::String || type == ArgumentType::BoolList ? 1 : sizeof(int64_t);
}

Scalar scalar_from(Scalar::Kind kind, int64_t bits) {
  if (kind == Scalar::Kind::Double) return std::bit_cast<double>(bits);
  if (kind == Scalar::Kind::Bool) return bits != 0;
  return kind == Scalar::Kind::UInt ? Scalar(static_cast<uint64_t>(bits)) : Scalar(bits);
}

/// Reads the words back, and gives each version of a storage its buffer.
class Decoder {
 public:
  explicit Decoder(const Recording& recording) : next_(recording.words.data()), recording_(recording) {
    program_.device = recording.device;
    for (int slot = 0; slot < std::ssize(recording.slots); ++slot) {
      const Slot& source = recording.slots[slot];
      Buffer& first = program_.buffers.emplace_back(Buffer{source.storage->nbytes(), source.storage->device()});
      if (!source.is_fresh) first.home = slot;
      first.is_input = !source.is_fresh;
      first.is_constant = !source.is_written;
      current_.push_back(slot);
    }
  }

  Program decode() {
    program_.steps.reserve(recording_.step_count);
    for (int64_t i = 0; i < recording_.step_count; ++i) read_step(program_.steps.emplace_back());
    for (int slot = 0; slot < std::ssize(current_); ++slot, next_ += kSlotWords) {
      if (*next_ == 0) continue;
      Buffer& last = program_.buffers[current_[slot]];
      last.home = slot;
      last.is_output = true;
      if (current_[slot] != slot && program_.buffers[slot].is_input) last.replaces = slot;
    }
    return std::move(program_);
  }

 private:
  template <class T = int64_t>
  T take() {
    if constexpr (std::is_pointer_v<T>) {
      return std::bit_cast<T>(*next_++);
    } else {
      return static_cast<T>(*next_++);
    }
  }

  IntSpan take_span(int64_t count) {
    next_ += count;
    return {next_ - count, next_};
  }

  void read_step(Step& step) {
    step.kind = take<Step::Kind>();
    int64_t output_count = 1;
    if (step.kind == Step::Kind::Copy) {
      step.inputs.push_back(read_tensor());
    } else {
      step.op = take<const Operator*>();
      if (step.kind == Step::Kind::Formula) {
        step.formula = take<const Formula*>();
        step.common = take<DType>();
        step.compute = take<DType>();
      } else {
        step.fill = take<Fill>();
        step.is_inference = take<bool>();
        output_count = take();
      }
      step.parameters.resize(step.op->arguments.size());
      for (int64_t i = 0; i < parameter_count(*step.op); ++i) read_parameter(step, step.parameters[i]);
    }
    for (int64_t i = 0; i < output_count; ++i) step.outputs.push_back(read_output());
  }

  void read_parameter(Step& step, Parameter& parameter) {
    parameter.kind = take<Parameter::Kind>();
    switch (parameter.kind) {
      case Parameter::Kind::Plain: {
        const auto tag = take<Value::Tag>();
        const int64_t bits = take();
        if (tag == Value::Tag::Int) parameter.plain = bits;
        if (tag == Value::Tag::Double) parameter.plain = std::bit_cast<double>(bits);
        break;
      }
      case Parameter::Kind::Tensor:
      case Parameter::Kind::Tensors:
        parameter.first = static_cast<int>(step.inputs.size());
        parameter.count = take<int>();
        for (int i = 0; i < parameter.count; ++i) step.inputs.push_back(read_tensor());
        break;
      case Parameter::Kind::Scalar: {
        const IntSpan scalar = take_span(kScalarWords);
        parameter.scalar = scalar_from(static_cast<Scalar::Kind>(scalar[0]), scalar[1]);
        break;
      }
      case Parameter::Kind::Number: parameter.first = take<int>(); break;
      case Parameter::Kind::List:
        parameter.count = take<int>();
        parameter.items = take_span(take());
        break;
    }
  }

  Access read_tensor() {
    slot_ = take<int>();
    if (slot_ < 0) return {};
    Access access{current_[slot_], take<DType>()};
    access.layout.offset = take();
    const int64_t rank = take();
    access.layout.sizes = take_span(rank);
    access.layout.strides = take_span(rank);
    return access;
  }

  Access read_output() {
    Access access = read_tensor();
    if (!access.defined()) return access;
    Buffer& previous = program_.buffers[access.buffer];
    if (program_.covers(access)) {
      access.buffer = current_[slot_] = program_.add_buffer({previous.nbytes, previous.device});
    } else {
      previous.is_mutable = true;
    }
    return access;
  }

  const int64_t* next_;
  const Recording& recording_;
  Program program_;
  std::vector<int> current_;  // The buffer that each slot holds so far.
  int slot_ = -1;             // Of the last tensor.
};

}  // namespace

const Tensor& first_defined(TensorSpan outputs) { return *std::ranges::find_if(outputs, &Tensor::defined); }

bool Recording::can_hold(ArgumentType type) {
  return type != ArgumentType::Device && type != ArgumentType::Generator && type != ArgumentType::Storage &&
         type != ArgumentType::ScalarList;
}

template <class... Words>
void Recording::put(Words... values) {
  const auto word = []<class T>(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return std::bit_cast<int64_t>(value);
    } else {
      return static_cast<int64_t>(value);
    }
  };
  words.insert(words.end(), {word(values)...});
}

void Recording::begin_step(Step::Kind kind, const Tensor& output) {
  device = output.device();
  ++step_count;
  put(kind);
}

void Recording::add_formula(const Operator& op, const ElementwisePlan& plan, const Value* arguments,
                            const Tensor& out) {
  begin_step(Step::Kind::Formula, out);
  put(&op, plan.formula, plan.common, plan.compute);
  put_arguments(op, arguments, true);
  put_tensor(out, true);
}

void Recording::add_copy(const Tensor& target, const Tensor& source) {
  begin_step(Step::Kind::Copy, target);
  put_tensor(source, false);
  put_tensor(target, true);
}

void Recording::add_kernel(const Operator& op, Fill fill, const Value* arguments, TensorSpan outputs,
                           bool is_inference) {
  begin_step(Step::Kind::Kernel, first_defined(outputs));
  put(&op, fill, is_inference, outputs.size());
  put_arguments(op, arguments, false);
  for (const Tensor& output : outputs) put_tensor(output, true);
}

void Recording::put_arguments(const Operator& op, const Value* arguments, bool has_open_numbers) {
  using Kind = Parameter::Kind;
  for (int64_t i = 0; i < parameter_count(op); ++i) {
    const Value& value = arguments[i];
    if (has_open_numbers && value.is_tensor() && value.tensor().is_wrapped_number()) {
      put_number(Scalar::load(value.tensor().data(), value.tensor().dtype()));
    } else if (value.is_number() && has_open_numbers) {
      put_number(value.number());
    } else if (value.is_number()) {
      put(Kind::Scalar, value.number().kind(), bits_of(value.number()));
    } else if (((op.tensor_arguments >> i) & 1U) != 0 && !value.is_none()) {
      put(value.is_list() ? Kind::Tensors : Kind::Tensor, value.tensors().size());
      for (const Tensor& tensor : value.tensors()) put_tensor(tensor, false);
    } else if (value.is_list()) {
      const Span<char> items = value.list<char>();
      const int64_t nbytes = items.size() * item_bytes(op.arguments[i].type);
      const int64_t count = (nbytes + 7) / 8;
      put(Kind::List, items.size(), count);
      words.resize(words.size() + count);
      if (nbytes > 0) std::memcpy(&*(words.end() - count), items.data(), nbytes);
    } else {
      put(Kind::Plain, value.tag(), bits_of(value));
    }
  }
}

/// A number that changes from call to call needs no new plan. Equal ones share a place, so that equal steps are found.
void Recording::put_number(const Scalar& number) {
  constexpr int64_t kMostSearched = 32;
  const auto found = std::find_if(
      numbers.end() - std::min(kMostSearched, std::ssize(numbers)), numbers.end(),
      [&](const Scalar& other) { return other.kind() == number.kind() && bits_of(other) == bits_of(number); });
  put(Parameter::Kind::Number, found - numbers.begin());
  if (found == numbers.end()) numbers.push_back(number);
}

void Recording::put_tensor(const Tensor& tensor, bool is_output) {
  if (!tensor.defined()) return put(-1);
  StorageImpl& storage = *tensor.storage();
  const auto [entry, is_first_use] = slot_numbers_.try_emplace(&storage, slots.size());
  if (is_first_use) {
    const bool is_fresh =
        is_output && tensor.numel() * tensor.itemsize() == storage.nbytes() && tensor.layout().is_dense();
    const bool is_new = is_fresh && storage.write_count() == 0 && storage.deleter() == nullptr;
    slots.push_back({.storage = tensor.storage(), .is_fresh = is_fresh, .is_new = is_new});
    DeferredStorage::enter_recording(storage);
    // It gets memory again only if it is still wanted at the end. An older one keeps its own, which another thread may
    // be reading, and which stays as it is if the plan fails.
    if (is_new) DeferredStorage::drop_memory(storage);
    if (!is_fresh) input_bytes += storage.nbytes();
  }
  if (is_output) {
    slots[entry->second].is_written = true;
    DeferredStorage::promise_write(storage);
  }
  put(entry->second, tensor.dtype(), tensor.storage_offset(), tensor.dim());
  words.insert(words.end(), tensor.sizes().begin(), tensor.sizes().end());
  words.insert(words.end(), tensor.strides().begin(), tensor.strides().end());
}

void Recording::close() {
  for (const Slot& slot : slots) {
    const Device place = slot.storage->device();
    put(slot.is_written && slot.storage->use_count() > 1, slot.storage->nbytes(), slot.is_fresh, place.type,
        place.index);
  }
}

Program Recording::decode() const { return Decoder(*this).decode(); }

std::vector<Slot> Recording::clear() {
  for (const Slot& slot : slots) {
    DeferredStorage::leave_recording(*slot.storage, slot.is_written);
  }
  words.clear();
  numbers.clear();
  slot_numbers_.clear();
  step_count = input_bytes = 0;
  return std::exchange(slots, {});
}

}  // namespace rush::deferred
