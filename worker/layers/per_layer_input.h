// A layer's own embedding of each token, as in Gemma 4's small models.
#pragma once

#include <memory>

#include "worker/layers/norm.h"
#include "worker/layers/pass_context.h"

namespace canvass {

// The table can be larger than all the layers together, so on the CPU it stays in the mapped file.
// Each layer gathers its part of the rows that it computes.
class PerLayerInput {
 public:
  // `body` holds the tensors that all layers share, and `weights` those of layer number `layer`.
  PerLayerInput(const DecoderSpec& model, int width, int layer, const Weights& body,
                const Weights& weights);

  // residual: [rows, hidden], f32. Returns what to add to it.
  at::Tensor Apply(const at::Tensor& residual, const PassContext& context, Rows rows);

 private:
  Kernels& kernels_;
  Activation activation_;
  at::Tensor table_;  // [vocabulary, width]
  std::unique_ptr<Linear> from_embedding_, gate_, output_;
  Norm input_norm_, output_norm_;
};

}  // namespace canvass
