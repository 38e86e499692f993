// The vocabulary head, and the pointer head of a model that has one.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "worker/kernels/kernels.h"
#include "worker/layers/spec.h"
#include "worker/layers/weights.h"

namespace canvass {

// `normed` is [rows, hidden] in f32, and so are the results f32. `kernels` must outlive this.
class Head {
 public:
  // matrix: [vocabulary, hidden], as stored.
  Head(const DecoderSpec& model, const at::Tensor& matrix, Kernels& kernels)
      : kernels_(kernels),
        matrix_(kernels.Place(matrix)),
        divisor_(model.logit_divisor),
        cap_(model.logit_cap),
        embedding_scale_(model.embedding_scale) {}

  // For each i, the logit of labels[i] at rows[i].
  at::Tensor Labels(const at::Tensor& normed, const at::Tensor& rows,
                    const at::Tensor& labels) const;
  // From "q" and "k" of `weights`.
  void LoadPointer(const Weights& weights);
  int pointer_dim() const {
    return pointer_.defined() ? static_cast<int>(pointer_.size(0) / 2) : 0;
  }
  // As Labels(), for the outputs of the pointer head.
  at::Tensor PointerRows(const at::Tensor& normed, const at::Tensor& rows,
                         const at::Tensor& outputs) const;
  // [rows, vocabulary]
  at::Tensor All(const at::Tensor& normed);
  // [rows, hidden]. The head must be tied to the embeddings.
  at::Tensor SoftEmbeddings(const at::Tensor& normed);

 private:
  at::Tensor Scaled(const at::Tensor& logits) const;

  Kernels& kernels_;
  at::Tensor matrix_;
  at::Tensor pointer_, pointer_bias_;  // In f32.
  float divisor_;
  float cap_;
  float embedding_scale_;
  std::unique_ptr<Linear> packed_;  // Made when first needed, which for answers is never.
};

}  // namespace canvass
