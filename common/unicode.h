// The little Unicode handling that Canvass needs, on UTF-8 strings.
#pragma once

#include <string>
#include <string_view>

namespace canvass {

bool IsUtf8(std::string_view text);

// The rest take valid UTF-8.
std::string ToNfc(std::string_view text);
std::u32string CodePoints(std::string_view text);
// The terminal columns that `text` fills.
int DisplayWidth(std::string_view text);

}  // namespace canvass
