// What the labelled states had in them. A fit holds only for states of the same shape.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"

namespace canvass {

struct StateShape {
  enum class Kind { kAny, kText, kObject };
  struct Field {
    std::string name;
    bool required = true;  // Whether every state had it.
  };
  struct Fitted {
    v1::Content state;
    bool lost_fields = false;
  };

  // It is kAny unless the states are all texts, or all objects that mostly share their fields.
  static StateShape Of(std::span<const v1::Content* const> states);

  // An object is cut down to `fields`, in that order. INVALID_ARGUMENT if it lacks a required one,
  // or if the state is of another kind.
  absl::StatusOr<Fitted> Fit(const v1::Content& state) const;

  Kind kind = Kind::kAny;
  std::vector<Field> fields;
};

// Whether it holds nothing but white space, nulls and empty containers.
bool IsBlank(const v1::Content& state);

}  // namespace canvass
