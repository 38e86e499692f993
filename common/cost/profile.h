// A profile: the measured costs of one model on one device, and its file format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "canvass/profile/v1/profile.pb.h"
#include "common/cost/cost_model.h"

namespace canvass {

inline constexpr int kProfileFormatVersion = 2;

struct Profile {
  std::string model;
  std::string revision;
  std::string dtype;
  std::string device;                    // The hardware, and the settings that change its speed.
  bool full = false;                     // Taken by `canvass profile`, not in haste at start-up.
  std::vector<StrategyCost> strategies;  // Not empty.
  std::vector<Timing> timings;
};

profile::v1::Profile ToMessage(const Profile& profile);
std::string FormatProfile(const Profile& profile);

// INVALID_ARGUMENT names the field at fault, or the format version if it is not known.
absl::StatusOr<Profile> FromMessage(const profile::v1::Profile& message);
absl::StatusOr<Profile> ParseProfile(std::string_view json);

// The file in `folder` for a profile of this model, revision, precision and device. An empty folder
// means the default, and gives an empty path if there is no home folder.
std::string ProfilePath(const std::string& folder, const Profile& profile);

}  // namespace canvass
