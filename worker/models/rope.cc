#include "worker/models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

namespace canvass {
namespace {

// Slows the waves that turn few times in the original context, keeps the fast ones, and blends
// those in between.
float Llama3Frequency(float frequency, const Config& rope) {
  const double low = rope.Number("low_freq_factor");
  const double high = rope.Number("high_freq_factor");
  const double turns =
      rope.Number("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope.Number("factor")));
}

}  // namespace

std::vector<float> RopeFrequencies(const Config& config, int dim) {
  const Config rope =
      config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const std::string type = rope.Text("rope_type", rope.Text("type", "default"));
  if (type != "default" && type != "linear" && type != "llama3") {
    throw std::invalid_argument("unsupported RoPE type \"" + type +
                                "\"; supported: default, linear, llama3");
  }
  if (rope.Number("partial_rotary_factor", config.Number("partial_rotary_factor", 1)) != 1) {
    throw std::invalid_argument("partial_rotary_factor is not supported");
  }
  if (dim <= 0 || dim % 2 != 0) throw std::invalid_argument("head_dim must be positive and even");
  const auto theta =
      static_cast<float>(rope.Number("rope_theta", config.Number("rope_theta", 1e4)));

  // In f32, as `transformers` does it: at far positions the last bit of a frequency shows.
  std::vector<float> frequencies;
  for (int i = 0; i < dim; i += 2) {
    float frequency = 1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(dim));
    if (type == "linear") frequency /= static_cast<float>(rope.Number("factor"));
    if (type == "llama3") frequency = Llama3Frequency(frequency, rope);
    frequencies.push_back(frequency);
  }
  return frequencies;
}

}  // namespace canvass
