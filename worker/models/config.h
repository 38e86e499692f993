// Typed access to a model's config.json.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"

namespace canvass {

// A key that is absent or null takes its fallback. Without one, or if the value is of the wrong
// kind, the getters throw std::invalid_argument, which names the key.
class Config {
 public:
  static absl::StatusOr<Config> Read(const std::string& path);

  bool Has(const std::string& key) const;
  // The object under `key`, or an empty one.
  Config Section(const std::string& key) const;

  int Size(const std::string& key, std::optional<int> fallback = {}) const;          // Positive.
  double Number(const std::string& key, std::optional<double> fallback = {}) const;  // Positive.
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, const std::optional<std::string>& fallback = {}) const;

 private:
  explicit Config(std::shared_ptr<const nlohmann::ordered_json> json) : json_(std::move(json)) {}

  std::shared_ptr<const nlohmann::ordered_json> json_;
};

}  // namespace canvass
