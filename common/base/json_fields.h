// For reading the files that Canvass stores.
#pragma once

#include <string>
#include <string_view>

#include "common/base/json.h"
#include "common/base/status.h"

namespace canvass {

// Reads fields, and remembers the first that is at fault.
class JsonFields {
 public:
  std::string Text(const Json& object, std::string_view key) {
    const Json& value = Member(object, key);
    return Check(value.is_string(), key, "a string") ? value.get<std::string>() : "";
  }
  double Number(const Json& object, std::string_view key, double least = 0) {
    const Json& value = Member(object, key);
    const bool fine = value.is_number() && value >= least && value <= 1 << 30;
    return Check(fine, key, absl::StrCat("a number from ", least, " to ", 1 << 30))
               ? value.get<double>()
               : least;
  }
  int Count(const Json& object, std::string_view key, int least = 0) {
    return static_cast<int>(Number(object, key, least));
  }
  const Json& List(const Json& object, std::string_view key) {
    Check(Member(object, key).is_array(), key, "an array");
    return Member(object, key);
  }
  bool Check(bool fine, std::string_view key, std::string_view expected) {
    if (!fine) status_.Update(Invalid(key, " must be ", expected));
    return fine;
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace canvass
