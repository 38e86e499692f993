// Multiplies some rows by one panel of a packed matrix: its weights for PanelColumns() outputs.
#pragma once

#include <cstdint>

#include "worker/kernels/cpu/instructions.h"
#include "worker/kernels/cpu/rows.h"

namespace canvass::cpu {

inline constexpr int64_t kMaxPanelColumns = 64;
int64_t PanelColumns();
// The most weights in one product, so that they stay in the second-level cache.
inline constexpr int64_t kMaxPartWords = 32768;

// How sums become results: (sum + offset) * scale * row scale + bias. Only integer sums have the
// first three, and `bias` may be null.
struct PanelResults {
  const int32_t* offsets;
  const float* scales;
  const float* row_scales;
  const float* bias;
  float* out;
  int64_t stride;
  bool add;  // Whether the results are added to what `out` holds.
  // The rows that the results end in: `out`, or where the caller will put them. They are fetched
  // during the product, since stores that miss the cache would hold up its loads.
  Numbers destination;
  int64_t destination_stride;
};

struct PanelProduct {
  Arithmetic arithmetic;
  const Word* x;
  int64_t stride;  // Between the rows of `x`.
  int64_t rows;
  const Word* weights;  // [depth, columns]
  int64_t depth;
  const Word* upcoming;         // The weights that the thread will need next, to fetch meanwhile.
  float* sums;                  // [rows, columns], for a product that is taken in parts.
  bool resume;                  // Whether to start from `sums`.
  const PanelResults* results;  // If null, the sums are left in `sums`.
};

void MultiplyPanel(const PanelProduct& product);

// Leaves the whole product in `sums`, through oneDNN, for kBf16 and kInt8 on AVX-512. Rows are
// taken kAmxRows at a time, and `sums` must have room for that.
inline constexpr int64_t kAmxRows = 64;
void SumPanelWithAmx(const PanelProduct& product);

}  // namespace canvass::cpu
