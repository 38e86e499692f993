// A page for trying requests, served from the binary.
#pragma once

#include <vector>

#include "common/net/http_server.h"
#include "scheduler/service/front_door.h"

namespace canvass {

// The page at / and its files, which need no key, and POST /playground/crossovers, which does. That
// takes a System One request and gives each strategy's predicted times for its state. It is for
// the page alone, and may change with it.
std::vector<HttpRoute> PlaygroundRoutes(FrontDoor& door, const Answerer& answerer);

}  // namespace canvass
