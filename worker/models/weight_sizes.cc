#include "worker/models/weight_sizes.h"

#include "absl/strings/str_format.h"

namespace canvass {
namespace {

// Each is the parameters for one number of the hidden state.
int64_t MixerWidth(const AttentionSpec& spec) {
  const int keys_and_values = spec.sharing == AttentionSpec::Sharing::kBorrows ? 0
                              : spec.values_from_keys                          ? 1
                                                                               : 2;
  return (int64_t{spec.output_gate ? 3 : 2} * spec.heads +
          int64_t{keys_and_values} * spec.kv_heads) *
         spec.head_dim;
}

int64_t MixerWidth(const DeltaNetSpec& spec) {
  const DeltaShape& shape = spec.shape;
  return 2 * shape.key_width() + 3 * shape.value_width() + 2 * shape.value_heads;
}

}  // namespace

WeightSizes::WeightSizes(const DecoderSpec& spec)
    : embeddings(int64_t{spec.tied_head ? 1 : 2} * spec.vocab_size * spec.hidden_size) {
  for (const LayerSpec& layer : spec.layers) {
    int64_t width = std::visit([](const auto& mixer) { return MixerWidth(mixer); }, layer.mixer) +
                    int64_t{3} * layer.mlp.width;
    if (layer.experts) width += layer.experts->count * (int64_t{3} * layer.experts->each.width + 1);
    projections += width * spec.hidden_size;
  }
}

// Embeddings keep the type that they are stored in, which is nearly always of two bytes.
int64_t WeightSizes::Bytes(std::string_view dtype, int ranks) const {
  return projections * (dtype == "f32" ? 4 : dtype == "bf16" ? 2 : 1) / ranks + 2 * embeddings;
}

std::string FormatBytes(int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1000 ? absl::StrFormat("%.0f MiB", mebibytes)
                          : absl::StrFormat("%.1f GiB", mebibytes / 1024);
}

}  // namespace canvass
