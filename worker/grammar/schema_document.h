// A JSON schema as the caller wrote it: where each part lies, and what its references point at.
#pragma once

#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/base/json.h"

namespace canvass {

// Parts are known by their addresses within `root`, which must outlive this.
class SchemaDocument {
 public:
  explicit SchemaDocument(const Json& root);

  const Json& root() const { return root_; }
  // A JSON pointer, such as "#/properties/name".
  std::string PlaceOf(const Json& part) const;
  // What the "$ref" of `schema` points at.
  absl::StatusOr<const Json*> Target(const Json& schema) const;

 private:
  struct Position {
    const Json* parent;
    std::string key;
    const Json* resource;  // The nearest schema with an id, which "#" means here.
  };

  void Index(const Json& part, Position position);

  const Json& root_;
  const char* id_keyword_;
  absl::flat_hash_map<const Json*, Position> positions_;
  std::map<std::string, const Json*> by_id_;  // An anchor is here as "#name".
};

}  // namespace canvass
