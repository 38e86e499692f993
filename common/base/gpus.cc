#include "common/base/gpus.h"

#include "absl/strings/strip.h"
#include "common/base/status.h"

#ifdef CANVASS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace canvass {

absl::StatusOr<DeviceChoice> ParseDevice(const std::string& device) {
  if (device == "auto" || device == "cpu" || device == "cuda") {
    return DeviceChoice{.may_use_cpu = device != "cuda", .may_use_gpu = device != "cpu"};
  }
  absl::string_view rest = device;
  int index = 0;
  if (absl::ConsumePrefix(&rest, "cuda:") && absl::SimpleAtoi(rest, &index) && index >= 0) {
    return DeviceChoice{.may_use_gpu = true, .index = index};
  }
  return Invalid("device \"", device, "\" is not available: use auto, cpu, cuda or cuda:N");
}

absl::StatusOr<int> CountGpus() {
#ifdef CANVASS_CUDA
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  return Invalid(error == cudaErrorInsufficientDriver
                     ? "there is no NVIDIA driver, or it is too old for this build's CUDA"
                     : cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error));
#else
  return Invalid("this build runs on the cpu; `./dev build --cuda` makes one for GPUs");
#endif
}

absl::StatusOr<int> ChooseGpu(const std::string& device, int ranks) {
  CANVASS_ASSIGN_OR_RETURN(const DeviceChoice choice, ParseDevice(device));
  if (!choice.may_use_gpu) return kNoGpu;
  const absl::StatusOr<int> count = CountGpus();
  if (!count.ok() && choice.may_use_cpu) return kNoGpu;
  const std::string refusal = absl::StrCat("device \"", device, "\" is not available");
  if (!count.ok()) return Within(refusal, count.status());
  const int first = choice.index.value_or(0);
  if (first <= *count - ranks) return first;
  return Invalid(refusal, ranks > 1 ? absl::StrCat(" for ", ranks, " ranks") : "",
                 ": the last GPU is cuda:", *count - 1);
}

}  // namespace canvass
