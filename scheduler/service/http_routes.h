// The System One routes over HTTP.
#pragma once

#include <functional>
#include <vector>

#include "common/net/http_server.h"
#include "scheduler/service/front_door.h"

namespace canvass {

// /v1/systemone, /v1/models and /metrics. `door` and `answerer` must outlive them.
std::vector<HttpRoute> PublicRoutes(FrontDoor& door, Answerer& answerer,
                                    std::function<std::string()> metrics);

}  // namespace canvass
