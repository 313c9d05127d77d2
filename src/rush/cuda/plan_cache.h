#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "rush/core/small_vector.h"

namespace rush::cuda {

/// The numbers that decide which plan a library makes for a problem.
using PlanKey = SmallVector<int64_t, 96>;

/// It starts afresh when it is full, which only a program whose shapes never repeat brings about.
template <class Plan>
class PlanCache {
 public:
  /// The result lasts until the next call.
  template <class Make>
  Plan& find(const PlanKey& key, const Make& make) {
    const std::string_view bytes(reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t));
    if (const auto found = plans_.find(bytes); found != plans_.end()) return found->second;
    if (plans_.size() == kCapacity) plans_.clear();
    return plans_.emplace(bytes, make()).first->second;
  }

 private:
  static constexpr size_t kCapacity = 10000;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, Plan, Hash, std::equal_to<>> plans_;
};

}  // namespace rush::cuda
