#pragma once

// softmax(scale * query @ key^T + mask) @ value, block by block, so that the scores are never all in memory.

#include <cstdint>

#include "rush/cpu/gemm.h"
#include "rush/cpu/isa.h"

namespace rush::cpu {

/// A matrix for each head of each batch, at any alignment. Strides count elements.
struct Heads {
  char* data = nullptr;
  DType dtype = DType::Float32;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  /// One head's matrix, from an element onwards.
  template <class Matrix = InputMatrix>
  Matrix at(int64_t batch, int64_t head, int64_t row, int64_t column = 0) const {
    const int64_t offset = batch * batch_stride + head * head_stride + row * row_stride + column * column_stride;
    return {data + offset * itemsize(dtype), row_stride, column_stride};
  }
};

/// No size may be zero. Queries that can see no key give zeros.
struct Attention {
  int64_t batches;
  int64_t heads;
  int64_t group;  // How many consecutive heads of the query share one of the key and value.
  int64_t queries;
  int64_t keys;
  int64_t width;  // Of a query and a key.
  int64_t value_width;
  double scale;
  bool is_causal;  // Query i sees keys 0 to i.
  Heads query;
  Heads key;
  Heads value;
  Heads mask;  // Optional. Its compute type is the query's.
  Heads output;
  Heads logsumexp;  // One column, in the compute type.
};

struct AttentionGradients {
  Heads output;  // Given; the others are written.
  Heads query;
  Heads key;
  Heads value;
};

// The bits of the results do not depend on the number of threads.
RUSH_DECLARE_PER_ISA(void attend(const Attention& attention);
                     void attend_backward(const Attention& attention, const AttentionGradients& gradients);)

}  // namespace rush::cpu
