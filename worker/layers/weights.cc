#include "worker/layers/weights.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace canvass {

at::Tensor Weights::View(const std::string& name, at::IntArrayRef shape) const {
  const auto refusal = [&](const auto&... why) {
    return std::invalid_argument(absl::StrCat("tensor ", prefix_, name, " ", why...));
  };
  const auto found = tensors_.find(prefix_ + name);
  if (found == tensors_.end()) throw refusal("is missing from the weights");
  const StoredTensor& stored = found->second;

  static const std::map<std::string, at::ScalarType> kTypes = {
      {"F32", at::kFloat}, {"BF16", at::kBFloat16}, {"F16", at::kHalf}};
  const auto type = kTypes.find(stored.dtype);
  if (type == kTypes.end()) throw refusal("is ", stored.dtype, "; only F32, BF16 and F16 are read");
  if (shape != at::IntArrayRef(stored.shape)) {
    throw refusal("has shape [", absl::StrJoin(stored.shape, ", "), "], but config.json implies [",
                  absl::StrJoin(shape, ", "), "]");
  }
  const size_t item_bytes = c10::elementSize(type->second);
  if (stored.num_bytes != c10::multiply_integers(shape) * item_bytes) {
    throw refusal("has ", stored.num_bytes, " bytes, which does not fit its shape");
  }

  at::Tensor bytes = at::from_blob(
      const_cast<std::byte*>(stored.data.get()), {static_cast<int64_t>(stored.num_bytes)},
      [mapping = stored.data](void* /*data*/) {}, at::kByte);
  // Early writers did not pad the header, which leaves the numbers misaligned.
  if (reinterpret_cast<uintptr_t>(stored.data.get()) % item_bytes != 0) bytes = bytes.clone();
  return bytes.view(type->second).view(shape);
}

at::Tensor Weights::Table(const std::string& name, int64_t rows, int64_t width) const {
  return View(name + ".weight", {rows, width}).to(kernels_.device());
}

at::Tensor Weights::Norm(const std::string& name, int64_t width) const {
  return View(name + ".weight", {width}).to(kernels_.device(), at::kFloat);
}

std::unique_ptr<Linear> Weights::Projection(const std::string& name, int64_t outputs,
                                            int64_t inputs, bool bias) const {
  std::unique_ptr<Linear> linear =
      kernels_.MakeLinear(View(name + ".weight", {outputs, inputs}),
                          bias ? View(name + ".bias", {outputs}) : at::Tensor());
  tensors_.at(prefix_ + name + ".weight").Release();
  return linear;
}

}  // namespace canvass
