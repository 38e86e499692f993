#include "common/net/http_request.h"

#include <algorithm>
#include "absl/strings/str_cat.h"

namespace canvass {

HttpRequest::HttpRequest(std::string url, const std::string& bearer, const std::string& ca_file)
    : url_(std::move(url)) {
  Set(CURLOPT_URL, url_.c_str());
  Set(CURLOPT_PROTOCOLS_STR, "http,https");
  Set(CURLOPT_USERAGENT, "canvass/" CANVASS_VERSION);
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_ERRORBUFFER, error_.data());
  if (!ca_file.empty()) Set(CURLOPT_CAINFO, ca_file.c_str());
  if (bearer.empty()) return;
  Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  Set(CURLOPT_XOAUTH2_BEARER, bearer.c_str());
}

absl::Status HttpRequest::Perform(Sink sink) {
  Set(CURLOPT_WRITEDATA, &sink);
  Set(
      CURLOPT_WRITEFUNCTION,
      +[](const char* bytes, size_t /*one*/, size_t count, void* own) -> size_t {
        return (*static_cast<Sink*>(own))({bytes, count}) ? count : CURL_WRITEFUNC_ERROR;
      });
  const CURLcode result = curl_easy_perform(curl_);
  if (result == CURLE_OK) return absl::OkStatus();
  return {
      result == CURLE_RANGE_ERROR ? absl::StatusCode::kOutOfRange : absl::StatusCode::kUnavailable,
      absl::StrCat(url_, ": ", error_[0] != '\0' ? error_.data() : curl_easy_strerror(result))};
}

long HttpRequest::Code() const {
  long code = 0;
  curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string HttpRequest::Header(const char* name) const {
  curl_header* header = nullptr;
  return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                  : "";
}

std::string HttpRequest::RedirectUrl() const {
  const char* url = nullptr;
  curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &url);
  return url == nullptr ? "" : url;
}

int HttpRequest::RetryAfterSeconds() const {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl_, CURLINFO_RETRY_AFTER, &seconds);
  return static_cast<int>(std::clamp<curl_off_t>(seconds, 0, 60));
}

}  // namespace canvass
