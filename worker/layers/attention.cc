// Grouped-query attention with RoPE, over the tree of a pass.
#include <array>
#include <optional>

#include "worker/layers/indexer.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"

namespace canvass {
namespace {

// A projection whose outputs are normed all together. So each rank computes them all, and then
// keeps its own.
class NormedProjection final : public Linear {
 public:
  // `letter` is "q" or "k".
  NormedProjection(const DecoderSpec& model, const Weights& weights, const std::string& letter,
                   int64_t outputs, Slice own, bool bias)
      : projection_(weights.Projection(letter + "_proj", outputs, model.hidden_size, bias)),
        norm_(model, weights, letter + "_norm", outputs),
        own_(own) {}

  at::Tensor Apply(const at::Tensor& x) override {
    return Take(norm_.Overwrite(projection_->Apply(x)), {{own_}}, 1).contiguous();
  }

 private:
  std::unique_ptr<Linear> projection_;
  Norm norm_;
  Slice own_;
};

// The projection to `heads` heads of queries, keys or values, of which this rank keeps its share.
std::unique_ptr<Linear> LoadHeads(const DecoderSpec& model, const AttentionSpec& spec,
                                  const Weights& weights, const std::string& letter,
                                  int64_t heads) {
  const int64_t outputs = heads * spec.head_dim;
  const Slice own = weights.rank().Heads(heads).Times(spec.head_dim);
  if (spec.wide_qk_norm && letter != "v")
    return std::make_unique<NormedProjection>(model, weights, letter, outputs, own, spec.qkv_bias);
  return weights.Outputs(letter + "_proj", outputs, model.hidden_size, {{own}}, spec.qkv_bias);
}

class Attention final : public Mixer {
 public:
  Attention(const DecoderSpec& model, const AttentionSpec& spec, const Weights& weights,
            CachePools& pools)
      : spec_(spec), kernels_(weights.kernels()), epsilon_(model.norm_epsilon) {
    const int64_t hidden = model.hidden_size;
    const int64_t dim = spec.head_dim;
    const Slice heads = weights.rank().Heads(spec.heads);
    std::unique_ptr<Linear> query, gate, key, value;
    if (spec.output_gate) {
      query = LoadHalfOfQueries(weights, hidden, heads, 0);
      gate = LoadHalfOfQueries(weights, hidden, heads, 1);
    } else {
      query = LoadHeads(model, spec, weights, "q", spec.heads);
    }
    output_ =
        weights.Inputs("o_proj", hidden, spec.heads * dim, heads.Times(dim), spec.output_bias);
    if (spec.qk_norm) query_norm_ = Norm(model, weights, "q_norm", dim).weight();
    if (!borrows()) {
      const Slice kv_heads = weights.rank().Heads(spec.kv_heads);
      key = LoadHeads(model, spec, weights, "k", spec.kv_heads);
      if (!spec.values_from_keys) value = LoadHeads(model, spec, weights, "v", spec.kv_heads);
      if (spec.qk_norm) key_norm_ = Norm(model, weights, "k_norm", dim).weight();
      if (spec.value_norm) value_norm_ = Norm::Weightless(model, dim, kernels_).weight();
      if (spec.indexer) indexer_.emplace(model, spec, weights.Under("indexer"), pools);
      key_pool_ = pools.PerPage({kv_heads.count, dim}, kernels_.dtype());
      value_pool_ = pools.PerPage({kv_heads.count, dim}, kernels_.dtype());
    }
    inputs_ = kernels_.Join(std::move(key), std::move(value), std::move(query), std::move(gate));
  }

  at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows,
                   const at::Tensor& residual) override {
    const at::Tensor selected = indexer_ ? indexer_->Select(x, context, rows) : at::Tensor();
    const std::vector<at::Tensor> projected = inputs_->Apply(x, kQuery, context.Select(x, rows));
    const std::vector<at::Tensor> ready = Prepare(projected, context, rows);
    const KeysAndValues seen =
        borrows() ? context.Lent(spec_.window)
                  : KeysAndValues{ready[kKey], ready[kValue], key_pool_, value_pool_};
    if (spec_.sharing == AttentionSpec::Sharing::kLends) context.Lent(spec_.window) = seen;
    if (!ready[kQuery].defined()) return {};

    const TreeAttention& attention = context.Attention(spec_, rows);
    const TreeAttention::Inputs inputs{.queries = ready[kQuery],
                                       .keys = seen.keys,
                                       .values = seen.values,
                                       .key_pool = seen.key_pool,
                                       .value_pool = seen.value_pool,
                                       .scale = spec_.score_scale,
                                       .selected = selected.defined() ? &selected : nullptr,
                                       .group_size = indexer_ ? spec_.indexer->group_size : 1};
    return kernels_.Update(*output_,
                           spec_.output_gate
                               ? kernels_.AttendGated(attention, inputs, projected[kGate])
                               : attention.Attend(inputs),
                           residual);
  }

 private:
  enum Part { kKey, kValue, kQuery, kGate };

  bool borrows() const { return spec_.sharing == AttentionSpec::Sharing::kBorrows; }

  // Each head of "q_proj" holds its query, and then its gate.
  std::unique_ptr<Linear> LoadHalfOfQueries(const Weights& weights, int64_t hidden, Slice heads,
                                            int half) const {
    const int64_t outputs = 2L * spec_.heads * spec_.head_dim;
    const auto of = [&](const at::Tensor& all) {
      return Take(all.unflatten(0, {spec_.heads, 2, spec_.head_dim}), {{heads}})
          .select(1, half)
          .flatten(0, 1);
    };
    return kernels_.MakeLinear(
        of(weights.View("q_proj.weight", {outputs, hidden})),
        spec_.qkv_bias ? of(weights.View("q_proj.bias", {outputs})) : at::Tensor());
  }

  // Norms and rotates the keys, values and queries that there are, and stores the first two.
  std::vector<at::Tensor> Prepare(std::span<const at::Tensor> projected, PassContext& context,
                                  Rows rows) const {
    const auto by_head = [&](const at::Tensor& x) { return x.unflatten(1, {-1, spec_.head_dim}); };
    std::array<Heads, 3> heads;
    if (!borrows()) {
      const PassContext::Angles& angles = context.KeyAngles(*spec_.rope);
      heads[kKey] = {by_head(projected[kKey]), key_norm_, angles.cos, angles.sin,
                     context.WriteTo(key_pool_)};
      heads[kValue] = {
          .x = spec_.values_from_keys ? heads[kKey].x.clone() : by_head(projected[kValue]),
          .norm_weight = value_norm_,
          .write = context.WriteTo(value_pool_)};
    }
    if (projected[kQuery].defined()) {
      const PassContext::Angles& angles = context.QueryAngles(*spec_.rope, rows);
      heads[kQuery] = {by_head(projected[kQuery]), query_norm_, angles.cos, angles.sin};
    }
    return kernels_.PrepareHeads(heads, epsilon_);
  }

  AttentionSpec spec_;
  Kernels& kernels_;
  float epsilon_;
  std::unique_ptr<JoinedLinear> inputs_;
  std::unique_ptr<Linear> output_;
  at::Tensor query_norm_, key_norm_, value_norm_;
  std::optional<Indexer> indexer_;
  at::Tensor key_pool_, value_pool_;  // [pages, kv heads, head_dim]
};

}  // namespace

std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const AttentionSpec& spec,
                                 const Weights& weights, CachePools& pools) {
  return std::make_unique<Attention>(model, spec, weights.Under("self_attn"), pools);
}

}  // namespace canvass
