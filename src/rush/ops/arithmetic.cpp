#include "rush/ops/arithmetic.h"

#include "rush/dispatch/call.h"

namespace rush {
namespace {

/// An element-wise operator, which takes a number wherever it takes a tensor.
class ElementwiseOperator {
 public:
  ElementwiseOperator(const char* name, const char* overload) : op_(find_operator(name, overload)) {
    check(op_ != nullptr, "the table has no operator {}.{}", name, overload);
  }

  Tensor operator()(Value a, Value b = {}) const { return call_for_tensor(*op_, {a, b, kAlpha}); }

 private:
  static constexpr Scalar kAlpha = 1;  // Of add and sub. The others have no third argument, and ignore it.
  const Operator* op_;
};

}  // namespace

#define RUSH_DEFINE_OPERATOR(symbol, name)                                                \
  static Tensor apply_##name(Value a, Value b) {                                          \
    static const ElementwiseOperator op(#name, "Tensor");                                 \
    return op(a, b);                                                                      \
  }                                                                                       \
  Tensor operator symbol(const Tensor& a, const Tensor& b) { return apply_##name(a, b); } \
  Tensor operator symbol(const Tensor& a, const Scalar& b) { return apply_##name(a, b); } \
  Tensor operator symbol(const Scalar& a, const Tensor& b) { return apply_##name(a, b); }
RUSH_DEFINE_OPERATOR(+, add)
RUSH_DEFINE_OPERATOR(-, sub)
RUSH_DEFINE_OPERATOR(*, mul)
RUSH_DEFINE_OPERATOR(/, div)
RUSH_DEFINE_OPERATOR(==, eq)
RUSH_DEFINE_OPERATOR(!=, ne)
RUSH_DEFINE_OPERATOR(<, lt)
RUSH_DEFINE_OPERATOR(<=, le)
RUSH_DEFINE_OPERATOR(>, gt)
RUSH_DEFINE_OPERATOR(>=, ge)
RUSH_DEFINE_OPERATOR(&, bitwise_and)
RUSH_DEFINE_OPERATOR(|, bitwise_or)

Tensor operator-(const Tensor& a) {
  static const ElementwiseOperator op("neg", "");
  return op(a);
}

Tensor operator~(const Tensor& a) {
  static const ElementwiseOperator op("bitwise_not", "");
  return op(a);
}

}  // namespace rush
