// The System One JSON format.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"
#include "common/base/json.h"
#include "scheduler/api/unknown_fields.h"

namespace canvass {

// Checks the JSON's shape; messages.h checks the rest. Repeated ids and options are passed on
// for it to refuse. `model` may be absent, and so that a line of a labelled file is a request too,
// "id" and "labels" are passed over. Other fields that are not used are added to `ignored`.
absl::StatusOr<v1::AnswerRequest> ParseSystemOneRequest(std::string_view text,
                                                        IgnoredFields& ignored);
// Its two steps.
absl::StatusOr<Json> ParseSystemOneJson(std::string_view text);
absl::StatusOr<v1::AnswerRequest> ReadSystemOneRequest(const Json& body, IgnoredFields& ignored);

// One line of JSON. `response` must answer `request`, which supplies the legends of scores.
std::string FormatSystemOneResponse(const v1::AnswerRequest& request,
                                    const v1::AnswerResponse& response,
                                    const IgnoredFields& ignored);

}  // namespace canvass
