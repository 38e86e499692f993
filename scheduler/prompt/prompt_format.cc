#include "scheduler/prompt/prompt_format.h"

#include "absl/crc/crc32c.h"
#include "absl/strings/match.h"
#include "common/file.h"
#include "common/json_fields.h"

namespace canvass {
namespace {

// Each is named by its version.
constexpr std::pair<std::string_view, std::string_view> kBuiltInFormats[] = {
#include "prompt_formats.inc"
};

constexpr int kFirstFileVersion = 1000;

constexpr std::string_view kOutcomePlaces = "{name} {lower_name} {description} {number} {letter}";
constexpr std::string_view kQuestionPlaces = "{instructions} {outcomes} {names} {lowest} {highest}";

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

absl::StatusOr<PromptFormat::ByKind> ReadWordings(const Json& json, bool joint) {
  PromptFormat::ByKind wordings;
  for (size_t kind = 0; kind < wordings.size(); ++kind) {
    const Json& own = Member(json, kKindNames[kind]);
    PromptFormat::Wording& wording = wordings[kind];
    JsonFields fields;
    wording.outcome = {ReadTexts(own, "outcome", kOutcomePlaces, fields)};
    wording.question = {ReadTexts(own, "question", kQuestionPlaces, fields)};
    wording.labels = ReadTexts(own, "labels", kOutcomePlaces, fields);
    fields.Check(!wording.labels.empty(), "labels", "one or more");
    if (!joint) {
      wording.reminder = {ReadTexts(own, "reminder", kQuestionPlaces, fields)};
      wording.reply = fields.Text(own, "reply");
    }
    CANVASS_RETURN_IF_ERROR(
        Within(absl::StrCat(joint ? "joint." : "", kKindNames[kind]), fields.status()));
  }
  return wordings;
}

absl::StatusOr<std::shared_ptr<const PromptFormat>> ParsePromptFormat(const Json& json,
                                                                      int version) {
  JsonFields fields;
  const Json& joint = Member(json, "joint");
  PromptFormat format{.version = version,
                      .system = fields.Text(json, "system"),
                      .own_systems = ReadTexts(json, "own_systems", "", fields),
                      .base_reply = fields.Text(json, "base_reply"),
                      .before_state = fields.Text(json, "before_state"),
                      .after_state = fields.Text(json, "after_state"),
                      .array_item = {ReadTexts(json, "array_item", "{key} {index}", fields)},
                      .natural_order = Member(json, "natural_order") == true,
                      .joint_heading = fields.Text(joint, "heading"),
                      .joint_ending = fields.Text(joint, "ending")};
  fields.Check(Member(json, "natural_order").is_boolean(), "natural_order", "true or false");
  fields.Check(!format.before_state.empty(), "before_state", "some text");
  if (!Member(json, "questions_first_from").is_null())
    format.questions_first_from = fields.Count(json, "questions_first_from");
  CANVASS_RETURN_IF_ERROR(fields.status());
  CANVASS_ASSIGN_OR_RETURN(format.wordings, ReadWordings(json, /*joint=*/false));
  CANVASS_ASSIGN_OR_RETURN(format.joint_wordings, ReadWordings(joint, /*joint=*/true));
  return std::make_shared<const PromptFormat>(std::move(format));
}

}  // namespace

absl::StatusOr<PromptFormats> PromptFormats::Load(const std::string& flag) {
  PromptFormats formats;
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
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(json.dump()));
  formats.default_version = kFirstFileVersion + static_cast<int>(checksum >> 3);
  const auto own = ParsePromptFormat(json, formats.default_version);
  CANVASS_RETURN_IF_ERROR(Within(flag, own.status()));
  formats.by_version[formats.default_version] = *own;
  return formats;
}

}  // namespace canvass
