#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "rush/graph/ir.h"

namespace rush::ir {

struct Program;

/// A graph that can be called. Any number of threads may call it at once, as long as none edits the graph meanwhile.
class Function final : public Boxed {
 public:
  struct Argument {
    std::string name;
    Datum value;
  };

  /// The parameters are the graph's inputs, and go by their base names.
  Function(std::string name, std::shared_ptr<Graph> graph, std::vector<Argument> defaults = {});
  ~Function() override;

  const std::string& name() const { return name_; }
  const std::shared_ptr<Graph>& graph() const { return graph_; }
  Span<Argument> defaults() const { return defaults_; }

  /// A call from outside any graph: checks the arguments against the parameters, adds the defaults, and runs
  /// with deferred execution, which fuses the kernels and plans their memory.
  /// The result is None if the graph has no outputs, and a tuple if it has several.
  Datum call(Data arguments, Span<Argument> keywords = {}) const;

  /// The graph as it is now, verified and lowered.
  std::shared_ptr<const Program> program() const;

 private:
  std::string name_;
  std::shared_ptr<Graph> graph_;
  std::vector<Argument> defaults_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Program> program_;
};

}  // namespace rush::ir
