#include "worker/models/config.h"

#include <algorithm>
#include <stdexcept>

#include "common/base/json.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr int kMaxSize = 1 << 30;

template <typename Value, typename Check>
Value Get(const Json& object, const std::string& key, const std::optional<Value>& fallback,
          std::string_view expected, Check check) {
  const Json& value = Member(object, key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_null()) throw std::invalid_argument(key + " is missing");
  if (!check(value)) {
    throw std::invalid_argument(absl::StrCat(key, " must be ", expected, ", not ", value.dump()));
  }
  return value.get<Value>();
}

bool IsCount(const Json& value) {
  return value.is_number_integer() && value >= 0 && value <= kMaxSize;
}

bool IsPositive(const Json& value) { return value.is_number() && value > 0; }

}  // namespace

absl::StatusOr<Config> Config::Read(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(Json json, ReadJsonObject(path));
  return Config(std::make_shared<const Json>(std::move(json)));
}

bool Config::Has(const std::string& key) const { return !Member(*json_, key).is_null(); }

bool Config::IsNull(const std::string& key) const { return json_->contains(key) && !Has(key); }

bool Config::HasPositive(const std::string& key) const { return IsPositive(Member(*json_, key)); }

Config Config::Section(const std::string& key) const {
  return Config({json_, &Member(*json_, key)});
}

std::vector<std::string> Config::Keys() const {
  std::vector<std::string> keys;
  for (const auto& member : json_->items()) keys.push_back(member.key());
  return keys;
}

Config Config::WithDefaults(std::string_view defaults) const {
  Json merged = json_->is_object() ? *json_ : Json::object();
  const Json extra = ParseJson(defaults).value();
  for (const auto& [key, value] : extra.items()) {
    if (!Has(key)) AppendMember(merged, key, value);
  }
  return Config(std::make_shared<const Json>(std::move(merged)));
}

int Config::Size(const std::string& key, std::optional<int> fallback) const {
  return Get(*json_, key, fallback, "a positive integer",
             [](const Json& value) { return IsCount(value) && value > 0; });
}

int Config::Count(const std::string& key, std::optional<int> fallback) const {
  return Get(*json_, key, fallback, "an integer from 0 up", IsCount);
}

double Config::Amount(const std::string& key, double fallback) const {
  return Get(*json_, key, std::optional(fallback), "a number from 0 up",
             [](const Json& value) { return value.is_number() && value >= 0; });
}

double Config::Number(const std::string& key, std::optional<double> fallback) const {
  return Get(*json_, key, fallback, "a positive number", IsPositive);
}

bool Config::Flag(const std::string& key, bool fallback) const {
  return Get(*json_, key, std::optional(fallback), "true or false",
             [](const Json& value) { return value.is_boolean(); });
}

std::string Config::Text(const std::string& key, const std::optional<std::string>& fallback) const {
  return Get(*json_, key, fallback, "a string",
             [](const Json& value) { return value.is_string(); });
}

std::vector<int> Config::Counts(const std::string& key) const {
  if (Member(*json_, key).is_number()) return {Count(key)};
  return Get(*json_, key, std::optional(std::vector<int>()), "a list of integers from 0 up",
             [](const Json& list) {
               return list.is_array() && std::all_of(list.begin(), list.end(), IsCount);
             });
}

std::vector<float> Config::Numbers(const std::string& key) const {
  return Get(*json_, key, std::optional(std::vector<float>()), "a list of positive numbers",
             [](const Json& list) {
               return list.is_array() && std::all_of(list.begin(), list.end(), IsPositive);
             });
}

std::vector<std::string> Config::Texts(const std::string& key) const {
  return Get(*json_, key, std::optional(std::vector<std::string>()), "a list of strings",
             [](const Json& list) {
               return list.is_array() &&
                      std::all_of(list.begin(), list.end(),
                                  [](const Json& item) { return item.is_string(); });
             });
}

}  // namespace canvass
