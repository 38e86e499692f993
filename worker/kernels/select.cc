#include "worker/kernels/select.h"

#include <ATen/Parallel.h>
#include <malloc.h>

#include "common/base/gpus.h"
#include "common/base/status.h"
#include "worker/kernels/kernels.h"

#ifdef CANVASS_TUNED_CPU
#include "worker/kernels/cpu/tuned_kernels.h"
#endif
#ifdef CANVASS_CUDA
#include "worker/kernels/cuda/self_check.h"
#endif

namespace canvass {
namespace {

#ifdef CANVASS_TUNED_CPU
constexpr bool kHasTunedKernels = true;
#else
constexpr bool kHasTunedKernels = false;
#endif

SelectedKernels SelectForCpu(const KernelOptions& options) {
  const bool int8 = options.dtype == "int8";
  c10::ScalarType dtype = options.dtype == "bf16" || int8 ? c10::kBFloat16 : c10::kFloat;
  SelectedKernels selected;
  std::string path = "plain kernels";
#ifdef CANVASS_TUNED_CPU
  if (!options.plain) {
    const cpu::Instructions has = cpu::Instructions::Detect();
    if (options.dtype == "auto" && has.bf16) dtype = c10::kBFloat16;
    selected.kernels = std::make_shared<cpu::TunedKernels>(dtype, int8, has);
    path = "tuned kernels";
    if (int8 && !has.vnni) path += " with coarser rounding, for want of VNNI";
    if (!int8 && dtype == c10::kBFloat16 && !has.bf16) path += " that widen bf16 to f32";
  }
#endif
  if (selected.kernels == nullptr) selected.kernels = std::make_shared<Kernels>(c10::kCPU, dtype);
  selected.dtype = int8 ? "int8" : dtype == c10::kFloat ? "f32" : "bf16";
  selected.summary = absl::StrCat("cpu, ", selected.dtype, ", ", options.threads,
                                  options.threads == 1 ? " thread, " : " threads, ", path);
  return selected;
}

#ifdef CANVASS_CUDA
absl::StatusOr<SelectedKernels> SelectForGpu(const KernelOptions& options,
                                             const ModelShapes& shapes, int index) try {
  CANVASS_ASSIGN_OR_RETURN(const std::shared_ptr<cuda::Gpu> gpu, cuda::OpenGpu(index));
  const std::string dtype = options.dtype == "auto" ? "bf16" : options.dtype;
  const auto kernels =
      std::make_shared<cuda::GpuKernels>(gpu, dtype == "f32" ? c10::kFloat : c10::kBFloat16);
  // A rank whose capture failed would disagree with the others on how often to sum.
  kernels->paths().Set(cuda::Path::kGraphs, options.group == nullptr);
  if (options.plain) kernels->paths().SetAll(false);
  cuda::SelfCheck(*kernels, shapes);
  return SelectedKernels{
      kernels, dtype,
      absl::StrCat(gpu->name(), ", ", dtype, options.plain ? ", plain" : ", CUDA", " kernels")};
} catch (const c10::Error& error) {
  return absl::InternalError(absl::StrCat(
      "GPU ", index,
      " failed its self-check (see --plain-kernels): ", error.what_without_backtrace()));
}
#endif

absl::StatusOr<SelectedKernels> SelectForDevice(const KernelOptions& options,
                                                [[maybe_unused]] const ModelShapes& shapes) {
  CANVASS_ASSIGN_OR_RETURN([[maybe_unused]] const int gpu, ChooseGpu(options.device, 1));
  if (options.dtype == "int8" && !CanRunInt8(options))
    return Invalid("int8 needs the tuned kernels of an x86-64 CPU; use bf16 or f32");
#ifdef CANVASS_CUDA
  if (gpu != kNoGpu) return SelectForGpu(options, shapes, gpu);
#endif
  return SelectForCpu(options);
}

}  // namespace

bool CanRunInt8(const KernelOptions& options) {
  return kHasTunedKernels && !options.plain && ChooseGpu(options.device, 1).value_or(0) == kNoGpu;
}

absl::StatusOr<SelectedKernels> SelectKernels(const KernelOptions& options,
                                              const ModelShapes& shapes) {
  if (options.dtype != "auto" && options.dtype != "f32" && options.dtype != "bf16" &&
      options.dtype != "int8") {
    return Invalid("dtype \"", options.dtype, "\" is not available: use auto, f32, bf16 or int8");
  }
  at::set_num_threads(options.threads);
  // Keep freed activations in the heap: mapping them anew in each layer costs a fault per page.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 64 << 20);

  CANVASS_ASSIGN_OR_RETURN(SelectedKernels selected, SelectForDevice(options, shapes));
  if (options.group != nullptr) {
    selected.kernels->collectives().Join(options.group);
    absl::StrAppend(&selected.summary, ", ", options.group->rank().count, " ranks");
  }
  return selected;
}

}  // namespace canvass
