// Text in quotes, for JSON and for messages.
#pragma once

#include <string>
#include <string_view>

namespace canvass {

// `text` as a JSON string, quotes included. Invalid UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);

// JsonString() of at most the first hundred bytes, for an error message.
std::string Quoted(std::string_view text);

}  // namespace canvass
