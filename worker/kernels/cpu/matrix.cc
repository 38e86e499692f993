#include "worker/kernels/cpu/matrix.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "worker/kernels/cpu/panel.h"
#include "worker/kernels/cpu/parallel.h"
#include "worker/kernels/cpu/quantize.h"

namespace canvass::cpu {
namespace {

constexpr int64_t kLineWords = 16;  // Rows are whole cache lines, which AMX needs too.

int64_t BytesPerWeight(Arithmetic arithmetic) {
  return IsInteger(arithmetic) ? 1 : arithmetic == Arithmetic::kF32 ? 4 : 2;
}

// Rounds the weights of one output into `row`, and stores its offset and scale.
void QuantizeOutput(const MatrixLayout& layout, Numbers weights, int64_t output, Word* row,
                    Word* packed) {
  auto* bytes = reinterpret_cast<int8_t*>(row);
  const float unit = QuantizeWeights(layout.arithmetic, weights, layout.inputs, bytes);
  Word* offset = packed + layout.weight_words() + output;
  *offset = -InputRange(layout.arithmetic) * std::accumulate(bytes, bytes + layout.inputs, 0);
  offset[layout.padded_outputs()] =
      std::bit_cast<Word>(unit / static_cast<float>(RotatedBlock(layout.inputs)));
}

}  // namespace

MatrixLayout::MatrixLayout(Arithmetic arithmetic, int64_t outputs, int64_t inputs)
    : arithmetic(arithmetic),
      outputs(outputs),
      inputs(inputs),
      columns(PanelColumns()),
      panels(hwy::DivCeil(outputs, columns)),
      depth(hwy::DivCeil(inputs * BytesPerWeight(arithmetic), 4 * kLineWords) * kLineWords) {}

void MatrixLayout::Pack(Numbers weights, Word* packed) const {
  if (IsInteger(arithmetic)) std::fill_n(packed + weight_words(), 2 * padded_outputs(), 0);
  ParallelFor(panels, 1, [&](int64_t panel) {
    std::vector<Word> rows(columns * depth);
    for (int64_t i = 0; i < std::min(columns, outputs - panel * columns); ++i) {
      const int64_t output = panel * columns + i;
      const Numbers own = weights + output * inputs;
      if (IsInteger(arithmetic)) {
        QuantizeOutput(*this, own, output, &rows[i * depth], packed);
      } else {
        std::memcpy(&rows[i * depth], own.data, inputs * BytesPerWeight(arithmetic));
      }
    }
    TransposeWords(rows.data(), columns, depth, packed + panel * columns * depth);
  });
}

void InputRows::Assign(Numbers x, int64_t count, const MatrixLayout& layout) {
  const int64_t width = layout.inputs;
  const bool integers = IsInteger(layout.arithmetic);
  const bool widened = layout.arithmetic == Arithmetic::kWidenedBf16;
  count_ = count;
  stride_ = InputWords(layout.arithmetic) * layout.depth;
  const int64_t row_bytes = width * (widened ? 4 : BytesPerWeight(layout.arithmetic));
  words_ = static_cast<const Word*>(x.data);
  if (!integers && !widened && row_bytes == 4 * stride_) return;

  const int64_t padding = 4 * stride_ - row_bytes;
  // Rows lie an odd number of lines apart, or they would compete for a few sets of the cache.
  stride_ |= kLineWords;
  converted_.resize(std::max<size_t>(converted_.size(), count * stride_));
  scales_.resize(count);
  words_ = converted_.data();
  ForEachRow(count, width, [&](int64_t row) {
    auto* to = reinterpret_cast<uint8_t*>(&converted_[row * stride_]);
    if (integers) {
      scales_[row] = QuantizeInputs(layout.arithmetic, x + row * width, width, to);
    } else {
      CopyRow(x + row * width, width, {to, x.bf16 && !widened});
    }
    std::fill_n(to + row_bytes, padding, 0);
  });
}

}  // namespace canvass::cpu
