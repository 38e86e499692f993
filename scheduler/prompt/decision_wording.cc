#include "scheduler/prompt/decision_wording.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/text/unicode.h"

namespace canvass {
namespace {

// A question holds JSON as the text that JsonAsText() gives it by default, and so does a stored
// set.
std::string Styled(std::string_view text, const DecisionFormat::Text& style) {
  if ((text.starts_with('{') || text.starts_with('[')) && JsonAsText(text).value_or("") == text)
    return JsonAsText(text, style.json).value_or(std::string(text));
  if (style.strips_start) text = StripLeadingSpace(text);
  return std::string(style.strips_end ? StripTrailingSpace(text) : text);
}

std::string WithBrokenBars(std::string_view text) {
  std::string escaped;
  for (size_t open = text.find("<|"); open != text.npos; open = text.find("<|")) {
    escaped += text.substr(0, open);
    text.remove_prefix(open + 2);
    const size_t word =
        std::ranges::find_if(text, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }) -
        text.begin();
    const bool control = word > 0 && text.substr(word).starts_with("|>");
    escaped += control ? absl::StrCat("<\u00a6", text.substr(0, word), "\u00a6>") : "<|";
    if (control) text.remove_prefix(word + 2);
  }
  return escaped.append(text);
}

// "2: somewhat" becomes "somewhat".
std::string_view WithoutLevelNumber(std::string_view level) {
  std::string_view rest = absl::StripPrefix(StripLeadingSpace(level), "-");
  const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
  rest = StripLeadingSpace(rest.substr(digits));
  return digits > 0 && absl::ConsumePrefix(&rest, ":") ? StripLeadingSpace(rest) : level;
}

void AddPart(const std::string& part, const Fillings& fillings, std::vector<Piece>& pieces) {
  if (part.starts_with("<|")) pieces.push_back({part, /*is_control=*/true});
  const bool cut = part == "{cut}" || part.starts_with("<|");
  if (cut || pieces.empty()) pieces.emplace_back();
  if (!cut) pieces.back().text += absl::StrReplaceAll(part, fillings);
}

void Escape(const DecisionFormat& format, std::vector<Piece>& pieces) {
  for (Piece& piece : pieces) {
    if (format.escapes_controls && !piece.is_control) piece.text = WithBrokenBars(piece.text);
  }
}

std::string OptionText(const DecisionFormat& format, const Phrase& phrase, const Question& question,
                       size_t outcome) {
  std::string name = question.outcomes[outcome].name;
  std::string description = Styled(question.outcomes[outcome].description, format.descriptions);
  if (question.kind == Question::Kind::kYesNo) {
    name = format.yes_and_no[outcome].name;
    if (question.outcomes[outcome].description.empty())
      description = format.yes_and_no[outcome].description;
  }
  std::string text =
      phrase.Fill({{"{name}", name},
                   {"{index}", absl::StrCat(outcome)},
                   {"{description}", description},
                   {"{description_or_name}", description.empty() ? name : description}});
  if (!format.neutral) return text;
  const std::string key = absl::AsciiStrToLower(StripLeadingSpace(StripTrailingSpace(text)));
  const bool none =
      key.starts_with(format.neutral->prefix) || std::ranges::count(format.neutral->equal, key) > 0;
  return none ? format.neutral->text : text;
}

DecisionRow WordListing(const DecisionFormat& format, const Question& question,
                        std::string_view instructions, size_t first_option) {
  const size_t count = question.outcomes.size();
  const DecisionFormat::Wording& wording =
      (count >= format.many_from ? format.many_wordings
                                 : format.wordings)[static_cast<int>(question.kind)];
  DecisionRow row{.outcomes = question.listing};
  for (size_t i = row.outcomes.size(); i < count; ++i) row.outcomes.push_back(i);
  if (question.kind == Question::Kind::kYesNo && format.no_first) row.outcomes = {1, 0};
  std::ranges::rotate(row.outcomes, row.outcomes.begin() + static_cast<ptrdiff_t>(first_option));

  const auto codes = std::span(format.codes).first(std::min(count, format.codes.size()));
  const std::string all_codes = absl::StrJoin(codes, ", ");
  if (instructions.empty()) instructions = wording.default_instructions;
  for (const std::string& part : wording.question.parts) {
    for (size_t place = 0; part == "{outcomes}" && place < count; ++place) {
      const std::string option = OptionText(format, wording.option, question, row.outcomes[place]);
      const std::string code = codes.empty() ? "" : codes[place];
      for (const std::string& own : wording.outcome.parts)
        AddPart(own, {{"{code}", code}, {"{option}", option}}, row.pieces);
      row.pieces.back().ends_option = true;
    }
    if (part == "{outcomes}") continue;
    AddPart(
        part,
        {{"{heading}", wording.heading}, {"{instructions}", instructions}, {"{codes}", all_codes}},
        row.pieces);
  }
  std::string& last = row.pieces.back().text;
  if (format.strips_message) last.resize(StripTrailingSpace(last).size());
  Escape(format, row.pieces);
  return row;
}

}  // namespace

std::vector<Piece> WordDecisionState(const DecisionFormat& format, std::string_view state) {
  std::vector<Piece> pieces;
  for (const std::string& part : format.state.parts) AddPart(part, {{"{state}", state}}, pieces);
  Escape(format, pieces);
  return pieces;
}

bool HasLevelsApart(const DecisionFormat& format, const Question& question) {
  return format.level_question && question.kind == Question::Kind::kScore;
}

DecisionRow WordDecisionRow(const DecisionFormat& format, const Question& question, size_t row,
                            size_t rows) {
  const std::string instructions = Styled(question.instructions, format.instructions);
  if (!format.level_question || question.kind != Question::Kind::kScore)
    return WordListing(format, question, instructions, row * question.outcomes.size() / rows);
  const std::string level = Styled(question.outcomes[row].description, format.descriptions);
  return WordListing(format, {.outcomes = {{}, {}}},
                     format.level_question->Fill({{"{instructions}", instructions},
                                                  {"{description}", WithoutLevelNumber(level)}}),
                     0);
}

}  // namespace canvass
