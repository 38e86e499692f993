// Tensor parallelism: one worker as several processes, each with a share of every layer.
#pragma once

#include "worker/models/load.h"

namespace canvass {

// The flag with which rank 0 starts this same program as a follower. A descriptor comes next.
inline constexpr std::string_view kFollowFlag = "--follow";

// As LoadModel(), for rank 0 of `ranks`. It starts the others, and its model gives each pass to
// them all. Only rank 0 keeps the books of the cache, since a pass names its pages.
//
// If a follower ends, so does this process, with status 1; and the followers are killed when the
// calling thread ends.
absl::StatusOr<LoadedModel> LoadAsLeader(int ranks, const std::string& config_path,
                                         const WeightPaths& weight_paths, KernelOptions options,
                                         int64_t cache_bytes, const DiffusionOptions& diffusion,
                                         const std::string& adapter);

// Does as rank 0 says, until that closes `socket`.
absl::Status Follow(int socket);

}  // namespace canvass
