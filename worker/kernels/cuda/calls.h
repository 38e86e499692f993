// The arguments of each of our CUDA kernels. Pointers are to device memory, and arrays are dense.
#pragma once

#include <cstdint>
#include <variant>

#include "worker/kernels/shapes.h"

namespace canvass::cuda {

// An array of f32 or of bf16.
struct Numbers {
  void* data = nullptr;
  bool bf16 = false;
};

// Adds `update` (if any) to `x` in place, and writes the RMSNorm of each row to `out`, which may be
// `x`. Row r takes row r % weight_rows of `weight`.
struct AddNormCall {
  float* x;
  const float* update;
  const float* weight;
  Numbers out;
  int rows, width, weight_rows;
  float epsilon;
};

// RMSNorm of each head (if there is a `weight`), then RoPE on its first 2 * pairs numbers. With a
// `page_of_row`, each row that has a page is also written to that page of `pool`.
struct NormRopeCall {
  const float* x;  // [rows, heads, dim]
  const float* weight;
  const float* cos;  // [rows, pairs]
  const float* sin;
  const int64_t* page_of_row;  // Negative for none.
  Numbers out, pool;
  int rows, heads, dim, pairs;
  float epsilon;
};

// out = activation(gate) * up, or without `up` the activation alone.
struct GateCall {
  const float* gate;
  const float* up;
  Numbers out;
  int64_t count;
  Activation activation;
};

// As Kernels::Convolve().
struct ConvolveCall {
  const float* earlier;
  const float* x;
  const int64_t* sources;
  const float* weight;
  float* out;
  int rows, earlier_rows, width, taps;
};

// out[i] is the product of row rows[i] of `normed` and row labels[i] of `head`.
struct LabelHeadCall {
  const float* normed;
  Numbers head;
  const int64_t* rows;
  const int64_t* labels;
  float* out;
  int count, width;
};

// Lays keys and values end to end. Rows are `words` 16-bit words long.
struct GatherCall {
  struct Arrays {
    const void* fresh;
    const void* pool;
    void* out;
  };

  Arrays keys, values;
  const int32_t* sources;  // A row of `fresh`, or ~page.
  int count, words;
};

// Variable-length attention, for what libtorch's flash attention does not take. Sequence s has the
// queries from query_starts[s] up to the next start, and key_counts[s] keys from key_starts[s]. If
// causal, its last query stands at its last key, and a positive `window` is the most a query sees.
struct AttendCall {
  static constexpr int kMaxDim = 512;

  Numbers queries, keys, values;  // [queries, heads, dim] and [keys, kv heads, dim]
  const int32_t* query_starts;
  const int32_t* key_starts;
  const int32_t* key_counts;
  Numbers out;         // As the queries.
  float* log_weights;  // [heads, queries]: the log-sum-exp of the scores; infinite for no keys.
  int num_queries, sequences, heads, kv_heads, dim, window;
  bool causal;
  float scale;
};

// Joins the results of attention over disjoint sets of keys, each shaped as AttendCall leaves it.
struct MergeCall {
  static constexpr int kMaxParts = 3;
  struct Part {
    Numbers out;
    const float* log_weights;
  };

  Part parts[kMaxParts];
  Numbers out;
  int num_parts, num_queries, heads, dim;
};

// A run of rows for the delta rule, and what becomes of its state. A place is a slot of the
// snapshots, or ~index of a stash, which lasts only for the call.
struct DeltaStep {
  static constexpr int32_t kNowhere = INT32_MAX;   // As a start, a state of zeros.
  static constexpr int32_t kLast = INT32_MAX - 1;  // The end of the step before.

  int32_t first_row, num_rows;
  int32_t start;
  int32_t save, stash;  // Places for its end.
};

// As Kernels::DeltaRule(). Snapshots and stashes are [places, value heads, key_dim, value_dim].
struct DeltaCall {
  static constexpr int kMaxKeyDim = 128;

  const float* qkv;
  const float* log_decay;
  const float* beta;
  const DeltaStep* steps;
  float* snapshots;
  float* stashes;
  float* out;
  int num_steps, key_heads, value_heads, key_dim, value_dim;
};

// Multiplies the rows from ends[g - 1] up to ends[g] by the transpose of matrix g.
struct GroupedProductCall {
  Numbers x;        // [rows, inputs]
  Numbers weights;  // [groups, outputs, inputs]
  const int32_t* ends;
  float* out;
  int groups, outputs, inputs;
};

using Call = std::variant<AddNormCall, NormRopeCall, GateCall, ConvolveCall, LabelHeadCall,
                          GatherCall, AttendCall, MergeCall, DeltaCall, GroupedProductCall>;

}  // namespace canvass::cuda
