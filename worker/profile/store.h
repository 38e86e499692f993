// Finds a worker's profile on disk, or measures and stores it.
#pragma once

#include "absl/status/statusor.h"
#include "common/config/settings.h"
#include "common/cost/profile.h"
#include "worker/models/model.h"

namespace canvass {

struct StoredProfile {
  Profile profile;
  std::string path;  // Empty if no file holds it.
};

// `key` has the model, revision, precision and device. A stored file that cannot be read is left as
// it is, unless the settings ask for a full profile. Only a full one fails for want of storage.
absl::StatusOr<StoredProfile> ObtainProfile(Profile key, Model& model,
                                            const WorkerSettings& settings);

}  // namespace canvass
