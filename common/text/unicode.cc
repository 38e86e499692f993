#include "common/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

namespace canvass {
namespace {

const utf8proc_uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// Calls `visit` on each code point. Returns false at the first invalid byte.
template <typename Visit>
bool ForEachCodePoint(std::string_view text, Visit visit) {
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(Bytes(text), std::ssize(text), &point);
    if (size <= 0) return false;
    visit(point);
    text.remove_prefix(size);
  }
  return true;
}

// This is utf8proc_map(), but for the order of combining marks, which that finds in quadratic time.
std::string Mapped(std::string_view text, int flags) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | flags);
  std::vector<utf8proc_int32_t> points;
  std::array<utf8proc_int32_t, 32> parts{};  // The longest decomposition has 18.
  const bool valid = ForEachCodePoint(text, [&](int point) {
    const auto count = utf8proc_decompose_char(point, parts.data(), parts.size(), options, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  });
  if (!valid) throw std::invalid_argument("a text is not UTF-8");
  const auto combining_class = [](int point) {
    return utf8proc_get_property(point)->combining_class;
  };
  for (auto marks = points.begin(); marks != points.end();) {
    const auto end = std::ranges::find(marks, points.end(), 0, combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == points.end() ? end : end + 1;
  }
  points.push_back(0);  // The text is written over the points, and ends with a null.
  const auto size = utf8proc_reencode(points.data(), std::ssize(points) - 1, options);
  return {reinterpret_cast<const char*>(points.data()), static_cast<size_t>(size)};
}

}  // namespace

bool IsUtf8(std::string_view text) {
  return ForEachCodePoint(text, [](int /*point*/) {});
}

std::string ToNfc(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) {
    return std::string(text);
  }
  return Mapped(text, UTF8PROC_COMPOSE);
}

std::string FoldCase(std::string_view text) {
  return Mapped(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

std::u32string CodePoints(std::string_view text) {
  std::u32string points;
  ForEachCodePoint(text, [&](int point) { points.push_back(point); });
  return points;
}

bool IsWhiteSpace(std::string_view character) {
  return std::ranges::any_of(CodePoints(character), [](char32_t point) {
    return (point >= '\t' && point <= '\r') || point == 0x85 ||
           *utf8proc_category_string(static_cast<int>(point)) == 'Z';
  });
}

bool IsWordCharacter(std::string_view character) {
  return std::ranges::any_of(CodePoints(character), [](char32_t point) {
    const std::string_view category = utf8proc_category_string(static_cast<int>(point));
    return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
           category == "Pc" || point == 0x200c || point == 0x200d;
  });
}

int DisplayWidth(std::string_view text) {
  int width = 0;
  ForEachCodePoint(text, [&](int point) { width += utf8proc_charwidth(point); });
  return width;
}

// The bytes of the character that `text` starts with, if that is white space, or else 0.
static size_t SpaceBytes(std::string_view text) {
  utf8proc_int32_t point = 0;
  const auto bytes =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &point);
  if (bytes <= 0) return 0;
  const utf8proc_property_t& kind = *utf8proc_get_property(point);
  const bool space =
      kind.category == UTF8PROC_CATEGORY_ZS || kind.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
      kind.bidi_class == UTF8PROC_BIDI_CLASS_B || kind.bidi_class == UTF8PROC_BIDI_CLASS_S;
  return space ? bytes : 0;
}

std::string_view StripLeadingSpace(std::string_view text) {
  while (const size_t bytes = SpaceBytes(text)) text.remove_prefix(bytes);
  return text;
}

std::string_view StripTrailingSpace(std::string_view text) {
  for (size_t last = text.size(); last-- > 0;) {
    if (IsContinuationByte(text[last])) continue;
    if (SpaceBytes(text.substr(last)) == 0) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace canvass
