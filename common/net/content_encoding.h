// Undoes an HTTP body's Content-Encoding.
#pragma once

#include <string>
#include "absl/status/statusor.h"

namespace canvass {

// OUT_OF_RANGE, for a body of over kMaxRequestBytes.
absl::Status BodyTooLarge();

// `encoding` is in lower case, and empty for none. The errors are those of
// IncomingCall::TakeBody().
absl::StatusOr<std::string> DecodeBody(const std::string& encoding, std::string body);

}  // namespace canvass
