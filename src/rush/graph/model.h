#pragma once

#include <string>
#include <string_view>

#include "rush/graph/model_file.h"

namespace rush {

using ir::Datum;
using ir::LoadOptions;

/// A model that torch.jit.save wrote, for inference. Copies share it. Any number of threads may call it at once, unless
/// it changes its own state, as a batch norm in training mode does. Every failure is thrown as a rush::Error.
///
///     const Model model = Model::load("net.pt");
///     const Tensor scores = model.forward(images).tensor();
class Model {
 public:
  static Model load(const std::string& path, const LoadOptions& options = {});
  static Model from_bytes(std::string_view bytes, const LoadOptions& options = {});

  /// An argument is a Tensor, a number, a string, or any other Datum. A saved function is called `forward` too.
  template <class... Args>
  Datum forward(const Args&... arguments) const {
    return call("forward", {Datum(arguments)...});
  }
  /// Runs a method without recording gradients. Arguments that are left out take their defaults.
  Datum call(std::string_view method, Span<Datum> arguments = {}) const;

  /// A parameter, a buffer or any other attribute, by a path such as "encoder.weight".
  Datum attribute(std::string_view path) const;
  /// One of the `_extra_files` that it was saved with.
  const std::string& extra_file(std::string_view name) const;

 private:
  explicit Model(ir::SavedModel saved) : saved_(std::move(saved)) {}

  ir::SavedModel saved_;
};

}  // namespace rush
