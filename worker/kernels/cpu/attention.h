// Tiled attention with a running softmax.
#pragma once

#include "worker/kernels/cpu/attention_tiles.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// The shapes are those of TreeAttention::Inputs.
struct AttentionArrays {
  Numbers queries, keys, values, key_pool, value_pool, out;
  int64_t heads, kv_heads, dim;
  float scale;
};

// Computes the tile's queries in the heads that share `kv_head`.
void AttendTile(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head);

}  // namespace canvass::cpu
