// Adds to a canvas's embeddings what the step before made of it, as in DiffusionGemma.
#pragma once

#include <ATen/ops/tensor.h>

#include <vector>

#include "worker/layers/mlp.h"
#include "worker/layers/norm.h"

namespace canvass {

class SelfConditioning {
 public:
  SelfConditioning(const DecoderSpec& model, const Weights& weights)
      : before_(model, weights, "pre_norm", model.hidden_size),
        mlp_(model.layers.front().mlp, model.hidden_size, weights),
        after_(Norm::Weightless(model, model.hidden_size, weights.kernels())) {}

  // Overwrites the rows of the bidirectional segments. embeddings: [pass rows, hidden], f32.
  void Apply(const Pass& pass, const PackedPass& packed, const at::Tensor& embeddings) {
    std::vector<int32_t> canvas_rows;
    std::vector<int32_t> hinted_rows;
    std::vector<float> hints;
    for (int32_t row = 0; row < std::ssize(packed.tokens); ++row) {
      const Segment& segment = pass.segments[packed.run_of_row[row]];
      if (segment.bidirectional) canvas_rows.push_back(row);
      if (!segment.hint.empty()) hinted_rows.push_back(row);
    }
    for (const Segment& segment : pass.segments)
      hints.insert(hints.end(), segment.hint.begin(), segment.hint.end());

    const c10::Device device = embeddings.device();
    if (!hints.empty()) {  // The MLP turns no hint into zero.
      const at::Tensor hint =
          at::tensor(at::ArrayRef(hints), device).view({-1, embeddings.size(1)});
      embeddings.index_add_(0, IndexTensor(hinted_rows, device), mlp_.Apply(before_.Add(hint)));
    }
    if (canvas_rows.empty()) return;
    const at::Tensor rows = IndexTensor(canvas_rows, device);
    embeddings.index_copy_(0, rows, after_.Overwrite(embeddings.index_select(0, rows)));
  }

 private:
  Norm before_;
  Mlp mlp_;
  Norm after_;
};

}  // namespace canvass
