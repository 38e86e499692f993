#include "learn/calibrate/anchors.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "learn/calibrate/fit_inputs.h"

namespace canvass {
namespace {

constexpr size_t kMinOptions = 8;
// With this many labels for each option, one more case is not worth its reading.
constexpr size_t kEnoughLabels = 20;

LabelledCase AnchorOf(const LabelledCase& like, const Question& question, size_t option) {
  const auto& [name, description] = question.outcomes[option];
  LabelledCase anchor{.line = like.line,
                      .state = absl::StrCat(absl::StrReplaceAll(name, {{"_", " "}}),
                                            description.empty() ? "" : ": ", description),
                      .questions = {question},
                      .labels = {option}};
  anchor.request.mutable_state()->set_text(anchor.state);
  if (like.request.has_options()) *anchor.request.mutable_options() = like.request.options();
  *anchor.request.add_questions() =
      *std::ranges::find(like.request.questions(), question.id, &v1::Question::id);
  return anchor;
}

}  // namespace

std::vector<LabelledCase> MakeAnchors(std::span<const LabelledCase> cases, int min_labels) {
  std::map<ContentKey, std::vector<std::pair<const LabelledCase*, const Question*>>> choices;
  for (const LabelledCase& labelled : cases) {
    for (const Question& question : labelled.questions) {
      if (question.kind == Question::Kind::kChoice && question.outcomes.size() >= kMinOptions)
        choices[ContentKeyOf(question)].emplace_back(&labelled, &question);
    }
  }
  std::vector<LabelledCase> anchors;
  for (const auto& [key, uses] : choices) {
    const auto [first, question] = uses[0];
    const size_t options = question->outcomes.size();
    if (std::ssize(uses) < min_labels || uses.size() >= kEnoughLabels * options) continue;
    for (size_t option = 0; option < options; ++option)
      anchors.push_back(AnchorOf(*first, *question, option));
  }
  return anchors;
}

}  // namespace canvass
