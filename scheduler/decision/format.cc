#include "scheduler/decision/format.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <set>

#include "absl/strings/escaping.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/json_fields.h"
#include "common/base/quote.h"

namespace canvass {
namespace {

static_assert(std::endian::native == std::endian::little,
              "weights are stored as they lie in memory");

constexpr double kLeastNumber = -(1 << 30);

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

std::optional<double> OptionalNumber(const Json& json, std::string_view key, JsonFields& fields) {
  return Member(json, key).is_null() ? std::nullopt : std::optional(fields.Number(json, key));
}

template <typename Number>
std::string Packed(const std::vector<Number>& numbers) {
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)});
}

// Rows of `row` numbers each.
template <typename Number>
std::vector<Number> Unpacked(const Json& json, std::string_view key, size_t row,
                             JsonFields& fields) {
  std::string bytes;
  const bool whole = absl::Base64Unescape(fields.Text(json, key), &bytes) && row > 0 &&
                     bytes.size() % (row * sizeof(Number)) == 0;
  std::vector<Number> numbers(whole ? bytes.size() / sizeof(Number) : 0);
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), bytes.size());
  fields.Check(whole && std::ranges::all_of(numbers, [](Number one) { return std::isfinite(one); }),
               key, "whole rows of finite numbers, in Base64");
  return numbers;
}

Json FormatFamiliarity(const Familiarity& familiarity) {
  return {{"max_distance", familiarity.max_distance},
          {"has_blank", familiarity.has_blank},
          {"mean", Packed(familiarity.mean)},
          {"factors", Packed(familiarity.factors)},
          {"sketches", Packed(familiarity.sketches)}};
}

Familiarity ParseFamiliarity(const Json& json, JsonFields& fields) {
  Familiarity familiarity{Unpacked<float>(json, "mean", 1, fields),
                          Unpacked<float>(json, "factors", 1, fields),
                          Unpacked<int8_t>(json, "sketches", Familiarity::kSketchSize, fields),
                          fields.Number(json, "max_distance"), Member(json, "has_blank") == true};
  fields.Check(familiarity.factors.size() == familiarity.mean.size(), "factors",
               "as many as the mean has");
  return familiarity;
}

// It is null for any state, "text", or an array of fields.
Json FormatShape(const StateShape& shape) {
  Json json = shape.kind == StateShape::Kind::kText ? Json("text") : Json();
  for (const auto& [name, required] : shape.fields)
    json.push_back({{"name", name}, {"required", required}});
  return json;
}

StateShape ParseShape(const Json& root, JsonFields& fields) {
  if (Member(root, "states").is_null()) return {};
  if (Member(root, "states") == "text") return {StateShape::Kind::kText};
  StateShape shape{StateShape::Kind::kObject};
  for (const Json& field : fields.List(root, "states"))
    shape.fields.push_back({fields.Text(field, "name"), Member(field, "required") != false});
  return shape;
}

Json FormatMulti(const Question::Multi& multi) {
  return {{"id", multi.id},
          {"instructions", multi.instructions},
          {"name", multi.label.name},
          {"description", multi.label.description},
          {"threshold", OrNull(multi.threshold)},
          {"min", multi.min},
          {"max", multi.max ? Json(*multi.max) : Json()}};
}

Question::Multi ParseMulti(const Json& json, JsonFields& fields) {
  Question::Multi multi{fields.Text(json, "id"),
                        fields.Text(json, "instructions"),
                        {fields.Text(json, "name"), fields.Text(json, "description")},
                        OptionalNumber(json, "threshold", fields),
                        fields.Count(json, "min")};
  if (!Member(json, "max").is_null()) multi.max = fields.Count(json, "max");
  return multi;
}

Json FormatCascade(const Cascade& cascade) {
  return {{"depth_percent", cascade.depth_percent},
          {"floor", cascade.floor},
          {"question_floor", cascade.question_floor},
          {"max_loss", cascade.max_loss},
          {"familiarity", FormatFamiliarity(cascade.familiarity)}};
}

Cascade ParseCascade(const Json& json, JsonFields& fields) {
  Cascade cascade{fields.Count(json, "depth_percent", 1), fields.Number(json, "floor"),
                  ParseFamiliarity(Member(json, "familiarity"), fields),
                  fields.Number(json, "max_loss")};
  if (const auto floor = OptionalNumber(json, "question_floor", fields))
    cascade.question_floor = *floor;
  fields.Check(cascade.depth_percent <= 100, "depth_percent", "from 1 to 100");
  return cascade;
}

constexpr std::array kProbes = {std::pair("probe", &QuestionCalibration::probe),
                                std::pair("question_probe", &QuestionCalibration::question_probe)};

Json FormatEntry(const QuestionCalibration& entry) {
  const Correction& correction = entry.correction;
  Json outcomes = Json::array();
  for (const auto& [name, description] : entry.question.outcomes)
    outcomes.push_back({{"name", name}, {"description", description}});
  Json json = {
      {"id", entry.question.id},
      {"type", kKindNames[static_cast<int>(entry.question.kind)]},
      {entry.by_prefix ? "instructions_prefix" : "instructions", entry.question.instructions},
      {"outcomes", std::move(outcomes)},
      {"cases", entry.cases},
      {"method", correction.Method()},
      {"scale", correction.scale},
      {"biases", correction.biases},
      {"hidden_depth_percent", entry.hidden_percent},
      {"weights", Packed(correction.weights)},
      {"set_floor", OrNull(entry.set_floor)},
      {"threshold", OrNull(entry.threshold)},
      {"answer_floor", OrNull(entry.answer_floor)},
      {"familiarity", entry.familiarity ? FormatFamiliarity(*entry.familiarity) : Json()}};
  if (!entry.question.listing.empty()) json["listing"] = entry.question.listing;
  if (entry.question.multi) json["multi"] = FormatMulti(*entry.question.multi);
  for (const auto& [key, member] : kProbes) {
    if (const std::optional<Correction>& probe = entry.*member) {
      json[key] = {
          {"scale", probe->scale}, {"biases", probe->biases}, {"weights", Packed(probe->weights)}};
    }
  }
  return json;
}

Correction ParseCorrection(const Json& json, size_t outcomes, JsonFields& fields) {
  Correction correction{.scale = fields.Number(json, "scale", kLeastNumber)};
  for (const Json& bias : fields.List(json, "biases"))
    correction.biases.push_back(fields.Number({{"biases", bias}}, "biases", kLeastNumber));
  fields.Check(correction.biases.empty() || correction.biases.size() == outcomes, "biases",
               "one for each outcome, or none");
  correction.weights = Unpacked<float>(json, "weights", outcomes, fields);
  return correction;
}

absl::StatusOr<QuestionCalibration> ParseEntry(const Json& json,
                                               const std::optional<Cascade>& cascade) {
  JsonFields fields;
  QuestionCalibration entry{.by_prefix = !Member(json, "instructions_prefix").is_null()};
  Question& question = entry.question;
  question.id = fields.Text(json, "id");
  const auto* kind = std::ranges::find(kKindNames, fields.Text(json, "type"));
  fields.Check(kind != kKindNames.end(), "type", "noul, choice or score");
  question.kind = static_cast<Question::Kind>(kind - kKindNames.begin());
  question.instructions =
      fields.Text(json, entry.by_prefix ? "instructions_prefix" : "instructions");
  for (const Json& outcome : fields.List(json, "outcomes"))
    question.outcomes.push_back(
        {fields.Text(outcome, "name"), fields.Text(outcome, "description")});
  fields.Check(question.outcomes.size() > 1 && std::ranges::is_sorted(question.ByName()),
               "outcomes", "two or more, in order of name");
  for (const Json& place : Member(json, "listing"))
    question.listing.push_back(fields.Count({{"listing", place}}, "listing"));
  fields.Check(
      question.listing.empty() || std::ranges::is_permutation(question.listing, question.ByName()),
      "listing", "the index of each outcome, once");
  if (const Json& multi = Member(json, "multi"); !multi.is_null())
    question.multi = ParseMulti(multi, fields);
  for (const auto& [key, member] : kProbes) {
    if (Member(json, key).is_null()) continue;
    const Correction& probe =
        (entry.*member)
            .emplace(ParseCorrection(Member(json, key), question.outcomes.size(), fields));
    fields.Check(cascade && probe.weights.size() ==
                                question.outcomes.size() * cascade->familiarity.mean.size(),
                 key, "as wide as the mean of the cascade");
  }
  entry.cases = fields.Count(json, "cases");
  entry.correction = ParseCorrection(json, question.outcomes.size(), fields);
  entry.hidden_percent = fields.Count(json, "hidden_depth_percent");
  if (const Json& familiarity = Member(json, "familiarity"); !familiarity.is_null())
    entry.familiarity = ParseFamiliarity(familiarity, fields);
  fields.Check(
      entry.hidden_percent <= 100 &&
          (entry.correction.weights.empty() && !entry.familiarity) == (entry.hidden_percent == 0),
      "hidden_depth_percent", "from 1 to 100 with weights or a familiarity, and 0 without");
  entry.answer_floor = OptionalNumber(json, "answer_floor", fields);
  entry.set_floor = OptionalNumber(json, "set_floor", fields);
  entry.threshold = OptionalNumber(json, "threshold", fields);
  CANVASS_RETURN_IF_ERROR(Within("question " + Quoted(question.id), fields.status()));
  return entry;
}

Json FormatFit(const Calibration& calibration) {
  Json questions = Json::array();
  for (const QuestionCalibration& entry : calibration.entries())
    questions.push_back(FormatEntry(entry));
  Json general = Json::object();
  for (const auto& [kind, correction] : calibration.general)
    general[kKindNames[static_cast<int>(kind)]] = correction.scale;
  const Binding& binding = calibration.binding;
  return {{"format", "canvass-calibration"},
          {"format_version", kCalibrationFormatVersion},
          {"name", calibration.name},
          {"model", binding.model},
          {"revision", binding.revision},
          {"dtype", binding.dtype},
          {"prompt_version", binding.prompt_version},
          {"layout", kLayoutNames[static_cast<int>(binding.layout)]},
          {"rotations", binding.rotations},
          {"adapter", binding.adapter},
          {"states", FormatShape(calibration.states)},
          {"max_error", OrNull(calibration.max_error)},
          {"target_error", OrNull(calibration.target_error)},
          {"target_precision", OrNull(calibration.target_precision)},
          {"target_recall", OrNull(calibration.target_recall)},
          {"general_scales", std::move(general)},
          {"cascade", calibration.cascade ? FormatCascade(*calibration.cascade) : Json()},
          {"questions", std::move(questions)}};
}

absl::StatusOr<Calibration> ParseFit(const Json& root) {
  if (Member(root, "format") != "canvass-calibration")
    return Invalid("it is not a calibration; `canvass calibrate` makes one");
  JsonFields fields;
  if (const int version = fields.Count(root, "format_version", 1);
      version > kCalibrationFormatVersion) {
    return Invalid("it has format version ", version, ", and this release reads up to ",
                   kCalibrationFormatVersion);
  }
  Calibration calibration;
  const auto* layout = std::ranges::find(kLayoutNames, fields.Text(root, "layout"));
  fields.Check(layout != kLayoutNames.end(), "layout", "auto, state_first or questions_first");
  calibration.binding = {fields.Text(root, "model"),
                         fields.Text(root, "revision"),
                         fields.Text(root, "adapter"),
                         fields.Text(root, "dtype"),
                         fields.Count(root, "prompt_version", 1),
                         static_cast<Layout>(layout - kLayoutNames.begin()),
                         fields.Count(root, "rotations", 1)};
  for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
    if (const auto scale = OptionalNumber(Member(root, "general_scales"), kKindNames[kind], fields))
      calibration.general[static_cast<Question::Kind>(kind)] = {*scale};
  }
  calibration.target_error = OptionalNumber(root, "target_error", fields);
  calibration.target_precision = OptionalNumber(root, "target_precision", fields);
  calibration.target_recall = OptionalNumber(root, "target_recall", fields);
  calibration.max_error = OptionalNumber(root, "max_error", fields);
  calibration.states = ParseShape(root, fields);
  if (!Member(root, "name").is_null()) calibration.name = fields.Text(root, "name");
  if (const Json& cascade = Member(root, "cascade"); !cascade.is_null())
    calibration.cascade = ParseCascade(cascade, fields);
  const Json& questions = fields.List(root, "questions");
  CANVASS_RETURN_IF_ERROR(fields.status());
  for (const Json& question : questions) {
    CANVASS_ASSIGN_OR_RETURN(QuestionCalibration entry, ParseEntry(question, calibration.cascade));
    calibration.Add(std::move(entry));
  }
  return calibration;
}

}  // namespace

std::string FormatCalibration(const Calibration& calibration, const Calibration* earlier) {
  Json json = FormatFit(calibration);
  if (earlier != nullptr) json["earlier"] = FormatFit(*earlier);
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<std::vector<Calibration>> ParseCalibrations(std::string_view json) {
  CANVASS_ASSIGN_OR_RETURN(const Json root, ParseJson(json));
  std::vector<Calibration> fits;
  CANVASS_ASSIGN_OR_RETURN(fits.emplace_back(), ParseFit(root));
  if (const Json& earlier = Member(root, "earlier"); !earlier.is_null()) {
    CANVASS_ASSIGN_OR_RETURN(fits.emplace_back(), Within("earlier", ParseFit(earlier)));
  }
  for (Calibration& fit : fits) fit.digest = Sha256(json).substr(0, 12);
  return fits;
}

absl::StatusOr<std::vector<Calibration>> ReadCalibrations(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return Within(path, ParseCalibrations(text));
}

std::vector<std::string> CalibrationFiles(std::span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code no_folder;
    std::set<std::string> inside;
    for (const auto& entry : std::filesystem::directory_iterator(path, no_folder)) {
      if (entry.path().extension() == ".json" && !entry.path().filename().string().starts_with('.'))
        inside.insert(entry.path());
    }
    if (no_folder) inside = {path};
    files.insert(files.end(), inside.begin(), inside.end());
  }
  return files;
}

}  // namespace canvass
