// Shows the Python tests what the public interface does not. Reads and writes JSON lines.
//
//   probe tokenize FILE   a string -> {"text": ids, "markup": ids, "spelt": the latter as text}
//   probe render FILE     a chat template's variables -> its text
//   probe pass FOLDER     a list of segments -> the values of their read-outs
//   probe engine FOLDER   settings and a list of trees -> their logits and cached tokens
#include <deque>
#include <iostream>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/status.h"
#include "common/text/jinja.h"
#include "common/text/tokenizer.h"
#include "worker/engine/engine.h"
#include "worker/engine/generate/reply.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

absl::Status Tokenize(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  CANVASS_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::Parse(file));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> spellings,
                           Tokenizer::ParseSpellings(file));
  for (std::string line; std::getline(std::cin, line);) {
    const auto text = ParseJson(line).value().get<std::string>();
    const std::vector<Token> markup = tokenizer.EncodeMarkup(text).value();
    JobOutput output;
    Reply reply({.spellings = spellings}, static_cast<int>(markup.size()), output);
    for (const Token token : markup) reply.Add(token);
    std::cout << Json{{"text", tokenizer.EncodeText(text, Tokenizer::After::kNothing).value()},
                      {"markup", markup},
                      {"spelt", output.text}}
              << '\n';
  }
  return absl::OkStatus();
}

absl::Status Render(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string source, ReadFile(path));
  for (std::string line; std::getline(std::cin, line);) {
    CANVASS_ASSIGN_OR_RETURN(const std::string text, RenderJinja(source, line));
    std::cout << Json(text) << '\n';
  }
  return absl::OkStatus();
}

absl::StatusOr<LoadedModel> Load(const std::string& folder, const KernelOptions& options,
                                 const DiffusionOptions& diffusion = {}) {
  const auto weights = [&] { return std::vector{folder + "/model.safetensors"}; };
  return LoadModel(folder + "/config.json", weights, options, 16 << 20, diffusion);
}

// Each line gets an engine of its own, which runs its trees one after another.
absl::Status RunTrees(const std::string& folder) {
  for (std::string line; std::getline(std::cin, line);) {
    CANVASS_ASSIGN_OR_RETURN(const Json run, ParseJson(line));
    CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded,
                             Load(folder, {.dtype = run.at("dtype"), .plain = run.at("plain")},
                                  {.attention = run.value("diffusion", "auto"),

                                   .mask = run.value("mask", Diffusion::kNoMask)}));
    Engine engine(*loaded.model, run.at("pass_tokens"));
    Json results;
    for (const Json& nodes : run.at("trees")) {
      TokenTree tree;
      for (const Json& node : nodes) {
        tree.nodes.push_back({node.at("parent"), node.at("tokens"), node.at("labels")});
      }
      CANVASS_ASSIGN_OR_RETURN(
          const JobResult result,
          engine.Run(tree, run.at("strategy"), {.steps = run.value("steps", 1)}));
      results.push_back({{"logits", result.logits}, {"cached_tokens", result.cached_tokens}});
    }
    std::cout << results << '\n';
  }
  return absl::OkStatus();
}

// At each offset in a segment's "read": all logits, then the hidden state after each of "layers".
absl::Status RunPasses(const std::string& folder) {
  CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded, Load(folder, {.dtype = "f32"}));
  for (std::string line; std::getline(std::cin, line);) {
    CANVASS_ASSIGN_OR_RETURN(const Json segments, ParseJson(line));
    std::deque<std::vector<Token>> tokens;
    Pass pass;
    for (const Json& json : segments) {
      Segment segment{.tokens = tokens.emplace_back(json.at("tokens").get<std::vector<Token>>()),
                      .parent = json.at("parent"),
                      .bidirectional = json.at("bidirectional")};
      for (const int offset : json.at("read")) {
        segment.readouts.push_back({.offset = offset, .kind = Readout::Kind::kAllLogits});
        for (const int layer : json.at("layers")) {
          segment.readouts.push_back(
              {.offset = offset, .kind = Readout::Kind::kHiddenState, .layer = layer});
        }
      }
      pass.segments.push_back(std::move(segment));
    }
    CANVASS_ASSIGN_OR_RETURN(const PassOutput output, loaded.model->Run(pass));
    std::cout << Json(output) << '\n';
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("probe", [&] {
    if (argc != 3)
      return canvass::Invalid("usage: probe tokenize|render FILE | probe pass|engine FOLDER");
    const std::string_view command = argv[1];
    if (command == "render") return canvass::Render(argv[2]);
    if (command == "engine") return canvass::RunTrees(argv[2]);
    return command == "pass" ? canvass::RunPasses(argv[2]) : canvass::Tokenize(argv[2]);
  });
}
