#include "worker/grammar/schema_document.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    std::string byte;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        absl::HexStringToBytes(text.substr(at + 1, 2), &byte);
    decoded += escape ? byte[0] : text[at];
    at += escape ? 2 : 0;
  }
  return decoded;
}

std::string_view TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string_view>() : "";
}

}  // namespace

SchemaDocument::SchemaDocument(const Json& root)
    : root_(root),
      id_keyword_(absl::StrContains(TextOf(Member(root, "$schema")), "draft-04") ? "id" : "$id") {
  Index(root, {nullptr, "#", &root});
}

void SchemaDocument::Index(const Json& part, Position position) {
  const std::string id(absl::StripSuffix(TextOf(Member(part, id_keyword_)), "#"));
  if (!id.empty()) by_id_.emplace(id, &part);
  if (!id.empty() && !id.starts_with('#')) position.resource = &part;
  if (const std::string_view anchor = TextOf(Member(part, "$anchor")); !anchor.empty())
    by_id_.emplace(absl::StrCat("#", anchor), &part);
  if (part.is_structured()) {
    for (const auto& item : part.items())
      Index(item.value(), {&part, item.key(), position.resource});
  }
  positions_.emplace(&part, std::move(position));
}

std::string SchemaDocument::PlaceOf(const Json& part) const {
  const Position& position = positions_.at(&part);
  const std::string quoted = Quoted(position.key);
  const std::string key = quoted.ends_with('"') ? quoted.substr(1, quoted.size() - 2) : quoted;
  return position.parent == nullptr ? key : absl::StrCat(PlaceOf(*position.parent), "/", key);
}

absl::StatusOr<const Json*> SchemaDocument::Target(const Json& schema) const {
  const std::string reference(TextOf(Member(schema, "$ref")));
  const auto refuse = [&](std::string_view why) {
    return Invalid("the $ref ", Quoted(reference), " at ", PlaceOf(schema), why);
  };
  const size_t hash = std::min(reference.find('#'), reference.size());
  const Json* resource = positions_.at(&schema).resource;
  if (hash > 0) {
    const auto named = by_id_.find(reference.substr(0, hash));
    if (named == by_id_.end())
      return refuse(" points outside this schema; copy what it names into \"$defs\"");
    resource = named->second;
  }
  const std::string fragment =
      PercentDecoded(reference.substr(std::min(hash + 1, reference.size())));
  if (const auto anchor = by_id_.find("#" + fragment); anchor != by_id_.end())
    return anchor->second;
  try {
    return &resource->at(Json::json_pointer(fragment));
  } catch (const Json::exception&) {
    return refuse(" points at nothing; correct it, or add that definition");
  }
}

}  // namespace canvass
