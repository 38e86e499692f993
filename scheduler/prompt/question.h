// A question as plain text, once it has been checked.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace canvass {

// What files and HTTP call the kinds, in the order of Question::Kind.
inline constexpr std::array<std::string_view, 3> kKindNames = {"noul", "choice", "score"};

// Whether a question is read after the state or before it.
enum class Layout {
  kAuto,  // As the prompt format says for that question and that state.
  kStateFirst,
  kQuestionsFirst
};
inline constexpr std::array<std::string_view, 3> kLayoutNames = {"auto", "state_first",
                                                                 "questions_first"};

class QuestionTokensCache;

struct Question {
  enum class Kind { kYesNo, kChoice, kScore };

  // One possible answer.
  struct Outcome {
    std::string name;  // Only a choice's outcomes have names.
    std::string description;

    auto operator<=>(const Outcome&) const = default;
  };

  // A multi question is read as one yes/no question for each label, and these stand side by side.
  struct Multi {
    std::string id;
    std::string instructions;
    Outcome label;
    std::optional<double> threshold;
    int min = 0;
    std::optional<int> max;
  };

  std::string id;
  Kind kind = Kind::kYesNo;
  std::string instructions;
  // Yes then no; or the options in the caller's order; or the levels, lowest first.
  std::vector<Outcome> outcomes;
  // If it is set, `id` and `instructions` have the label in them too.
  std::optional<Multi> multi;

  // How to read it.
  Layout layout = Layout::kStateFirst;
  int rotations = 1;  // The orders of a choice's options to average over.
  bool read_labels = true;
  int hidden_percent = 0;  // If positive, the hidden state at this depth where the reply starts.
  // If positive, the hidden state at this depth where the question ends. With no labels and no
  // other hidden state, nothing after that is read.
  int probe_percent = 0;
  bool label_mass = false;
  // For a format that keeps the order of options: their indices, if not in the caller's order.
  std::vector<size_t> listing;
  // If it is set, neither this nor a copy may change its words or be read by another prompter.
  std::shared_ptr<QuestionTokensCache> tokens;

  // The outcomes' indices in an order that does not depend on the caller's.
  std::vector<size_t> ByName() const {
    std::vector<size_t> order(outcomes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) -> const auto& { return outcomes[i].name; });
    return order;
  }

  // What people call an outcome: "yes" or "no", an option's name, or a level's index.
  std::string NameOf(size_t outcome) const {
    if (kind == Kind::kYesNo) return outcome == 0 ? "yes" : "no";
    return kind == Kind::kChoice ? outcomes[outcome].name : std::to_string(outcome);
  }
};

}  // namespace canvass
