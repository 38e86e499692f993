#include "worker/parallel/nccl_group.h"

#include <nccl.h>

#include <cstdlib>
#include <stdexcept>

#include "common/base/status.h"

namespace canvass {
namespace {

absl::Status NcclStatus(ncclResult_t result) {
  if (result == ncclSuccess) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("NCCL: ", ncclGetErrorString(result), ": ", ncclGetLastError(nullptr)));
}

// The ranks are on one machine, and NCCL's sockets take no key.
void StayOnLoopback() { setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0); }

class NcclGroup final : public Group {
 public:
  NcclGroup(Rank rank, ncclComm_t communicator) : Group(rank), communicator_(communicator) {}
  // Unlike ncclCommDestroy(), this does not wait for ranks that may be gone.
  ~NcclGroup() override { ncclCommAbort(communicator_); }

  void Sum(float* values, int64_t count, void* stream) override {
    Check(ncclAllReduce(values, values, count, ncclFloat, ncclSum, communicator_,
                        static_cast<cudaStream_t>(stream)));
  }

  void Exchange(const float* sent, bool scatter, float* received, int64_t count,
                void* stream) override {
    Check((scatter ? ncclAlltoAll : ncclAllGather)(sent, received, count, ncclFloat, communicator_,
                                                   static_cast<cudaStream_t>(stream)));
  }

 private:
  static void Check(ncclResult_t result) {
    if (result != ncclSuccess) throw std::runtime_error(std::string(NcclStatus(result).message()));
  }

  ncclComm_t communicator_;
};

}  // namespace

absl::StatusOr<std::string> NewNcclId() {
  StayOnLoopback();
  ncclUniqueId id;
  CANVASS_RETURN_IF_ERROR(NcclStatus(ncclGetUniqueId(&id)));
  return std::string(id.internal, sizeof(id.internal));
}

absl::StatusOr<std::shared_ptr<Group>> JoinNcclGroup(Rank rank, const std::string& id, int gpu) {
  StayOnLoopback();
  if (const cudaError_t error = cudaSetDevice(gpu); error != cudaSuccess) {
    return absl::InternalError(absl::StrCat("GPU ", gpu, ": ", cudaGetErrorString(error)));
  }
  ncclUniqueId unique{};
  id.copy(unique.internal, sizeof(unique.internal));
  ncclComm_t communicator = nullptr;
  CANVASS_RETURN_IF_ERROR(
      NcclStatus(ncclCommInitRank(&communicator, rank.count, unique, rank.index)));
  return std::make_shared<NcclGroup>(rank, communicator);
}

}  // namespace canvass
