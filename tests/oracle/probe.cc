// Shows the Python tests what the public interface does not. Reads and writes JSON lines.
//
//   probe tokenize TOKENIZER_JSON   a string -> {"text": ids, "markup": ids}
//   probe pass MODEL_FOLDER         a list of segments -> the values of their read-outs
#include <deque>
#include <iostream>

#include "common/file.h"
#include "common/json.h"
#include "common/program.h"
#include "common/status.h"
#include "common/tokenizer/tokenizer.h"
#include "worker/models/load.h"

namespace canvass {
namespace {

absl::Status Tokenize(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  CANVASS_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::Parse(file));
  for (std::string line; std::getline(std::cin, line);) {
    const auto text = ParseJson(line).value().get<std::string>();
    std::cout << Json{{"text", tokenizer.EncodeText(text).value()},
                      {"markup", tokenizer.EncodeMarkup(text).value()}}
              << '\n';
  }
  return absl::OkStatus();
}

// At each offset in a segment's "read": all logits, then the hidden state after each of "layers".
absl::Status RunPasses(const std::string& folder) {
  const auto weights = [&] { return std::vector{folder + "/model.safetensors"}; };
  CANVASS_ASSIGN_OR_RETURN(const LoadedModel loaded,
                           LoadModel(folder + "/config.json", weights, {.dtype = "f32"}, 1 << 20));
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
    if (argc != 3) return canvass::Invalid("usage: probe tokenize FILE | probe pass FOLDER");
    return std::string_view(argv[1]) == "pass" ? canvass::RunPasses(argv[2])
                                               : canvass::Tokenize(argv[2]);
  });
}
