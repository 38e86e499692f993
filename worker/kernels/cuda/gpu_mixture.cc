// A mixture of experts on the GPU, with no read on the host.
#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/empty.h>

#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {
namespace {

class GpuMixture final : public Mixture {
 public:
  GpuMixture(const MixtureWeights& weights, GpuKernels& kernels)
      : kernels_(kernels),
        arguments_(kernels.gpu()),
        scales_(weights.scales),
        activation_(weights.activation),
        chosen_(weights.chosen),
        renormalize_(weights.renormalize) {
    const int64_t experts = weights.experts;
    ExpertWeights expert = weights.read(0);
    const int64_t width = expert.gate.size(0);
    const int64_t hidden = expert.gate.size(1);
    const auto options = at::TensorOptions(kernels.device()).dtype(kernels.dtype());
    gates_and_ups_ = at::empty({experts, 2 * width, hidden}, options);
    downs_ = at::empty({experts, hidden, width}, options);
    for (int i = 0; i < experts; ++i) {
      if (i > 0) expert = weights.read(i);
      gates_and_ups_[i].narrow(0, 0, width).copy_(expert.gate);
      gates_and_ups_[i].narrow(0, width, width).copy_(expert.up);
      downs_[i].copy_(expert.down);
    }
    by_library_ = kernels.paths().Take(Path::kLibraryGroupedProduct,
                                       kernels.gpu().has_grouped_products() &&
                                           kernels.dtype() == at::kBFloat16 && experts < 1024 &&
                                           width % 8 == 0 && hidden % 8 == 0);
  }

  at::Tensor Apply(const at::Tensor& x, const at::Tensor& scores) override {
    const int rows = SizeOf(x, 0);
    const int hidden = SizeOf(x, 1);
    const int experts = SizeOf(downs_, 0);
    const at::Tensor shares = scores.new_empty({rows, chosen_});
    const at::Tensor tables = scores.new_empty({3, rows * chosen_}, at::kInt);
    const at::Tensor ends = tables.new_empty({experts});
    const GroupChoicesCall groups{.choices = arguments_.Of<int32_t>(tables[0]),
                                  .place_of_choice = arguments_.Of<int32_t>(tables[1]),
                                  .row_of_place = arguments_.Of<int32_t>(tables[2]),
                                  .ends = arguments_.Of<int32_t>(ends),
                                  .rows = rows,
                                  .experts = experts,
                                  .chosen = chosen_};
    Gpu& gpu = kernels_.gpu();
    gpu.Launch(RouteCall{arguments_.Of(scores), arguments_.Of(scales_),
                         arguments_.Of<int32_t>(tables[0]), arguments_.Of(shares), rows, experts,
                         chosen_, renormalize_});
    gpu.Launch(groups);
    const at::Tensor inputs = x.new_empty({rows * chosen_, hidden});
    gpu.Launch(GatherCall{{arguments_.Gathering(x, {}, tables[2], inputs)}});

    const std::vector<at::Tensor> both = MultiplyGroups(inputs, gates_and_ups_, ends).chunk(2, 1);
    const at::Tensor outputs =
        MultiplyGroups(kernels_.Gate(activation_, both[0], both[1]), downs_, ends);
    at::Tensor sum = scores.new_empty(x.sizes());
    gpu.Launch(CombineCall{arguments_.NumbersOf(outputs), groups.place_of_choice,
                           arguments_.Of(shares), arguments_.Of(sum), rows, chosen_, hidden});
    return sum;
  }

 private:
  at::Tensor MultiplyGroups(const at::Tensor& x, const at::Tensor& weights,
                            const at::Tensor& ends) {
    if (by_library_) return at::_grouped_mm(x, weights.mT(), ends);
    at::Tensor out = x.new_empty({x.size(0), weights.size(1)});
    kernels_.gpu().Launch(GroupedProductCall{.x = arguments_.NumbersOf(x),
                                             .weights = arguments_.NumbersOf(weights),
                                             .ends = arguments_.Of<int32_t>(ends),
                                             .out = arguments_.NumbersOf(out),
                                             .groups = SizeOf(weights, 0),
                                             .outputs = SizeOf(weights, 1),
                                             .inputs = SizeOf(weights, 2)});
    return out;
  }

  GpuKernels& kernels_;
  Arguments arguments_;
  at::Tensor scales_;
  Activation activation_;
  int chosen_;
  bool renormalize_;
  bool by_library_;
  at::Tensor gates_and_ups_, downs_;  // [experts, outputs, inputs]
};

}  // namespace

std::unique_ptr<Mixture> GpuKernels::MakeMixture(const MixtureWeights& weights) {
  if (!paths_.on(Path::kGroupedProduct)) return Kernels::MakeMixture(weights);
  return std::make_unique<GpuMixture>(weights, *this);
}

}  // namespace canvass::cuda
