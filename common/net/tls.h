// Certificates and keys, read and checked.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "common/config/settings.h"

namespace canvass {

// The contents of TlsFiles.
struct TlsPem {
  std::string cert;
  std::string key;
  std::string ca;
};

// The error names the file that is not what it should be, or says that the key does not match.
absl::StatusOr<TlsPem> ReadTlsFiles(const TlsFiles& files);

}  // namespace canvass
