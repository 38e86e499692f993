#include "worker/models/load.h"

#include "common/base/status.h"
#include "worker/checkpoint/adapter.h"
#include "worker/kernels/kernels.h"
#include "worker/models/decoder.h"
#include "worker/models/families.h"

namespace canvass {

absl::StatusOr<std::unique_ptr<Model>> LoadWeights(
    const DecoderSpec& spec, const std::vector<std::string>& paths, const std::string& adapter,
    const std::shared_ptr<Kernels>& kernels, const KernelOptions& options, int64_t cache_bytes) {
  // Before the files are read, so that one that changes meanwhile does not pass for the same.
  std::vector<std::string> sources = paths;
  if (!adapter.empty())
    sources.insert(sources.end(), {adapter + kAdapterConfigFile, adapter + kAdapterWeightsFile});
  if (!options.weights_dir.empty()) kernels->BeginLoading(options.weights_dir, sources);
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors tensors, MapWeights(paths, adapter));
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                           LoadDecoder(spec, tensors, kernels, cache_bytes, options.pass_tokens));
  kernels->FinishLoading();
  return model;
}

absl::StatusOr<LoadedModel> LoadModel(const std::string& config_path,
                                      const WeightPaths& weight_paths, const KernelOptions& options,
                                      int64_t cache_bytes, const DiffusionOptions& diffusion,
                                      const std::string& adapter) {
  CANVASS_ASSIGN_OR_RETURN(const SelectedKernels selected, SelectKernels(options));
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(config_path));
  CANVASS_RETURN_IF_ERROR(SettleDiffusion(diffusion, architecture));
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, weight_paths());
  CANVASS_ASSIGN_OR_RETURN(
      std::unique_ptr<Model> model,
      LoadWeights(architecture.spec, paths, adapter, selected.kernels, options, cache_bytes));
  return LoadedModel{std::move(model), architecture.model_type, selected.dtype, selected.summary,
                     [kernels = selected.kernels] { return kernels->runner().Status(); }};
}

}  // namespace canvass
