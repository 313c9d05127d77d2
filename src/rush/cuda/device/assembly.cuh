#pragma once

#include "rush/cuda/device/arrays.h"
#include "rush/cuda/device/assembly.h"

namespace rush::cuda {

__global__ void join_pieces(const __grid_constant__ JoinArguments arguments) {
  const JoinArguments::Piece& piece = arguments.pieces[blockIdx.y];
  for (int64_t i = grid_index(); i < arguments.rows * piece.words.value; i += grid_size()) {
    const int64_t row = piece.words.divide(i);
    const int64_t byte = (i - row * piece.words.value) * piece.word_bytes;
    copy_word(piece.target + row * arguments.target_row_bytes + byte, piece.source + row * piece.row_bytes + byte,
              piece.word_bytes);
  }
}

template <class Word>
__global__ void keep_band(const __grid_constant__ BandArguments arguments) {
  for (int64_t i = grid_index(); i < arguments.count; i += grid_size()) {
    const int64_t element = arguments.words_per_element.divide(i);
    const int64_t line = arguments.columns.divide(element);
    const int64_t row = line - arguments.rows.divide(line) * arguments.rows.value;
    const int64_t diagonal = element - line * arguments.columns.value - row;
    const bool is_kept = diagonal >= arguments.lowest && diagonal <= arguments.highest;
    reinterpret_cast<Word*>(arguments.target)[i] = is_kept ? reinterpret_cast<const Word*>(arguments.source)[i] : 0;
  }
}

}  // namespace rush::cuda
