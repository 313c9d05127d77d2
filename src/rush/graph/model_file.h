#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rush/graph/datum.h"

// Saved models. docs/model-format.md describes the bytes.

namespace rush::ir {

inline constexpr uint64_t kModelFormatVersion = 1;

struct ExtraFile {
  std::string name;
  std::string contents;
};

struct SavedModel {
  Datum root;  // An Object or a Function.
  std::vector<ExtraFile> extra_files;
};

struct LoadOptions {
  /// Where every tensor goes. Without it, each goes where it was when it was saved.
  std::optional<Device> device;
  /// The weights are pages of the file, which processes share. The file must not be overwritten in place meanwhile.
  bool maps_weights = false;
};

/// Hands the file to `write`, in order and in pieces. Whatever cannot be saved is refused before the first piece.
void write_model(const SavedModel& model, FunctionRef<void(std::string_view bytes)> write);

/// Both check every byte, and verify every graph.
SavedModel load_model(const std::string& path, const LoadOptions& options = {});
SavedModel parse_model(std::string_view bytes, const LoadOptions& options = {});

}  // namespace rush::ir
