// `canvass-grammar`, which a worker starts with the number of a socket as its argument.
//
// llguidance cannot be interrupted, and a small schema can make it take gigabytes or overflow its
// stack. So this program reads the vocabulary once, and then forks for each generation. A child
// that exceeds its limits, or whose caller has left, ends without harm to any other.
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <future>

#include "canvass/worker/v1/grammar.pb.h"
#include "common/base/quote.h"
#include "common/base/status.h"
#include "common/net/frame_socket.h"
#include "worker/grammar/channel.h"
#include "worker/grammar/matcher.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

constexpr int kCompileNiceness = 7;
constexpr int kTickMs = 10;
std::atomic<int> ms_left;
std::atomic<int> watched_socket;

void Tick(int /*signal*/) {
  pollfd caller{.fd = watched_socket, .events = POLLRDHUP};
  ms_left -= kTickMs;
  if (ms_left < 0 || poll(&caller, 1, 0) > 0) _exit(1);
}

void LimitThisProcess(int socket) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * getpagesize() + (rlim_t{kMaxGrammarMiB} << 20);
  const rlimit memory{bytes, bytes};
  const rlimit none{0, 0};
  mallopt(M_ARENA_MAX, 1);  // A second arena would reserve most of that.
  setrlimit(RLIMIT_AS, &memory);
  setrlimit(RLIMIT_CORE, &none);
  close(STDERR_FILENO);  // What a dying process prints could quote the schema.

  watched_socket = socket;
  ms_left = kMaxCompileMs;
  std::signal(SIGPROF, Tick);
  const timeval tick{.tv_usec = kTickMs * 1000};
  const itimerval timer{tick, tick};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

absl::Status TakeStep(const wire::GrammarStep& step, SchemaMatcher& matcher,
                      wire::GrammarReply& reply) {
  if (step.roll_back() > 0) CANVASS_RETURN_IF_ERROR(matcher.RollBack(step.roll_back()));
  for (const Token token : step.tokens()) CANVASS_RETURN_IF_ERROR(matcher.Advance(token));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<uint32_t> bits, matcher.Mask());
  reply.mutable_mask()->mutable_bits()->Add(bits.begin(), bits.end());
  return absl::OkStatus();
}

void ServeGeneration(const absl::StatusOr<std::unique_ptr<GrammarVocabulary>>& vocabulary,
                     Descriptor socket) {
  LimitThisProcess(socket.get());
  FrameSocket worker(std::move(socket));
  wire::GrammarReply reply;
  const auto send = [&] { worker.Write(reply.SerializeAsString()); };
  const auto receive = [&](auto& message) {
    const std::optional<std::string> frame = worker.Read();
    return frame && message.ParseFromString(*frame);
  };

  wire::GrammarStart start;
  if (!receive(start)) return;
  const auto announce = [&](const std::string& place) {
    reply.set_compiling(place);
    send();
  };
  // Compiling gives way to the worker's passes, but masks must not, since a pass waits for them.
  // Each thread has its own priority, and cannot raise it again.
  absl::StatusOr<SchemaMatcher> matcher =
      std::async(std::launch::async, [&] {
        setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + kCompileNiceness);
        if (!vocabulary.ok()) return absl::StatusOr<SchemaMatcher>(vocabulary.status());
        return SchemaMatcher::Compile(**vocabulary, start.schema(), start.max_new_tokens(),
                                      announce);
      }).get();
  if (!matcher.ok()) {
    reply.set_refusal(matcher.status().message());
    return send();
  }
  wire::GrammarStep step;
  do {
    ms_left = kMaxMaskMs;
    reply.Clear();
    if (const absl::Status status = TakeStep(step, *matcher, reply); !status.ok()) {
      const std::string_view cause = status.message();
      reply.set_refusal("it is too complex to enforce: " +
                        Quoted(cause.substr(0, cause.find('\n'))));
    }
    send();
    ms_left = INT_MAX;
  } while (receive(step));
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  using namespace canvass;
  int number = -1;
  if (argc != 2 || !absl::SimpleAtoi(argv[1], &number)) return 2;
  FrameSocket control{Descriptor(number)};
  // The worker may get the same signal, and needs this process while it drains.
  for (const int ignored : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE})
    std::signal(ignored, SIG_IGN);
  const auto vocabulary = [&]() -> absl::StatusOr<std::unique_ptr<GrammarVocabulary>> {
    wire::GrammarSetup setup;
    if (!setup.ParseFromString(control.Read().value_or("")))
      return Invalid("the vocabulary is corrupt");
    return GrammarVocabulary::Create(setup.tokenizer_json(), setup.vocab_size());
  }();
  while (true) {
    Descriptor socket = ReceiveSocket(number);
    if (socket.get() < 0) return 0;
    if (fork() != 0) continue;
    close(number);
    ServeGeneration(vocabulary, std::move(socket));
    _exit(0);
  }
}
