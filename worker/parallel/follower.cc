#include <sys/prctl.h>

#include <csignal>

#include "common/base/log.h"
#include "common/base/status.h"
#include "common/net/frame_socket.h"
#include "worker/models/load.h"
#include "worker/parallel/join.h"
#include "worker/parallel/ranks.h"

namespace canvass {
namespace {

absl::StatusOr<LoadedModel> LoadShare(const LoadCommand& load, int gpu,
                                      std::shared_ptr<Group> group) {
  const KernelOptions options{.device = gpu == kNoGpu ? "cpu" : absl::StrCat("cuda:", gpu),
                              .dtype = load.dtype,
                              .plain = load.plain,
                              .threads = load.threads,
                              .group = std::move(group),
                              .pass_tokens = load.pass_tokens,
                              .weights_dir = load.weights_dir};
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(load.config_path));
  architecture.spec.diffusion = load.diffusion;
  return LoadArchitecture(
      architecture, [&] { return load.weight_paths; }, options, load.cache_bytes, load.adapter);
}

}  // namespace

absl::Status Follow(int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Rank 0 may get the same signal, and needs its followers while it drains.
  for (const int stop : {SIGINT, SIGTERM, SIGHUP}) signal(stop, SIG_IGN);
  FrameSocket leader{Descriptor(socket)};
  const auto answer = [&](const absl::Status& status) {
    leader.Write(Encoded(Outcome{status.code(), std::string(status.message())}));
  };

  std::optional<std::string> message = leader.Read();
  if (!message) return absl::OkStatus();
  const auto join = Decoded<JoinCommand>(*message);
  SetJsonLogs(join.json_logs);
  const std::string name = absl::StrCat("rank ", join.rank.index);
  CANVASS_ASSIGN_OR_RETURN(const auto group, Within(name, JoinGroup(join)));
  if (message = leader.Read(); !message) return absl::OkStatus();
  // Rank 0 may be waiting in a collective, so a failure here must end the process.
  CANVASS_ASSIGN_OR_RETURN(
      const auto share, Within(name, LoadShare(Decoded<LoadCommand>(*message), join.gpu, group)));
  answer(absl::OkStatus());

  while ((message = leader.Read())) {
    answer(Within(name, share.model->Run(Decoded<Pass>(*message)).status()));
  }
  return absl::OkStatus();
}

}  // namespace canvass
