// A mixture of experts.
#pragma once

#include <vector>

#include "worker/layers/mlp.h"

namespace canvass {

// Each rank holds some of the columns of every expert, so that all have the same work.
class Experts {
 public:
  // The experts may be stored one by one ("0.gate_proj.weight") or stacked ("gate_up_proj").
  // `scales`, if defined, is [experts] and multiplies their shares.
  Experts(const ExpertsSpec& spec, int hidden_size, const Weights& weights, at::Tensor scales = {});

  // x: [rows, hidden], normed. scores: [rows, experts], the router's logits. Each expert runs once,
  // on the rows that chose it. Returns this rank's part of the sum: [rows, hidden] in f32.
  at::Tensor Apply(const at::Tensor& x, const at::Tensor& scores);

 private:
  at::Tensor OneByOne(const at::Tensor& x, const at::Tensor& shares, const at::Tensor& chosen);
  at::Tensor Grouped(const at::Tensor& x, const at::Tensor& shares, const at::Tensor& chosen);

  ExpertsSpec spec_;
  Kernels& kernels_;
  at::Tensor scales_;
  // One or the other:
  std::vector<Mlp> experts_;
  std::unique_ptr<GroupedLinear> gate_, up_, down_;
};

}  // namespace canvass
