#include "scheduler/prompt/prompt_format.h"

#include "absl/crc/crc32c.h"
#include "absl/strings/match.h"
#include "common/base/file.h"
#include "common/base/json_fields.h"
#include "common/base/quote.h"

namespace canvass {
namespace {

// Each is named by its version.
constexpr std::pair<std::string_view, std::string_view> kBuiltInFormats[] = {
#include "prompt_formats.inc"
};

constexpr std::string_view kOutcomePlaces = "{name} {lower_name} {description} {number} {letter}";
constexpr std::string_view kQuestionPlaces =
    "{instructions} {outcomes} {reversed_outcomes} {examples} {more_examples} {names} {lowest} "
    "{highest}";

// A misspelt placeholder would otherwise be shown to the model as it is.
bool HasOnlyPlaces(std::string_view text, std::string_view places) {
  for (size_t open = text.find('{'); open != text.npos; open = text.find('{', open + 1)) {
    const size_t close = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", open + 1);
    if (close != text.npos && text[close] == '}' &&
        !absl::StrContains(places, text.substr(open, close + 1 - open)))
      return false;
  }
  return true;
}

// A misspelt field would otherwise be passed over, since many may be left out.
absl::Status CheckFields(const Json& object, std::initializer_list<std::string_view> known) {
  if (!object.is_null() && !object.is_object()) return Invalid("it must be an object");
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) == 0) return Invalid("unknown field ", Quoted(key));
  }
  return absl::OkStatus();
}

std::vector<std::string> ReadTexts(const Json& json, std::string_view key, std::string_view places,
                                   JsonFields& fields) {
  std::vector<std::string> texts;
  for (const Json& text : fields.List(json, key)) {
    if (!fields.Check(text.is_string(), key, "an array of strings")) break;
    fields.Check(HasOnlyPlaces(texts.emplace_back(text.get<std::string>()), places), key,
                 absl::StrCat("free of placeholders other than: ", places));
  }
  return texts;
}

// A field that `given` leaves out is as in `usual`.
absl::StatusOr<PromptFormat::Wording> ReadWording(const Json& given, const Json& usual) {
  CANVASS_RETURN_IF_ERROR(
      CheckFields(given, {"outcome", "example", "question", "reminder", "reply", "labels"}));
  Json own = {{"example", Json::array()}, {"reminder", Json::array()}};
  for (const Json* from : {&usual, &given}) {
    if (from->is_object()) own.update(*from);
  }
  JsonFields fields;
  PromptFormat::Wording wording{.outcome = {ReadTexts(own, "outcome", kOutcomePlaces, fields)},
                                .example = {ReadTexts(own, "example", "{topic} {name}", fields)},
                                .question = {ReadTexts(own, "question", kQuestionPlaces, fields)},
                                .reminder = {ReadTexts(own, "reminder", kQuestionPlaces, fields)},
                                .reply = fields.Text(own, "reply"),
                                .labels = ReadTexts(own, "labels", kOutcomePlaces, fields)};
  const auto is_fixed = [](const std::string& label) { return HasOnlyPlaces(label, ""); };
  fields.Check(!wording.labels.empty() && std::ranges::none_of(wording.labels, is_fixed), "labels",
               "one or more, each with a placeholder");
  CANVASS_RETURN_IF_ERROR(fields.status());
  return wording;
}

absl::StatusOr<PromptFormat::ByKind> ReadWordings(const Json& file, std::string_view section) {
  const Json& given = Member(file, section);
  CANVASS_RETURN_IF_ERROR(
      Within(section, CheckFields(given, {"noul", "choice", "score", "heading", "ending"})));
  PromptFormat::ByKind wordings;
  for (size_t kind = 0; kind < wordings.size(); ++kind) {
    const std::string_view name = kKindNames[kind];
    auto wording = ReadWording(Member(given, name), Member(Member(file, "state_first"), name));
    CANVASS_RETURN_IF_ERROR(Within(absl::StrCat(section, ".", name), wording.status()));
    wordings[kind] = *std::move(wording);
  }
  return wordings;
}

absl::StatusOr<std::shared_ptr<const PromptFormat>> ParsePromptFormat(const Json& json,
                                                                      int version) {
  CANVASS_RETURN_IF_ERROR(
      CheckFields(json, {"system", "own_systems", "base_reply", "before_state", "after_state",
                         "array_item", "natural_order", "questions_first_from", "qualifiers",
                         "state_first", "questions_first", "multi", "joint"}));
  JsonFields fields;
  const Json& joint = Member(json, "joint");
  PromptFormat format{.version = version,
                      .system = fields.Text(json, "system"),
                      .own_systems = ReadTexts(json, "own_systems", "", fields),
                      .base_reply = fields.Text(json, "base_reply"),
                      .before_state = fields.Text(json, "before_state"),
                      .after_state = fields.Text(json, "after_state"),
                      .state_style = {{ReadTexts(json, "array_item", "{key} {index}", fields)}},
                      .natural_order = Member(json, "natural_order") == true,
                      .joint_heading = fields.Text(joint, "heading"),
                      .joint_ending = fields.Text(joint, "ending")};
  fields.Check(Member(json, "natural_order").is_boolean(), "natural_order", "true or false");
  fields.Check(!format.before_state.empty(), "before_state", "some text");
  if (!Member(json, "questions_first_from").is_null())
    format.questions_first_from = fields.Count(json, "questions_first_from");
  if (!Member(json, "qualifiers").is_null())
    format.qualifiers = ReadTexts(json, "qualifiers", "", fields);
  CANVASS_RETURN_IF_ERROR(fields.status());
  CANVASS_ASSIGN_OR_RETURN(format.wordings, ReadWordings(json, "state_first"));
  CANVASS_ASSIGN_OR_RETURN(format.first_wordings, ReadWordings(json, "questions_first"));
  CANVASS_ASSIGN_OR_RETURN(format.joint_wordings, ReadWordings(json, "joint"));
  if (const Json& multi = Member(json, "multi"); !multi.is_null()) {
    CANVASS_ASSIGN_OR_RETURN(format.multi_wording, Within("multi", ReadWording(multi, Json())));
    if (format.multi_wording->reply.empty()) return Invalid("multi: reply must be some text");
  }
  return std::make_shared<const PromptFormat>(std::move(format));
}

}  // namespace

int VersionOfFormat(std::string_view json) {
  return kFirstFileVersion +
         static_cast<int>(static_cast<uint32_t>(absl::ComputeCrc32c(json)) >> 3);
}

absl::StatusOr<PromptFormats> PromptFormats::Load(const std::string& flag) {
  PromptFormats formats{.chosen = !flag.empty()};
  for (const auto& [name, text] : kBuiltInFormats) {
    const int version = std::stoi(std::string(name));
    formats.by_version[version] = ParsePromptFormat(ParseJson(text).value(), version).value();
  }
  const int latest = formats.default_version = formats.by_version.rbegin()->first;
  if (flag.empty()) return formats;
  if (absl::SimpleAtoi(flag, &formats.default_version)) {
    if (formats.by_version.contains(formats.default_version)) return formats;
    return Invalid("--prompt-format must be a file or a version from 1 to ", latest);
  }
  CANVASS_ASSIGN_OR_RETURN(const Json json, ReadJsonObject(flag));
  formats.default_version = VersionOfFormat(json.dump());
  const auto own = ParsePromptFormat(json, formats.default_version);
  CANVASS_RETURN_IF_ERROR(Within(flag, own.status()));
  formats.by_version[formats.default_version] = *own;
  return formats;
}

}  // namespace canvass
