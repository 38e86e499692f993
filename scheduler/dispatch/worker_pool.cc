#include "scheduler/dispatch/worker_pool.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "common/base/log.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr auto kFetchTimeout = std::chrono::seconds(10);
// A worker that has not come up by now may be misconfigured, so the log says why it is not used.
constexpr auto kQuietStart = std::chrono::seconds(5);

}  // namespace

// What the checks on one worker have found so far.
struct WorkerPool::History {
  std::string instance;
  absl::Status meeting = NoWorker();  // With that instance.
  Clock::time_point start = Clock::now();
  bool been_up = false;
  bool complained = false;

  void LogChange(const std::string& address, const absl::Status& status) {
    const bool overdue = Clock::now() > start + kQuietStart && !address.starts_with("unix:");
    if (status.ok()) {
      if (std::exchange(complained, false)) Log("using worker ", address);
      been_up = true;
    } else if (!complained && (been_up || overdue || !absl::IsUnavailable(status))) {
      Log("not using worker ", address, ": ", status.message());
      complained = true;
    }
  }
};

WorkerPool::~WorkerPool() {
  std::list<Member> members;
  {
    const std::scoped_lock lock(mutex_);
    members.swap(members_);
  }
  for (Member& member : members) {
    if (member.watcher) member.watcher->RequestStop();
  }
}

void WorkerPool::SetListener(std::function<void()> listener) {
  const std::scoped_lock lock(notifying_);
  listener_ = std::move(listener);
}

void WorkerPool::Notify() {
  const std::scoped_lock lock(notifying_);
  if (listener_) listener_();
}

void WorkerPool::SetAddresses(const std::vector<WorkerAddress>& addresses) {
  List(addresses);
  Notify();
}

void WorkerPool::CheckAll() {
  for (Member& member : members_) Check(*member.worker, *member.history);
}

void WorkerPool::List(const std::vector<WorkerAddress>& addresses) {
  std::list<Member> gone;  // Their watchers are joined after the lock is released.
  const std::scoped_lock lock(mutex_);
  for (auto next = members_.begin(); next != members_.end();) {
    const auto member = next++;
    const bool was_listed = std::exchange(
        member->listed,
        std::ranges::count(addresses, member->worker->address(), &WorkerAddress::address) > 0);
    // A request may be about to book one that was listed until now.
    if (member->listed || was_listed || member->worker->busy()) continue;
    if (member->watcher) member->watcher->RequestStop();
    gone.splice(gone.end(), members_, member);
  }
  for (const WorkerAddress& address : addresses) {
    if (std::ranges::any_of(members_, [&](const Member& member) {
          return member.worker->address() == address.address;
        }))
      continue;
    const auto worker = std::make_shared<Worker>(address.address, options_.connect(address));
    Member& member = members_.emplace_back(worker, std::make_shared<History>());
    if (options_.check_interval)
      member.watcher.emplace(*options_.check_interval, [this, worker, history = member.history] {
        Check(*worker, *history);
      });
  }
}

void WorkerPool::Check(Worker& worker, History& history) {
  const absl::StatusOr<wire::DescribeResponse> brief = worker.link().Describe({}, options_.timeout);
  absl::Status status = absl::IsDeadlineExceeded(brief.status())
                            ? absl::UnavailableError("it has stopped responding")
                            : brief.status();
  if (brief.ok() ? brief->instance() != history.instance : absl::IsUnavailable(brief.status()))
    worker.CountDeath();
  if (brief.ok()) {
    if (brief->instance() != history.instance || absl::IsUnavailable(history.meeting)) {
      worker.SetStatus(NoWorker());
      history.meeting = Meet(worker, brief->model().id().fingerprint());
      history.instance = brief->instance();
    }
    status = brief->draining() ? absl::UnavailableError("it is stopping") : history.meeting;
  }
  worker.SetStatus(status, brief.ok() ? brief->others_tokens() : 0);
  if (!brief.ok()) worker.link().CancelAll();
  history.LogChange(worker.address(), status);
  Notify();
}

absl::Status WorkerPool::Meet(Worker& worker, const std::string& fingerprint) {
  const std::scoped_lock lock(meeting_);
  std::shared_ptr<const ServedModel> model;
  for (const auto& other : Workers()) {
    const auto held = other->state().model;
    if (held != nullptr && held->id().fingerprint() == fingerprint) model = held;
  }
  wire::DescribeRequest request;
  request.set_with_text_files(model == nullptr);
  request.set_with_profile(true);
  const absl::StatusOr<wire::DescribeResponse> full =
      worker.link().Describe(request, kFetchTimeout);
  if (!full.ok()) return absl::UnavailableError(full.status().message());
  ServedModel served{full->model()};
  if (served.id().fingerprint() != fingerprint)
    return absl::UnavailableError("it has just restarted");
  CANVASS_ASSIGN_OR_RETURN(Profile profile, Within("its profile", FromMessage(full->profile())));
  const auto prompters = model == nullptr ? options_.make_prompters(*full) : model->prompters;
  if (!prompters.ok()) return Within(served.name(), prompters.status());
  served.prompters = *prompters;
  for (const StrategyCost& cost : profile.strategies) served.strategies.push_back(cost.name);
  if (const wire::DiffusionMode& mode = served.info.diffusion(); served.info.has_diffusion()) {
    served.diffusion = {.attention = static_cast<Diffusion::Attention>(mode.attention()),
                        .block = mode.block(),
                        .random_noise = mode.random_noise(),
                        .autoregressive = mode.autoregressive()};
  }
  worker.Adopt(std::make_shared<const ServedModel>(std::move(served)), std::move(profile));
  return absl::OkStatus();
}

std::vector<std::shared_ptr<Worker>> WorkerPool::Members(bool listed) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Worker>> workers;
  for (const Member& member : members_) {
    if (member.listed == listed) workers.push_back(member.worker);
  }
  return workers;
}

absl::Status WorkerPool::Readiness() const {
  absl::Status readiness = NoWorker();
  for (const auto& worker : Workers()) {
    absl::Status status = worker->state().status;
    if (status.ok()) return status;
    if (absl::IsInvalidArgument(status)) readiness = status;
  }
  return readiness;
}

std::vector<std::shared_ptr<const ServedModel>> WorkerPool::Models() const {
  std::vector<std::shared_ptr<const ServedModel>> models;
  for (const auto& worker : Workers()) {
    const Worker::State state = worker->state();
    if (!state.status.ok()) continue;
    const auto same =
        std::ranges::find(models, state.model->id().fingerprint(),
                          [](const auto& model) { return model->id().fingerprint(); });
    if (same == models.end()) {
      models.push_back(state.model);
    } else if (state.model->max_tokens() > (*same)->max_tokens()) {
      *same = state.model;
    }
  }
  return models;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> WorkerPool::Find(const std::string& name) const {
  std::string wanted = name;
  std::set<std::string> known;
  bool down = false;
  std::map<std::string, int> ready;  // By fingerprint.
  for (const auto& worker : Workers()) {
    const Worker::State state = worker->state();
    const auto& held = state.model;
    if (held == nullptr) continue;
    if (state.status.ok()) ++ready[held->id().fingerprint()];
    // The default stays the same model while its workers are down, in whichever revision is up.
    if (wanted.empty()) wanted = held->name().substr(0, held->name().find('@'));
    down = down || held->HasName(wanted);
    known.insert(held->name());
  }
  std::shared_ptr<const ServedModel> best;
  for (const auto& model : Models()) {
    if (!model->HasName(wanted)) continue;
    if (best == nullptr || ready[model->id().fingerprint()] > ready[best->id().fingerprint()])
      best = model;
  }
  if (best != nullptr) return best;
  if (down || known.empty()) return NoWorker();
  return absl::NotFoundError(absl::StrCat(
      "model ", Quoted(name), " is not served here; this server has ", absl::StrJoin(known, ", ")));
}

}  // namespace canvass
