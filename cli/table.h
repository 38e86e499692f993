// Answers as a table for people.
#pragma once

#include <string>

#include "canvass/v1/canvass.pb.h"

namespace canvass {

// Each question with its answer and a bar per outcome. `response` must answer `request`.
std::string FormatTable(const v1::AnswerRequest& request, const v1::AnswerResponse& response);

}  // namespace canvass
