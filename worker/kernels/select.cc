#include "worker/kernels/select.h"

#include <ATen/Parallel.h>
#include <malloc.h>

#include "common/status.h"
#include "worker/kernels/kernels.h"

#ifdef CANVASS_TUNED_CPU
#include "worker/kernels/cpu/matrix.h"
#include "worker/kernels/cpu/tuned_kernels.h"
#endif

namespace canvass {

absl::StatusOr<SelectedKernels> SelectKernels(const KernelOptions& options) {
  if (options.device != "auto" && options.device != "cpu") {
    return Invalid("device \"", options.device, "\" is not available: this build runs on the cpu");
  }
  if (options.dtype != "auto" && options.dtype != "f32" && options.dtype != "bf16") {
    return Invalid("dtype \"", options.dtype, "\" is not available: use auto, f32 or bf16");
  }
  at::set_num_threads(options.threads);
  // Keep freed activations in the heap: mapping them anew in each layer costs a fault per page.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 64 << 20);

  c10::ScalarType dtype = options.dtype == "bf16" ? c10::kBFloat16 : c10::kFloat;
  SelectedKernels selected;
  std::string path = "plain kernels";
#ifdef CANVASS_TUNED_CPU
  if (!options.plain) {
    if (options.dtype == "auto" && cpu::HasBf16Products()) dtype = c10::kBFloat16;
    selected.kernels = std::make_shared<cpu::TunedKernels>(dtype);
    path = "tuned kernels";
    if (dtype == c10::kBFloat16 && !cpu::HasBf16Products()) path += " that widen bf16 to f32";
  }
#endif
  if (selected.kernels == nullptr) selected.kernels = std::make_shared<Kernels>(c10::kCPU, dtype);
  selected.dtype = dtype == c10::kFloat ? "f32" : "bf16";
  selected.summary = absl::StrCat("cpu, ", selected.dtype, ", ", options.threads,
                                  options.threads == 1 ? " thread, " : " threads, ", path);
  return selected;
}

}  // namespace canvass
