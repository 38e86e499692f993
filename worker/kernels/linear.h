// Products with a model's weights.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <vector>

#include "worker/kernels/shapes.h"

namespace canvass {

class Linear {
 public:
  virtual ~Linear() = default;
  // x: [rows, in], dtype. Returns [rows, out], f32. An `x` must not change between two products.
  virtual at::Tensor Apply(const at::Tensor& x) = 0;
  // Adds that to f32 `sum` in place, if doing so costs no more. Returns whether it did.
  virtual bool TryAdd(const at::Tensor& /*x*/, const at::Tensor& /*sum*/) { return false; }
};

// Projections that read one input. This plain version applies them one by one.
class JoinedLinear {
 public:
  // A part may be null.
  explicit JoinedLinear(std::vector<std::unique_ptr<Linear>> parts) : parts_(std::move(parts)) {}
  virtual ~JoinedLinear() = default;

  // The first `count` parts take `x`, and the others take `some`, which is `x` or some of its rows.
  // A result is undefined if its part is null or has no rows.
  //
  // The results are "projected": on a GPU they may be bf16, and columns of a wider tensor. Only the
  // operations that say so may read them.
  virtual std::vector<at::Tensor> Apply(const at::Tensor& x, size_t count, const at::Tensor& some) {
    std::vector<at::Tensor> results(parts_.size());
    for (size_t i = 0; i < parts_.size(); ++i) {
      const at::Tensor& input = i < count ? x : some;
      if (parts_[i] != nullptr && input.size(0) > 0) results[i] = parts_[i]->Apply(input);
    }
    return results;
  }

  Linear& part(size_t index) { return *parts_.at(index); }

 private:
  std::vector<std::unique_ptr<Linear>> parts_;
};

// The matrices may have any float type and device.
struct ExpertWeights {
  at::Tensor gate, up;  // [width, hidden]
  at::Tensor down;      // [hidden, width]
};

struct MixtureWeights {
  int experts;
  std::function<ExpertWeights(int)> read;  // Quantised experts would not all fit at once.
  at::Tensor scales;  // If defined, [experts] in f32 on the device. It multiplies their shares.
  Activation activation;
  int chosen;        // For each row.
  bool renormalize;  // Whether the shares of those chosen are made to add up to 1.
};

// A mixture of experts.
class Mixture {
 public:
  virtual ~Mixture() = default;
  // x: [rows, hidden], dtype. scores: [rows, experts], the router's logits in f32. Each expert runs
  // once, on the rows that chose it. Returns [rows, hidden] in f32.
  virtual at::Tensor Apply(const at::Tensor& x, const at::Tensor& scores) = 0;
};

}  // namespace canvass
