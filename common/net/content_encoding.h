// Decompresses the body of a request.
#pragma once

#include <string>
#include "common/net/incoming_call.h"

namespace canvass {

// OUT_OF_RANGE, for a body of over kMaxRequestBytes.
absl::Status BodyTooLarge();

// `encoding` is in lower case, and empty for none. The result counts against the call's memory as
// it grows. It leaves `body` as it is if it fails, as IncomingCall::TakeBody() can.
absl::StatusOr<std::string> DecodeBody(const std::string& encoding, std::string& body,
                                       size_t most_bytes, const IncomingCall& call);

}  // namespace canvass
