#include "worker/grammar/schema_grammars.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <bit>
#include <csignal>

#include "canvass/worker/v1/grammar.pb.h"
#include "common/base/status.h"
#include "worker/grammar/channel.h"

namespace canvass {
namespace {

namespace wire = worker::v1;

// A process that has not answered after this long is stopped or starved, and is given up.
constexpr timeval kPatience{.tv_sec = 30};

// Moves are sent only when a mask is needed, so each mask costs one exchange.
class RemoteGrammar final : public Grammar {
 public:
  RemoteGrammar(Descriptor socket, int vocab_size, std::span<const Token> end_tokens)
      : socket_(std::move(socket)), end_(vocab_size), end_tokens_(end_tokens) {}

  absl::Status Compile(const wire::GrammarStart& start, const std::stop_token& cancelled) {
    setsockopt(socket_.descriptor(), SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof(kPatience));
    const std::stop_callback hang_up(cancelled, [&] { shutdown(socket_.descriptor(), SHUT_RDWR); });
    const absl::Status status = Exchange(start.SerializeAsString(), kMaxCompileMs);
    return cancelled.stop_requested() ? absl::CancelledError("the caller has left") : status;
  }

  absl::StatusOr<TokenMask> Next() override {
    if (step_.roll_back() > 0 || !step_.tokens().empty())
      CANVASS_RETURN_IF_ERROR(Exchange(std::exchange(step_, {}).SerializeAsString(), kMaxMaskMs));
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
  absl::Status Exchange(const std::string& request, int limit_ms) {
    std::string place = "#";
    socket_.Write(request);
    while (const std::optional<std::string> frame = socket_.Read()) {
      if (!reply_.ParseFromString(*frame)) break;
      if (reply_.has_mask()) return absl::OkStatus();
      if (reply_.has_refusal()) return Invalid("json_schema: ", reply_.refusal());
      place = reply_.compiling();
    }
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

void SchemaGrammars::StopServer() {
  if (server_ < 0) return;
  kill(server_, SIGKILL);
  waitpid(std::exchange(server_, -1), nullptr, 0);
}

absl::Status SchemaGrammars::StartServer() {
  StopServer();
  {
    CANVASS_ASSIGN_OR_RETURN(SocketPair ends, SocketPair::Make());
    const int theirs = ends.theirs.get();
    CANVASS_ASSIGN_OR_RETURN(server_,
                             SpawnSibling("canvass-grammar", {absl::StrCat(theirs)}, {theirs}));
    control_ = FrameSocket(std::move(ends.ours));
  }
  wire::GrammarSetup setup;
  setup.set_tokenizer_json(tokenizer_json_);
  setup.set_vocab_size(vocab_size_);
  control_.Write(setup.SerializeAsString());
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Grammar>> SchemaGrammars::Start(const std::string& schema,
                                                               int max_new_tokens,
                                                               const std::stop_token& cancelled) {
  CANVASS_ASSIGN_OR_RETURN(SocketPair ends, SocketPair::Make());
  if (!SendSocket(control_.descriptor(), ends.theirs.get())) {
    CANVASS_RETURN_IF_ERROR(StartServer());
    if (!SendSocket(control_.descriptor(), ends.theirs.get()))
      return absl::InternalError("canvass-grammar did not start");
  }
  ends.theirs = Descriptor();
  auto grammar = std::make_unique<RemoteGrammar>(std::move(ends.ours), vocab_size_, end_tokens_);
  wire::GrammarStart start;
  start.set_schema(schema);
  start.set_max_new_tokens(max_new_tokens);
  CANVASS_RETURN_IF_ERROR(grammar->Compile(start, cancelled));
  return grammar;
}

}  // namespace canvass
