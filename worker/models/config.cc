#include "worker/models/config.h"

#include <stdexcept>

#include "common/json.h"
#include "common/status.h"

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

}  // namespace

absl::StatusOr<Config> Config::Read(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(Json json, ReadJsonObject(path));
  return Config(std::make_shared<const Json>(std::move(json)));
}

bool Config::Has(const std::string& key) const { return !Member(*json_, key).is_null(); }

Config Config::Section(const std::string& key) const {
  return Config({json_, &Member(*json_, key)});
}

int Config::Size(const std::string& key, std::optional<int> fallback) const {
  return Get(*json_, key, fallback, "a positive integer", [](const Json& value) {
    return value.is_number_integer() && value > 0 && value <= kMaxSize;
  });
}

double Config::Number(const std::string& key, std::optional<double> fallback) const {
  return Get(*json_, key, fallback, "a positive number",
             [](const Json& value) { return value.is_number() && value > 0; });
}

bool Config::Flag(const std::string& key, bool fallback) const {
  return Get(*json_, key, std::optional(fallback), "true or false",
             [](const Json& value) { return value.is_boolean(); });
}

std::string Config::Text(const std::string& key, const std::optional<std::string>& fallback) const {
  return Get(*json_, key, fallback, "a string",
             [](const Json& value) { return value.is_string(); });
}

}  // namespace canvass
