#pragma once

#include <cstdint>

#include "rush/cuda/device/indexer.h"

namespace rush::cuda {

/// Copies matrices into columns of a wider one. The grid's second dimension picks the piece.
struct JoinArguments {
  static constexpr int kMostPieces = 32;

  struct Piece {
    const char* source;
    char* target;
    int64_t row_bytes;  // From one row of the source to the next.
    Divisor words;      // In a row.
    int32_t word_bytes;
  };

  int64_t rows;
  int64_t target_row_bytes;
  Piece pieces[kMostPieces];
};

/// Keeps the elements of packed matrices whose column less their row is in [lowest, highest], and zeroes the others.
struct BandArguments {
  const char* source;
  char* target;
  int64_t count;  // Of words.
  Divisor words_per_element;
  Divisor columns;
  Divisor rows;
  int64_t lowest;
  int64_t highest;
};

}  // namespace rush::cuda
