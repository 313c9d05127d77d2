#pragma once

#include <string>

#include "rush/core/small_vector.h"
#include "rush/core/span.h"

namespace rush::cuda {

/// One kernel as NVRTC takes it.
struct Program {
  std::string source;  // It follows the prelude, and may include the embedded headers.
  std::string name;    // Such as "rush::cuda::sum_rows<float, 4>".
};

struct Binary {
  std::string symbol;
  std::string image;  // Machine code, or PTX for a GPU that is newer than NVRTC.
};

/// For an architecture such as 90. The result is kept on disk, under a hash of all that it depends on, and a damaged
/// entry counts as none. `ignores_cache` replaces the entry.
Binary compile(const Program& program, int architecture, bool ignores_cache = false);

/// Compiles several kernels of one source, and keeps nothing. It needs no driver. Returns NVRTC's warnings.
std::string check_compiles(const std::string& source, Span<std::string> names, int architecture, bool is_optimized);

/// Source text that was made at run time, as the `file` of a KernelName. Equal texts give the same address.
const char* generated_file(const std::string& text);

}  // namespace rush::cuda
