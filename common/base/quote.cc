#include "common/base/quote.h"

#include "common/base/json.h"

namespace canvass {

std::string JsonString(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 100;
  return JsonString(text.substr(0, kMaxBytes)) + (text.size() > kMaxBytes ? "..." : "");
}

}  // namespace canvass
