// Collects what a pass asks for: hidden states, and logits from the rows of the head it needs.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "worker/layers/head.h"
#include "worker/pass.h"

namespace canvass {

// `pass` and `packed` must outlive this.
class ReadoutCollector {
 public:
  ReadoutCollector(const Pass& pass, const PackedPass& packed);

  // Serves the hidden states wanted after `layer` layers, which are `residual` + `update` (if
  // defined). Those hold every row of the pass, or only its read rows.
  void TakeHidden(int layer, const at::Tensor& residual, const at::Tensor& update);

  // Serves the rest. normed: [read rows, hidden], f32.
  void TakeLogits(const at::Tensor& normed, Head& head);

  PassOutput Finish() && { return std::move(output_); }

 private:
  struct Wanted {
    const Readout* readout;
    int32_t row;
    int32_t read_row;  // Its index among the pass's read rows.
  };

  void TakeLabels(const at::Tensor& normed, const Head& head);
  void TakeRows(Readout::Kind kind, const at::Tensor& normed, Head& head);

  std::vector<Wanted> wanted_;
  int64_t num_rows_;
  PassOutput output_;
};

}  // namespace canvass
