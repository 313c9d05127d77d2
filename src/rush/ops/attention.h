#pragma once

#include <optional>

#include "rush/core/tensor.h"

namespace rush {

/// What the scores are multiplied by.
double attention_scale(const Tensor& query, std::optional<double> scale);

}  // namespace rush
