#include "worker/models/sharding.h"

#include "absl/strings/str_join.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// What `ranks` cannot share out in this layer, or "".
std::string Indivisible(const LayerSpec& layer, int ranks) {
  const auto heads = [&](int64_t own, const char* own_name, int64_t shared,
                         const char* shared_name) {
    if (own % ranks != 0) return absl::StrCat(own, own_name);
    return shared % ranks == 0 || ranks % shared == 0 ? "" : absl::StrCat(shared, shared_name);
  };
  for (const int width : {layer.mlp.width, layer.experts ? layer.experts->each.width : 0}) {
    if (width > 0 && width < ranks) return absl::StrCat(width, " MLP columns");
  }
  if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
    return heads(attention->heads, " attention heads", attention->kv_heads, " key/value heads");
  }
  const DeltaShape& shape = std::get<DeltaNetSpec>(layer.mixer).shape;
  return heads(shape.value_heads, " recurrent value heads", shape.key_heads,
               " recurrent key heads");
}

std::string Indivisible(const DecoderSpec& spec, int ranks) {
  for (const LayerSpec& layer : spec.layers) {
    if (std::string what = Indivisible(layer, ranks); !what.empty()) return what;
  }
  return "";
}

}  // namespace

absl::Status CheckSharding(const DecoderSpec& spec, int ranks) {
  const std::string what = Indivisible(spec, ranks);
  if (what.empty()) return absl::OkStatus();
  std::vector<int> possible;
  for (int count = 1; count <= 64; ++count) {
    if (Indivisible(spec, count).empty()) possible.push_back(count);
  }
  return Invalid("--tensor-parallel ", ranks, " does not divide the model's ", what, "; it can be ",
                 absl::StrJoin(possible, ", "));
}

ModelShapes ShapesOnRank(const DecoderSpec& spec, Rank rank) {
  ModelShapes shapes;
  for (const LayerSpec& layer : spec.layers) {
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
      shapes.attention.insert({rank.Heads(attention->heads).count,
                               rank.Heads(attention->kv_heads).count, attention->head_dim});
    } else {
      const DeltaShape& all = std::get<DeltaNetSpec>(layer.mixer).shape;
      shapes.delta.insert({rank.Heads(all.key_heads).count, rank.Heads(all.value_heads).count,
                           all.key_dim, all.value_dim});
    }
    if (layer.mlp.width > 0)
      shapes.mlps.insert({spec.hidden_size, rank.Columns(layer.mlp.width).count});
    if (const auto& experts = layer.experts) {
      shapes.mixtures.insert({spec.hidden_size, rank.Columns(experts->each.width).count,
                              experts->count, experts->chosen});
    }
  }
  return shapes;
}

}  // namespace canvass
