#include "scheduler/api/messages.h"

#include <algorithm>
#include <set>

#include "scheduler/api/faults.h"
#include "scheduler/api/multi.h"
#include "scheduler/prompt/content.h"

namespace canvass {
namespace {

bool IsSet(const v1::Content& content) { return content.kind_case() != v1::Content::KIND_NOT_SET; }

// Empty if `content` is not set.
absl::StatusOr<std::string> Text(const v1::Content& content, std::string_view field,
                                 const JsonStyle& style = {}) {
  if (!content.has_json()) return content.text();
  absl::StatusOr<std::string> text = JsonAsText(content.json(), style);
  if (!text.ok()) return Fault("json_invalid", {}, Within(field, text.status()));
  return text;
}

absl::Status AddOutcome(const std::string& name, const v1::Content& description,
                        std::string_view field, Question& question) {
  CANVASS_ASSIGN_OR_RETURN(std::string text, Text(description, field));
  question.outcomes.push_back({name, std::move(text)});
  return absl::OkStatus();
}

absl::Status ReadYesNo(const v1::YesNoQuestion& yes_no, Question& question) {
  question.kind = Question::Kind::kYesNo;
  CANVASS_RETURN_IF_ERROR(AddOutcome("", yes_no.if_yes(), "if_yes", question));
  CANVASS_RETURN_IF_ERROR(AddOutcome("", yes_no.if_no(), "if_no", question));
  if (question.instructions.empty() && question.outcomes[0].description.empty() &&
      question.outcomes[1].description.empty()) {
    return Fault(kPlainFault, {}, Invalid("a yes/no question needs instructions or criteria"));
  }
  return absl::OkStatus();
}

// `type` is "choice" or "multi".
absl::Status ReadNamed(const google::protobuf::RepeatedPtrField<v1::ChoiceOption>& options,
                       std::string_view type, int max_options, Question& question) {
  question.kind = Question::Kind::kChoice;
  if (options.empty())
    return Fault(kPlainFault, {}, Invalid("a ", type, " needs at least one option"));
  if (options.size() > max_options) {
    return Fault("too_long", {type, "criteria"},
                 Invalid("it has ", options.size(), " options, and the limit is ", max_options,
                         " (see --max-options)"));
  }
  std::set<std::string_view> names;
  for (const v1::ChoiceOption& option : options) {
    const std::string field = "option " + Quoted(option.name());
    if (!names.insert(option.name()).second) return Invalid(field, " is repeated");
    CANVASS_RETURN_IF_ERROR(AddOutcome(option.name(), option.description(), field, question));
  }
  return absl::OkStatus();
}

absl::Status ReadScore(const v1::ScoreQuestion& score, Question& question) {
  question.kind = Question::Kind::kScore;
  if (score.levels().empty() || score.levels_size() > kMaxLevels) {
    return Fault(
        score.levels().empty() ? "too_short" : "too_long", {"score", "criteria"},
        Invalid("it has ", score.levels_size(), " levels; a score takes 1 to ", kMaxLevels));
  }
  for (const v1::Content& level : score.levels()) {
    const std::string field = absl::StrCat("level ", question.outcomes.size());
    if (!IsSet(level))
      return Fault("missing", {"score", "criteria"}, Invalid(field, " has no description"));
    CANVASS_RETURN_IF_ERROR(AddOutcome("", level, field, question));
  }
  return absl::OkStatus();
}

absl::Status ReadQuestion(const v1::Question& message, int max_options, Question& question) {
  question.id = message.id();
  CANVASS_ASSIGN_OR_RETURN(question.instructions, Text(message.instructions(), "instructions"));
  if (message.has_yes_no()) return ReadYesNo(message.yes_no(), question);
  if (message.has_choice())
    return ReadNamed(message.choice().options(), "choice", max_options, question);
  if (message.has_multi())
    return ReadNamed(message.multi().labels(), "multi", max_options, question);
  if (message.has_score()) return ReadScore(message.score(), question);
  return Invalid("it has no kind; set yes_no, choice, score or multi");
}

// `whole` is the multi question, read as a choice. `bytes` counts the text that labels repeat.
absl::Status AddLabels(const v1::MultiQuestion& message, const Question& whole, size_t& bytes,
                       std::vector<Question>& questions) {
  constexpr size_t kMaxRepeatedBytes = 2 << 20;
  bytes += whole.outcomes.size() * (whole.id.size() + whole.instructions.size());
  if (bytes > kMaxRepeatedBytes)
    return Invalid("ids and instructions, counted for each label, come to over ", kMaxRepeatedBytes,
                   " bytes");
  if (!(message.threshold() >= 0 && message.threshold() <= 1))
    return Invalid("threshold must be from 0 to 1, not ", message.threshold());
  if (message.min() < 0 || message.min() > message.labels_size())
    return Invalid("min must be from 0 to its ", message.labels_size(), " labels, not ",
                   message.min());
  if (message.has_max() && message.max() < message.min())
    return Invalid("max must be at least ", message.min(), ", not ", message.max());
  for (const Question::Outcome& label : whole.outcomes) {
    if (label.name.empty()) return Invalid("a label has no name");
    Question::Multi multi{
        .id = whole.id, .instructions = whole.instructions, .label = label, .min = message.min()};
    if (message.has_threshold()) multi.threshold = message.threshold();
    if (message.has_max()) multi.max = message.max();
    questions.push_back(LabelQuestion(std::move(multi)));
  }
  return absl::OkStatus();
}

void WriteChoice(const Question& question, std::span<const double> p, v1::ChoiceAnswer& answer) {
  size_t best = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    const std::string& name = question.outcomes[i].name;
    if (p[i] > p[best] || (p[i] == p[best] && name < question.outcomes[best].name)) best = i;
    v1::OptionProbability& option = *answer.add_probabilities();
    option.set_name(name);
    option.set_probability(p[i]);
  }
  const auto n = static_cast<double>(p.size());
  answer.set_choice(question.outcomes[best].name);
  answer.set_confidence(p.size() == 1 ? 1 : std::max(0.0, (n * p[best] - 1) / (n - 1)));
}

void WriteScore(std::span<const double> p, v1::ScoreAnswer& answer) {
  const int n = static_cast<int>(p.size());
  const auto likeliest = static_cast<int>(std::ranges::max_element(p) - p.begin());
  double score = 0;
  double spread = 0;
  for (int level = 0; level < n; ++level) {
    score += level * p[level];
    spread += std::abs(level - likeliest) * p[level];
    answer.add_probabilities(p[level]);
  }
  const double uniform_spread = std::floor(n * n / 4.0) / n;
  answer.set_score(std::min<double>(score, n - 1));
  answer.set_confidence(n == 1 ? 1 : std::max(0.0, 1 - spread / uniform_spread));
}

absl::Status CheckRange(std::string_view field, int value, int most) {
  if (value >= 0 && value <= most) return absl::OkStatus();
  return Invalid(field, " must be from 1 to ", most, ", not ", value);
}

}  // namespace

absl::StatusOr<std::string> ReadState(const v1::Content& state, const JsonStyle& style) {
  if (!IsSet(state)) return Fault("missing", {"state"}, Invalid("the request has no state"));
  absl::StatusOr<std::string> text = Text(state, "state", style);
  CANVASS_RETURN_IF_ERROR(At({"state"}, text.status()));
  return text;
}

absl::StatusOr<std::vector<Question>> ReadQuestions(
    const google::protobuf::RepeatedPtrField<v1::Question>& messages, const RequestLimits& limits) {
  if (messages.empty())
    return Fault("too_short", {"questions"}, Invalid("the request has no questions"));
  int64_t count = 0;
  for (const v1::Question& message : messages) count += std::max(1, message.multi().labels_size());
  if (count > limits.max_questions) {
    return Fault("too_long", {"questions"},
                 Invalid("the request has ", count, " questions, and the limit is ",
                         limits.max_questions, " (see --max-questions)"));
  }
  std::vector<Question> questions;
  std::set<std::string_view> ids;
  size_t repeated_bytes = 0;
  for (const v1::Question& message : messages) {
    if (message.id().empty())
      return Fault(kPlainFault, {}, Invalid("question number ", ids.size() + 1, " has no id"));
    if (!ids.insert(message.id()).second) {
      return Invalid("question id ", Quoted(message.id()), " is repeated");
    }
    Question question;
    absl::Status read = ReadQuestion(message, limits.max_options, question);
    if (read.ok() && message.has_multi()) {
      read = AddLabels(message.multi(), question, repeated_bytes, questions);
    } else {
      questions.push_back(std::move(question));
    }
    if (!read.ok())
      return At({"questions", message.id()}, Within("question " + Quoted(message.id()), read));
  }
  for (const Question& question : questions) {
    if (question.multi && !ids.insert(question.id).second)
      return Invalid("question id ", Quoted(question.id), " is also that of a label of ",
                     Quoted(question.multi->id));
  }
  return questions;
}

absl::StatusOr<StrategyConstraints> ReadOptions(const v1::Options& options) {
  CANVASS_RETURN_IF_ERROR(CheckEnums(options));
  CANVASS_RETURN_IF_ERROR(CheckRange("steps", options.steps(), Denoising::kMaxSteps));
  CANVASS_RETURN_IF_ERROR(CheckRange("rotations", options.rotations(), kMaxRotations));
  CANVASS_RETURN_IF_ERROR(CheckRange("draws", options.draws(), Denoising::kMaxDraws));
  CANVASS_RETURN_IF_ERROR(CheckRange("hidden_depth_percent", options.hidden_depth_percent(), 100));
  if (options.hidden_depth_percent() > 0 && !options.uncalibrated())
    return Invalid("hidden_depth_percent needs uncalibrated");
  if (!options.mean_depth_percents().empty() && !options.uncalibrated())
    return Invalid("mean_depth_percents needs uncalibrated");
  if (options.mean_depth_percents_size() > kMaxMeanDepths ||
      std::ranges::any_of(options.mean_depth_percents(),
                          [](int one) { return one < 1 || one > 100; }))
    return Invalid("mean_depth_percents takes up to ", kMaxMeanDepths, " numbers from 1 to 100");
  StrategyConstraints constraints{.strategy = StrategyName(options.strategy())};
  if (options.consistency() == v1::CONSISTENCY_EXACT) constraints.consistency = Consistency::kExact;
  if (options.consistency() == v1::CONSISTENCY_JOINT) constraints.consistency = Consistency::kJoint;
  const bool may_be_joint = constraints.consistency == Consistency::kJoint &&
                            (options.strategy() == v1::STRATEGY_UNSPECIFIED ||
                             options.strategy() == v1::STRATEGY_DIFFUSION_CANVAS);
  if (options.steps() > 1 && !may_be_joint) {
    return Invalid(
        "more than one step needs a joint canvas: a diffusion model, consistency joint, and the "
        "strategy auto or diffusion_canvas");
  }
  constraints.only_joint =
      may_be_joint && (options.steps() > 1 || options.layout() == v1::LAYOUT_QUESTIONS_FIRST);
  return constraints;
}

absl::StatusOr<Denoising> ReadDenoising(const v1::Options& options, const Diffusion& model) {
  if (options.steps() > 1 && !model.denoises())
    return Invalid("more than one step needs a joint canvas, and this model has no diffusion mode");
  if (options.strategy() == v1::STRATEGY_DIFFUSION_CANVAS && !model.denoises()) {
    return Invalid(
        "this model has no diffusion mode, so it cannot run the strategy diffusion_canvas; "
        "it can run single_pass, fork_kv");
  }
  if (options.draws() > 1 && !model.random_noise)
    return Invalid(
        "draws needs a model whose noise is random tokens; this one's would be all alike");
  return Denoising{std::max(1, options.steps()), options.draws(), options.seed()};
}

absl::Status CheckGenerateRequest(const v1::GenerateRequest& request) {
  if (request.prompt().empty() && request.prompt_tokens().empty())
    return Fault("missing", {"prompt"}, Invalid("the request has no prompt"));
  if (!request.prompt_tokens().empty() && (!request.prompt().empty() || request.has_state()))
    return Invalid("prompt_tokens takes the place of prompt and state; give one or the other");
  CANVASS_RETURN_IF_ERROR(CheckEnums(request));
  if (request.json_schema().size() > kMaxSchemaBytes) {
    return Invalid("json_schema has ", request.json_schema().size(), " bytes, and the limit is ",
                   kMaxSchemaBytes,
                   "; leave out the definitions and descriptions that you do not need");
  }
  if (request.show_schema() && (!request.has_json_schema() || !request.prompt_tokens().empty()))
    return Invalid("show_schema needs json_schema and prompt");
  if (request.has_json_schema() && request.ignore_eos())
    return Invalid("ignore_eos cannot go with json_schema");
  return CheckEnums(request.block_diffusion());
}

v1::Answer WriteAnswer(const Question& question, std::span<const double> probabilities) {
  v1::Answer answer;
  answer.set_id(question.id);
  switch (question.kind) {
    case Question::Kind::kYesNo:
      answer.mutable_yes_no()->set_probability(probabilities[0]);
      break;
    case Question::Kind::kChoice:
      WriteChoice(question, probabilities, *answer.mutable_choice());
      break;
    case Question::Kind::kScore:
      WriteScore(probabilities, *answer.mutable_score());
      break;
  }
  return answer;
}

static_assert(static_cast<int>(Layout::kAuto) == v1::LAYOUT_UNSPECIFIED &&
              static_cast<int>(Layout::kQuestionsFirst) == v1::LAYOUT_QUESTIONS_FIRST);

v1::Layout LayoutNumber(Layout layout) { return static_cast<v1::Layout>(layout); }

Layout LayoutOr(v1::Layout layout, Layout otherwise) {
  return layout == v1::LAYOUT_UNSPECIFIED ? otherwise : static_cast<Layout>(layout);
}

v1::Consistency ConsistencyNumber(Consistency consistency) {
  if (consistency == Consistency::kExact) return v1::CONSISTENCY_EXACT;
  return consistency == Consistency::kJoint ? v1::CONSISTENCY_JOINT : v1::CONSISTENCY_ISOLATED;
}

}  // namespace canvass
