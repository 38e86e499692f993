#include "scheduler/dispatch/worker_pool.h"

#include <set>

#include "absl/strings/str_join.h"
#include "canvass/worker/v1/worker.grpc.pb.h"
#include "common/program.h"
#include "common/rpc.h"
#include "common/status.h"
#include "scheduler/prompt/content.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

constexpr auto kCheckInterval = std::chrono::milliseconds(200);
constexpr auto kDescribeTimeout = std::chrono::seconds(10);

absl::Status NoWorker() { return absl::UnavailableError("no worker is ready; try again shortly"); }

absl::StatusOr<wire::DescribeResponse> Ask(wire::Worker::Stub& stub, bool with_tokenizer) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kDescribeTimeout);
  wire::DescribeRequest request;
  request.set_with_tokenizer(with_tokenizer);
  wire::DescribeResponse response;
  const grpc::Status status = stub.Describe(&context, request, &response);
  if (!status.ok()) return absl::UnavailableError(status.error_message());
  return response;
}

}  // namespace

// The last three fields are guarded by the pool's mutex.
struct WorkerPool::Worker {
  std::string address;
  std::unique_ptr<wire::Worker::Stub> stub;
  absl::Status status = NoWorker();
  std::shared_ptr<const ServedModel> model;  // The last it held, even if it is down now.
  int calls = 0;
};

WorkerPool::WorkerPool(const std::vector<std::string>& addresses) {
  for (const std::string& address : addresses) {
    workers_.push_back(std::make_unique<Worker>(address, wire::Worker::NewStub(Connect(address))));
  }
}

WorkerPool::~WorkerPool() = default;

std::vector<std::jthread> WorkerPool::Watch(Listener listener) {
  const absl::MutexLock lock(mutex_);
  listener_ = std::move(listener);
  std::vector<std::jthread> watchers;
  watchers.reserve(workers_.size());
  for (const std::unique_ptr<Worker>& worker : workers_) {
    watchers.emplace_back([this, &worker](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(kCheckInterval)) Check(*worker);
    });
  }
  return watchers;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> WorkerPool::Describe(Worker& worker) {
  CANVASS_ASSIGN_OR_RETURN(const wire::DescribeResponse brief, Ask(*worker.stub, false));
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& other : workers_) {
      if (other->model && other->model->fingerprint == brief.fingerprint()) return other->model;
    }
    if (absl::IsInvalidArgument(worker.status)) return worker.status;  // Until it restarts.
  }
  CANVASS_ASSIGN_OR_RETURN(const wire::DescribeResponse full, Ask(*worker.stub, true));
  if (full.strategies().empty()) return Invalid(full.name(), " has no strategies");
  absl::StatusOr<Prompter> prompter = Prompter::Create(full.tokenizer_json(), full.chat_template());
  if (!prompter.ok()) return Within(full.name(), prompter.status());
  return std::make_shared<const ServedModel>(
      full.name(), full.fingerprint(), full.model_type(), full.dtype(), full.max_tokens(),
      std::vector<std::string>(full.strategies().begin(), full.strategies().end()),
      *std::move(prompter));
}

void WorkerPool::Check(Worker& worker) {
  const absl::StatusOr<std::shared_ptr<const ServedModel>> model = Describe(worker);
  const absl::MutexLock lock(mutex_);
  if (model.ok()) worker.model = *model;
  if (model.status().code() == worker.status.code()) return;
  worker.status = model.status();
  const bool any_ready =
      std::ranges::any_of(workers_, [](const auto& w) { return w->status.ok(); });
  if (!model.ok() && (any_ready || absl::IsUnavailable(model.status()))) {
    Log("not using worker ", worker.address, ": ", model.status().message());
  }
  listener_(any_ready ? absl::OkStatus() : worker.status);
}

std::vector<std::shared_ptr<const ServedModel>> WorkerPool::Models() const {
  const absl::MutexLock lock(mutex_);
  std::vector<std::shared_ptr<const ServedModel>> models;
  std::set<std::string_view> seen;
  for (const auto& worker : workers_) {
    if (worker->status.ok() && seen.insert(worker->model->name).second) {
      models.push_back(worker->model);
    }
  }
  return models;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> WorkerPool::Find(const std::string& name) const {
  const absl::MutexLock lock(mutex_);
  std::string wanted = name;
  std::set<std::string_view> known;
  bool down = false;
  for (const auto& worker : workers_) {
    if (worker->model == nullptr) continue;
    const std::string& own = worker->model->name;
    known.insert(own);
    if (wanted.empty()) wanted = own;  // The default stays the same while its workers are down.
    if (own != wanted && !own.starts_with(wanted + "@")) continue;
    if (worker->status.ok()) return worker->model;
    down = true;
  }
  if (down || known.empty()) return NoWorker();
  return absl::NotFoundError(absl::StrCat(
      "model ", Quoted(name), " is not served here; this server has ", absl::StrJoin(known, ", ")));
}

WorkerPool::Worker* WorkerPool::Claim(const ServedModel& model, const std::vector<Worker*>& tried) {
  const absl::MutexLock lock(mutex_);
  Worker* best = nullptr;
  for (const auto& worker : workers_) {
    if (worker->status.ok() && worker->model->fingerprint == model.fingerprint &&
        std::ranges::count(tried, worker.get()) == 0 &&
        (best == nullptr || worker->calls < best->calls)) {
      best = worker.get();
    }
  }
  if (best != nullptr) ++best->calls;
  return best;
}

absl::StatusOr<WorkerReply> WorkerPool::Run(const ServedModel& model, const TokenTree& tree,
                                            const std::string& strategy,
                                            const grpc::ServerContext& caller) {
  wire::RunRequest request;
  request.set_fingerprint(model.fingerprint);
  request.set_strategy(strategy);
  int num_labels = 0;
  for (const TokenTree::Node& node : tree.nodes) {
    wire::Node& message = *request.add_nodes();
    message.set_parent(node.parent);
    message.mutable_tokens()->Add(node.tokens.begin(), node.tokens.end());
    message.mutable_labels()->Add(node.labels.begin(), node.labels.end());
    num_labels += message.labels_size();
  }

  std::vector<Worker*> tried;
  while (Worker* worker = Claim(model, tried)) {
    tried.push_back(worker);
    wire::RunResponse response;
    const absl::Status status = FromGrpc(worker->stub->Run(
        grpc::ClientContext::FromServerContext(caller).get(), request, &response));
    {
      const absl::MutexLock lock(mutex_);
      --worker->calls;
    }
    // A worker that is shutting down cancels calls that their callers still want.
    if (absl::IsUnavailable(status) || (absl::IsCancelled(status) && !caller.IsCancelled()))
      continue;
    CANVASS_RETURN_IF_ERROR(status);
    if (response.logits_size() != num_labels) {
      return absl::InternalError(absl::StrCat("worker ", worker->address, " sent ",
                                              response.logits_size(), " logits for ", num_labels,
                                              " labels"));
    }
    return WorkerReply{.worker = worker->address,
                       .logits = {response.logits().begin(), response.logits().end()},
                       .cached_tokens = response.cached_tokens(),
                       .queue_ms = response.queue_ms(),
                       .compute_ms = response.compute_ms()};
  }
  return NoWorker();
}

}  // namespace canvass
