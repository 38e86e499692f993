#include "worker/models/families.h"

#include <set>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/base/status.h"
#include "worker/models/families/readers.h"
#include "worker/models/quantisation_config.h"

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
  RefuseOtherTasks(config);
  const bool wrapped = type != family.type && config.Has("text_config");
  const Config text = wrapped ? config.Section("text_config") : config;
  Architecture architecture{
      type, (wrapped ? FindInnerFamily(type, text.Text("model_type", type)) : family).read(text)};
  DecoderSpec& spec = architecture.spec;
  spec.quantisation = ReadQuantisation(text.Has("quantization_config") ? text : config);
  if (wrapped) {
    spec.tied_head |= config.Flag("tie_word_embeddings", false);
    spec.diffusion.block = config.Size("canvas_length", spec.diffusion.block);
  }
  return architecture;
} catch (const std::invalid_argument& error) {
  return Invalid(config_path, ": ", error.what());
}

}  // namespace canvass
