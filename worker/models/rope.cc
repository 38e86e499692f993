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

// These are the factors for sequences of up to `original` tokens. See ReadMaxPositions().
void RescaleAsLongRope(const Config& section, double original, int max_positions, Rope& rope) {
  const std::vector<float> factors = section.Numbers("short_factor");
  if (factors.size() != rope.frequencies.size())
    throw std::invalid_argument("short_factor must have a number for each pair that is rotated");
  for (size_t i = 0; i < factors.size(); ++i) rope.frequencies[i] /= factors[i];
  const double factor = std::max(1.0, section.Number("factor", max_positions / original));
  rope.scale = static_cast<float>(
      section.Number("attention_factor", std::sqrt(1 + std::log(factor) / std::log(original))));
}

// Phi states this beside its RoPE section, and the other families inside it.
int OriginalPositions(const Config& config) {
  const char* key = "original_max_position_embeddings";
  return RopeSection(config).Size(key, config.Size(key, config.Size("max_position_embeddings")));
}

}  // namespace

std::string RopeType(const Config& section) {
  const std::string type = section.Text("rope_type", section.Text("type", "default"));
  return type == "su" ? "longrope" : type;
}

int ReadMaxPositions(const Config& config) {
  const int stated = config.Size("max_position_embeddings");
  const Config section = RopeSection(config);
  // Past its original length, LongRoPE changes the frequencies of the earlier tokens too, so no
  // prefix could be shared between a short prompt and a long one.
  if (RopeType(section) == "longrope") return std::min(stated, OriginalPositions(config));
  if (RopeType(section) != "yarn") return stated;
  // Qwen's model cards add YaRN without raising the stated length.
  const int original = section.Size("original_max_position_embeddings", 0);
  return static_cast<int>(std::clamp<double>(original * section.Number("factor"), stated, 1 << 30));
}

Rope ReadRope(const Config& section, int head_dim, const RopeDefaults& defaults) {
  const std::string type = RopeType(section);
  const bool proportional = type == "proportional";
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn" &&
      type != "longrope" && !proportional) {
    throw std::invalid_argument(
        "unsupported RoPE type \"" + type +
        "\"; supported: default, linear, llama3, longrope, proportional, yarn");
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
  if (type == "longrope") RescaleAsLongRope(section, original, defaults.max_positions, rope);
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
                   .original_positions = OriginalPositions(config),
                   .max_positions = config.Size("max_position_embeddings")});
}

}  // namespace canvass
