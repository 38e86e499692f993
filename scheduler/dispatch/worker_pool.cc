#include "scheduler/dispatch/worker_pool.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "common/log.h"
#include "common/quote.h"
#include "common/status.h"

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
  for (Member& member : members) member.watcher.RequestStop();
}

void WorkerPool::SetAddresses(const std::vector<WorkerAddress>& addresses) {
  std::list<Member> gone;  // Their watchers are joined after the lock is released.
  const std::scoped_lock lock(mutex_);
  for (auto next = members_.begin(); next != members_.end();) {
    const auto member = next++;
    const bool was_listed = std::exchange(
        member->listed,
        std::ranges::count(addresses, member->worker->address(), &WorkerAddress::address) > 0);
    // A request may be about to book one that was listed until now.
    if (member->listed || was_listed || member->worker->busy()) continue;
    member->watcher.RequestStop();
    gone.splice(gone.end(), members_, member);
  }
  for (const WorkerAddress& address : addresses) {
    if (std::ranges::any_of(members_, [&](const Member& member) {
          return member.worker->address() == address.address;
        }))
      continue;
    const auto worker = std::make_shared<Worker>(address.address, options_.connect(address));
    members_.push_back(
        {worker, true,
         Periodic(options_.check_interval,
                  [this, worker, history = History()]() mutable { Check(*worker, history); })});
  }
}

void WorkerPool::Check(Worker& worker, History& history) {
  const absl::StatusOr<WorkerLink::Description> brief =
      worker.link().Describe({}, options_.timeout);
  absl::Status status = absl::IsDeadlineExceeded(brief.status())
                            ? absl::UnavailableError("it has stopped responding")
                            : brief.status();
  if (brief.ok()) {
    if (brief->instance != history.instance || absl::IsUnavailable(history.meeting)) {
      worker.SetStatus(NoWorker());
      history.meeting = Meet(worker, brief->model.fingerprint);
      history.instance = brief->instance;
    }
    status = brief->draining ? absl::UnavailableError("it is stopping") : history.meeting;
  }
  worker.SetStatus(status, brief.ok() ? brief->others_tokens : 0);
  if (!brief.ok()) worker.AbandonCalls();
  history.LogChange(worker.address(), status);
}

absl::Status WorkerPool::Meet(Worker& worker, const std::string& fingerprint) {
  const std::scoped_lock lock(meeting_);
  std::shared_ptr<const ServedModel> model;
  for (const auto& other : Workers()) {
    const auto held = other->state().model;
    if (held != nullptr && held->fingerprint == fingerprint) model = held;
  }
  absl::StatusOr<WorkerLink::Description> full =
      worker.link().Describe({.tokenizer = model == nullptr, .profile = true}, kFetchTimeout);
  if (!full.ok()) return absl::UnavailableError(full.status().message());
  if (full->model.fingerprint != fingerprint)
    return absl::UnavailableError("it has just restarted");
  if (full->profile_json.empty())
    return Invalid("it is of an earlier release, with no profile; upgrade it");
  absl::StatusOr<Profile> profile = ParseProfile(full->profile_json);
  if (!profile.ok()) return Within("its profile", profile.status());
  const auto prompters = model == nullptr ? options_.make_prompters(*full) : model->prompters;
  if (!prompters.ok()) return Within(full->model.name, prompters.status());
  full->model.prompters = *prompters;
  worker.Adopt(std::make_shared<const ServedModel>(full->model), full->cache_tokens,
               *std::move(profile));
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
        std::ranges::find(models, state.model->fingerprint, &ServedModel::fingerprint);
    if (same == models.end()) {
      models.push_back(state.model);
    } else if (state.model->max_tokens > (*same)->max_tokens) {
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
    if (state.status.ok()) ++ready[held->fingerprint];
    // The default stays the same model while its workers are down, in whichever revision is up.
    if (wanted.empty()) wanted = held->name.substr(0, held->name.find('@'));
    down = down || held->HasName(wanted);
    known.insert(held->name);
  }
  std::shared_ptr<const ServedModel> best;
  for (const auto& model : Models()) {
    if (!model->HasName(wanted)) continue;
    if (best == nullptr || ready[model->fingerprint] > ready[best->fingerprint]) best = model;
  }
  if (best != nullptr) return best;
  if (down || known.empty()) return NoWorker();
  return absl::NotFoundError(absl::StrCat(
      "model ", Quoted(name), " is not served here; this server has ", absl::StrJoin(known, ", ")));
}

}  // namespace canvass
