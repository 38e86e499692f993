#include "common/model/measured_models.h"

#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "common/base/json.h"

namespace canvass {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "measured_models.inc"
};

// By id in lower case, since the hub ignores case.
std::map<std::string, MeasuredModel> ReadMeasuredModels() {
  std::map<std::string, MeasuredModel> models;
  const Json file = ParseJson(kFiles[0].second).value();
  for (const auto& [id, entry] : file.items()) {
    const Json& temperatures = entry.at("temperatures");
    models[absl::AsciiStrToLower(id)] = {
        entry.at("int8_by_default"),
        entry.at("prompt_version"),
        {temperatures.at("noul"), temperatures.at("choice"), temperatures.at("score")}};
  }
  return models;
}

}  // namespace

const MeasuredModel* FindMeasuredModel(std::string_view name) {
  static const std::map<std::string, MeasuredModel> kModels = ReadMeasuredModels();
  const auto found = kModels.find(absl::AsciiStrToLower(name.substr(0, name.find('@'))));
  return found == kModels.end() ? nullptr : &found->second;
}

}  // namespace canvass
