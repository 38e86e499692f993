// Asks any server that speaks System One over HTTP.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "canvass/v1/canvass.pb.h"
#include "common/config/settings.h"

namespace canvass {

// Thread-safe.
class SystemOneClient {
 public:
  // `url` is the server's base, or the whole route.
  static absl::StatusOr<SystemOneClient> Create(const std::string& url,
                                                const ClientSettings& settings);

  // Sends only the fields that the format has, and fills in only the model, its revision and the
  // probabilities. Waits out overload. INVALID_ARGUMENT if the server refuses this request.
  absl::StatusOr<v1::AnswerResponse> Ask(const v1::AnswerRequest& request) const;

 private:
  struct HttpReply {
    long code = 0;
    std::string body;
    int retry_after_seconds = 0;
  };

  absl::StatusOr<HttpReply> Post(const std::string& body) const;

  std::string url_;
  std::string key_;
  TlsFiles tls_;
};

}  // namespace canvass
