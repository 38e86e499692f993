// The operations that layers are built from.
#pragma once

#include <ATen/core/TensorBase.h>

#include <memory>
#include <span>

#include "worker/pass.h"

namespace at {
class Tensor;
}

namespace canvass {

// Sums and the residual stream are always f32. Weights, the inputs of products and the cached keys
// and values have the kernels' "dtype", f32 or bf16. Tensors are contiguous and on their device.

class Linear {
 public:
  virtual ~Linear() = default;
  // x: [rows, in], dtype. Returns [rows, out], f32.
  virtual at::Tensor Apply(const at::Tensor& x) = 0;
};

// Attention over the tree of one pass, planned once and used by every layer.
class TreeAttention {
 public:
  // queries: [query rows, heads, dim]. keys, values: [pass rows, kv heads, dim]. The two pools:
  // [pages, kv heads, dim]. All are dtype, as is the result, [query rows, heads * dim].
  struct Inputs {
    const at::Tensor& queries;
    const at::Tensor& keys;
    const at::Tensor& values;
    const at::Tensor& key_pool;
    const at::Tensor& value_pool;
    float scale;
  };

  virtual ~TreeAttention() = default;
  virtual at::Tensor Attend(const Inputs& inputs) const = 0;
};

// The plain versions, in libtorch, for any device. A subclass overrides those that it can do
// faster, and is tested against these. Not thread-safe.
class Kernels {
 public:
  Kernels(c10::Device device, c10::ScalarType dtype) : device_(device), dtype_(dtype) {}
  virtual ~Kernels() = default;

  c10::Device device() const { return device_; }
  c10::ScalarType dtype() const { return dtype_; }

  // weight: [out, in]. bias: [out], or undefined. Both may have any float type and device.
  virtual std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias);

  // Adds `update` (if defined) to `residual` in place, and returns the sum's RMSNorm as dtype.
  // Both are [rows, width] and f32, as is `weight`, [width].
  virtual at::Tensor AddNorm(const at::Tensor& residual, const at::Tensor& update,
                             const at::Tensor& weight, float epsilon);

  // Applies RMSNorm to each head (if `norm_weight` is defined), then half-split RoPE.
  // x: [rows, heads, dim]; cos, sin: [rows, dim / 2]; all f32. Returns dtype, and may overwrite x.
  virtual at::Tensor NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                              const at::Tensor& cos, const at::Tensor& sin);

  // silu(gate) * up, from f32 [rows, width] to dtype. May overwrite `gate`.
  virtual at::Tensor SwiGlu(const at::Tensor& gate, const at::Tensor& up);

  // `query_rows` are ascending rows of `pass`, which must outlive the result.
  virtual std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                                       std::span<const int32_t> query_rows);

 private:
  c10::Device device_;
  c10::ScalarType dtype_;
};

// `values` as an int64 tensor on `device`.
at::Tensor IndexTensor(std::span<const int32_t> values, c10::Device device);

// RMSNorm over the last dimension, in f32.
at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight, float epsilon);

}  // namespace canvass
