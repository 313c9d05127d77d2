#include "rush/graph/deferred/known_operators.h"

#include <algorithm>

namespace rush::deferred {
namespace {

template <class T, size_t N>
std::optional<T> look_up(const std::pair<const Operator*, T> (&table)[N], const Operator& op) {
  const auto* found = std::ranges::find(table, &op, &std::pair<const Operator*, T>::first);
  return found != std::end(table) ? std::optional(found->second) : std::nullopt;
}

}  // namespace

const KnownOperators& known_operators() {
  static const KnownOperators known{find_operator("convolution", ""), find_operator("native_batch_norm", "")};
  return known;
}

std::optional<Factors> factors_of(const Operator& op) {
  static const std::pair<const Operator*, Factors> table[] = {
      {find_operator("_linear", ""), {0, 1, 2, true}},
      {find_operator("addmm", ""), {1, 2, 0}},
      {find_operator("mm", ""), {0, 1}},
      {find_operator("_matmul", ""), {0, 1}},
  };
  return look_up(table, op);
}

std::optional<FusedReduction::Kind> reduction_kind_of(const Operator& op) {
  using Kind = FusedReduction::Kind;
  static const std::pair<const Operator*, Kind> table[] = {
      {find_operator("sum", "dim_IntList"), Kind::Sum},
      {find_operator("mean", "dim"), Kind::Mean},
      {find_operator("amax", ""), Kind::Max},
      {find_operator("amin", ""), Kind::Min},
  };
  return look_up(table, op);
}

bool takes_channels_last(const Operator& op) {
  static const Operator* const table[] = {
      find_operator("_max_pool", ""), find_operator("_avg_pool", ""), find_operator("_resample", ""),
      find_operator("cat", ""),       find_operator("mean", "dim"),   find_operator("native_group_norm", ""),
      known_operators().batch_norm,
  };
  return std::ranges::find(table, &op) != std::end(table);
}

}  // namespace rush::deferred
