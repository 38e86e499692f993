// The System One routes over HTTP.
#pragma once

#include <functional>
#include <vector>

#include "common/net/http_server.h"
#include "scheduler/service/front_door.h"
#include "scheduler/service/http_errors.h"

namespace canvass {

// It starts the work for a request's body, and sets its last argument to what will write the reply.
using JsonHandler =
    std::function<absl::Status(Call&, const std::string&, std::function<std::string()>&)>;

using HttpFailure = HttpResponse (*)(const absl::Status&, const HttpCall&);

// A route through the front door, whose reply is JSON.
HttpRoute JsonRoute(const char* method, const char* path, FrontDoor& door,
                    const JsonHandler& handle, HttpFailure failure = SystemOneFailure);

// Those under /v1, the OpenAPI document and /metrics. `door` and `answerer` must outlive them.
std::vector<HttpRoute> PublicRoutes(FrontDoor& door, Answerer& answerer,
                                    std::function<std::string()> metrics);

}  // namespace canvass
