// A group of CPU processes on one machine, over MPICH and shared memory.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/parallel/group.h"

namespace canvass {

// Whether the MPI library can be loaded. A process that never asks does not load it.
absl::Status FindMpi();

// Blocks until every rank has called it, each with its socket to one PmiServer. At most once in a
// process.
absl::StatusOr<std::shared_ptr<Group>> JoinMpiGroup(Rank rank, int pmi_socket);

}  // namespace canvass
