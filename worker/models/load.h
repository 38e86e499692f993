// Loads a model from its files.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/kernels/select.h"
#include "worker/kernels/status.h"
#include "worker/layers/spec.h"
#include "worker/models/diffusion.h"
#include "worker/models/model.h"

namespace canvass {

struct LoadedModel {
  std::unique_ptr<Model> model;
  std::string model_type;
  std::string dtype;
  std::string summary;          // The device, precision and kernels, for the log.
  bool identical_bits = false;  // Whether a logit has the same bits in any pass.
  std::function<std::optional<GpuStatus>()> gpu_status;  // Thread-safe.
};

using WeightPaths = std::function<absl::StatusOr<std::vector<std::string>>()>;

// Calls `weight_paths`, which may download, only once the options and configuration are accepted.
absl::StatusOr<LoadedModel> LoadModel(const std::string& config_path,
                                      const WeightPaths& weight_paths, const KernelOptions& options,
                                      int64_t cache_bytes, const DiffusionOptions& diffusion = {},
                                      const std::string& adapter = "");

// The same, for a configuration that has been read and settled.
absl::StatusOr<LoadedModel> LoadArchitecture(const Architecture& architecture,
                                             const WeightPaths& weight_paths,
                                             const KernelOptions& options, int64_t cache_bytes,
                                             const std::string& adapter);

}  // namespace canvass
