// A group of GPUs, over NCCL. Exists only in a CUDA build.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "worker/parallel/group.h"

namespace canvass {

// Rank 0 makes one and gives it to the others.
absl::StatusOr<std::string> NewNcclId();

// Blocks until every rank has called it, each with a `gpu` of its own.
absl::StatusOr<std::shared_ptr<Group>> JoinNcclGroup(Rank rank, const std::string& id, int gpu);

}  // namespace canvass
