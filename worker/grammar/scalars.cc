#include "worker/grammar/scalars.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cmath>
#include <memory>

#include "absl/strings/strip.h"
#include "common/base/status.h"
#include "worker/grammar/keywords.h"

namespace canvass {
namespace {

// The largest double that fits in 64 signed bits, which is what llguidance computes ranges in.
constexpr int64_t kLargestInteger = INT64_MAX - 1023;
constexpr auto kLargestBound = static_cast<double>(kLargestInteger);
constexpr double kLongestString = 1 << 30;
constexpr int kLongestHostname = 253;

// Each look-ahead, with a pattern that says the same of the whole string.
constexpr auto kLookAheads = std::to_array<std::pair<std::string_view, const char*>>({
    {R"((?!\.))", R"(^([^.][\s\S]*)?$)"},          // Zod's email: no dot at the start,
    {R"((?!.*\.\.))", R"(^\.?([^.]+\.)*[^.]*$)"},  // and no two in a row.
    {R"((?!^[-+.]*$))", R"([^-+.])"},              // Pydantic's Decimal: more than signs.
});

// llguidance's own formats allow the year 0, 29 February in any year, and a 61st second.
constexpr const char* kRealDay =
    R"(^([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])-(0[13-9]|1|02-[01]|02-2[0-8]))"
    R"(|^(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29)";
constexpr const char* kRealSecond = R"(^([^:]*[Tt])?\d\d:\d\d:[0-5])";

constexpr std::array kEngineFormats = {"date-time", "date", "time", "duration", "email",
                                       "hostname",  "ipv4", "ipv6", "uri"};

std::string_view FormatOf(const Json& schema) {
  const Json& format = Member(schema, "format");
  return format.is_string() ? format.get<std::string_view>() : "";
}

// `direction` is 1 for a lower bound and -1 for an upper one.
absl::Status AddBound(const SchemaDocument& document, const Json& schema, const char* name,
                      int direction, Json& constraint) {
  const Json& bound = Member(schema, name);
  if (bound.is_boolean()) constraint[name] = bound;
  if (!bound.is_number()) return absl::OkStatus();
  double value = bound.get<double>();
  if (direction * value > kLargestBound)
    return Invalid(document.PlaceOf(bound), " is beyond 64 bits; use a string with a pattern");
  // The double may lie outside the integer that was written.
  if (std::abs(value) >= 0x1p53) value = std::nextafter(value, direction * HUGE_VAL);
  value = std::clamp(value, -kLargestBound, kLargestBound);
  // llguidance reads an integer exactly, but not a long decimal.
  constraint[name] = std::floor(value) == value ? Json(static_cast<int64_t>(value)) : Json(value);
  return absl::OkStatus();
}

absl::Status AddNumberConstraints(const SchemaDocument& document, const Json& schema,
                                  std::vector<Json>& constraints) {
  Json own = Json::object();
  for (const char* name : {"minimum", "exclusiveMinimum"})
    CANVASS_RETURN_IF_ERROR(AddBound(document, schema, name, 1, own));
  for (const char* name : {"maximum", "exclusiveMaximum"})
    CANVASS_RETURN_IF_ERROR(AddBound(document, schema, name, -1, own));
  if (schema.contains("multipleOf")) own["multipleOf"] = Member(schema, "multipleOf");
  if (!own.empty()) constraints.push_back(std::move(own));
  // These two are OpenAPI's.
  if (FormatOf(schema) == "int32")
    constraints.push_back({{"minimum", INT32_MIN}, {"maximum", INT32_MAX}});
  if (FormatOf(schema) == "int64")
    constraints.push_back({{"minimum", -kLargestInteger}, {"maximum", kLargestInteger}});
  return absl::OkStatus();
}

void AddStringConstraints(const Json& schema, std::vector<Json>& constraints) {
  Json own = Json::object();
  for (const char* name : {"minLength", "maxLength"}) {
    if (const Json& length = Member(schema, name); length.is_number())
      own[name] = static_cast<int>(std::min(length.get<double>(), kLongestString));
  }
  if (std::ranges::count(kEngineFormats, FormatOf(schema)) > 0) own["format"] = FormatOf(schema);
  if (!own.empty()) constraints.push_back(std::move(own));
  if (FormatOf(schema) == "hostname") constraints.push_back({{"maxLength", kLongestHostname}});
  for (const std::string& pattern : StringPatterns(schema))
    constraints.push_back({{"pattern", pattern}});
}

}  // namespace

std::vector<std::string> StringPatterns(const Json& schema) {
  std::vector<std::string> patterns;
  if (const Json& pattern = Member(schema, "pattern"); pattern.is_string()) {
    auto rest = pattern.get<std::string_view>();
    const bool anchored = absl::ConsumePrefix(&rest, "^");
    for (const auto& [look_ahead, same] : kLookAheads) {
      if (anchored && absl::ConsumePrefix(&rest, look_ahead)) patterns.emplace_back(same);
    }
    patterns.push_back(absl::StrCat(anchored ? "^" : "", rest));
  }
  const std::string_view format = FormatOf(schema);
  if (format == "date" || format == "date-time") patterns.emplace_back(kRealDay);
  if (format == "time" || format == "date-time") patterns.emplace_back(kRealSecond);
  // Pydantic names the version, as in "uuid4".
  const bool versioned =
      format.size() == 5 && format.starts_with("uuid") && format[4] >= '1' && format[4] <= '8';
  if (format == "uuid" || versioned) {
    constexpr std::string_view kHex = "[0-9a-fA-F]";
    patterns.push_back(absl::StrCat("^", kHex, "{8}-", kHex, "{4}-",
                                    versioned ? format.substr(4) : kHex, kHex, "{3}-",
                                    versioned ? "[89abAB]" : kHex, kHex, "{3}-", kHex, "{12}$"));
  }
  return patterns;
}

bool PatternMatches(std::string_view pattern, std::string_view text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY, &error, &offset, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return code != nullptr && pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                        text.size(), 0, 0, match.get(), nullptr) >= 0;
}

absl::StatusOr<std::vector<Json>> ScalarConstraints(const SchemaDocument& document,
                                                    const Json& schema, unsigned types) {
  std::vector<Json> constraints;
  if ((types & kNumberTypes) != 0)
    CANVASS_RETURN_IF_ERROR(AddNumberConstraints(document, schema, constraints));
  if ((types & kStringType) != 0) AddStringConstraints(schema, constraints);
  return constraints;
}

bool IsExactConstant(const Json& value) {
  if (value.is_structured()) return std::all_of(value.begin(), value.end(), IsExactConstant);
  return !value.is_number() || std::abs(value.get<double>()) < 0x1p53;
}

}  // namespace canvass
