#include "scheduler/dispatch/remote_link.h"

#include <grpcpp/channel.h>

#include "canvass/worker/v1/worker.grpc.pb.h"
#include "common/digest.h"
#include "common/net/frame_socket.h"
#include "common/status.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

const std::string& SchedulerId() {
  static const std::string kId = RandomId();
  return kId;
}

// One call, waited for on this thread a step at a time, so that it can be abandoned.
class WatchedCall {
 public:
  explicit WatchedCall(const std::function<bool()>& abandoned) : abandoned_(abandoned) {}
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall() {
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Waits for the one step in progress, and returns whether it succeeded.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    do {  // A busy stream never times out.
      if (abandoned_()) context_.TryCancel();
    } while (queue_.AsyncNext(&tag, &ok,
                              std::chrono::system_clock::now() + std::chrono::milliseconds(25)) ==
             grpc::CompletionQueue::TIMEOUT);
    return ok;
  }

 private:
  const std::function<bool()>& abandoned_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
};

wire::RunRequest WriteRunRequest(const Work& work, const Choice::Candidate& strategy,
                                 int booked_tokens) {
  wire::RunRequest request;
  request.set_strategy(strategy.strategy);
  request.set_booked_tokens(booked_tokens);
  request.set_fingerprint(work.model.fingerprint);
  request.set_scope(work.caller.scope);
  request.set_background(work.background);
  request.set_request_id(work.caller.request_id);
  request.set_scheduler(SchedulerId());
  request.set_steps(work.denoising.steps);
  request.set_draws(work.denoising.draws);
  request.set_seed(work.denoising.seed);
  if (work.generating) request.set_generation(work.generating->options);
  for (const TokenTree::Node& node : work.Tree(strategy.joint()).nodes) {
    wire::Node& message = *request.add_nodes();
    message.set_parent(node.parent);
    message.set_lasting(node.lasting);
    message.mutable_tokens()->Add(node.tokens.begin(), node.tokens.end());
    message.mutable_labels()->Add(node.labels.begin(), node.labels.end());
    for (const Extra extra : node.extras) message.add_extras(extra.depth_percent);
  }
  return request;
}

Diffusion ReadDiffusion(const wire::DescribeResponse& description) {
  if (!description.has_diffusion()) return {};
  const wire::DiffusionMode& mode = description.diffusion();
  return {static_cast<Diffusion::Attention>(mode.attention()), mode.block(), mode.mask(),
          mode.random_noise(), mode.autoregressive()};
}

void AddToReply(const wire::RunResponse& response, WorkerReply& reply) {
  reply.logits.insert(reply.logits.end(), response.logits().begin(), response.logits().end());
  for (const wire::ExtraValues& extra : response.extras())
    reply.extras.emplace_back(extra.values().begin(), extra.values().end());
  reply.draws = std::max(1, response.draws());
  reply.tokens.insert(reply.tokens.end(), response.tokens().begin(), response.tokens().end());
  reply.text += response.text();
  reply.evaluations = response.evaluations();
  reply.stopped = response.stopped();
  reply.speculation = response.speculation();
  reply.cached_tokens = response.cached_tokens();
  reply.queue_ms = response.queue_ms();
  reply.compute_ms = response.compute_ms();
  reply.own_ms = response.own_ms();
}

class RemoteLink final : public WorkerLink {
 public:
  RemoteLink(const Dialer& dialer, const std::string& address, const std::string& host)
      : dialer_(dialer),
        stub_(wire::Worker::NewStub(dialer.Connect(address, host))),
        direct_path_(dialer.tls() ? "" : DirectSocketPath(address)) {}

  absl::StatusOr<Description> Describe(Extras extras, Clock::duration timeout) override {
    grpc::ClientContext context;
    dialer_.Sign(context);
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    wire::DescribeRequest request;
    request.set_with_tokenizer(extras.tokenizer);
    request.set_with_profile(extras.profile);
    request.set_with_metrics(extras.metrics);
    request.set_scheduler(SchedulerId());
    wire::DescribeResponse reply;
    CANVASS_RETURN_IF_ERROR(FromGrpc(stub_->Describe(&context, request, &reply)));
    return Description{.model = {reply.name(),
                                 reply.revision(),
                                 reply.fingerprint(),
                                 reply.model_type(),
                                 reply.dtype(),
                                 reply.max_tokens(),
                                 {reply.strategies().begin(), reply.strategies().end()},
                                 ReadDiffusion(reply),
                                 std::max(1, reply.rotations()),
                                 reply.prompt_version(),
                                 reply.questions_first()},
                       .instance = reply.instance(),
                       .cache_tokens = reply.cache_tokens(),
                       .others_tokens = reply.others_tokens(),
                       .draining = reply.draining(),
                       .tokenizer_json = reply.tokenizer_json(),
                       .chat_template = {reply.chat_template(), reply.special_tokens_json()},
                       .profile_json = reply.profile_json(),
                       .metrics = reply.metrics()};
  }

  absl::StatusOr<WorkerReply> Run(const Work& work, const Choice::Candidate& strategy,
                                  int booked_tokens,
                                  const std::function<bool()>& abandoned) override {
    wire::DirectRequest request;
    *request.mutable_run() = WriteRunRequest(work, strategy, booked_tokens);
    request.set_stream(work.progress != nullptr);
    std::optional<FrameSocket> socket = TakeSocket();
    WorkerReply reply{.joint = strategy.joint()};
    CANVASS_RETURN_IF_ERROR(socket
                                ? RunDirectly(*std::move(socket), request, work, abandoned, reply)
                                : RunOverGrpc(request.run(), work, abandoned, reply));
    return reply;
  }

 private:
  // Each takes a descriptor here and a thread there.
  static constexpr size_t kMaxIdleSockets = 32;

  std::optional<FrameSocket> TakeSocket() {
    const std::scoped_lock lock(mutex_);
    while (!idle_sockets_.empty()) {
      FrameSocket socket = std::move(idle_sockets_.back());
      idle_sockets_.pop_back();
      if (!socket.HungUp()) return socket;
    }
    return FrameSocket::Connect(direct_path_);
  }

  absl::Status RunDirectly(FrameSocket socket, const wire::DirectRequest& request, const Work& work,
                           const std::function<bool()>& abandoned, WorkerReply& reply) {
    wire::DirectResponse response;
    const bool sent = socket.Write(request.SerializeAsString(), abandoned);
    do {
      const std::optional<std::string> message = sent ? socket.Read(abandoned) : std::nullopt;
      if (!message || !response.ParseFromString(*message) || (response.more() && abandoned()))
        return absl::CancelledError("the connection was closed");
      AddToReply(response.run(), reply);
      if (response.more()) work.progress(reply);
    } while (response.more());
    const std::scoped_lock lock(mutex_);
    if (idle_sockets_.size() < kMaxIdleSockets) idle_sockets_.push_back(std::move(socket));
    return {static_cast<absl::StatusCode>(response.code()), response.message()};
  }

  absl::Status RunOverGrpc(const wire::RunRequest& request, const Work& work,
                           const std::function<bool()>& abandoned, WorkerReply& reply) {
    WatchedCall call(abandoned);
    dialer_.Sign(*call.context());
    if (work.caller.deadline != Clock::time_point::max()) {
      call.context()->set_deadline(std::chrono::system_clock::now() +
                                   (work.caller.deadline - Clock::now()));
    }

    wire::RunResponse response;
    grpc::Status status;
    if (work.progress) {
      const auto stream = stub_->AsyncRunStream(call.context(), request, call.queue(), &call);
      for (bool open = call.Await(); open;) {
        stream->Read(&response, &call);
        open = call.Await();
        if (open) AddToReply(response, reply);
        if (open && reply.compute_ms == 0) work.progress(reply);
      }
      stream->Finish(&status, &call);
      call.Await();
    } else {
      const auto unary = stub_->AsyncRun(call.context(), request, call.queue());
      unary->Finish(&response, &status, &call);
      call.Await();
      AddToReply(response, reply);
    }
    return FromGrpc(status);
  }

  const Dialer dialer_;
  const std::unique_ptr<wire::Worker::Stub> stub_;
  const std::string direct_path_;
  std::mutex mutex_;
  std::vector<FrameSocket> idle_sockets_;  // Guarded by mutex_.
};

}  // namespace

std::unique_ptr<WorkerLink> DialWorker(const Dialer& dialer, const std::string& address,
                                       const std::string& host) {
  return std::make_unique<RemoteLink>(dialer, address, host);
}

}  // namespace canvass
