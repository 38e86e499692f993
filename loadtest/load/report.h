// Sums up a run of the load generator.
#pragma once

#include <string>
#include <vector>

#include "common/base/json.h"
#include "loadtest/load/driver.h"

namespace canvass {

// {"plan", "total", "shapes"}. Rates count the answers that arrived in the measured time; all else
// counts the requests that were due in it.
Json SummariseLoad(const LoadPlan& plan, const std::vector<LoadShape>& shapes,
                   const std::vector<Shot>& shots);

std::string FormatLoadTable(const Json& summary);

}  // namespace canvass
