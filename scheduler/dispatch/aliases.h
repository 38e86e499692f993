// Other names for models.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace canvass {

// Whether a request's `model` stands for the default, aliases aside: it is empty, or a System One
// name such as "jev-latest" or a gateway's "typesafe/jev-1.13".
bool MeansDefaultModel(std::string_view name);

inline constexpr const char* kDefaultAlias = "jev-latest";

// Thread-safe.
class Aliases {
 public:
  // `json` is an object of alias to model name. After an error the map is as it was.
  absl::Status Replace(const std::string& json);

  // The model that `name` stands for; empty for the first worker's. A name for the default that has
  // no entry of its own follows kDefaultAlias.
  std::string Resolve(const std::string& name) const;

  std::map<std::string, std::string> All() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string> targets_;
};

}  // namespace canvass
