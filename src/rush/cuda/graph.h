#pragma once

#include <vector>

#include "rush/core/generator.h"
#include "rush/cuda/allocator.h"

struct CUgraphExec_st;

namespace rush::cuda {

/// Work that is recorded once, with its addresses, and then replayed with one call to the driver. One graph at a time
/// can be captured in a process.
class Graph {
 public:
  Graph() = default;
  ~Graph() { reset(); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Lets the graph's kernels draw from a generator besides the device's own. It must outlive the graph.
  void add_generator(Generator& generator);
  /// Records the work of the current stream, which is not the default one. Graphs that share a pool must be replayed
  /// in the order of their capture, and 0 asks for a new pool.
  void begin_capture(PoolId pool = 0);
  void end_capture();
  /// On the current stream of the graph's device. Random kernels draw new numbers each time.
  void replay();
  void reset() noexcept;

  PoolId pool() const { return pool_; }
  static bool is_any_being_captured();

 private:
  friend struct Philox draw_philox(Generator* generator, uint64_t steps);

  struct Draws {
    Generator* generator;
    uint64_t steps = 0;
  };

  /// Returns the driver's result.
  int stop_capture() noexcept;

  int device_ = 0;
  Stream stream_ = nullptr;
  PoolId pool_ = 0;
  CUgraphExec_st* executable_ = nullptr;
  std::vector<Draws> draws_;
  Storage generator_states_;  // Two words for each of draws_.
};

}  // namespace rush::cuda
