// What rank 0 and its followers do alike.
#pragma once

#include "worker/parallel/messages.h"
#include "worker/parallel/mpi_group.h"
#include "worker/parallel/nccl_group.h"

namespace canvass {

// NCCL on GPUs, and MPI on the CPU.
inline absl::StatusOr<std::shared_ptr<Group>> JoinGroup(const JoinCommand& join) {
#ifdef CANVASS_CUDA
  if (join.gpu != kNoGpu) return JoinNcclGroup(join.rank, join.nccl_id, join.gpu);
#endif
  return JoinMpiGroup(join.rank, join.pmi_socket);
}

}  // namespace canvass
