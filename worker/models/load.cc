#include "worker/models/load.h"

#include "common/base/log.h"
#include "common/base/resources.h"
#include "common/base/status.h"
#include "worker/checkpoint/adapter.h"
#include "worker/kernels/kernels.h"
#include "worker/models/decoder.h"
#include "worker/models/families.h"
#include "worker/models/sharding.h"
#include "worker/models/warm_up.h"
#include "worker/models/weight_sizes.h"

namespace canvass {
namespace {

// Returns whether the model has identical bits.
absl::StatusOr<bool> WarmUpGpu(Model& model, const DecoderSpec& spec, Kernels& kernels,
                               int pass_tokens) {
  CANVASS_RETURN_IF_ERROR(CaptureUsualPasses(model, kernels.runner(), pass_tokens));
  CANVASS_ASSIGN_OR_RETURN(const bool identical, HasIdenticalBits(model, pass_tokens));
  // Sparse attention is plain libtorch, and begins only at lengths that the trial does not reach.
  if (identical && std::ranges::none_of(spec.layers, &LayerSpec::NeedsHost)) return true;
  Log("warning: on this GPU an answer may move by a rounding error with the pass that it is in, so "
      "traces will say \"isolated\" and not \"exact\"");
  return false;
}

absl::Status CheckMemory(const DecoderSpec& spec, const SelectedKernels& selected, int ranks) {
  const std::optional<GpuStatus> gpu = selected.kernels->runner().Status();
  const int64_t bytes = WeightSizes(spec).Bytes(selected.dtype, gpu ? ranks : 1);
  const int64_t room = gpu ? gpu->memory.free : UsableMemoryBytes();
  const std::string need = absl::StrCat("in ", selected.dtype, " the weights take about ",
                                        FormatBytes(bytes), " of memory");
  if (bytes > room) {
    return absl::ResourceExhaustedError(
        absl::StrCat(need, gpu ? ", and the GPU has " : ", and this machine allows ",
                     FormatBytes(room), gpu ? " free (see --tensor-parallel)" : " (see --dtype)"));
  }
  if (bytes >= 1 << 30 || spec.quantisation.method != Quantisation::Method::kNone) Log(need);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LoadedModel> LoadArchitecture(const Architecture& architecture,
                                             const WeightPaths& weight_paths,
                                             const KernelOptions& options, int64_t cache_bytes,
                                             const std::string& adapter) {
  const DecoderSpec& spec = architecture.spec;
  const Rank rank = options.group == nullptr ? Rank() : options.group->rank();
  KernelOptions settled = options;
  // In f32 a quantised model would take twice the memory for precision that it does not have.
  if (options.dtype == "auto" && spec.quantisation.method != Quantisation::Method::kNone)
    settled.dtype = "bf16";
  CANVASS_ASSIGN_OR_RETURN(const SelectedKernels selected,
                           SelectKernels(settled, ShapesOnRank(spec, rank)));
  if (rank.index == 0) CANVASS_RETURN_IF_ERROR(CheckMemory(spec, selected, rank.count));
  const std::shared_ptr<Kernels>& kernels = selected.kernels;
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, weight_paths());
  // Before the files are read, so that one that changes meanwhile does not pass for the same.
  std::vector<std::string> sources = paths;
  if (!adapter.empty())
    sources.insert(sources.end(), {adapter + kAdapterConfigFile, adapter + kAdapterWeightsFile});
  if (!options.weights_dir.empty()) kernels->BeginLoading(options.weights_dir, sources);
  CANVASS_ASSIGN_OR_RETURN(const StoredTensors tensors,
                           MapWeights(paths, spec.quantisation, adapter));
  CANVASS_ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                           LoadDecoder(spec, tensors, kernels, cache_bytes, options.pass_tokens));
  kernels->FinishLoading();
  bool identical_bits = kernels->identical_bits();
  if (kernels->runner().Status()) {
    CANVASS_ASSIGN_OR_RETURN(identical_bits,
                             WarmUpGpu(*model, spec, *kernels, options.pass_tokens));
  }
  return LoadedModel{std::move(model), architecture.model_type,
                     selected.dtype,   selected.summary,
                     identical_bits,   [kernels] { return kernels->runner().Status(); }};
}

absl::StatusOr<LoadedModel> LoadModel(const std::string& config_path,
                                      const WeightPaths& weight_paths, const KernelOptions& options,
                                      int64_t cache_bytes, const DiffusionOptions& diffusion,
                                      const std::string& adapter) {
  CANVASS_ASSIGN_OR_RETURN(Architecture architecture, ReadArchitecture(config_path));
  CANVASS_RETURN_IF_ERROR(SettleDiffusion(diffusion, architecture));
  return LoadArchitecture(architecture, weight_paths, options, cache_bytes, adapter);
}

}  // namespace canvass
