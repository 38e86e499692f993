#include "scheduler/dispatch/aliases.h"

#include "common/base/json.h"
#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

std::string_view WithoutGatewayPrefix(std::string_view name) {
  for (const std::string_view prefix : {"typesafe/", "~typesafe/", "typesafe-ai/"}) {
    if (name.starts_with(prefix) && name.substr(prefix.size()).starts_with("jev"))
      return name.substr(prefix.size());
  }
  return name;
}

}  // namespace

bool MeansDefaultModel(std::string_view name) {
  const std::string_view own = WithoutGatewayPrefix(name);
  return own.empty() || own.starts_with("jev-") || (own == "jev" && own != name);
}

absl::Status Aliases::Replace(const std::string& json) {
  CANVASS_ASSIGN_OR_RETURN(const Json root, ParseJson(json));
  if (!root.is_object())
    return Invalid(R"(expected an object such as {"jev-latest": "ID@REVISION"})");
  std::map<std::string, std::string> targets;
  for (const auto& [alias, target] : root.get_ref<const Json::object_t&>()) {
    if (!target.is_string() || target.get_ref<const std::string&>().empty())
      return Invalid("alias ", Quoted(alias), " must name a model");
    if (!targets.emplace(alias, target.get<std::string>()).second)
      return Invalid("alias ", Quoted(alias), " is repeated");
  }
  for (const auto& [alias, target] : targets) {
    if (target != alias && targets.contains(target))
      return Invalid("alias ", Quoted(alias), " names another alias, not a model");
  }
  const std::scoped_lock lock(mutex_);
  targets_ = std::move(targets);
  return absl::OkStatus();
}

std::string Aliases::Resolve(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  for (const std::string& spelling : {name, std::string(WithoutGatewayPrefix(name))}) {
    if (const auto own = targets_.find(spelling); own != targets_.end()) return own->second;
  }
  if (!MeansDefaultModel(name)) return name;
  const auto general = targets_.find(kDefaultAlias);
  return general == targets_.end() ? "" : general->second;
}

std::map<std::string, std::string> Aliases::All() const {
  const std::scoped_lock lock(mutex_);
  return targets_;
}

}  // namespace canvass
