// The System One routes over HTTP.
#pragma once

#include <functional>
#include <vector>

#include "common/net/http_server.h"
#include "scheduler/service/front_door.h"

namespace canvass {

// It starts the work for a request's body, and sets its last argument to what will write the reply.
using JsonHandler =
    std::function<absl::Status(Call&, const std::string&, std::function<std::string()>&)>;

// A route through the front door, whose reply is JSON or an error in System One's shapes.
HttpRoute JsonRoute(const char* method, const char* path, FrontDoor& door,
                    const JsonHandler& handle);

// /v1/systemone, /v1/models and /metrics. `door` and `answerer` must outlive them.
std::vector<HttpRoute> PublicRoutes(FrontDoor& door, Answerer& answerer,
                                    std::function<std::string()> metrics);

}  // namespace canvass
