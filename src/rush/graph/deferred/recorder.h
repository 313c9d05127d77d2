#pragma once

// The settings of deferred execution. See Note [Deferred execution].

#include <cstdint>
#include <string>

#include "rush/core/function_ref.h"

namespace rush::deferred {

/// An operator starts a recording only if it has this many elements: smaller ones cost less to run than to record.
/// Returns the previous number.
int64_t set_fewest_elements(int64_t count);

/// Calls `body`, and describes the plans that this thread ran meanwhile.
std::string describe_plans(FunctionRef<void()> body);

/// Frees all plans and packed weights.
void clear_caches();

}  // namespace rush::deferred
