// Adds to a canvas's embeddings what the step before made of it, as in DiffusionGemma.
#pragma once

#include <ATen/ops/tensor.h>

#include <vector>

#include "worker/layers/mlp.h"
#include "worker/layers/norm.h"

namespace canvass {

class SelfConditioning {
 public:
  struct Tables {
    at::Tensor canvas_rows, hinted_rows, hints;
  };

  SelfConditioning(const DecoderSpec& model, const Weights& weights)
      : before_(model, weights, "pre_norm", model.hidden_size),
        mlp_(model.layers.front().mlp, model.hidden_size, weights.Unshared()),
        after_(Norm::Weightless(model, model.hidden_size, weights.kernels())) {}

  static Tables Plan(const Pass& pass, Kernels& kernels) {
    std::vector<int32_t> canvas_rows;
    std::vector<int32_t> hinted_rows;
    std::vector<float> hints;
    int32_t row = 0;
    for (const Segment& segment : pass.segments) {
      for (size_t i = 0; i < segment.tokens.size(); ++i, ++row) {
        if (segment.bidirectional) canvas_rows.push_back(row);
        if (!segment.hint.empty()) hinted_rows.push_back(row);
      }
      hints.insert(hints.end(), segment.hint.begin(), segment.hint.end());
    }
    return {kernels.runner().Indices(canvas_rows), kernels.runner().Indices(hinted_rows),
            kernels.runner().Upload(at::tensor(at::ArrayRef(hints)))};
  }

  // Overwrites the rows of the bidirectional segments. embeddings: [pass rows, hidden], f32.
  void Apply(const Tables& tables, const at::Tensor& embeddings) {
    if (tables.hints.numel() > 0) {  // The MLP turns no hint into zero.
      const at::Tensor hints = tables.hints.view({-1, embeddings.size(1)});
      embeddings.index_add_(0, tables.hinted_rows, mlp_.Apply(before_.Add(hints)));
    }
    const at::Tensor& rows = tables.canvas_rows;
    if (rows.numel() == 0) return;
    embeddings.index_copy_(0, rows, after_.Overwrite(embeddings.index_select(0, rows)));
  }

 private:
  Norm before_;
  Mlp mlp_;
  Norm after_;
};

}  // namespace canvass
