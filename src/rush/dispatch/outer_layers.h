#pragma once

#include "rush/core/keys.h"

namespace rush::keys {

// These layers come before all others and see composites too. Only a thread asks for them, never a tensor.
inline constexpr KeySet kTangents = 1U << 12;  // func.jvp
inline constexpr KeySet kBatching = 1U << 13;  // vmap
inline constexpr KeySet kProfiler = 1U << 14;
inline constexpr KeySet kAutocast = 1U << 15;
inline constexpr KeySet kOuterLayers = kTangents | kBatching | kProfiler | kAutocast;
static_assert(kTangents >= 1U << kCount);

}  // namespace rush::keys
