#pragma once

// The process's cache of weights that are laid out for the kernels. An entry holds no storage: it is stale once any of
// its sources is written, and goes when any is destroyed.

#include <memory>
#include <vector>

#include "rush/core/function_ref.h"
#include "rush/core/storage.h"

namespace rush::deferred {

struct PackedWeight {
  std::shared_ptr<const void> packed;  // Null if the weight is better used as it is.
  int64_t nbytes = 0;
};

/// `recipe` is all that decides the result besides the sources' contents. Unless it `is_required`, a weight is not
/// packed while it changes between uses, or when the cache is full.
PackedWeight find_packed_weight(const std::vector<StorageImpl*>& sources, const std::vector<int64_t>& recipe,
                                bool is_required, FunctionRef<PackedWeight()> pack);

int64_t packed_weight_bytes();
void clear_packed_weights();

}  // namespace rush::deferred
