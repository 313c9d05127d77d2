#pragma once

#include <type_traits>
#include <utility>

namespace rush {

template <class Signature>
class FunctionRef;

/// A borrowed callable. It lets a driver be compiled once instead of once for each lambda.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires(!std::is_same_v<F, FunctionRef>)
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* erased, Args... arguments) -> Result {
          return (*static_cast<const F*>(erased))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const { return invoke_(callable_, std::forward<Args>(arguments)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace rush
