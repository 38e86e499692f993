#include "worker/models/families.h"

#include <set>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "worker/models/families/readers.h"

namespace canvass {

namespace {

struct Family {
  DecoderSpec (*read)(const Config&);
  std::string_view type;
  std::string_view wrapper;  // The multimodal type that has this one as its `text_config`.
};

constexpr Family kFamilies[] = {
#define CANVASS_FAMILY(...) {__VA_ARGS__},
#include "worker/models/families/registry.inc"
#undef CANVASS_FAMILY
};

const Family& FindFamily(const std::string& type) {
  std::set<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (!type.empty() && (type == family.type || type == family.wrapper)) return family;
    known.insert({family.type, family.wrapper});
  }
  known.erase("");
  throw std::invalid_argument(
      absl::StrCat("unknown model type \"", type, "\"; supported: ", absl::StrJoin(known, ", ")));
}

// The family of a multimodal model's text part. One wrapper may hold any of several.
const Family& FindInnerFamily(const std::string& wrapper, const std::string& type) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.wrapper != wrapper) continue;
    if (type == family.type || type == wrapper) return family;
    known.push_back(family.type);
  }
  throw std::invalid_argument(absl::StrCat("unknown model type \"", type, "\" inside \"", wrapper,
                                           "\"; supported there: ", absl::StrJoin(known, ", ")));
}

// With tied embeddings, such a checkpoint has every tensor that a language model needs.
void RefuseOtherTasks(const Config& config) {
  for (const std::string& name : config.Texts("architectures")) {
    for (const char* task : {"Classification", "QuestionAnswering", "Reward"}) {
      if (absl::StrContains(name, task))
        throw std::invalid_argument("it is a " + name + ", and Canvass needs a language model");
    }
  }
}

void RefuseQuantised(const Config& config) {
  for (const char* key : {"quantization_config", "quantization"}) {
    if (!config.Has(key)) continue;
    throw std::invalid_argument(absl::StrCat(
        "quantised checkpoints (", config.Section(key).Text("quant_method", "unnamed method"),
        ") are not supported; use the model's bf16, f16 or f32 weights"));
  }
}

}  // namespace

std::vector<std::string> FamilyTypes() {
  std::vector<std::string> types;
  for (const Family& family : kFamilies) types.emplace_back(family.type);
  return types;
}

absl::StatusOr<Architecture> ReadArchitecture(const std::string& config_path) try {
  CANVASS_ASSIGN_OR_RETURN(const Config config, Config::Read(config_path));
  const std::string type = config.Text("model_type");
  const Family& family = FindFamily(type);
  RefuseQuantised(config);
  RefuseOtherTasks(config);
  if (type == family.type || !config.Has("text_config"))
    return Architecture{type, family.read(config)};

  const Config text = config.Section("text_config");
  RefuseQuantised(text);
  Architecture architecture{type, FindInnerFamily(type, text.Text("model_type", type)).read(text)};
  architecture.spec.tied_head |= config.Flag("tie_word_embeddings", false);
  Diffusion& diffusion = architecture.spec.diffusion;
  diffusion.block = config.Size("canvas_length", diffusion.block);
  return architecture;
} catch (const std::invalid_argument& error) {
  return Invalid(config_path, ": ", error.what());
}

}  // namespace canvass
