// Matrix products on the GPU.
#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {
namespace {

// bf16 in and f32 out, with no rounding between.
class WideLinear final : public Linear {
 public:
  WideLinear(at::Tensor weight, at::Tensor bias)
      : weight_(std::move(weight)), bias_(std::move(bias)) {}

  at::Tensor Apply(const at::Tensor& x) override {
    const at::Tensor y = at::mm(x, weight_.t(), at::kFloat);
    return bias_.defined() ? y.add_(bias_) : y;
  }

 private:
  at::Tensor weight_, bias_;
};

class StackedLinear final : public GroupedLinear {
 public:
  StackedLinear(GpuKernels& kernels, at::Tensor weights)
      : kernels_(kernels), weights_(std::move(weights)) {}

  at::Tensor Apply(const at::Tensor& x, const at::Tensor& ends) override {
    if (kernels_.paths().on(Path::kLibraryGroupedProduct) && SuitsLibrary()) {
      return at::_grouped_mm(x, weights_.mT(), ends).to(at::kFloat);
    }
    if (!kernels_.paths().on(Path::kGroupedProduct)) return OneByOne(x, ends);
    const Arguments arguments(kernels_.gpu());
    at::Tensor out = x.new_empty({x.size(0), weights_.size(1)}, at::kFloat);
    kernels_.gpu().Launch(GroupedProductCall{.x = arguments.NumbersOf(x),
                                             .weights = arguments.NumbersOf(weights_),
                                             .ends = arguments.Of<int32_t>(ends),
                                             .out = arguments.Of(out),
                                             .groups = SizeOf(weights_, 0),
                                             .outputs = SizeOf(weights_, 1),
                                             .inputs = SizeOf(weights_, 2)});
    return out;
  }

 private:
  bool SuitsLibrary() const {
    return kernels_.gpu().has_grouped_products() && weights_.scalar_type() == at::kBFloat16 &&
           weights_.size(0) < 1024 && weights_.size(1) % 8 == 0 && weights_.size(2) % 8 == 0;
  }

  at::Tensor OneByOne(const at::Tensor& x, const at::Tensor& ends) {
    kernels_.runner().Forgo();
    const at::Tensor host = ends.cpu();
    std::vector<at::Tensor> products;
    for (int64_t group = 0, first = 0; group < host.size(0); ++group) {
      const int64_t end = host.data_ptr<int32_t>()[group];
      if (end > first) products.push_back(x.slice(0, first, end).mm(weights_[group].t()));
      first = end;
    }
    return at::cat(products).to(at::kFloat);
  }

  GpuKernels& kernels_;
  at::Tensor weights_;  // [groups, outputs, inputs]
};

}  // namespace

std::unique_ptr<Linear> GpuKernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  if (dtype() == at::kFloat || !paths_.on(Path::kProduct)) {
    return Kernels::MakeLinear(Place(weight), bias);
  }
  return std::make_unique<WideLinear>(Place(weight),
                                      bias.defined() ? bias.to(device(), at::kFloat) : bias);
}

std::unique_ptr<GroupedLinear> GpuKernels::MakeGroupedLinear(std::span<const at::Tensor> weights) {
  const at::Tensor stacked =
      at::empty({std::ssize(weights), weights[0].size(0), weights[0].size(1)},
                at::TensorOptions(device()).dtype(dtype()));
  for (int64_t i = 0; i < std::ssize(weights); ++i) stacked[i].copy_(weights[i]);
  return std::make_unique<StackedLinear>(*this, stacked);
}

}  // namespace canvass::cuda
