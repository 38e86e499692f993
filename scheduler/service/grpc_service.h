// canvass.v1.Canvass over gRPC.
#pragma once

#include <memory>

#include "common/net/rpc.h"
#include "scheduler/service/front_door.h"

namespace canvass {

inline constexpr const char* kCanvassServiceName = "canvass.v1.Canvass";

// Both must outlive the service.
std::shared_ptr<grpc::Service> MakeGrpcService(FrontDoor& door, Answerer& answerer);

}  // namespace canvass
