// Grouped-query attention with RoPE, over the tree of a pass.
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
    if (spec.output_gate) {
      LoadGatedQueries(weights, hidden, heads);
    } else {
      query_ = LoadHeads(model, spec, weights, "q", spec.heads);
    }
    output_ =
        weights.Inputs("o_proj", hidden, spec.heads * dim, heads.Times(dim), spec.output_bias);
    if (spec.qk_norm) query_norm_ = Norm(model, weights, "q_norm", dim).weight();
    if (spec.sharing == AttentionSpec::Sharing::kBorrows) return;

    const Slice kv_heads = weights.rank().Heads(spec.kv_heads);
    key_ = LoadHeads(model, spec, weights, "k", spec.kv_heads);
    if (!spec.values_from_keys) value_ = LoadHeads(model, spec, weights, "v", spec.kv_heads);
    if (spec.qk_norm) key_norm_ = Norm(model, weights, "k_norm", dim).weight();
    if (spec.value_norm) value_norm_ = Norm::Weightless(model, dim, kernels_);
    if (spec.indexer) indexer_.emplace(model, spec, weights.Under("indexer"), pools);
    key_pool_ = pools.PerPage({kv_heads.count, dim}, kernels_.dtype());
    value_pool_ = pools.PerPage({kv_heads.count, dim}, kernels_.dtype());
  }

  at::Tensor Apply(const at::Tensor& x, PassContext& context, Rows rows) override {
    const KeysAndValues seen = key_ == nullptr ? context.Lent(spec_.window) : Store(x, context);
    if (spec_.sharing == AttentionSpec::Sharing::kLends) context.Lent(spec_.window) = seen;
    const at::Tensor selected = indexer_ ? indexer_->Select(x, context, rows) : at::Tensor();

    const at::Tensor asking = context.Select(x, rows);
    if (asking.size(0) == 0) return {};
    const PassContext::Angles& angles = context.QueryAngles(*spec_.rope, rows);
    const at::Tensor queries =
        kernels_.NormRope(Heads(*query_, asking), query_norm_, epsilon_, angles.cos, angles.sin);
    const at::Tensor mixed = context.Attention(spec_.window, rows)
                                 .Attend({.queries = queries,
                                          .keys = seen.keys,
                                          .values = seen.values,
                                          .key_pool = seen.key_pool,
                                          .value_pool = seen.value_pool,
                                          .scale = spec_.score_scale,
                                          .selected = selected.defined() ? &selected : nullptr,
                                          .group_size = indexer_ ? spec_.indexer->group_size : 1});
    if (gate_ == nullptr) return kernels_.collectives().Sum(output_->Apply(mixed));
    return kernels_.collectives().Sum(output_->Apply(
        kernels_.Gate(Activation::kSigmoid, gate_->Apply(asking), mixed.to(at::kFloat))));
  }

 private:
  void LoadGatedQueries(const Weights& weights, int64_t hidden, Slice heads) {
    const int64_t width = int64_t{spec_.heads} * spec_.head_dim;
    const at::Tensor both = weights.View("q_proj.weight", {2 * width, hidden});
    const at::Tensor bias =
        spec_.qkv_bias ? weights.View("q_proj.bias", {2 * width}) : at::Tensor();
    const auto half = [&](int which) {
      const auto of = [&](const at::Tensor& all) {
        return Take(all.unflatten(0, {spec_.heads, 2, spec_.head_dim}), {{heads}})
            .select(1, which)
            .flatten(0, 1);
      };
      return kernels_.MakeLinear(of(both), bias.defined() ? of(bias) : bias);
    };
    query_ = half(0);
    gate_ = half(1);
  }

  at::Tensor Heads(Linear& projection, const at::Tensor& x) const {
    return projection.Apply(x).view({x.size(0), -1, spec_.head_dim});
  }

  KeysAndValues Store(const at::Tensor& x, PassContext& context) {
    at::Tensor keys = Heads(*key_, x);
    at::Tensor values = value_ == nullptr ? keys.clone() : Heads(*value_, x);
    values = kernels_.KeepValues(value_norm_ ? value_norm_->Overwrite(values) : values,
                                 context.WriteTo(value_pool_));
    const PassContext::Angles& angles = context.KeyAngles(*spec_.rope);
    keys = kernels_.KeepKeys(keys, key_norm_, epsilon_, angles.cos, angles.sin,
                             context.WriteTo(key_pool_));
    return {keys, values, key_pool_, value_pool_};
  }

  AttentionSpec spec_;
  Kernels& kernels_;
  float epsilon_;
  std::unique_ptr<Linear> query_, gate_, key_, value_, output_;
  at::Tensor query_norm_, key_norm_;
  std::optional<Norm> value_norm_;
  std::optional<Indexer> indexer_;
  at::Tensor key_pool_, value_pool_;  // [pages, kv heads, head_dim]
};

}  // namespace

std::unique_ptr<Mixer> LoadMixer(const DecoderSpec& model, const AttentionSpec& spec,
                                 const Weights& weights, CachePools& pools) {
  return std::make_unique<Attention>(model, spec, weights.Under("self_attn"), pools);
}

}  // namespace canvass
