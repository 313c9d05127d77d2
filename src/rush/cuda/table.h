#pragma once

#include "rush/dispatch/operator.h"

// What the generator makes for the back end.

namespace rush::cuda {

/// A table entry's `cuda` key. It has one of the two functions, as its Structured does.
struct KernelEntry {
  const char* name;
  const char* overload;
  void (*fill)(const Value* arguments, const Tensor* outputs) = nullptr;
  Kernel function = nullptr;
  bool widens = false;
};

extern const Span<KernelEntry> kKernelEntries;

/// A header that device code can include.
struct SourceFile {
  const char* path;
  const char* text;
};

extern const Span<SourceFile> kSourceFiles;

}  // namespace rush::cuda
