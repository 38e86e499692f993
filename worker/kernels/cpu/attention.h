// Tiled attention with a running softmax.
#pragma once

#include "worker/kernels/cpu/attention_tiles.h"
#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

// The shapes are those of TreeAttention::Inputs.
struct AttentionArrays {
  Numbers queries, keys, values, key_pool, value_pool, out;
  int64_t heads, kv_heads, dim;
  float scale;
  // kF32, kBf16 or kInt16. The last two need bf16 arrays, and round the softmax too.
  Arithmetic arithmetic;
};

// Computes the tile's queries in the heads that share `kv_head`. Meanwhile it fetches what the
// `next` tile will start on, unless that is null.
void AttendTile(const AttentionArrays& arrays, const AttentionTile& tile, int64_t kv_head,
                const AttentionTile* next);

}  // namespace canvass::cpu
