#include "common/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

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

std::string Mapped(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(Bytes(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | options));
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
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

}  // namespace canvass
