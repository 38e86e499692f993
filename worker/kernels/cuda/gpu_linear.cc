// Matrix products on the GPU.
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "worker/kernels/cuda/gpu_kernels.h"

namespace canvass::cuda {
namespace {

// With fewer rows or outputs, or with outputs that are not aligned, cuBLAS may leave the tensor
// cores for a kernel that adds in another order.
constexpr int64_t kLeastSide = 16;
constexpr int64_t kOutputAlignment = 8;

at::Tensor WithZeroRows(const at::Tensor& x, int64_t rows) {
  return rows <= x.size(0) ? x : at::constant_pad_nd(x, {0, 0, 0, rows - x.size(0)});
}

int64_t PaddedOutputs(int64_t outputs) {
  return std::max(kLeastSide,
                  (outputs + kOutputAlignment - 1) / kOutputAlignment * kOutputAlignment);
}

// `bias` may be undefined, and must otherwise go with f32 results.
at::Tensor Multiply(Gpu& gpu, const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                    c10::ScalarType result) {
  const Arguments arguments(gpu);
  const at::Tensor rows = WithZeroRows(x.contiguous(), kLeastSide);
  const at::Tensor out = x.new_empty({rows.size(0), weight.size(0)}, result);
  TORCH_INTERNAL_ASSERT(x.size(1) == weight.size(1) && x.dtype() == weight.dtype());
  gpu.Multiply({arguments.NumbersOf(rows), arguments.NumbersOf(weight), arguments.NumbersOf(out),
                SizeOf(rows, 0), SizeOf(weight, 0), SizeOf(weight, 1)});
  if (bias.defined()) out.add_(bias.t());
  return out.narrow(0, 0, x.size(0));
}

struct GpuLinear final : Linear {
  GpuLinear(Gpu& device, const at::Tensor& matrix, const at::Tensor& offsets)
      : gpu(device),
        outputs(matrix.size(0)),
        weight(WithZeroRows(matrix, PaddedOutputs(outputs))),
        bias(offsets.defined() ? WithZeroRows(offsets.unsqueeze(1), weight.size(0)) : offsets) {}

  at::Tensor Apply(const at::Tensor& x) override {
    return Multiply(gpu, x, weight, bias, at::kFloat).narrow(1, 0, outputs).contiguous();
  }

  Gpu& gpu;
  int64_t outputs;
  at::Tensor weight, bias;  // Padded. The bias is a column.
};

// The parts' matrices lie end to end, and their results are as narrow as their inputs.
class StackedLinear final : public JoinedLinear {
 public:
  // Each part is a GpuLinear or null, and at least one is not null.
  StackedLinear(Gpu& gpu, std::span<const GpuLinear* const> parts) : JoinedLinear({}), gpu_(gpu) {
    std::vector<at::Tensor> weights, biases;
    bool biased = false;
    for (const GpuLinear* part : parts) {
      outputs_.push_back(part == nullptr ? 0 : part->outputs);
      starts_.push_back(starts_.back() + (part == nullptr ? 0 : part->weight.size(0)));
      if (part == nullptr) continue;
      weights.push_back(part->weight);
      biased = biased || part->bias.defined();
      biases.push_back(part->bias.defined()
                           ? part->bias
                           : part->weight.new_zeros({part->weight.size(0), 1}, at::kFloat));
    }
    weight_ = at::cat(weights);
    if (biased) bias_ = at::cat(biases);
  }

  std::vector<at::Tensor> Apply(const at::Tensor& x, size_t count,
                                const at::Tensor& some) override {
    std::vector<at::Tensor> results(outputs_.size());
    const size_t split = some.is_same(x) ? 0 : count;
    ApplyParts(x, 0, split, results);
    ApplyParts(some, split, outputs_.size(), results);
    return results;
  }

 private:
  void ApplyParts(const at::Tensor& x, size_t first, size_t end, std::vector<at::Tensor>& results) {
    if (x.size(0) == 0 || starts_[first] == starts_[end]) return;
    const auto own = [&](const at::Tensor& all) {
      return all.defined() ? all.slice(0, starts_[first], starts_[end]) : all;
    };
    const at::Tensor out =
        Multiply(gpu_, x, own(weight_), own(bias_), bias_.defined() ? at::kFloat : x.scalar_type());
    for (size_t i = first; i < end; ++i) {
      if (outputs_[i] > 0) results[i] = out.narrow(1, starts_[i] - starts_[first], outputs_[i]);
    }
  }

  Gpu& gpu_;
  std::vector<int64_t> outputs_;
  std::vector<int64_t> starts_ = {0};
  at::Tensor weight_, bias_;
};

}  // namespace

std::unique_ptr<Linear> GpuKernels::MakeLinear(const at::Tensor& weight, const at::Tensor& bias) {
  if (!paths_.on(Path::kProduct)) return Kernels::MakeLinear(Place(weight), bias);
  return std::make_unique<GpuLinear>(*gpu_, Place(weight),
                                     bias.defined() ? bias.to(device(), at::kFloat) : bias);
}

std::unique_ptr<JoinedLinear> GpuKernels::JoinAll(std::vector<std::unique_ptr<Linear>> parts) {
  std::vector<const GpuLinear*> own;
  for (const std::unique_ptr<Linear>& part : parts) {
    own.push_back(dynamic_cast<const GpuLinear*>(part.get()));
    if (part != nullptr && own.back() == nullptr) return Kernels::JoinAll(std::move(parts));
  }
  return std::make_unique<StackedLinear>(*gpu_, own);
}

}  // namespace canvass::cuda
