#pragma once

#include <cstdint>
#include <string_view>

#include "rush/dispatch/value.h"

namespace rush {

inline constexpr int kMaxArguments = 24;

enum class ArgumentType : uint8_t {
  Tensor,
  Scalar,
  Int,
  Float,
  Bool,
  String,
  DType,
  Device,
  Layout,
  MemoryFormat,
  Generator,
  Storage,
  TensorList,
  OptionalTensorList,
  ScalarList,
  IntList,
  FloatList,
  BoolList,
};

struct Argument {
  const char* name;
  ArgumentType type;
  bool is_optional = false;
  bool is_keyword_only = false;
  bool has_default = false;
  bool takes_number = false;  // A Tensor for which Python may pass a number.
  uint8_t list_size = 0;      // For int[2] and the like, which a single int also fills.
  Value default_value;
};

enum class ReturnType : uint8_t { None, Tensor, Tuple, TensorList, Number, DType };

/// How an operator relates to the table entry that it comes from. All three start with the same arguments.
enum class Variant : uint8_t { Functional, InPlace, Out };

/// Where Python finds an operator, besides torch.ops.
enum Exposure : uint8_t { kInTorch = 1, kAsMethod = 2, kInNn = 4, kInLinalg = 8, kInSpecial = 16, kInFft = 32 };

struct Operator;
struct Derivative;   // dispatch/derivative.h
struct Elementwise;  // ops/elementwise.h
struct Structured;   // ops/structured.h

using Kernel = void (*)(const Operator& op, const Value* arguments, Results& results);

/// One overload of an operator. The generator makes these from the table; everything else only reads them.
struct Operator {
  // Sets of arguments have one bit for each position.
  uint32_t tensor_arguments = 0;
  uint32_t versioned_arguments = 0;  // Those that the schema marks as written.
  uint32_t written_arguments = 0;    // Those that really are, such as running statistics too.
  KeySet layers = 0;                 // Those that have something to do for this operator; none for a composite.
  KeySet required_layers = 0;        // Those that run whatever the arguments are.
  int8_t device_argument = -1;       // In a factory.
  Variant variant = Variant::Functional;
  ReturnType return_type = ReturnType::None;
  uint8_t return_count = 0;
  bool is_view = false;  // The results share the first argument's storage.
  bool returns_written = false;
  uint8_t exposure = 0;
  Kernel kernel = nullptr;       // The CPU's, or a composite's or a primitive's. The CUDA back end has its own table.
  Kernel meta_kernel = nullptr;  // Null if `kernel` serves every device, or the results depend on values.

  const char* name;      // add_
  const char* overload;  // Tensor
  const char* schema;
  Span<Argument> arguments;
  const char* return_names = nullptr;  // "values indices"
  /// What an in-place or out variant was derived from, or what an alias stands for.
  const Operator* origin = nullptr;
  const Structured* structured = nullptr;
  const Elementwise* elementwise = nullptr;
  const Derivative* derivative = nullptr;
  const char* python_kernel = nullptr;  // "module.function", within the package.

  /// A composite or an alias: layers see its parts instead.
  bool is_composite() const { return layers == 0; }
  /// The arguments that an out variant adds come last.
  int64_t first_out_argument() const { return arguments.size() - return_count; }
};

/// Every operator, in the order of the table.
Span<Span<const Operator*>> operator_families();
/// Null if there is none. The default overload is "".
const Operator* find_operator(std::string_view name, std::string_view overload);

/// Calls `body(position)` for each member of a set of arguments.
template <class Body>
void for_each_argument(uint32_t set, const Body& body) {
  for (; set != 0; set &= set - 1) body(__builtin_ctz(set));
}

}  // namespace rush
