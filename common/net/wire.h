// What both ends of the link to workers call its messages.
#pragma once

#include <string>
#include "absl/strings/ascii.h"
#include "canvass/worker/v1/worker.pb.h"
#include "common/cost/choice.h"

namespace canvass {

namespace wire = worker::v1;

// The engine and the profile know a strategy by a name, such as "diffusion_canvas/joint".
inline std::string PlannerName(const wire::ScoreJob& job) {
  const std::string name = absl::AsciiStrToLower(v1::Strategy_Name(job.strategy()));
  return name.substr(name.find('_') + 1) + (job.joint() ? "/joint" : "");
}

inline v1::Strategy StrategyOf(std::string_view planner_name) {
  v1::Strategy strategy = v1::STRATEGY_UNSPECIFIED;
  static_cast<void>(v1::Strategy_Parse(
      "STRATEGY_" + absl::AsciiStrToUpper(PublicStrategy(planner_name)), &strategy));
  return strategy;
}

}  // namespace canvass
