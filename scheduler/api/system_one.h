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

// The same with "states" in place of "state". Those go into `batch`, and the rest is returned.
absl::StatusOr<v1::AnswerRequest> ParseSystemOneBatch(std::string_view text, IgnoredFields& ignored,
                                                      v1::AnswerBatchRequest& batch);

Json FormatAnswerCalibration(const v1::AnswerCalibration& calibration);
std::string FormatTokenCount(const v1::CountTokensResponse& count);

// One line of JSON. `response` must answer `request`, which supplies the legends of scores.
std::string FormatSystemOneResponse(const v1::AnswerRequest& request,
                                    const v1::AnswerResponse& response,
                                    const IgnoredFields& ignored);

}  // namespace canvass
