#pragma once

#include <cstdint>
#include <string_view>

namespace rush::ir {

/// XXH64 with seed 0.
uint64_t checksum(std::string_view bytes);

}  // namespace rush::ir
