#include "worker/models/load.h"

#include "common/status.h"
#include "worker/kernels/kernels.h"
#include "worker/models/adapter.h"
#include "worker/models/decoder.h"
#include "worker/models/families.h"

namespace canvass {

absl::StatusOr<LoadedModel> LoadModel(const std::string& config_path,
                                      const WeightPaths& weight_paths, const KernelOptions& options,
                                      int64_t cache_bytes, const DiffusionOptions& diffusion,
                                      const std::string& adapter) {
  CANVASS_ASSIGN_OR_RETURN(const SelectedKernels selected, SelectKernels(options));
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(config_path));
  CANVASS_RETURN_IF_ERROR(SettleDiffusion(diffusion, architecture));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, weight_paths());
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors tensors, MapWeights(paths, adapter));
  CANVASS_ASSIGN_OR_RETURN(
      std::unique_ptr<Model> model,
      LoadDecoder(architecture.spec, tensors, selected.kernels, cache_bytes, options.pass_tokens));
  return LoadedModel{std::move(model), architecture.model_type, selected.dtype, selected.summary,
                     [kernels = selected.kernels] { return kernels->Status(); }};
}

}  // namespace canvass
