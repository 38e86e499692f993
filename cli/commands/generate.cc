#include "cli/generate.h"

#include "cli/commands/cluster_flags.h"
#include "cli/commands/commands.h"
#include "scheduler/api/generate_json.h"

namespace canvass {
namespace {

// A flag that sets a field of the message that `find` gives, which is made only if one is set.
template <typename Find, typename Message, typename Value>
CLI::Option* AddField(CLI::App& app, const char* flag, Find find, void (Message::*set)(Value),
                      const char* help) {
  return app.add_option_function<Value>(
      flag, [find, set](const Value& value) { (find()->*set)(value); }, help);
}

void AddSamplingFlags(CLI::App& command, v1::GenerateRequest& request) {
  using Request = v1::GenerateRequest;
  const auto own = [&request] { return &request; };
  AddField(command, "--max-new-tokens", own, &Request::set_max_new_tokens,
           "By default 128, or 1024 with a schema")
      ->check(Positive());
  AddField(command, "--temperature", own, &Request::set_temperature,
           "By default 0, which takes the likeliest token");
  AddField(command, "--seed", own, &Request::set_seed, "By default a random one");
  command
      .add_option_function<std::string>(
          "--stop", [&request](const std::string& text) { request.add_stop(text); },
          "End before this text; may be repeated")
      ->trigger_on_parse();
  AddField(command, "--stop-token", own, &Request::add_stop_tokens,
           "End at this token id; may be repeated")
      ->trigger_on_parse();
  command.add_flag_callback(
      "--ignore-eos", [&request] { request.set_ignore_eos(true); },
      "Go on past the model's end tokens");
  command.add_flag_callback(
      "--raw", [&request] { request.set_raw(true); },
      "Continue the prompt as it is, without the chat template");
}

void AddSchemaFlags(CLI::App& command, GenerateOptions& options) {
  using Request = v1::GenerateRequest;
  Request& request = options.request;
  command.add_option("--json-schema", options.schema,
                     "A schema that the reply must fit: a file, or the JSON itself");
  command.add_flag_function(
      "--show-schema,!--no-show-schema",
      [&request](int64_t count) { request.set_show_schema(count > 0); },
      "Let the model read the schema; by default it does unless the prompt is raw");
  command
      .add_option_function<std::string>(
          "--drafter",
          [&request](const std::string& name) { request.set_drafter(*DrafterNamed(name)); },
          "What guesses tokens for the model to check")
      ->check(CLI::IsMember({"auto", "none", "ngram", "model", "self"}));
  AddField(
      command, "--draft-tokens", [&request] { return &request; }, &Request::set_draft_tokens,
      "The drafts in a round; by default as many as pay")
      ->check(Positive());
}

void AddBlockFlags(CLI::App& command, v1::GenerateRequest& request) {
  using Blocks = v1::BlockDiffusion;
  CLI::App& group = *command.add_option_group("Block diffusion (any of these turns it on)");
  const auto blocks = [&request] { return request.mutable_block_diffusion(); };
  AddField(group, "--gen-length", blocks, &Blocks::set_gen_length, "The tokens to generate")
      ->check(Positive());
  AddField(group, "--block-length", blocks, &Blocks::set_block_length, "By default the model's")
      ->check(Positive());
  AddField(group, "--steps", blocks, &Blocks::set_steps, "Over all blocks; by default one a token")
      ->check(Positive());
  AddField(group, "--threshold", blocks, &Blocks::set_threshold,
           "Fill all positions that are this confident, not a fixed share");
  group
      .add_option_function<std::string>(
          "--remasking",
          [blocks](const std::string& name) {
            blocks()->set_remasking(name == "random" ? v1::REMASKING_RANDOM
                                                     : v1::REMASKING_LOW_CONFIDENCE);
          },
          "Which positions stay masked")
      ->check(CLI::IsMember({"low_confidence", "random"}));
  group.add_flag_callback(
      "--shift-logits", [blocks] { blocks()->set_shift_logits(true); },
      "Read each token from the row before it");
  group.add_flag_function(
      "--neg-entropy,!--no-neg-entropy",
      [blocks](int64_t count) { blocks()->set_neg_entropy(count > 0); },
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
  const auto cluster = std::make_shared<ClusterFlags>(generate);
  cluster->AddServerFlag(generate, options->client);
  AddExamples(generate, {"canvass generate 'Name three rivers.' --max-new-tokens 40",
                         "canvass generate 'Name three rivers.' --gen-length 64 --steps 32 "
                         "--server 127.0.0.1:50051"});
  return {&generate, [=] {
            cluster->Complete(options->client);
            return Generate(*options);
          }};
}

}  // namespace canvass
