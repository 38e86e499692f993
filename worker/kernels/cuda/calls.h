// The arguments of each of our CUDA kernels. Pointers are to device memory, and arrays are dense
// unless they have a stride.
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

// Rows that lie `stride` numbers apart.
struct Strided {
  Numbers numbers;
  int64_t stride = 0;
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

// For queries, keys and values at once: RMSNorm of each head (if there is a `weight`), then RoPE on
// its first 2 * pairs numbers. With a `page_of_row`, each row that has a page is also written to
// that page of `pool`.
struct NormRopeCall {
  static constexpr int kMaxParts = 3;
  struct Part {
    Strided x;  // [rows, heads * dim]
    const float* weight;
    const float* cos;  // [rows, pairs]
    const float* sin;
    const int64_t* page_of_row;  // Negative for none.
    Numbers out, pool;
    int rows, heads, pairs;
  };

  Part parts[kMaxParts];
  int dim;
  float epsilon;
};

// out = activation(gate) * up, or without `up` the activation alone.
struct GateCall {
  Strided gate, up;
  Numbers out;
  int rows, width;
  Activation activation;
};

// out = activation(gate) * RMSNorm(x), where each head is normed alone.
struct GatedNormCall {
  Strided gate;
  const float* x;       // [rows, heads, dim]
  const float* weight;  // [dim]
  Numbers out;
  int rows, heads, dim;
  float epsilon;
  Activation activation;
};

// As Kernels::Convolve(), with the tables of a Lookback.
struct ConvolveCall {
  // What the delta rule needs beyond that. The queries and keys are made unit vectors, and the
  // queries are then divided by the root of `key_dim`.
  struct Delta {
    Strided beta, step;
    const float* rate;
    const float* step_bias;
    float* gates;  // [rows, 2, value heads]: the decays, and then the betas.
    int key_heads, key_dim, value_heads;
  };

  Strided x;
  float* pool;
  const int64_t* sources;
  const int64_t* saves;
  const float* weight;
  float* out;
  int rows, width, taps, num_saves;
  Delta delta;  // All zero for a plain convolution.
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

// Lays rows end to end, for several arrays at once.
struct GatherCall {
  static constexpr int kMaxArrays = 3;
  static constexpr int32_t kEnd = INT32_MAX;  // This source and all after it are padding.
  struct Array {
    const void* fresh;
    const void* pool;
    void* out;
    const int32_t* sources;  // A row of `fresh`, or ~page.
    int count;
    int words;  // A row is this many 16-bit words long.
  };

  Array arrays[kMaxArrays];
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

// Joins the results of attention over disjoint sets of keys, each shaped as AttendCall leaves it,
// and multiplies them by the sigmoid of `gate`, if there is one.
struct MergeCall {
  static constexpr int kMaxParts = 3;
  struct Part {
    Numbers out;
    const float* log_weights;
    const int32_t* places;  // If not null, where each query is in this part; negative for nowhere.
  };

  Part parts[kMaxParts];
  Strided gate;
  Numbers out;
  int num_parts, num_queries, heads, dim;
};

// A place holds a state of the delta rule. It is a slot of the snapshots, or ~index of a stash,
// which lasts only for the layer.
inline constexpr int32_t kNowhere = INT32_MAX;  // As a start, a state of zeros.

// Consecutive rows. A step that only retraces another walk's rows writes nothing.
struct DeltaStep {
  int32_t first_row, num_rows;
  int32_t writes;
  int32_t save;  // A place for the state at its end.
};

// Steps down one path of the tree.
struct DeltaWalk {
  int32_t first_step, num_steps;
  int32_t start;  // A place that no walk of the same call writes.
};

// Runs walks side by side, on what a ConvolveCall has prepared. Snapshots and stashes are
// [places, value heads, key_dim, value_dim].
struct DeltaCall {
  static constexpr int kMaxKeyDim = 128;

  const float* qkv;
  const float* gates;
  const DeltaWalk* walks;
  const DeltaStep* steps;
  float* snapshots;
  float* stashes;
  float* out;
  int num_walks, key_heads, value_heads, key_dim, value_dim;
};

// Chooses each row's experts, the best first, and their shares of its result.
struct RouteCall {
  const float* scores;  // [rows, experts]
  const float* scales;  // [experts], or null.
  int32_t* choices;     // [rows, chosen]
  float* shares;        // [rows, chosen]
  int rows, experts, chosen;
  bool renormalize;
};

// Gives each choice a place, so that those of one expert are together.
struct GroupChoicesCall {
  const int32_t* choices;
  int32_t* place_of_choice;
  int32_t* row_of_place;
  int32_t* ends;  // [experts]: the place after each one's last.
  int rows, experts, chosen;
};

// Multiplies the rows from ends[g - 1] up to ends[g] by the transpose of matrix g.
struct GroupedProductCall {
  Numbers x;        // [rows, inputs]
  Numbers weights;  // [groups, outputs, inputs]
  const int32_t* ends;
  Numbers out;
  int groups, outputs, inputs;
};

// Adds up each row's experts by their shares, in the order in which it chose them.
struct CombineCall {
  Numbers outputs;  // [places, width]
  const int32_t* place_of_choice;
  const float* shares;
  float* out;
  int rows, chosen, width;
};

using Call = std::variant<AddNormCall, NormRopeCall, GateCall, GatedNormCall, ConvolveCall,
                          LabelHeadCall, GatherCall, AttendCall, MergeCall, DeltaCall, RouteCall,
                          GroupChoicesCall, GroupedProductCall, CombineCall>;

// The library's product of `x` and the transpose of `weight`, which have one type. Sums are f32.
struct ProductCall {
  Numbers x;       // [rows, inputs]
  Numbers weight;  // [outputs, inputs]
  Numbers out;
  int rows, outputs, inputs;
};

}  // namespace canvass::cuda
