// Typed access to a model's config.json.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace canvass {

// A key that is absent or null takes its fallback. Without one, or if the value is of the wrong
// kind, the getters throw std::invalid_argument, which names the key.
class Config {
 public:
  static absl::StatusOr<Config> Read(const std::string& path);

  bool Has(const std::string& key) const;
  // Whether the key is there with the value null, which Has() counts as absent.
  bool IsNull(const std::string& key) const;
  bool HasPositive(const std::string& key) const;
  // The object under `key`, or an empty one.
  Config Section(const std::string& key) const;
  std::vector<std::string> Keys() const;
  // A copy that also has those members of the JSON object `defaults` that this one lacks.
  Config WithDefaults(std::string_view defaults) const;

  int Size(const std::string& key, std::optional<int> fallback = {}) const;          // Positive.
  double Number(const std::string& key, std::optional<double> fallback = {}) const;  // Positive.
  int Count(const std::string& key, std::optional<int> fallback = {}) const;  // Not negative.
  double Amount(const std::string& key, double fallback) const;               // Not negative.
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  // Empty if absent. A lone number counts as a list of one.
  std::vector<int> Counts(const std::string& key) const;
  std::vector<float> Numbers(const std::string& key) const;  // Positive.
  std::vector<std::string> Texts(const std::string& key) const;

 private:
  explicit Config(std::shared_ptr<const nlohmann::ordered_json> json) : json_(std::move(json)) {}

  std::shared_ptr<const nlohmann::ordered_json> json_;
};

}  // namespace canvass
