#include "common/base/json.h"

#include <charconv>
#include <utility>
#include <vector>

#include "common/base/file.h"
#include "common/base/status.h"

namespace canvass {
namespace {

// The library's own builder searches an ordered object at every key, and has no depth limit.
class Builder final : public Json::json_sax_t {
 public:
  Builder(int max_depth, int max_values, HugeIntegers huge)
      : max_depth_(max_depth), max_values_(max_values), huge_(huge) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& text) override {
    const bool integer = text.find_first_of(".eE") == std::string::npos;
    return integer && huge_ == HugeIntegers::kStrings && !open_.empty() ? Add(text) : Add(value);
  }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(Json::object()); }
  bool start_array(size_t /*size*/) override { return Open(Json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& key) override {
    key_ = std::move(key);
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // Drop the library's error number, and its quote of the input, which may be huge or private.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    error_ = message.substr(0, std::min<size_t>(message.find("; last read"), 200));
    return false;
  }

  Json TakeRoot() { return std::move(root_); }
  const std::string& error() const { return error_; }

 private:
  Json& Place(Json value) {
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return AppendMember(parent, std::exchange(key_, {}), std::move(value));
  }
  bool Add(Json value) {
    Place(std::move(value));
    return Count();
  }
  bool Count() {
    if (++values_ <= max_values_) return true;
    error_ = absl::StrCat("it holds more than ", max_values_, " values");
    return false;
  }
  bool Open(Json container) {
    if (std::ssize(open_) == max_depth_) {
      error_ = absl::StrCat("nested more than ", max_depth_, " levels deep");
      return false;
    }
    open_.push_back(&Place(std::move(container)));
    return Count();
  }
  bool Close() {
    open_.pop_back();
    return true;
  }

  int max_depth_;
  int max_values_;
  HugeIntegers huge_;
  int64_t values_ = 0;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
  std::string error_;
};

// The UTF-16 unit that `text` starts with an escape for, or 0.
unsigned EscapedUnit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u"))
    std::from_chars(&text[2], &text[2] + 4, unit, 16);
  return unit;
}

// JavaScript and Python write these for text cut in the middle of an emoji. Empty if there are
// none.
std::string WithoutLoneSurrogates(std::string_view text) {
  std::string mended;
  for (size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    const unsigned unit = EscapedUnit(text.substr(at));
    if (unit >> 11 != 0xd800 >> 11) continue;
    if (unit < 0xdc00 && EscapedUnit(text.substr(at + 6)) >> 10 == 0xdc00 >> 10) {
      at += 6;
      continue;
    }
    if (mended.empty()) mended = text;
    mended.replace(at + 2, 4, "fffd");
  }
  return mended;
}

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, int max_depth, int max_values,
                               HugeIntegers huge) {
  const std::string mended = WithoutLoneSurrogates(text);
  if (!mended.empty()) text = mended;
  Builder builder(max_depth, max_values, huge);
  if (!Json::sax_parse(text, &builder)) return Invalid("not valid JSON: ", builder.error());
  return absl::StatusOr<Json>(std::in_place, builder.TakeRoot());
}

absl::StatusOr<Json> ReadJsonObject(const std::string& path) {
  CANVASS_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  absl::StatusOr<Json> json = Within(path, ParseJson(text));
  if (json.ok() && !json->is_object()) return Invalid(path, ": expected a JSON object");
  return json;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json kAbsent;
  if (!object.is_object()) return kAbsent;
  const auto& members = object.get_ref<const Json::object_t&>();
  const auto found = std::find_if(members.rbegin(), members.rend(),
                                  [key](const auto& member) { return member.first == key; });
  return found == members.rend() ? kAbsent : found->second;
}

Json& AppendMember(Json& object, std::string key, Json value) {
  return object.get_ref<Json::object_t&>().emplace_back(std::move(key), std::move(value)).second;
}

}  // namespace canvass
