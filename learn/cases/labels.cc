#include "learn/cases/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// A spreadsheet or pandas may turn 1 into 1.0, and some locales write that as 1,0.
std::optional<double> AsNumber(std::string text) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  return absl::SimpleAtod(text, &number) && std::isfinite(number) ? std::optional(number)
                                                                  : std::nullopt;
}

// The 4 of "4 stars" or "4: good".
std::optional<double> LeadingNumber(std::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  int number = 0;
  const bool found =
      std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return found ? std::optional<double>(number) : std::nullopt;
}

bool IsPlace(std::optional<double> number, size_t levels) {
  return number && *number >= 0 && *number < static_cast<double>(levels) &&
         std::floor(*number) == *number;
}

}  // namespace

LabelReader::LabelReader(const Question& question, const std::set<std::string>& labels)
    : id_(question.id) {
  std::vector<std::string> spellings;
  const auto add = [&](size_t outcome, std::initializer_list<std::string> texts,
                       std::optional<double> number) {
    spellings.insert(spellings.end(), texts);
    outcomes_.resize(spellings.size(), outcome);
    shown_.push_back(*texts.begin());
    numbers_.push_back(number);
  };
  if (question.kind == Question::Kind::kYesNo) {
    add(0, {"yes", "true", "y", "t"}, 1);
    add(1, {"no", "false", "n", "f"}, 0);
  }
  for (size_t i = 0; question.kind != Question::Kind::kYesNo && i < question.outcomes.size(); ++i) {
    const Question::Outcome& outcome = question.outcomes[i];
    const std::string& text =
        question.kind == Question::Kind::kChoice ? outcome.name : outcome.description;
    add(i, {text}, AsNumber(text));
  }
  spellings_.emplace(std::move(spellings));
  if (question.kind == Question::Kind::kScore) NumberLevels(question, labels);
}

void LabelReader::NumberLevels(const Question& question, const std::set<std::string>& labels) {
  const size_t levels = question.outcomes.size();
  const auto clashes = [&](const std::vector<std::optional<double>>& numbers) {
    for (size_t i = 0; i < levels; ++i) {
      if (IsPlace(numbers[i], levels) && numbers[i] != i) return true;
    }
    return false;
  };
  // Where a level's whole text is another's place, as with "1" to "5", the text wins.
  if (clashes(numbers_)) return;

  std::vector<std::optional<double>> leading;
  leading.reserve(question.outcomes.size());
  for (const Question::Outcome& level : question.outcomes)
    leading.push_back(LeadingNumber(level.description));
  const auto no_step = [](auto one, auto next) {
    return !one || !next || std::abs(*one - *next) != 1;
  };
  if (std::ranges::adjacent_find(leading, no_step) == leading.end() && clashes(leading)) {
    // The levels are such as "1 star" to "5 stars". A 5 shows that they are meant, and a 0 that
    // places are.
    bool only_own = false;
    bool only_place = false;
    for (const std::string& label : labels) {
      const std::optional<double> number = AsNumber(label);
      const bool own = std::ranges::count(leading, number) > 0;
      only_own = only_own || (own && !IsPlace(number, levels));
      only_place = only_place || (!own && IsPlace(number, levels));
    }
    in_doubt_ = only_own == only_place;
    if (only_own) numbers_ = leading;
    if (only_own || in_doubt_) return;
  }
  places_count_ = true;
  for (size_t i = 0; i < levels; ++i) shown_[i] = absl::StrCat(i);
}

absl::StatusOr<size_t> LabelReader::Read(const std::string& label) const {
  const auto refuse = [&](std::string_view fault, std::string_view advice) {
    constexpr size_t kMaxShown = 12;
    const auto quote = [](std::string* out, const std::string& text) { *out += Quoted(text); };
    return Invalid(
        "question ", Quoted(id_), " has the ", fault, " label ", Quoted(label), "; it takes ",
        absl::StrJoin(std::span(shown_).first(std::min(shown_.size(), kMaxShown)), ", ", quote),
        shown_.size() > kMaxShown ? ", …" : "", advice, " (see --map-label)");
  };
  std::vector<size_t> found = spellings_->Find(label);
  for (size_t& spelling : found) spelling = outcomes_[spelling];
  if (const std::optional<double> number = AsNumber(label); number && found.empty()) {
    if (in_doubt_)
      return refuse("ambiguous", ", since a number could be a level's own or its place from 0");
    for (size_t i = 0; i < numbers_.size(); ++i) {
      if (numbers_[i] == number || (places_count_ && number == i)) found.push_back(i);
    }
  }
  if (found.size() == 1) return found[0];
  return refuse(found.empty() ? "unknown" : "ambiguous", "");
}

absl::StatusOr<std::vector<bool>> ReadLabelList(std::span<const Question> questions,
                                                const std::string& cell) {
  Question whole{.id = questions[0].multi->id, .kind = Question::Kind::kChoice};
  for (const Question& question : questions) whole.outcomes.push_back(question.multi->label);
  const LabelReader reader(whole, {});
  std::vector<std::string> names;
  if (reader.Read(cell).ok()) {
    names = {cell};
  } else if (const Json list = ParseJson(cell).value_or(Json()); list.is_array()) {
    for (const Json& name : list)
      names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  } else if (LooseName(cell) != "none") {
    names = absl::StrSplit(cell, absl::ByAnyChar(",;|\n"), absl::SkipWhitespace());
  }
  std::vector<bool> named(questions.size());
  for (std::string& name : names) {
    // pandas writes a list as ['a', 'b'].
    if (!reader.Read(name).ok() && cell.starts_with("['")) {
      name.erase(name.find_last_not_of("']") + 1);
      name.erase(0, name.find_first_not_of("[' "));
    }
    absl::StripAsciiWhitespace(&name);
    CANVASS_ASSIGN_OR_RETURN(const size_t label, reader.Read(name));
    named[label] = true;
  }
  return named;
}

}  // namespace canvass
