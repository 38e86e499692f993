// The methods of canvass.v1.Canvass.
#pragma once

#include "common/net/rpc_server.h"
#include "scheduler/service/answerer.h"

namespace canvass {

// Both must outlive the result.
std::vector<RpcMethod> PublicMethods(FrontDoor& door, Answerer& answerer);

}  // namespace canvass
