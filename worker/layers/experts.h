// A mixture of experts.
#pragma once

#include <vector>

#include "worker/layers/mlp.h"

namespace canvass {

class Experts {
 public:
  // The experts may be stored one by one ("0.gate_proj.weight") or stacked ("gate_up_proj").
  // `scales`, if defined, is [experts] and multiplies their shares.
  Experts(const ExpertsSpec& spec, int hidden_size, const Weights& weights, at::Tensor scales = {});

  // x: [rows, hidden], normed. scores: [rows, experts], the router's logits. Each expert runs once,
  // on the rows that chose it. Returns [rows, hidden] in f32.
  at::Tensor Apply(const at::Tensor& x, const at::Tensor& scores);

 private:
  ExpertsSpec spec_;
  at::Tensor scales_;
  std::vector<Mlp> experts_;
};

}  // namespace canvass
