#include "cli/generate.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "common/unicode.h"
#include "scheduler/api/generate_json.h"
#include "scheduler/api/messages.h"

namespace canvass {
namespace {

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

}  // namespace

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

}  // namespace canvass
