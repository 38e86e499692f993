// One request to an HTTP server, through libcurl.
#pragma once

#include <curl/curl.h>
#include <array>
#include <string>
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace canvass {

class HttpRequest {
 public:
  // Takes a piece of the reply's body. False ends the transfer.
  using Sink = absl::FunctionRef<bool(std::string_view)>;

  // `bearer` is not sent on to another host. It and `ca_file` may be empty.
  HttpRequest(std::string url, const std::string& bearer, const std::string& ca_file);
  HttpRequest(const HttpRequest&) = delete;
  HttpRequest& operator=(const HttpRequest&) = delete;
  ~HttpRequest() { curl_easy_cleanup(curl_); }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_, option, value);
  }

  // Blocks. UNAVAILABLE unless a whole reply comes, whatever its code, or OUT_OF_RANGE if the
  // server will not resume from an offset.
  absl::Status Perform(Sink sink);

  long Code() const;
  // Empty if the reply has no such header.
  std::string Header(const char* name) const;
  std::string RedirectUrl() const;
  // What a busy server has asked for, up to a minute; 0 if nothing.
  int RetryAfterSeconds() const;

 private:
  std::string url_;
  CURL* curl_ = curl_easy_init();
  std::array<char, CURL_ERROR_SIZE> error_{};
};

}  // namespace canvass
