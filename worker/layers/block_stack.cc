// Layers of a mixer and a feed-forward block on one residual stream, as in most families.
#include <cmath>
#include <deque>
#include <optional>
#include <string>

#include "worker/layers/feed_forward.h"
#include "worker/layers/mixer.h"
#include "worker/layers/norm.h"
#include "worker/layers/per_layer_input.h"
#include "worker/layers/stack.h"

namespace canvass {
namespace {

// Experts that run beside a layer's MLP, each path with norms of its own.
class ExpertsBeside {
 public:
  ExpertsBeside(const DecoderSpec& model, const ExpertsSpec& spec, const Weights& weights)
      : kernels_(weights.kernels()),
        before_router_(
            weights.Floats("router.scale", {model.hidden_size}).div(std::sqrt(model.hidden_size)),
            model.norm_epsilon, weights.kernels()),
        before_(model, weights, "pre_feedforward_layernorm_2", model.hidden_size),
        after_(model, weights, "post_feedforward_layernorm_2", model.hidden_size),
        after_mlp_(model, weights, "post_feedforward_layernorm_1", model.hidden_size),
        router_(weights.Projection("router.proj", spec.count, model.hidden_size)),
        experts_(LoadExperts(spec, model.hidden_size, weights.Under("experts"),
                             weights.Floats("router.per_expert_scale", {spec.count}))) {}

  // The sum of both paths.
  at::Tensor Join(const at::Tensor& residual, const at::Tensor& mlp_output) {
    const at::Tensor routed = kernels_.collectives().Sum(
        experts_->Apply(before_.Add(residual), router_->Apply(before_router_.Add(residual))));
    return after_mlp_.Overwrite(mlp_output).add_(after_.Overwrite(routed));
  }

 private:
  Kernels& kernels_;
  Norm before_router_, before_, after_, after_mlp_;
  std::unique_ptr<Linear> router_;
  std::unique_ptr<Mixture> experts_;
};

class Block {
 public:
  Block(const DecoderSpec& model, const BlockWiring& wiring, int index, const Weights& body,
        CachePools& pools)
      : dtype_(body.kernels().dtype()) {
    const std::string name = "layers." + std::to_string(index);
    const Weights weights = body.Under(name);
    const auto norm = [&](const std::string& role) -> std::optional<Norm> {
      if (role.empty()) return std::nullopt;
      return Norm(model, weights, role, model.hidden_size);
    };
    before_mixer_ = norm(wiring.norms.before_mixer);
    after_mixer_ = norm(wiring.norms.after_mixer);
    before_mlp_ = norm(wiring.norms.before_mlp);
    after_mlp_ = norm(wiring.norms.after_mlp);

    LayerSpec spec = model.layers[index];
    const std::optional<ExpertsSpec> beside =
        wiring.experts_beside_mlp ? std::exchange(spec.experts, {}) : std::nullopt;
    mixer_ = LoadMixer(model, spec, weights, pools);
    mlp_ = std::make_unique<FeedForward>(spec, model.hidden_size, weights);
    if (beside) experts_.emplace(model, *beside, weights);
    if (wiring.per_layer_width > 0)
      input_.emplace(model, wiring.per_layer_width, index, body, weights);
    if (wiring.layer_scalar) scalar_ = weights.Floats("layer_scalar", {1});
    if (!wiring.encoder_name.empty()) {
      causal_scalar_ =
          body.Root().Under(wiring.encoder_name).Under(name).Floats("layer_scalar", {1});
    }
  }

  // As Stack::Apply().
  bool Apply(Residual& residual, PassContext& context, Rows rows) {
    auto& [sum, update] = residual;
    const at::Tensor x = Input(before_mixer_, residual);
    sum = context.Select(sum, rows);
    // An update that is normed, or joined with another, must be kept apart from the sum.
    update = mixer_->Apply(x, context, rows, after_mixer_ ? at::Tensor() : sum);
    if (sum.size(0) == 0) return false;
    update = Output(after_mixer_, update);

    update = mlp_->Apply(Input(before_mlp_, residual), after_mlp_ || experts_ ? at::Tensor() : sum);
    if (experts_) update = experts_->Join(sum, update);
    update = Output(after_mlp_, update);
    if (!input_ && !scalar_.defined()) return true;

    if (update.defined()) sum.add_(std::exchange(update, {}));
    if (input_) sum.add_(input_->Apply(sum, context, rows));
    if (causal_scalar_.defined()) {
      sum.mul_(scalar_.where(context.Bidirectional(rows), causal_scalar_));
    } else if (scalar_.defined()) {
      sum.mul_(scalar_);
    }
    return true;
  }

  int sums() const { return experts_ ? 3 : 2; }

 private:
  // Adds the pending update to the residual, and returns what the next block reads.
  at::Tensor Input(const std::optional<Norm>& norm, const Residual& residual) const {
    if (norm) return norm->Add(residual.base, residual.update);
    if (residual.update.defined()) residual.base.add_(residual.update);
    return residual.base.to(dtype_, /*non_blocking=*/false, /*copy=*/true);
  }

  static at::Tensor Output(const std::optional<Norm>& norm, const at::Tensor& x) {
    return norm ? norm->Overwrite(x) : x;
  }

  c10::ScalarType dtype_;
  std::optional<Norm> before_mixer_, after_mixer_, before_mlp_, after_mlp_;
  std::unique_ptr<Mixer> mixer_;
  std::unique_ptr<FeedForward> mlp_;
  std::optional<ExpertsBeside> experts_;
  std::optional<PerLayerInput> input_;
  at::Tensor scalar_, causal_scalar_;
};

class BlockStack final : public Stack {
 public:
  BlockStack(const DecoderSpec& model, const BlockWiring& wiring, const Weights& body,
             CachePools& pools)
      : unit_(wiring.residual_unit), final_norm_(model, body, "norm", model.hidden_size) {
    for (int i = 0; i < std::ssize(model.layers); ++i)
      blocks_.emplace_back(model, wiring, i, body, pools);
  }

  Residual Start(const at::Tensor& embeddings) override { return {embeddings.div(unit_)}; }

  bool Apply(int index, Residual& residual, PassContext& context, Rows rows) override {
    return blocks_[index].Apply(residual, context, rows);
  }

  int Sums(int index) const override { return blocks_[index].sums(); }

  at::Tensor Finish(const Residual& residual) override {
    return final_norm_.Overwrite(residual.Sum());
  }

 private:
  float unit_;
  Norm final_norm_;
  std::deque<Block> blocks_;
};

}  // namespace

std::unique_ptr<Stack> LoadStack(const DecoderSpec& model, const BlockWiring& wiring,
                                 const Weights& body, CachePools& pools) {
  return std::make_unique<BlockStack>(model, wiring, body, pools);
}

}  // namespace canvass
