#pragma once

#include "rush/cuda/device/rows.h"

namespace rush::cuda {

/// How the product of a query and a key becomes a score. Queries are numbered through [batch, head, query].
struct Scoring {
  Indexer<3, 3> queries;  // A query's row of the mask, its logsumexp and its position, from the first position.
  int64_t first_position;
  FloatArray mask;
  int64_t mask_stride;  // Between keys.
  void* logsumexp;      // Null in the backward pass.
  double scale;
  bool is_causal;
};

/// For the rows of a matrix of products that cuBLASLt has made.
struct WeightArguments {
  Rows rows;
  Scoring scoring;
  const void* products;
  void* weights;
  // In the backward pass.
  const void* weight_gradients;
  void* product_gradients;
};

/// For a few queries, each of which has a block to itself. Every tensor's last dimension is packed.
struct DecodeArguments {
  struct Heads {
    void* data;
    int64_t batch_stride;
    int64_t head_stride;
    int64_t row_stride;
    int64_t width;
  };

  Scoring scoring;
  Heads query, key, value, output;
  Divisor queries;
  Divisor heads;
  Divisor group;  // The heads that share their keys.
  int64_t keys;
  int32_t lanes;  // Enough for a quad each of the wider of a key and a value.
  bool takes_quads;
};

}  // namespace rush::cuda
