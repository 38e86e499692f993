// `prompt_probe FOLDER` reads requests as JSON lines, and writes the tokens of each one's prompts.
#include <iostream>

#include "common/base/program.h"
#include "common/base/status.h"
#include "common/hub/text_files.h"
#include "scheduler/api/messages.h"
#include "scheduler/api/system_one.h"
#include "scheduler/prompt/prompters.h"
#include "worker/checkpoint/model_source.h"

namespace canvass {
namespace {

absl::Status WritePrompts(const std::string& folder) {
  CANVASS_ASSIGN_OR_RETURN(const ModelSource source, ModelSource::Open(folder));
  CANVASS_ASSIGN_OR_RETURN(const TextFiles text, ReadTextFiles(source.files(), ""));
  CANVASS_ASSIGN_OR_RETURN(const Prompters prompters,
                           Prompters::Create(text.tokenizer_json, text.chat_template, "",
                                             *PromptFormats::Load(""), source.decision_format()));
  const Prompter& prompter = **prompters.Find(0);
  for (std::string line; std::getline(std::cin, line);) {
    IgnoredFields ignored;
    CANVASS_ASSIGN_OR_RETURN(const v1::AnswerRequest request, ParseSystemOneRequest(line, ignored));
    CANVASS_ASSIGN_OR_RETURN(
        const Prompt prompt,
        prompter.Write(*ReadState(request.state(), prompter.format().state_style),
                       *ReadQuestions(request.questions(), {}), {1 << 20, 1 << 20}));
    std::vector<std::vector<Token>> paths;
    Json prompts;
    for (const TokenTree::Node& node : prompt.tokens.tree.nodes) {
      paths.push_back(node.parent < 0 ? std::vector<Token>() : paths[node.parent]);
      paths.back().insert(paths.back().end(), node.tokens.begin(), node.tokens.end());
      if (!node.labels.empty()) prompts.push_back(paths.back());
    }
    std::cout << prompts << '\n';
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace canvass

int main(int argc, char** argv) {
  return canvass::RunProgram("prompt_probe", [&] {
    return argc == 2 ? canvass::WritePrompts(argv[1]) : canvass::Invalid("give one folder");
  });
}
