#include "worker/layers/weights.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <bit>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace canvass {
namespace {

// The weights are already bf16 numbers, so rounding to the nearest would wipe out every update of
// under half a step. Instead each goes up with the chance that keeps its mean.
void RoundToBf16WithoutBias(const at::Tensor& floats) {
  uint64_t random = 0;
  for (float& value : std::span(floats.data_ptr<float>(), floats.numel())) {
    random = random * 6364136223846793005U + 1442695040888963407U;
    value = std::bit_cast<float>(
        (std::bit_cast<uint32_t>(value) + static_cast<uint32_t>(random >> 48)) & 0xffff0000U);
  }
}

}  // namespace

void Weights::Refuse(const std::string& name, const std::string& why) const {
  throw std::invalid_argument(absl::StrCat("tensor ", prefix_, name, " ", why));
}

at::Tensor Weights::Read(const std::string& name, at::IntArrayRef shape, bool integers) const {
  const auto refuse = [&](const auto&... why) { Refuse(name, absl::StrCat(why...)); };
  if (!Has(name)) refuse("is missing from the weights");
  const StoredTensor& stored = tensors_.at(prefix_ + name);

  static const std::map<std::string, at::ScalarType> kTypes = {
      {"F32", at::kFloat}, {"BF16", at::kBFloat16}, {"F16", at::kHalf}, {"I64", at::kLong}};
  const auto type = kTypes.find(stored.dtype);
  if (type == kTypes.end() || (type->second == at::kLong) != integers) {
    refuse("is ", stored.dtype, integers ? ", not I64" : "; only F32, BF16 and F16 are read");
  }
  std::vector<int64_t> wanted = shape.vec();
  if (wanted[0] == kAnyRows && !stored.shape.empty()) wanted[0] = stored.shape[0];
  if (wanted != stored.shape) {
    refuse("has shape [", absl::StrJoin(stored.shape, ", "), "], but config.json implies [",
           absl::StrJoin(wanted, ", "), "]");
  }
  const size_t item_bytes = c10::elementSize(type->second);
  if (stored.num_bytes != c10::multiply_integers(wanted) * item_bytes) {
    refuse("has ", stored.num_bytes, " bytes, which does not fit its shape");
  }

  at::Tensor bytes = at::from_blob(
      const_cast<std::byte*>(stored.data.get()), {static_cast<int64_t>(stored.num_bytes)},
      [stored](void* /*data*/) { stored.Release(); }, at::kByte);
  // Early writers did not pad the header, which leaves the numbers misaligned.
  if (reinterpret_cast<uintptr_t>(stored.data.get()) % item_bytes != 0) bytes = bytes.clone();
  return bytes.view(type->second).view(wanted);
}

at::Tensor Weights::View(const std::string& name, at::IntArrayRef shape) const {
  at::Tensor tensor = Read(name, shape, /*integers=*/false);
  const LowRankUpdate* update = tensors_.at(prefix_ + name).update.get();
  if (update == nullptr) return tensor;
  const StoredTensors factors = {{name + " (lora_A)", update->a}, {name + " (lora_B)", update->b}};
  const Weights adapter(factors, kernels_);
  const at::Tensor a = adapter.View(name + " (lora_A)", {kAnyRows, tensor.size(-1)});
  const at::Tensor b = adapter.View(name + " (lora_B)", {tensor.size(0), a.size(0)});
  const at::Tensor merged =
      tensor.to(at::kFloat).addmm(b.to(at::kFloat), a.to(at::kFloat), 1, update->scale);
  if (kernels_.dtype() == at::kBFloat16) RoundToBf16WithoutBias(merged);
  return merged;
}

at::Tensor Weights::Floats(const std::string& name, at::IntArrayRef shape) const {
  return View(name, shape).to(kernels_.device(), at::kFloat, /*non_blocking=*/false, /*copy=*/true);
}

std::vector<int64_t> Weights::Integers(const std::string& name, int64_t count) const {
  const at::Tensor values = Read(name, {count}, /*integers=*/true);
  return {values.data_ptr<int64_t>(), values.data_ptr<int64_t>() + count};
}

std::unique_ptr<Linear> Weights::Projection(const std::string& name, int64_t outputs,
                                            int64_t inputs, bool bias) const {
  return Outputs(name, outputs, inputs, {{Slice{0, outputs}}}, bias);
}

std::unique_ptr<Linear> Weights::Outputs(const std::string& name, int64_t outputs, int64_t inputs,
                                         std::span<const Slice> own, bool bias) const {
  const at::Tensor weight = Take(View(name + ".weight", {outputs, inputs}), own);
  std::unique_ptr<Linear> linear =
      kernels_.MakeLinear(weight, bias ? Take(View(name + ".bias", {outputs}), own) : at::Tensor());
  return kernels_.Adapt(prefix_ + name, outputs, inputs, std::move(linear));
}

std::unique_ptr<Linear> Weights::Inputs(const std::string& name, int64_t outputs, int64_t inputs,
                                        Slice own, bool bias) const {
  const at::Tensor weight = Take(View(name + ".weight", {outputs, inputs}), {{own}}, 1);
  std::unique_ptr<Linear> linear = kernels_.MakeLinear(
      weight, bias && rank_.index == 0 ? View(name + ".bias", {outputs}) : at::Tensor());
  return kernels_.Adapt(prefix_ + name, outputs, inputs, std::move(linear));
}

at::Tensor Take(const at::Tensor& tensor, std::span<const Slice> slices, int dim) {
  std::vector<at::Tensor> parts;
  int64_t count = 0;
  for (const Slice& slice : slices) {
    parts.push_back(tensor.narrow(dim, slice.first, slice.count));
    count += slice.count;
  }
  return count == tensor.size(dim) ? tensor : parts.size() == 1 ? parts[0] : at::cat(parts, dim);
}

}  // namespace canvass
