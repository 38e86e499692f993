#include "worker/grammar/schema_grammars.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "canvass/worker/v1/grammar.pb.h"
#include "common/net/frame_socket.h"
#include "common/status.h"
#include "common/time.h"
#include "worker/grammar/channel.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

// A process that has not answered after this long is stopped or starved, and is given up.
constexpr auto kMaskPatience = std::chrono::seconds(10);

absl::StatusOr<std::pair<Descriptor, Descriptor>> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return absl::ErrnoToStatus(errno, "cannot create a socket");
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

// Moves are sent only when a mask is needed, so each mask costs one exchange.
class RemoteGrammar final : public Grammar {
 public:
  RemoteGrammar(Descriptor socket, int vocab_size, std::span<const Token> end_tokens)
      : socket_(std::move(socket)), end_(vocab_size), end_tokens_(end_tokens) {}

  absl::Status Compile(const wire::GrammarStart& start, const FrameSocket::GiveUp& give_up) {
    return Exchange(start.SerializeAsString(), kMaxCompileMs, give_up);
  }

  absl::StatusOr<TokenMask> Next() override {
    if (step_.roll_back() > 0 || !step_.tokens().empty()) {
      const Clock::time_point deadline = Clock::now() + kMaskPatience;
      CANVASS_RETURN_IF_ERROR(Exchange(std::exchange(step_, {}).SerializeAsString(), kMaxMaskMs,
                                       [&] { return Clock::now() > deadline; }));
    }
    return ToTokenMask(reply_.mask());
  }

  absl::Status Advance(Token token) override {
    step_.add_tokens(token);
    return absl::OkStatus();
  }

  absl::Status RollBack(size_t tokens) override {
    const int unsent = std::min(static_cast<int>(tokens), step_.tokens_size());
    step_.mutable_tokens()->Truncate(step_.tokens_size() - unsent);
    step_.set_roll_back(step_.roll_back() + static_cast<int>(tokens) - unsent);
    return absl::OkStatus();
  }

 private:
  absl::Status Exchange(const std::string& request, int limit_ms,
                        const FrameSocket::GiveUp& give_up) {
    std::string place = "#";
    socket_.Write(request, give_up);
    while (const std::optional<std::string> frame = socket_.Read(give_up)) {
      if (!reply_.ParseFromString(*frame)) break;
      if (reply_.has_mask()) return absl::OkStatus();
      if (reply_.has_refusal()) return Invalid("json_schema: ", reply_.refusal());
      place = reply_.compiling();
    }
    if (give_up()) return absl::CancelledError("json_schema: the grammar was given up");
    return Invalid("json_schema: ", place, " is too large: it takes over ", limit_ms, " ms or ",
                   kMaxGrammarMiB, " MiB to enforce; lower its counts and bounds, or nest less");
  }

  // The grammar's end token is one past the model's vocabulary, and stands for the model's own.
  TokenMask ToTokenMask(const wire::GrammarMask& message) const {
    TokenMask mask{.bits = {message.bits().begin(), message.bits().end()}};
    const bool may_end = mask.Allows(end_);
    mask.bits.back() &= (1U << end_ % 32) - 1;
    size_t count = 0;
    for (const uint32_t word : mask.bits) count += std::popcount(word);
    mask.complete = count == 0;
    if (mask.complete) return mask;
    for (const Token token : end_tokens_) {
      if (!may_end || token < 0 || token >= end_ || mask.Allows(token)) continue;
      mask.bits[token / 32] |= 1U << token % 32;
      mask.ends.push_back(token);
    }
    for (int i = 0; count <= TokenMask::kMaxListed && i < std::ssize(mask.bits); ++i) {
      for (uint32_t word = mask.bits[i]; word != 0; word &= word - 1)
        mask.listed.push_back(32 * i + std::countr_zero(word));
    }
    return mask;
  }

  FrameSocket socket_;
  const Token end_;
  const std::span<const Token> end_tokens_;
  wire::GrammarStep step_;    // The moves since `reply_`.
  wire::GrammarReply reply_;  // The latest mask.
};

}  // namespace

SchemaGrammars::~SchemaGrammars() {
  const absl::MutexLock lock(mutex_);
  StopServer();
}

void SchemaGrammars::StopServer() {
  if (server_ < 0) return;
  kill(server_, SIGKILL);
  waitpid(std::exchange(server_, -1), nullptr, 0);
}

absl::Status SchemaGrammars::StartServer() {
  StopServer();
  CANVASS_ASSIGN_OR_RETURN(auto ends, SocketPair());
  std::string path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("canvass-grammar");
  const std::array<char*, 2> argv = {path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends.second.get(), STDIN_FILENO);
  pid_t pid = -1;
  const int error = posix_spawn(&pid, path.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::InternalError("cannot run " + path + ": " + std::strerror(error));
  server_ = pid;
  control_ = std::move(ends.first);
  ends.second = Descriptor();

  wire::GrammarSetup setup;
  setup.set_tokenizer_json(tokenizer_json_);
  setup.set_vocab_size(vocab_size_);
  FrameSocket(Descriptor(dup(control_.get()))).Write(setup.SerializeAsString(), [] {
    return false;
  });
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> SchemaGrammars::Fork() {
  CANVASS_ASSIGN_OR_RETURN(auto ends, SocketPair());
  const absl::MutexLock lock(mutex_);
  if (!SendSocket(control_.get(), ends.second.get())) {
    CANVASS_RETURN_IF_ERROR(StartServer());
    if (!SendSocket(control_.get(), ends.second.get()))
      return absl::InternalError("canvass-grammar did not start");
  }
  return std::move(ends.first);
}

absl::StatusOr<std::unique_ptr<Grammar>> SchemaGrammars::Start(
    const std::string& schema, int max_new_tokens, const std::function<bool()>& cancelled) {
  while (!compiling_.try_acquire_for(std::chrono::milliseconds(25))) {
    if (cancelled()) return absl::CancelledError("the caller has left");
  }
  const absl::Cleanup release = [&] { compiling_.release(); };
  CANVASS_ASSIGN_OR_RETURN(Descriptor socket, Fork());
  auto grammar = std::make_unique<RemoteGrammar>(std::move(socket), vocab_size_, end_tokens_);
  wire::GrammarStart start;
  start.set_schema(schema);
  start.set_max_new_tokens(max_new_tokens);
  CANVASS_RETURN_IF_ERROR(grammar->Compile(start, cancelled));
  return grammar;
}

}  // namespace canvass
