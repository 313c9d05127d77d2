#include "rush/graph/deferred/program.h"

#include <bit>

namespace rush::deferred {

bool Access::operator==(const Access& other) const {
  return buffer == other.buffer && dtype == other.dtype && layout.offset == other.layout.offset &&
         IntSpan(layout.sizes) == other.layout.sizes && IntSpan(layout.strides) == other.layout.strides;
}

bool Access::covers(int64_t nbytes) const { return numel() * itemsize(dtype) == nbytes && layout.is_dense(); }

const Access& Step::tensor(int position) const {
  static const Access none;
  return parameters[position].kind == Parameter::Kind::Tensor ? inputs[parameters[position].first] : none;
}

int Program::add_buffer(const Buffer& buffer) {
  buffers.push_back(buffer);
  return static_cast<int>(buffers.size()) - 1;
}

int Program::owner_of(int buffer) const {
  while (buffers[buffer].becomes >= 0) buffer = buffers[buffer].becomes;
  return buffer;
}

bool Program::is_pure(const Step& step) const {
  bool pure = true;
  const auto visit = [&](const Access& access) { pure &= !buffers[access.buffer].is_mutable; };
  for_each_defined(step.inputs, visit);
  for_each_defined(step.outputs, visit);
  return pure;
}

std::vector<int> Program::count_reads() const {
  std::vector<int> reads;
  reads.reserve(buffers.size());
  for (const Buffer& buffer : buffers) reads.push_back(buffer.is_output ? 1 : 0);
  for (const Step& step : steps) for_each_defined(step.inputs, [&](const Access& input) { ++reads[input.buffer]; });
  return reads;
}

int64_t bits_of(const Scalar& number) {
  return number.is_floating() ? std::bit_cast<int64_t>(number.real()) : static_cast<int64_t>(number.integer_bits());
}

int64_t bits_of(const Value& plain) {
  return plain.tag() == Value::Tag::Double ? std::bit_cast<int64_t>(plain.get<double>()) : plain.get<int64_t>();
}

Tensor stand_in(const Access& access, const Storage& storage) {
  return Tensor::from_storage(storage, access.layout, access.dtype);
}

Call::Call(const Step& step, TensorList inputs)
    : parameters_(step.parameters), inputs_(std::move(inputs)), values_(parameters_.size()) {}

const Value* Call::values(Span<Scalar> numbers) {
  const auto value_of = [&](const Parameter& parameter) -> Value {
    switch (parameter.kind) {
      case Parameter::Kind::Tensor: return inputs_[parameter.first];
      case Parameter::Kind::Tensors:
        return TensorSpan(&inputs_[parameter.first], &inputs_[parameter.first] + parameter.count);
      case Parameter::Kind::Scalar: return parameter.scalar;
      case Parameter::Kind::Number: return numbers[parameter.first];
      case Parameter::Kind::List: {
        const auto* bytes = reinterpret_cast<const char*>(parameter.items.data());
        return Span<char>(bytes, bytes + parameter.count);  // A Value keeps the count, and not the items' type.
      }
      default: return parameter.plain;
    }
  };
  for (size_t i = 0; i < values_.size(); ++i) values_[i] = value_of(parameters_[i]);
  return values_.data();
}

}  // namespace rush::deferred
