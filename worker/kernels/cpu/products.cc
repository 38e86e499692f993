#include "worker/kernels/cpu/products.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "worker/kernels/cpu/panel.h"
#include "worker/kernels/cpu/parallel.h"

namespace canvass::cpu {
namespace {

// A task's rows, the weights in use and those to come stay in the second-level cache.
constexpr int64_t kTaskRows = 108;
// AMX goes through weights too quickly for so few.
constexpr int64_t kAmxTaskRows = 3 * kAmxRows;

// Some rows times one panel.
struct Task {
  int64_t first_row;
  int64_t rows;
  int64_t panel;
  int64_t next_panel;  // Of the thread's next task.
};

struct alignas(64) Tile {
  float values[kAmxTaskRows * kMaxPanelColumns];
};

struct Tiles {
  Tile sums, gate, up;
};

void ForEachTask(int64_t rows, const Matrix& matrix,
                 absl::FunctionRef<void(const Task&, Tiles&)> run) {
  constexpr int64_t kBlockRows = 6;
  if (rows == 0) return;
  const MatrixLayout& layout = matrix.layout;
  const int64_t chunks = hwy::DivCeil(rows, matrix.amx ? kAmxTaskRows : kTaskRows);
  const int64_t blocks = hwy::DivCeil(rows, kBlockRows);
  const auto start = [&](int64_t chunk) {
    return std::min(rows, blocks * chunk / chunks * kBlockRows);
  };
  const int64_t count = chunks * layout.panels;
  // Waking the other threads takes as long as this many words take to multiply.
  constexpr int64_t kLeastShared = 1 << 18;
  const bool shared = (rows + kBlockRows) * layout.weight_words() > kLeastShared;
  ParallelFor(count, shared ? 1 : count, [&](int64_t task) {
    thread_local const auto kTiles = std::make_unique_for_overwrite<Tiles>();
    const int64_t chunk = task / layout.panels;
    run({start(chunk), start(chunk + 1) - start(chunk), task % layout.panels,
         (task + 1) % layout.panels},
        *kTiles);
  });
}

const Word* PanelOf(const Matrix& matrix, int64_t panel) {
  return matrix.words.get() + panel * matrix.layout.columns * matrix.layout.depth;
}

PanelResults ResultsIn(float* out, int64_t stride, bool add = false) {
  return {
      .out = out, .stride = stride, .add = add, .destination = {out}, .destination_stride = stride};
}

// Writes the whole width of the panel. `results` says where, and this fills in the rest of it.
void RunTask(const InputRows& x, const Matrix& matrix, const Task& task, const Word* upcoming,
             Tile& sums, PanelResults results) {
  const MatrixLayout& layout = matrix.layout;
  const int64_t column = task.panel * layout.columns;
  if (!matrix.bias.empty()) results.bias = &matrix.bias[column];
  if (IsInteger(layout.arithmetic)) {
    const Word* offsets = matrix.words.get() + layout.weight_words() + column;
    results.offsets = reinterpret_cast<const int32_t*>(offsets);
    results.scales = reinterpret_cast<const float*>(offsets + layout.padded_outputs());
    results.row_scales = x.scales() + task.first_row;
  }
  PanelProduct part{.arithmetic = layout.arithmetic,
                    .x = x.words() + task.first_row * x.stride(),
                    .stride = x.stride(),
                    .rows = task.rows,
                    .weights = PanelOf(matrix, task.panel),
                    .depth = layout.depth,
                    .sums = sums.values};
  int64_t left = layout.depth;
  if (matrix.amx) {
    SumPanelWithAmx(part);
    part.resume = true;
    left = 0;
  }
  const int64_t parts = hwy::DivCeil(layout.depth * layout.columns, kMaxPartWords);
  const int64_t most = hwy::DivCeil(layout.depth, parts * kShortSumWords) * kShortSumWords;
  while (part.results == nullptr) {
    part.depth = std::min(left, most);
    left -= part.depth;
    part.upcoming = left > 0 ? part.weights + part.depth * layout.columns : upcoming;
    part.results = left > 0 ? nullptr : &results;
    MultiplyPanel(part);
    part.x += part.depth * InputWords(layout.arithmetic);
    part.weights = part.upcoming;
    part.resume = true;
  }
}

}  // namespace

void Multiply(const InputRows& x, const Matrix& matrix, float* y, bool add) {
  const int64_t outputs = matrix.layout.outputs;
  const int64_t columns = matrix.layout.columns;
  ForEachTask(x.count(), matrix, [&](const Task& task, Tiles& tiles) {
    const Word* upcoming = PanelOf(matrix, task.next_panel);
    float* out = y + task.first_row * outputs + task.panel * columns;
    const int64_t width = std::min(columns, outputs - task.panel * columns);
    if (width == columns)
      return RunTask(x, matrix, task, upcoming, tiles.sums, ResultsIn(out, outputs, add));
    RunTask(x, matrix, task, upcoming, tiles.sums, ResultsIn(tiles.up.values, columns));
    for (int64_t row = 0; row < task.rows; ++row, out += outputs) {
      const float* results = tiles.up.values + row * columns;
      for (int64_t i = 0; i < width; ++i) out[i] = add ? out[i] + results[i] : results[i];
    }
  });
}

void MultiplyGated(const InputRows& x, Activation activation, const Matrix& gate, const Matrix& up,
                   Numbers y) {
  const int64_t outputs = gate.layout.outputs;
  const int64_t columns = gate.layout.columns;
  ForEachTask(x.count(), gate, [&](const Task& task, Tiles& tiles) {
    RunTask(x, gate, task, PanelOf(up, task.panel), tiles.sums,
            ResultsIn(tiles.gate.values, columns));
    const int64_t column = task.panel * columns;
    const int64_t width = std::min(columns, outputs - column);
    const Numbers out = y + (task.first_row * outputs + column);
    RunTask(x, up, task, PanelOf(gate, task.next_panel), tiles.sums,
            {.out = tiles.up.values,
             .stride = columns,
             .destination = out,
             .destination_stride = outputs});
    GateRows(activation, tiles.gate.values, tiles.up.values, task.rows, width, columns, out,
             outputs);
  });
}

}  // namespace canvass::cpu
