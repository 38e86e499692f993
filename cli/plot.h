// Draws crossovers.
#pragma once

#include <span>
#include <string>

#include "common/cost/choice.h"
#include "common/cost/profile.h"

namespace canvass {

// Such as "New state of 512 tokens".
std::string DescribeScenario(const Scenario& scenario);

// An SVG image: for each profile a row of panels, each of latency against the number of questions.
std::string PlotCrossovers(std::span<const Profile> profiles);

}  // namespace canvass
