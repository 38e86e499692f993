#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "common/base/log.h"
#include "common/base/periodic.h"
#include "common/base/status.h"
#include "common/net/frame_socket.h"
#include "worker/models/sharding.h"
#include "worker/parallel/join.h"
#include "worker/parallel/pmi_server.h"
#include "worker/parallel/ranks.h"

namespace canvass {
namespace {

// The other ranks' processes.
class Followers {
 public:
  Followers() = default;
  Followers(const Followers&) = delete;
  Followers& operator=(const Followers&) = delete;

  // They hold nothing that needs saving.
  ~Followers() {
    watchdog_.reset();
    for (const Follower& follower : all_) kill(follower.pid, SIGKILL);
    for (const Follower& follower : all_) waitpid(follower.pid, nullptr, 0);
  }

  // Rank i takes GPU `gpu` + i. Returns once all have joined the group.
  absl::StatusOr<std::shared_ptr<Group>> Start(int ranks, int gpu) {
    JoinCommand own{.rank = {0, ranks}, .gpu = gpu};
#ifdef CANVASS_CUDA
    if (gpu != kNoGpu) {
      CANVASS_ASSIGN_OR_RETURN(own.nccl_id, NewNcclId());
    }
#endif
    if (gpu == kNoGpu) CANVASS_RETURN_IF_ERROR(FindMpi());
    std::vector<Descriptor> pmi_sockets;
    for (int index = 0; index < ranks; ++index) {
      CANVASS_ASSIGN_OR_RETURN(SocketPair pmi, SocketPair::Make());
      pmi_sockets.push_back(std::move(pmi.ours));
      const JoinCommand join{{index, ranks},
                             gpu == kNoGpu ? gpu : gpu + index,
                             own.nccl_id,
                             pmi.theirs.get(),
                             JsonLogs()};
      if (index > 0) {
        CANVASS_RETURN_IF_ERROR(Spawn(join));
      } else {
        own = join;
        own_pmi_socket_ = std::move(pmi.theirs);
      }
    }
    if (gpu == kNoGpu) pmi_.emplace(std::move(pmi_sockets));
    watchdog_.emplace(std::chrono::milliseconds(100), [this] { EndIfAnyHasEnded(); });
    return JoinGroup(own);
  }

  void Send(const std::string& message) {
    for (Follower& follower : all_) {
      if (!follower.socket.Write(message)) End(follower);
    }
  }

  // Waits for every answer, and returns the first failure.
  absl::Status Collect() {
    absl::Status status;
    for (Follower& follower : all_) {
      const std::optional<std::string> message = follower.socket.Read();
      if (!message) End(follower);
      const auto outcome = Decoded<Outcome>(*message);
      status.Update({outcome.code, outcome.message});
    }
    return status;
  }

 private:
  struct Follower {
    int rank;
    pid_t pid;
    FrameSocket socket;
  };

  absl::Status Spawn(const JoinCommand& join) {
    CANVASS_ASSIGN_OR_RETURN(SocketPair commands, SocketPair::Make());
    CANVASS_ASSIGN_OR_RETURN(
        const pid_t pid,
        SpawnSibling("canvass-worker",
                     {std::string(kFollowFlag), absl::StrCat(commands.theirs.get())},
                     {commands.theirs.get(), join.pmi_socket}));
    all_.push_back({join.rank.index, pid, FrameSocket(std::move(commands.ours))});
    all_.back().socket.Write(Encoded(join));
    return absl::OkStatus();
  }

  void EndIfAnyHasEnded() const {
    for (const Follower& follower : all_) {
      if (follower.socket.HungUp()) End(follower);
    }
  }

  // A collective that waits for a dead rank cannot be left in any other way.
  [[noreturn]] static void End(const Follower& follower) {
    Log("error: rank ", follower.rank, " has ended, so the other ranks stop too");
    _exit(1);
  }

  std::vector<Follower> all_;
  Descriptor own_pmi_socket_;
  std::optional<PmiServer> pmi_;
  std::optional<Periodic> watchdog_;
};

class Leader final : public Model {
 public:
  Leader(std::unique_ptr<Model> share, std::unique_ptr<Followers> followers)
      : share_(std::move(share)), followers_(std::move(followers)) {}

  Limits limits() const override { return share_->limits(); }

  absl::StatusOr<PassOutput> Run(const Pass& pass) override {
    followers_->Send(Encoded(pass));
    absl::StatusOr<PassOutput> output = share_->Run(pass);
    absl::Status others = followers_->Collect();
    if (output.ok() && !others.ok()) return others;
    return output;
  }

 private:
  std::unique_ptr<Model> share_;
  std::unique_ptr<Followers> followers_;
};

}  // namespace

absl::StatusOr<LoadedModel> LoadAsLeader(int ranks, const std::string& config_path,
                                         const WeightPaths& weight_paths, KernelOptions options,
                                         int64_t cache_bytes, const DiffusionOptions& diffusion,
                                         const std::string& adapter) {
  if (ranks == 1)
    return LoadModel(config_path, weight_paths, options, cache_bytes, diffusion, adapter);
  CANVASS_ASSIGN_OR_RETURN(const int gpu, ChooseGpu(options.device, ranks));
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(config_path));
  CANVASS_RETURN_IF_ERROR(CheckSharding(architecture.spec, ranks));
  CANVASS_RETURN_IF_ERROR(SettleDiffusion(diffusion, architecture));

  auto followers = std::make_unique<Followers>();
  CANVASS_ASSIGN_OR_RETURN(options.group, followers->Start(ranks, gpu));
  const auto shared_paths = [&]() -> absl::StatusOr<std::vector<std::string>> {
    CANVASS_ASSIGN_OR_RETURN(std::vector<std::string> paths, weight_paths());
    followers->Send(Encoded(LoadCommand{
        config_path, paths, options.dtype, options.plain, options.threads, options.pass_tokens,
        cache_bytes, architecture.spec.diffusion, adapter, options.weights_dir}));
    return paths;
  };
  CANVASS_ASSIGN_OR_RETURN(LoadedModel loaded, LoadModel(config_path, shared_paths, options,
                                                         cache_bytes, diffusion, adapter));
  CANVASS_RETURN_IF_ERROR(followers->Collect());
  loaded.model = std::make_unique<Leader>(std::move(loaded.model), std::move(followers));
  return loaded;
}

}  // namespace canvass
