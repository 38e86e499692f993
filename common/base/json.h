// JSON parsing that is safe on untrusted text.
#pragma once

#include <climits>
#include <string>

#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace canvass {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;
// A value takes many times its bytes in memory, so requests are limited in values too.
inline constexpr int kMaxRequestValues = 1 << 20;

// What an integer beyond 64 bits becomes. In a state it is most likely an id, whose digits matter.
enum class HugeIntegers { kStrings, kRounded };

// Parses in linear time. Objects keep their keys in order, repeated ones too, so that a caller can
// refuse those. An escaped lone surrogate reads as U+FFFD. INVALID_ARGUMENT for bad syntax, or
// for going over a limit.
absl::StatusOr<Json> ParseJson(std::string_view text, int max_depth = kMaxJsonDepth,
                               int max_values = INT_MAX,
                               HugeIntegers huge = HugeIntegers::kStrings);

// Parses a file that must hold an object. Errors name the file.
absl::StatusOr<Json> ReadJsonObject(const std::string& path);

// The last member of `object` named `key`; null if there is none or `object` is no object.
const Json& Member(const Json& object, std::string_view key);

// Adds a member in constant time, without looking for an earlier one of that name.
Json& AppendMember(Json& object, std::string key, Json value);

}  // namespace canvass
