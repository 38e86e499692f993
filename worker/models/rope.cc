#include "worker/models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

namespace canvass {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Both rescalings slow the waves that turn few times in the original context, keep the fast ones,
// and blend those in between.
float Blend(float frequency, double kept, double factor) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

void RescaleAsLlama3(const Config& section, double original, Rope& rope) {
  const double low = section.Number("low_freq_factor");
  const double high = section.Number("high_freq_factor");
  for (float& frequency : rope.frequencies) {
    const double turns = original * frequency / kTurn;
    frequency = Blend(frequency, (turns - low) / (high - low), section.Number("factor"));
  }
}

void RescaleAsYarn(const Config& section, double original, double theta, Rope& rope) {
  const double factor = section.Number("factor");
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(theta);
  };
  const bool whole = section.Flag("truncate", true);
  const double fast = pair_with(section.Number("beta_fast", 32));
  const double slow = pair_with(section.Number("beta_slow", 1));
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, 2 * pairs - 1);
  const double span = first == last ? 0.001 : last - first;
  for (int i = 0; i < std::ssize(rope.frequencies); ++i) {
    rope.frequencies[i] = Blend(rope.frequencies[i], 1 - (i - first) / span, factor);
  }

  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  const double own = section.Amount("mscale", 0);
  const double all = section.Amount("mscale_all_dim", 0);
  const double usual = own > 0 && all > 0 ? gain(own) / gain(all) : gain(1);
  rope.scale = static_cast<float>(section.Number("attention_factor", usual));
}

}  // namespace

Rope ReadRope(const Config& section, int head_dim, const RopeDefaults& defaults) {
  const std::string type = section.Text("rope_type", section.Text("type", "default"));
  const bool proportional = type == "proportional";
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn" &&
      !proportional) {
    throw std::invalid_argument("unsupported RoPE type \"" + type +
                                "\"; supported: default, linear, llama3, proportional, yarn");
  }
  const double share = section.Number("partial_rotary_factor", defaults.share.value_or(1));
  if (share != 1 && !defaults.share && !proportional) {
    throw std::invalid_argument("partial_rotary_factor is not supported for this model type");
  }
  if (head_dim <= 0 || head_dim % 2 != 0) {
    throw std::invalid_argument("head_dim must be positive and even");
  }
  const int rotated = static_cast<int>(head_dim * std::min(share, 1.0));
  if (share > 1 || rotated < 2 || (rotated % 2 != 0 && !proportional)) {
    throw std::invalid_argument("partial_rotary_factor must leave whole pairs of a head to rotate");
  }
  // The proportional type pairs numbers across the whole head, and leaves the last pairs still.
  const int span = proportional ? head_dim : rotated;
  const auto theta = static_cast<float>(section.Number("rope_theta", defaults.theta));
  const auto slowing = static_cast<float>(type == "linear" ? section.Number("factor")
                                          : proportional   ? section.Number("factor", 1)
                                                           : 1);
  // In f32, as `transformers` does it: at far positions the last bit of a frequency shows.
  Rope rope{.frequencies = std::vector<float>(span / 2)};
  for (int i = 0; i < rotated / 2; ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(span);
    rope.frequencies[i] = 1 / std::pow(theta, exponent) / slowing;
  }
  const double original =
      section.Number("original_max_position_embeddings", defaults.original_positions);
  if (type == "llama3") RescaleAsLlama3(section, original, rope);
  if (type == "yarn") RescaleAsYarn(section, original, theta, rope);
  return rope;
}

Config RopeSection(const Config& config) {
  return config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

Rope ReadModelRope(const Config& config, int head_dim, std::optional<double> default_share) {
  const double share = config.Number("partial_rotary_factor", default_share.value_or(1));
  if (share != 1 && !default_share) {
    throw std::invalid_argument("partial_rotary_factor is not supported for this model type");
  }
  return ReadRope(RopeSection(config), head_dim,
                  {.theta = config.Number("rope_theta", 1e4),
                   .share = default_share ? std::optional(share) : std::nullopt,
                   .original_positions = config.Size("max_position_embeddings")});
}

}  // namespace canvass
