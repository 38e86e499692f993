#include "worker/layers/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <numeric>

namespace canvass {

AttentionContext::AttentionContext(const PackedPass& pass, const AttentionSpec& spec,
                                   Kernels& kernels)
    : kept_rows(IndexTensor(pass.kept_rows, kernels.device())),
      kept_pages(IndexTensor(pass.kept_pages, kernels.device())) {
  const at::Tensor angles =
      IndexTensor(pass.positions, kernels.device())
          .to(at::kFloat)
          .outer(at::tensor(at::ArrayRef(spec.rope_frequencies), kernels.device()));
  std::vector<int32_t> rows(pass.tokens.size());
  std::iota(rows.begin(), rows.end(), 0);
  every_row = {.cos = angles.cos(), .sin = angles.sin(), .plan = kernels.PlanAttention(pass, rows)};

  const at::Tensor read = IndexTensor(pass.read_rows, kernels.device());
  read_rows = {.rows = read,
               .cos = every_row.cos.index_select(0, read),
               .sin = every_row.sin.index_select(0, read),
               .plan = kernels.PlanAttention(pass, pass.read_rows)};
}

Attention::Attention(const DecoderSpec& spec, const Weights& weights, int64_t num_pages)
    : kernels_(weights.kernels()), head_dim_(spec.attention.head_dim), epsilon_(spec.norm_epsilon) {
  const AttentionSpec& own = spec.attention;
  const int64_t hidden = spec.hidden_size;
  query_ = weights.Projection("q_proj", own.heads * head_dim_, hidden, own.qkv_bias);
  key_ = weights.Projection("k_proj", own.kv_heads * head_dim_, hidden, own.qkv_bias);
  value_ = weights.Projection("v_proj", own.kv_heads * head_dim_, hidden, own.qkv_bias);
  output_ = weights.Projection("o_proj", hidden, own.heads * head_dim_, own.output_bias);
  if (own.qk_norm) {
    query_norm_ = weights.Norm("q_norm", head_dim_);
    key_norm_ = weights.Norm("k_norm", head_dim_);
  }
  // Left uninitialised, so that on the CPU a page takes memory only once it is used.
  const auto options = at::TensorOptions(kernels_.device()).dtype(kernels_.dtype());
  key_pool_ = at::empty({num_pages, own.kv_heads, head_dim_}, options);
  value_pool_ = at::empty(key_pool_.sizes(), options);
}

at::Tensor Attention::Apply(const at::Tensor& x, const AttentionContext& context,
                            const AttentionContext::Queries& queries) {
  const auto heads = [&](Linear& projection, const at::Tensor& rows) {
    return projection.Apply(rows).view({rows.size(0), -1, head_dim_});
  };
  const at::Tensor keys = kernels_.NormRope(heads(*key_, x), key_norm_, epsilon_,
                                            context.every_row.cos, context.every_row.sin);
  const at::Tensor values = heads(*value_, x).to(kernels_.dtype());
  if (context.kept_rows.numel() > 0) {
    key_pool_.index_copy_(0, context.kept_pages, keys.index_select(0, context.kept_rows));
    value_pool_.index_copy_(0, context.kept_pages, values.index_select(0, context.kept_rows));
  }

  const at::Tensor asking = queries.rows.defined() ? x.index_select(0, queries.rows) : x;
  if (asking.size(0) == 0) return {};
  return output_->Apply(
      queries.plan->Attend({.queries = kernels_.NormRope(heads(*query_, asking), query_norm_,
                                                         epsilon_, queries.cos, queries.sin),
                            .keys = keys,
                            .values = values,
                            .key_pool = key_pool_,
                            .value_pool = value_pool_,
                            .scale = 1 / std::sqrt(static_cast<float>(head_dim_))}));
}

}  // namespace canvass
