#include "scheduler/prompt/decision_format.h"

#include <cmath>

#include "common/base/json.h"
#include "common/base/status.h"
#include "scheduler/prompt/prompt_format.h"

namespace canvass {
namespace {

constexpr std::pair<std::string_view, std::string_view> kDecisionFormats[] = {
#include "decision_formats.inc"
};

// A file may build on another, as a checkpoint's settings do on a file. A null removes a field.
absl::StatusOr<Json> Resolve(const Json& patch) {
  if (!patch.contains("format")) return patch;
  const std::string name = patch.value("format", "") + ".json";
  const auto* file =
      std::ranges::find(kDecisionFormats, name, [](const auto& one) { return one.first; });
  if (file == std::end(kDecisionFormats)) return Invalid("there is no decision format ", name);
  CANVASS_ASSIGN_OR_RETURN(Json json, Resolve(ParseJson(file->second).value()));
  json.merge_patch(patch);
  return json;
}

DecisionFormat::Text ReadTextStyle(const Json& file, const char* key) {
  const Json json = file.value(key, Json::object());
  return {{.python_numbers = true,
           .compact = json.value("compact", false),
           .ascii = json.value("ascii", false),
           .indent = json.value("indent", 0),
           .index_from = json.value("index_from", 0),
           .outline = json.value("outline", false)},
          json.value("strip_start", false),
          json.value("strip_end", false)};
}

// A field is as in the last of "all", the kind's own section and `patch` that has it.
DecisionFormat::ByKind ReadDecisionWordings(const Json& file, const Json& patch) {
  DecisionFormat::ByKind wordings;
  for (size_t kind = 0; kind < wordings.size(); ++kind) {
    Json json = file.at("all");
    json.update(file.value(kKindNames[kind], Json::object()));
    json.update(patch);
    wordings[kind] = {json.value("heading", ""),
                      json.value("default_instructions", ""),
                      {json.at("option")},
                      {json.at("outcome")},
                      {json.at("question")}};
  }
  return wordings;
}

}  // namespace

absl::StatusOr<DecisionFormat> DecisionFormat::Parse(std::string_view settings) try {
  CANVASS_ASSIGN_OR_RETURN(const Json patch, ParseJson(settings));
  CANVASS_ASSIGN_OR_RETURN(const Json file, Resolve(patch));
  const Json many = file.value("many", Json::object());
  const Json& temperatures = file.at("temperatures");
  DecisionFormat format{.version = VersionOfFormat(file.dump()),
                        .state = {file.at("state")},
                        .reply = file.value("reply", ""),
                        .marks_apart = file.value("marks_apart", false),
                        .escapes_controls = file.value("escape_controls", false),
                        .strips_message = file.value("strip_message", false),
                        .state_text = ReadTextStyle(file, "state_text"),
                        .instructions = ReadTextStyle(file, "instructions"),
                        .descriptions = ReadTextStyle(file, "descriptions"),
                        .yes_and_no = {{{file.at("yes").at(0), file.at("yes").at(1)},
                                        {file.at("no").at(0), file.at("no").at(1)}}},
                        .no_first = file.value("no_first", false),
                        .wordings = ReadDecisionWordings(file, Json::object()),
                        .many_wordings = ReadDecisionWordings(file, many),
                        .many_from = many.value("from", size_t{0}),
                        .codes = file.value("codes", std::vector<std::string>()),
                        .code_lead = file.value("code_lead", ""),
                        .max_options = file.value("max_options", SIZE_MAX),
                        .temperatures = {temperatures.at("noul"), temperatures.at("choice"),
                                         temperatures.at("score")},
                        .temperature_by_log_options = temperatures.value("by_log_options", 0.0),
                        .least_temperature = temperatures.value("least", 0.0)};
  if (Member(file, "reading") == "two_way") format.reading = TokenTree::Reading::kTwoWay;
  if (Member(file, "reading") == "pointer") format.reading = TokenTree::Reading::kPointer;
  if (file.contains("system")) format.system = file.at("system");
  if (file.contains("level_question")) format.level_question = Phrase{file.at("level_question")};
  if (const Json& neutral = Member(file, "neutral"); !neutral.is_null())
    format.neutral = Neutral{neutral.at("equal"), neutral.at("prefix"), neutral.at("text")};
  return format;
} catch (const Json::exception& error) {
  return Invalid("the decision format is malformed: ", error.what());
}

double DecisionFormat::Temperature(Question::Kind kind, size_t options) const {
  return std::max(least_temperature, temperatures[static_cast<int>(kind)] +
                                         temperature_by_log_options * std::log(options));
}

}  // namespace canvass
