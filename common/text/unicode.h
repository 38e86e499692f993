// The little Unicode handling that Canvass needs, on UTF-8 strings.
#pragma once

#include <string>
#include <string_view>

namespace canvass {

bool IsUtf8(std::string_view text);
inline bool IsContinuationByte(char byte) { return (byte & 0xc0) == 0x80; }

// The rest take valid UTF-8.
std::string ToNfc(std::string_view text);
// Folds letter case and compatibility forms, for comparing names.
std::string FoldCase(std::string_view text);
std::u32string CodePoints(std::string_view text);
// Whether one character is of Unicode's classes \s and \w. An empty string is of neither.
bool IsWhiteSpace(std::string_view character);
bool IsWordCharacter(std::string_view character);
// The terminal columns that `text` fills.
int DisplayWidth(std::string_view text);

// These drop what Python's str.strip() does.
std::string_view StripLeadingSpace(std::string_view text);
std::string_view StripTrailingSpace(std::string_view text);

}  // namespace canvass
