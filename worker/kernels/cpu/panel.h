// Multiplies some rows by one panel of a packed matrix: its weights for PanelColumns() outputs.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "worker/kernels/cpu/instructions.h"

namespace canvass::cpu {

inline constexpr int64_t kMaxPanelColumns = 64;
int64_t PanelColumns();

// How sums become results: (sum + offset) * scale * row scale + bias. Only integer sums have the
// first three, and `bias` may be null.
struct PanelResults {
  using Then = absl::FunctionRef<void(int64_t first_row, int64_t end_row)>;

  const int32_t* offsets;
  const float* scales;
  const float* row_scales;
  const float* bias;
  float* out;
  int64_t stride;
  // If not null, called as rows are finished, so that its stores drain under the next rows'
  // products.
  const Then* then;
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
