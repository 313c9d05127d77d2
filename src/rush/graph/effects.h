#pragma once

#include <unordered_map>
#include <vector>

#include "rush/graph/schema.h"

namespace rush::ir {

/// What one node does besides giving its outputs. Its blocks are left out.
struct Effects {
  bool is_pure() const { return written_inputs == 0 && !is_random && !is_seen && !uses_modes && !is_opaque; }

  // Sets of inputs have one bit for each of the first 31, and the last bit for all the rest.
  uint32_t written_inputs = 0;
  uint32_t shared_inputs = 0;  // Those whose memory the outputs may be, or hold.
  bool is_random = false;
  bool is_seen = false;     // It prints, warns or raises.
  bool uses_modes = false;  // It reads or changes the thread's modes, or gradients.
  bool is_opaque = false;   // It runs other code, which may write whatever it can reach.
};

Effects effects_of(const Node& node);

/// Sorts a graph's values into groups such that values of different groups never share memory. A container is in the
/// group of its items. All that comes from outside, or that other code gets to see, is in one group.
class AliasAnalysis {
 public:
  explicit AliasAnalysis(const Graph& graph);

  /// Something in the graph may change it. A value that is newer than the analysis is assumed to be changed.
  bool may_be_written(const Value& value) const;
  /// It may outlive the call, and so be changed later.
  bool may_escape(const Value& value) const;
  /// Records that `heir`, which may be new, takes over the uses of `value`.
  void merge(const Value& value, const Value& heir);
  /// may_be_written() for a tensor, a list or a dict that is among the graph's constants.
  bool may_be_written(const Datum& constant) const;

 private:
  struct Group {
    int64_t parent;
    bool is_written = false;
    bool escapes = false;
  };
  static constexpr int64_t kOutside = 0;

  int64_t root(int64_t group) const;
  static int64_t group_of(const Value& value);
  void join(int64_t a, int64_t b);
  void join(const Value& a, const Value& b);
  void visit(const Node& node);
  void visit_constant(const Value& value);

  mutable std::vector<Group> groups_;                   // After the outside's, one for each value.
  std::unordered_map<const void*, int64_t> by_memory_;  // Constants' storages and containers.
};

}  // namespace rush::ir
