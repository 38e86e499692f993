#include "worker/layers/weights.h"

#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <bit>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "worker/checkpoint/quantised_matrix.h"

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

// The memory is not libtorch's, whose aligned blocks malloc cannot reuse for the next matrix.
template <typename Number>
at::Tensor Dequantise(const QuantisedMatrix& matrix) {
  const int64_t rows = matrix.codes.rows;
  const int64_t columns = matrix.codes.columns;
  const auto numbers = std::make_shared_for_overwrite<Number[]>(rows * columns);
  at::parallel_for(0, rows, 16, [&](int64_t first, int64_t end) {
    std::vector<float> floats(columns);
    for (int64_t row = first; row < end; ++row) {
      matrix.ReadRow(row, floats);
      std::ranges::copy(floats, numbers.get() + row * columns);
    }
  });
  matrix.Release();
  return at::from_blob(
      numbers.get(), {rows, columns}, [numbers](void* /*data*/) {},
      c10::CppTypeToScalarType<Number>::value);
}

}  // namespace

void Weights::Refuse(const std::string& name, const std::string& why) const {
  throw std::invalid_argument(absl::StrCat("tensor ", Find(name).name, " ", why));
}

at::Tensor Weights::Read(const std::string& name, at::IntArrayRef shape, bool integers) const {
  const auto refuse = [&](const auto&... why) { Refuse(name, absl::StrCat(why...)); };
  if (!Has(name)) refuse("is missing from the weights");
  const StoredTensor& stored = *Find(name).tensor;

  std::vector<int64_t> wanted = shape.vec();
  if (wanted[0] == kAnyRows && !stored.shape.empty()) wanted[0] = stored.shape[0];
  if (wanted != stored.shape) {
    refuse("has shape [", absl::StrJoin(stored.shape, ", "), "], but config.json implies [",
           absl::StrJoin(wanted, ", "), "]");
  }
  if (stored.quantised != nullptr) {
    return kernels_.dtype() == at::kFloat ? Dequantise<float>(*stored.quantised)
                                          : Dequantise<c10::BFloat16>(*stored.quantised);
  }

  static const std::map<std::string, at::ScalarType> kTypes = {
      {"F32", at::kFloat}, {"BF16", at::kBFloat16}, {"F16", at::kHalf}, {"I64", at::kLong}};
  const auto type = kTypes.find(stored.dtype);
  if (type == kTypes.end() || (type->second == at::kLong) != integers) {
    refuse("is ", stored.dtype,
           integers ? ", not I64" : "; only F32, BF16 and F16 are read without a scale");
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
  const std::optional<Checkpoint::Place::Rows> rows = Find(name).rows;
  std::vector<int64_t> stored_shape = shape.vec();
  if (rows) stored_shape[0] = rows->total;
  const at::Tensor whole = WithUpdate(name, Read(name, stored_shape, /*integers=*/false));
  return rows ? whole.narrow(0, rows->first, rows->count) : whole;
}

at::Tensor Weights::WithUpdate(const std::string& name, const at::Tensor& tensor) const {
  const Checkpoint::Place place = Find(name);
  const LowRankUpdate* update = place.tensor->update.get();
  if (update == nullptr) return tensor;
  const std::string a_name = place.name + " (lora_A)";
  const std::string b_name = place.name + " (lora_B)";
  const StoredTensors factors = {{a_name, update->a}, {b_name, update->b}};
  const Checkpoint checkpoint(factors);
  const Weights adapter(checkpoint, kernels_);
  const at::Tensor a = adapter.View(a_name, {kAnyRows, tensor.size(-1)});
  const at::Tensor b = adapter.View(b_name, {tensor.size(0), a.size(0)});
  if (!a.isfinite().all().item<bool>() || !b.isfinite().all().item<bool>())
    Refuse(name, "has an update in the adapter that holds NaN or infinity");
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
  return Adapt(name, outputs, inputs, std::move(linear));
}

std::unique_ptr<Linear> Weights::Inputs(const std::string& name, int64_t outputs, int64_t inputs,
                                        Slice own, bool bias) const {
  const at::Tensor weight = Take(View(name + ".weight", {outputs, inputs}), {{own}}, 1);
  std::unique_ptr<Linear> linear = kernels_.MakeLinear(
      weight, bias && rank_.index == 0 ? View(name + ".bias", {outputs}) : at::Tensor());
  return Adapt(name, outputs, inputs, std::move(linear));
}

// PEFT has no name for an update to one part of a fused projection, so those are not tuned.
std::unique_ptr<Linear> Weights::Adapt(const std::string& name, int64_t outputs, int64_t inputs,
                                       std::unique_ptr<Linear> linear) const {
  const Checkpoint::Place place = Find(name + ".weight");
  if (place.rows) return linear;
  return kernels_.Adapt(place.name.substr(0, place.name.rfind('.')), outputs, inputs,
                        std::move(linear));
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
