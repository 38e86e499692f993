// Collects what a pass asks for: hidden states, and logits from the rows of the head it needs.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <vector>

#include "worker/layers/head.h"
#include "worker/pass.h"

namespace canvass {

// They are gathered in one tensor on the device, and come to the host in one copy. `pass` must
// outlive this.
class ReadoutCollector {
 public:
  // Uploads its tables.
  ReadoutCollector(const Pass& pass, const PackedPass& packed, Kernels& kernels);

  // Takes the hidden states wanted after `layer` layers, which are `residual` + `update` (if
  // defined). Those hold every row of the pass, or only its read rows.
  void TakeHidden(int layer, const at::Tensor& residual, const at::Tensor& update);

  // Takes the rest, and returns them all. normed: [read rows, hidden], f32.
  at::Tensor TakeLogits(const at::Tensor& normed, Head& head);

  // From a copy on the host of what TakeLogits() returned, in this pass or in one like it.
  PassOutput Share(const at::Tensor& all, const DecoderSpec& model) const;

 private:
  // The read-outs of one kind, and for hidden states of one layer.
  struct Wanted {
    std::vector<size_t> outputs;
    at::Tensor rows, read_rows;  // An entry for each, or for each of its labels; and then padding.
    at::Tensor labels;
    at::Tensor values;
  };

  std::vector<const Readout*> readouts_;
  std::map<std::pair<Readout::Kind, int>, Wanted> wanted_;
  int64_t num_rows_;
};

}  // namespace canvass
