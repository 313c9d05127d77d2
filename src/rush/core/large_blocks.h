#pragma once

#include <cstddef>

namespace rush {

/// The part of allocate() that serves blocks of several pages. Null if the system has no more memory.
void* allocate_large(size_t nbytes);
void deallocate_large(void* block, size_t nbytes) noexcept;

}  // namespace rush
