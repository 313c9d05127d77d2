#pragma once

#include "rush/core/storage.h"

namespace rush {

/// A storage on some of another's bytes, which it keeps alive. Neither can be resized afterwards.
Storage slice_storage(Storage whole, int64_t start, int64_t nbytes);

/// True if the bytes can be reached through this storage alone, so that its accessors see all that happens to them.
/// A slice comes to be so once only slices hold the whole and none overlaps it, as with weights from a mapped file.
bool is_private(StorageImpl& storage);

}  // namespace rush
