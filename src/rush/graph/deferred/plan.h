#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rush/graph/deferred/passes.h"
#include "rush/graph/deferred/recording.h"
#include "rush/ops/gpu_executor.h"

namespace rush::deferred {

/// One step, ready to run on whatever its buffers' stand-ins point at.
class Action {
 public:
  virtual ~Action() = default;
  virtual void run(const Recording& recording) = 0;
};

/// `stand_ins` has a storage for each buffer that the step uses.
std::unique_ptr<Action> make_action(const Program& program, const Step& step, const std::vector<Storage>& stand_ins);

/// An optimised program, which runs any recording with the same words, one at a time.
class Plan {
 public:
  explicit Plan(Program program);

  /// It frees the memory of each input that nothing else refers to.
  void run(const Recording& recording);

  /// One line for each step, and one for the memory.
  std::string description;

 private:
  struct Placement {
    Storage stand_in;
    int home;
    int64_t offset;  // In the arena, if there is no home.
  };
  struct Stage {
    std::vector<Placement> placements;
    std::unique_ptr<Action> action;
    std::vector<int> spent_slots;
  };

  static void place(const Stage& stage, const Recording& recording, char* temporaries);
  static void release(const Stage& stage, const Recording& recording);
  /// Gives every buffer its memory first, since a graph is only known by all its addresses.
  void replay(const Recording& recording, char* temporaries);

  std::vector<Stage> stages_;
  std::unique_ptr<Replayer> replayer_;  // On a GPU, if the kernels are many and short.
  Device device_;
  int64_t arena_bytes_;
};

}  // namespace rush::deferred
