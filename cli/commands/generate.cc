// The `canvass generate` command.
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/text/unicode.h"
#include "scheduler/api/generate_json.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

struct GenerateOptions {
  std::string prompt;  // "-" for standard input.
  std::optional<std::string> state;
  v1::GenerateRequest request;        // The other fields.
  std::optional<std::string> schema;  // JSON, or a path.
  bool json = false;
  ClientOptions client;
};

absl::StatusOr<v1::GenerateRequest> MakeGenerateRequest(const GenerateOptions& options) {
  v1::GenerateRequest request = options.request;
  CANVASS_ASSIGN_OR_RETURN(*request.mutable_prompt(), options.prompt == "-"
                                                          ? ReadAll(STDIN_FILENO, "standard input")
                                                          : options.prompt);
  if (options.state) request.mutable_state()->set_text(*options.state);
  if (options.schema) {
    const bool inline_json = absl::StripLeadingAsciiWhitespace(*options.schema).starts_with('{');
    CANVASS_ASSIGN_OR_RETURN(const std::string text,
                             inline_json ? *options.schema : ReadFile(*options.schema));
    if (!IsUtf8(text)) return Invalid("--json-schema is not valid UTF-8");
    CANVASS_RETURN_IF_ERROR(Within("--json-schema", ParseJson(text).status()));
    request.set_json_schema(text);
  }
  if (!IsUtf8(request.prompt())) return Invalid("the prompt is not valid UTF-8");
  if (!IsUtf8(request.state().text())) return Invalid("--state is not valid UTF-8");
  for (const std::string& stop : request.stop()) {
    if (!IsUtf8(stop)) return Invalid("--stop is not valid UTF-8");
  }
  CANVASS_RETURN_IF_ERROR(CheckGenerateRequest(request));
  return request;
}

// Prints the reply to standard output as it comes.
absl::Status Generate(const GenerateOptions& options) {
  CANVASS_ASSIGN_OR_RETURN(v1::GenerateRequest request, MakeGenerateRequest(options));
  Client client;
  CANVASS_RETURN_IF_ERROR(client.Open(options.client));
  request.set_model(client.model());

  v1::GenerateResponse whole;
  std::string text;
  const auto take = [&](const v1::GenerateResponse& part) {
    whole.MergeFrom(part);
    text += part.text();
    return options.json ? absl::OkStatus() : Print(part.text());
  };
  absl::Status status =
      client.Await(std::async(std::launch::async, [&] { return client.Generate(request, take); }));
  if (!options.json && !text.empty() && !text.ends_with('\n')) status.Update(Print("\n"));
  CANVASS_RETURN_IF_ERROR(status);
  whole.set_text(text);
  if (options.json) CANVASS_RETURN_IF_ERROR(Print(FormatGenerateResponse(whole) + "\n"));
  if (whole.finish_reason() != v1::FINISH_REASON_LENGTH) return absl::OkStatus();
  const std::string cut =
      absl::StrCat("cut short at ", whole.tokens_size(), " tokens (see --max-new-tokens)");
  if (request.has_json_schema()) return Invalid("the JSON is ", cut);
  if (!options.json) Log(cut);
  return absl::OkStatus();
}

// A flag that sets the field of its name, unless `key` gives another. `find` returns its message,
// and is called only if the flag is given.
template <typename Value, typename Find>
CLI::Option* AddFieldFlag(CLI::App& app, const std::string& flag, Find find, const char* help,
                          std::string key = "") {
  if (key.empty()) key = absl::StrReplaceAll(flag.substr(2), {{"-", "_"}});
  const auto* field = std::remove_pointer_t<decltype(find())>::descriptor()->FindFieldByName(key);
  const auto set = [=](const Value& value) {
    if (const absl::Status status = SetField(*find(), *field, value, flag); !status.ok())
      throw CLI::ValidationError(std::string(status.message()));
  };
  if constexpr (std::is_same_v<Value, bool>) {
    return app.add_flag_function(
        field->has_presence() ? flag + ",!--no-" + flag.substr(2) : flag,
        [set](int64_t count) { set(count > 0); }, help);
  } else {
    return app.add_option_function<Value>(flag, set, help)->trigger_on_parse(field->is_repeated());
  }
}

void AddSamplingFlags(CLI::App& app, v1::GenerateRequest& request) {
  const auto own = [&request] { return &request; };
  AddFieldFlag<int>(app, "--max-new-tokens", own, "By default 128, or 1024 with a schema")
      ->check(Positive());
  AddFieldFlag<double>(app, "--temperature", own, "By default 0, which takes the likeliest token");
  AddFieldFlag<uint64_t>(app, "--seed", own, "By default a random one");
  AddFieldFlag<std::string>(app, "--stop", own, "End before this text; may be repeated");
  AddFieldFlag<int>(app, "--stop-token", own, "End at this token id; may be repeated",
                    "stop_tokens");
  AddFieldFlag<bool>(app, "--ignore-eos", own, "Go on past the model's end tokens");
  AddFieldFlag<bool>(app, "--raw", own, "Continue the prompt as it is, without the chat template");
}

void AddSchemaFlags(CLI::App& app, GenerateOptions& options) {
  const auto own = [&options] { return &options.request; };
  app.add_option("--json-schema", options.schema,
                 "A schema that the reply must fit: a file, or the JSON itself");
  AddFieldFlag<bool>(app, "--show-schema", own,
                     "Let the model read the schema; by default it does unless the prompt is raw");
  AddFieldFlag<std::string>(app, "--drafter", own, "What guesses tokens for the model to check")
      ->check(CLI::IsMember({"auto", "none", "ngram", "model", "self"}));
  AddFieldFlag<int>(app, "--draft-tokens", own, "The drafts in a round; by default as many as pay")
      ->check(Positive());
}

void AddBlockFlags(CLI::App& command, v1::GenerateRequest& request) {
  CLI::App& app = *command.add_option_group("Block diffusion (any of these turns it on)");
  const auto own = [&request] { return request.mutable_block_diffusion(); };
  AddFieldFlag<int>(app, "--gen-length", own, "The tokens to generate")->check(Positive());
  AddFieldFlag<int>(app, "--block-length", own, "By default the model's")->check(Positive());
  AddFieldFlag<int>(app, "--steps", own, "Over all blocks; by default one a token")
      ->check(Positive());
  AddFieldFlag<double>(app, "--threshold", own,
                       "Fill all positions that are this confident, not a fixed share");
  AddFieldFlag<std::string>(app, "--remasking", own, "Which positions stay masked")
      ->check(CLI::IsMember({"low_confidence", "random"}));
  AddFieldFlag<bool>(app, "--shift-logits", own, "Read each token from the row before it");
  AddFieldFlag<bool>(app, "--neg-entropy", own,
                     "Rank positions by their entropy, not by their token's probability");
}

}  // namespace

Command AddGenerateCommand(CLI::App& app) {
  CLI::App& generate = *app.add_subcommand("generate", "Write a reply to a prompt");
  const auto options = std::make_shared<GenerateOptions>();
  generate
      .add_option("prompt,--prompt", options->prompt, "The user's message; - for standard input")
      ->required();
  generate.add_option("--state", options->state, "A text that the prompt is about");
  generate.add_flag("--json", options->json,
                    "Print the whole reply as JSON, not the text as it comes");
  AddSamplingFlags(generate, options->request);
  AddSchemaFlags(generate, *options);
  AddBlockFlags(generate, options->request);
  AddClusterFlags(generate, options->client.cluster);
  AddServerFlag(generate, options->client);
  AddExamples(generate, {"canvass generate 'Name three rivers.' --max-new-tokens 40",
                         "canvass generate 'Name three rivers.' --gen-length 64 --steps 32 "
                         "--server 127.0.0.1:50051"});
  return {&generate, [=] { return Generate(*options); }};
}

}  // namespace canvass
