// A failed call as each HTTP dialect reports it.
#pragma once

#include "common/net/http_server.h"

namespace canvass {

HttpResponse SystemOneFailure(const absl::Status& status, const HttpCall& request);
HttpResponse OpenAiFailure(const absl::Status& status, const HttpCall& request);

}  // namespace canvass
