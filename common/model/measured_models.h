// What has been measured of some published models. docs/benchmarks.md gives the method.
#pragma once

#include <array>
#include <string_view>

namespace canvass {

inline constexpr std::string_view kDefaultModel = "ibm-granite/granite-3.3-2b-instruct";

struct MeasuredModel {
  bool int8_by_default = false;
  // The temperatures hold for this prompt format. They are for yes/no, choice and score questions.
  int prompt_version = 0;
  std::array<double, 3> temperatures = {1, 1, 1};
};

// `name` is a hub id, with or without its revision. Null for a model that has not been measured.
const MeasuredModel* FindMeasuredModel(std::string_view name);

}  // namespace canvass
