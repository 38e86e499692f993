#include "scheduler/decision/near_miss.h"

#include "absl/strings/ascii.h"
#include "common/base/near_miss.h"
#include "common/base/quote.h"
#include "common/text/unicode.h"

namespace canvass {

NearMisses::Known NearMisses::Describe(const Calibration* calibration, const Question& question) {
  Known known{calibration, &question, FoldCase(question.instructions), OutcomesKey(question)};
  std::erase_if(known.letters,
                [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); });
  for (const size_t i : question.ByName()) known.names += question.outcomes[i].name + "\n";
  return known;
}

void NearMisses::Add(const Calibration& calibration) {
  for (const QuestionCalibration& entry : calibration.entries())
    known_.push_back(Describe(&calibration, entry.question));
}

std::string NearMisses::Find(const Question& question) const {
  if (known_.empty()) return "";
  const Known asked = Describe(nullptr, question);
  for (const Known& known : known_) {
    if (known.question->kind != question.kind) continue;
    // In a short text, two edits make another question.
    const bool worded_alike =
        !known.letters.empty() &&
        WithinEdits(known.letters, asked.letters, known.letters.size() < 16 ? 0 : 2);
    const bool same_outcomes = known.outcomes == asked.outcomes;
    if (!worded_alike && !(same_outcomes && question.kind != Question::Kind::kYesNo) &&
        !(known.question->id == question.id && known.names == asked.names))
      continue;
    const char* why = known.question->instructions != question.instructions
                          ? "its instructions differ"
                      : !same_outcomes ? "its outcomes differ"
                                       : "that set is not applied to this request";
    return absl::StrCat("question ", Quoted(known.question->id), " of set ",
                        known.calibration->title(), ", but ", why);
  }
  return "";
}

}  // namespace canvass
