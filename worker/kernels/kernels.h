// The operations that layers are built from.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <vector>

#include "worker/kernels/collectives.h"
#include "worker/kernels/linear.h"
#include "worker/kernels/lookback.h"
#include "worker/kernels/pass_runner.h"
#include "worker/kernels/shapes.h"
#include "worker/pass.h"

namespace canvass {

// Sums and the residual stream are always f32. Weights, the inputs of products and the cached keys
// and values have the kernels' "dtype", f32 or bf16. Tensors are contiguous and on their device.

// Where the rows that a pass keeps go in a pool.
struct CacheWrite {
  at::Tensor page_of_row;  // In int64, and negative for a row that is not kept.
  at::Tensor pool;
};

// Queries, keys or values on their way to attention.
struct Heads {
  at::Tensor x;            // [rows, heads, dim], projected. May be undefined, or overwritten.
  at::Tensor norm_weight;  // If defined, each head is normed.
  at::Tensor cos, sin;     // As for Kernels::NormRope(). Values have none.
  CacheWrite write;        // Queries have none.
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
    // If not null, [query rows, groups] of bool: a query sees the key at position p only if it has
    // selected group p / group_size.
    const at::Tensor* selected = nullptr;
    int group_size = 1;
  };

  virtual ~TreeAttention() = default;
  virtual at::Tensor Attend(const Inputs& inputs) const = 0;
};

// What Kernels::GatedDeltaNet() works out once for all the layers of a pass.
struct DeltaPlan {
  std::vector<at::Tensor> levels;
  at::Tensor steps;
  int64_t stashes = 0;
};

// What one Gated DeltaNet layer keeps, in f32.
struct DeltaLayer {
  DeltaShape shape;
  at::Tensor conv_weight, history;  // As for Kernels::Convolve().
  at::Tensor rate, step_bias;       // [value heads]
  at::Tensor snapshots;             // As in DeltaInputs.
};

// What it reads of a pass. The tensors are projected.
struct DeltaNetInputs {
  const PackedPass& pass;
  const Lookback& lookback;
  const DeltaPlan& plan;
  at::Tensor qkv;         // [rows, shape.qkv_width()]
  at::Tensor beta, step;  // [rows, value heads]
};

// The gated delta rule, for every row of a pass. All tensors are f32.
struct DeltaInputs {
  const PackedPass& pass;
  DeltaShape shape;
  const at::Tensor& qkv;        // [rows, shape.qkv_width()]. The rule normalises queries and keys.
  const at::Tensor& log_decay;  // [rows, value heads]
  const at::Tensor& beta;       // [rows, value heads]
  const at::Tensor& snapshots;  // [slots, value heads, Kernels::DeltaSnapshotWidth(shape)]
};

// The plain versions, in libtorch, for any device. A subclass overrides those that it can do
// faster, and is tested against these. Not thread-safe.
class Kernels {
 public:
  Kernels(c10::Device device, c10::ScalarType dtype, void* stream = nullptr)
      : device_(device), dtype_(dtype), plain_runner_(device), collectives_(device, stream) {}
  virtual ~Kernels() = default;

  c10::Device device() const { return device_; }
  c10::ScalarType dtype() const { return dtype_; }
  // These two go with the device, and live as long as the kernels.
  virtual PassRunner& runner() { return plain_runner_; }
  Collectives& collectives() { return collectives_; }
  // Whether a row is known to get the same bits in any pass. On a GPU only a trial can tell.
  virtual bool identical_bits() const { return false; }

  // Between these two calls, weights that are slow to convert may be kept in `folder` for the next
  // start, for as long as the files that they come from stay the same.
  virtual void BeginLoading(const std::string& /*folder*/, std::span<const std::string> /*files*/) {
  }
  virtual void FinishLoading() {}

  // weight: [out, in]. bias: [out], or undefined. Both may have any float type and device.
  virtual std::unique_ptr<Linear> MakeLinear(const at::Tensor& weight, const at::Tensor& bias);
  // For training: whether results have gradients, and a chance to wrap the projection of a name.
  virtual bool differentiable() const { return false; }
  virtual std::unique_ptr<Linear> Adapt(const std::string& /*name*/, int64_t /*outputs*/,
                                        int64_t /*inputs*/, std::unique_ptr<Linear> linear) {
    return linear;
  }
  // Each argument is a projection of the same input, or null.
  template <typename... Parts>
  std::unique_ptr<JoinedLinear> Join(Parts... parts) {
    std::vector<std::unique_ptr<Linear>> all;
    (all.push_back(std::move(parts)), ...);
    return JoinAll(std::move(all));
  }
  virtual std::unique_ptr<Mixture> MakeMixture(const MixtureWeights& weights);
  // A table of embeddings, on the device. The CPU leaves it in its file, in its stored type.
  virtual at::Tensor Place(const at::Tensor& table);

  // A block's update: the sum over the ranks of its last projection. It may instead add that to
  // `residual` (if defined), and return an undefined tensor.
  at::Tensor Update(Linear& projection, const at::Tensor& x, const at::Tensor& residual);

  // Adds `update` (if defined) to `residual` in place, and returns the sum's RMSNorm as dtype.
  // Both are [rows, width] and f32, as is `weight`, [width].
  virtual at::Tensor AddNorm(const at::Tensor& residual, const at::Tensor& update,
                             const at::Tensor& weight, float epsilon);

  // RMSNorm of each group of f32 `x`, [rows, groups, width], which it may overwrite. `weight` is
  // [width] or [groups, width]. Returns f32.
  virtual at::Tensor Norm(const at::Tensor& x, const at::Tensor& weight, float epsilon);

  // Applies RMSNorm to each head (if `norm_weight` is defined), then half-split RoPE to its first
  // 2 * pairs numbers. x: [rows, heads, dim]; cos, sin: [rows, pairs]; all f32. Returns dtype, and
  // may overwrite x.
  virtual at::Tensor NormRope(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                              const at::Tensor& cos, const at::Tensor& sin);

  // NormRope(), and then the write of its result to the cache.
  virtual at::Tensor KeepKeys(const at::Tensor& x, const at::Tensor& norm_weight, float epsilon,
                              const at::Tensor& cos, const at::Tensor& sin,
                              const CacheWrite& write);
  // f32 `x`, [rows, heads, dim], as dtype; and the write of that to the cache.
  virtual at::Tensor KeepValues(const at::Tensor& x, const CacheWrite& write);

  // For each, the one of those three that applies. The results are in the same order.
  virtual std::vector<at::Tensor> PrepareHeads(std::span<const Heads> all, float epsilon);

  // activation(x), in f32, for [rows, width]. May overwrite `x`.
  virtual at::Tensor Activate(Activation activation, const at::Tensor& x);

  // activation(gate) * up, from projected [rows, width] to dtype. May overwrite `gate`.
  virtual at::Tensor Gate(Activation activation, const at::Tensor& gate, const at::Tensor& up);

  // Gate() of the products of `x` with two projections of one shape.
  virtual at::Tensor GatedProducts(Activation activation, JoinedLinear& gate_and_up,
                                   const at::Tensor& x);

  // Gate() of projected `gate` and the Norm() of `x`, whose `weight` is [width].
  virtual at::Tensor GatedNorm(Activation activation, const at::Tensor& gate, const at::Tensor& x,
                               const at::Tensor& weight, float epsilon);

  // A depthwise convolution over each row's taps and then SiLU, in f32, for `weight` of
  // [taps, width]. It also stores the snapshots that the pass saves.
  virtual at::Tensor Convolve(const at::Tensor& x, const Lookback& lookback, const at::Tensor& pool,
                              const at::Tensor& weight);

  // For each i, the product of row rows[i] of f32 `normed` and row labels[i] of a placed `head`.
  virtual at::Tensor LabelLogits(const at::Tensor& normed, const at::Tensor& head,
                                 const at::Tensor& rows, const at::Tensor& labels);

  virtual DeltaPlan PlanDeltaRule(const PackedPass& /*pass*/) { return {}; }
  // Convolve(), the gates, and then DeltaRule().
  virtual at::Tensor GatedDeltaNet(const DeltaLayer& layer, const DeltaNetInputs& inputs);
  // Returns [rows, value heads, value_dim] in f32, and stores the snapshots that the pass saves.
  virtual at::Tensor DeltaRule(const DeltaInputs& inputs);
  // The numbers in one head's snapshot. Their layout is DeltaRule()'s own affair.
  virtual int64_t DeltaSnapshotWidth(const DeltaShape& shape) const;

  // `query_rows` are ascending rows of `pass`, which must outlive the result. A query sees no
  // key before pass.FirstSeen(row, window).
  virtual std::unique_ptr<TreeAttention> PlanAttention(const PackedPass& pass,
                                                       std::span<const int32_t> query_rows,
                                                       int window, int head_dim);
  // Attends, and multiplies the result by the sigmoid of projected `gate`.
  virtual at::Tensor AttendGated(const TreeAttention& attention,
                                 const TreeAttention::Inputs& inputs, const at::Tensor& gate);

 protected:
  virtual std::unique_ptr<JoinedLinear> JoinAll(std::vector<std::unique_ptr<Linear>> parts) {
    return std::make_unique<JoinedLinear>(std::move(parts));
  }

 private:
  c10::Device device_;
  c10::ScalarType dtype_;
  PassRunner plain_runner_;
  Collectives collectives_;
};

// RMSNorm over the last dimension, in f32.
at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& weight, float epsilon);

}  // namespace canvass
