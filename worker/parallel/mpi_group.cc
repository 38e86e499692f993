#include "worker/parallel/mpi_group.h"

#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// Loaded late, since its transports hook signals and the allocator of any process that links it.
const absl::StatusOr<void*>& MpiLibrary() {
  static const auto kLibrary = []() -> absl::StatusOr<void*> {
    setenv("UCX_TLS", "self,posix", /*replace=*/0);  // No network port is opened.
    setenv("UCX_HANDLE_ERRORS", "none", /*replace=*/0);
    setenv("UCX_DEBUG_SIGNO", "0", /*replace=*/0);
    setenv("UCX_MEM_EVENTS", "no", /*replace=*/0);
    if (void* library = dlopen("libmpi.so.12", RTLD_NOW)) return library;
    return Invalid("--tensor-parallel on the CPU needs MPICH: ", dlerror());
  }();
  return kLibrary;
}

#define CANVASS_MPI(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(*MpiLibrary(), #function))

// MPICH removes its files only in MPI_Finalize(), which a rank that is killed never reaches.
void UnlinkSharedMemory() {
  const std::string maps = ReadFile("/proc/self/maps").value_or("");
  for (const std::string_view line : absl::StrSplit(maps, '\n')) {
    const size_t start = line.find("/dev/shm/mpich_");
    if (start != std::string_view::npos) unlink(std::string(line.substr(start)).c_str());
  }
}

// MPI ends the process on any error.
class MpiGroup final : public Group {
 public:
  using Group::Group;

  void Sum(float* values, int64_t count, void* /*stream*/) override {
    MPI_Request request{};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how MPI_IN_PLACE is defined.
    sum_(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    Await(request);
  }

  void Exchange(const float* sent, bool scatter, float* received, int64_t count,
                void* /*stream*/) override {
    MPI_Request request{};
    (scatter ? scatter_ : gather_)(sent, count, MPI_FLOAT, received, count, MPI_FLOAT,
                                   MPI_COMM_WORLD, &request);
    Await(request);
  }

 private:
  // A blocking call would spin, perhaps on the CPU that a late rank needs.
  void Await(MPI_Request& request) {
    MPI_Status status;
    for (int done = 0; test_(&request, &done, &status) == MPI_SUCCESS && done == 0;) sched_yield();
  }

  decltype(&MPI_Ialltoall_c) scatter_ = CANVASS_MPI(MPI_Ialltoall_c);
  decltype(&MPI_Iallgather_c) gather_ = CANVASS_MPI(MPI_Iallgather_c);
  decltype(&MPI_Iallreduce_c) sum_ = CANVASS_MPI(MPI_Iallreduce_c);
  decltype(&MPI_Test) test_ = CANVASS_MPI(MPI_Test);
};

}  // namespace

absl::Status FindMpi() {
  CANVASS_RETURN_IF_ERROR(MpiLibrary().status());
  if (CANVASS_MPI(MPI_Iallreduce_c) != nullptr) return absl::OkStatus();
  return Invalid("--tensor-parallel on the CPU needs MPICH 4 or later");
}

absl::StatusOr<std::shared_ptr<Group>> JoinMpiGroup(Rank rank, int pmi_socket) {
  CANVASS_RETURN_IF_ERROR(FindMpi());
  for (const auto& [name, value] :
       {std::pair{"PMI_FD", pmi_socket}, {"PMI_RANK", rank.index}, {"PMI_SIZE", rank.count}}) {
    setenv(name, absl::StrCat(value).c_str(), /*replace=*/1);
  }
  int provided = 0;
  CANVASS_MPI(MPI_Init_thread)(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  auto group = std::make_shared<MpiGroup>(rank);
  float present = 1;
  group->Sum(&present, 1, nullptr);
  UnlinkSharedMemory();
  if (present == static_cast<float>(rank.count)) return group;
  return absl::InternalError(absl::StrCat("MPI found ", present, " of ", rank.count, " ranks"));
}

}  // namespace canvass
