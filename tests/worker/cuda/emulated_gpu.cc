#include "tests/worker/cuda/emulated_gpu.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/resize_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "tests/worker/cuda/emulated_memory.h"
#include "tests/worker/cuda/harness.h"

namespace canvass {
namespace {

using Access = EmulatedMemory::Access;
using Stack = std::vector<c10::IValue>;
using Steps = std::vector<std::function<void()>>;

EmulatedGpu* current_gpu = nullptr;
EmulatedGpu::Counts counts;
Steps* recording = nullptr;

bool OnGpu(const at::Tensor& tensor) { return tensor.defined() && tensor.is_privateuseone(); }

void CountTransfer(int& count) {
  TORCH_CHECK(recording == nullptr, "a graph cannot wait for the host");
  ++count;
}

// The same memory as a CPU tensor. It does not keep that memory alive.
at::Tensor Alias(const at::Tensor& tensor) {
  if (!OnGpu(tensor)) return tensor;
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.scalar_type());
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

c10::IValue AliasArgument(const c10::IValue& argument, const std::string& name) {
  if (argument.isTensorList()) {
    std::vector<at::Tensor> list = argument.toTensorVector();
    for (at::Tensor& tensor : list) tensor = AliasArgument(tensor, name).toTensor();
    return list;
  }
  if (!argument.isTensor()) return argument.isDevice() ? c10::Device(at::kCPU) : argument;
  const at::Tensor& tensor = argument.toTensor();
  TORCH_CHECK(!tensor.defined() || OnGpu(tensor) || tensor.dim() == 0, name,
              " was given tensors on two devices");
  return Alias(tensor);
}

void Do(size_t launch, const std::function<void()>& work) {
  const auto step = [=] {
    counts.launches.push_back(launch);
    work();
  };
  const Access access;
  step();
  if (recording != nullptr) recording->push_back(step);
}

Stack CallOnCpu(const c10::OperatorHandle& op, Stack stack) {
  const c10::OperatorName& name = op.operator_name();
  counts.launches.push_back(EmulatedGpu::kOtherLaunch);
  if (name.name == "aten::_flash_attention_forward") {
    stack = FlashAttentionOperator(stack, current_gpu->computes, counts.flash);
  } else if (name.name == "aten::_grouped_mm") {
    stack = {GroupedProductOperator(stack)};
  } else {
    op.callBoxed(&stack);
  }
  if (c10::toString(name) == current_gpu->wrong_operator) stack[0].toTensor().mul_(2);
  return stack;
}

// Puts a result of the CPU on the GPU. It may be one of the arguments, changed in place.
at::Tensor Adopt(const at::Tensor& result, const Stack& arguments, const Stack& aliases) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (aliases[i].isTensor() && aliases[i].toTensor().is_same(result)) {
      return arguments[i].toTensor().resize_(result.sizes());
    }
  }
  return at::empty(result.sizes(), result.options().device(current_gpu->device()));
}

void RunOperator(const c10::OperatorHandle& op, Stack* stack) {
  const auto first = stack->end() - std::ssize(op.schema().arguments());
  const Stack arguments(first, stack->end());
  stack->erase(first, stack->end());
  const std::string& name = op.operator_name().name;
  if (op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output)) {
    CountTransfer(counts.host_reads);
  }
  const Access access;
  Stack aliases;
  for (const c10::IValue& argument : arguments) aliases.push_back(AliasArgument(argument, name));

  const Stack results = CallOnCpu(op, aliases);
  std::vector<at::Tensor> places;
  for (const c10::IValue& result : results) {
    const bool tensor = result.isTensor() && result.toTensor().defined();
    stack->push_back(tensor ? Adopt(result.toTensor(), arguments, aliases) : result);
    places.push_back(tensor ? Alias(stack->back().toTensor()) : at::Tensor());
  }
  const auto deliver = [places](const Stack& values) {
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i].defined()) places[i].copy_(values[i].toTensor());
    }
  };
  deliver(results);
  if (recording != nullptr) recording->emplace_back([=] { deliver(CallOnCpu(op, aliases)); });
}

at::Tensor CopyFrom(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  if (OnGpu(from) != OnGpu(to) && to.numel() > 0) {
    CountTransfer(OnGpu(to) ? counts.uploads : counts.host_reads);
  }
  Do(EmulatedGpu::kOtherLaunch,
     [source = Alias(from), target = Alias(to)] { target.copy_(source); });
  return to;
}

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

at::Tensor Empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &EmulatedMemory::Get(), kKeys, dtype.value_or(at::kFloat),
                                   format);
}

at::Tensor EmptyStrided(at::IntArrayRef sizes, at::IntArrayRef strides,
                        std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                        std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, &EmulatedMemory::Get(), kKeys,
                                           dtype.value_or(at::kFloat));
}

const at::Tensor& Resize(const at::Tensor& tensor, at::IntArrayRef sizes,
                         std::optional<at::MemoryFormat> format) {
  const Access access;
  return at::native::resize_(tensor, sizes, format);
}

void RegisterDevice() {
  static c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> guard;
  static const c10::impl::DeviceGuardImplRegistrar kGuard(c10::kPrivateUse1, &guard);
  static torch::Library own = MAKE_TORCH_LIBRARY_IMPL(aten, PrivateUse1);
  own.impl("empty.memory_format", &Empty);
  own.impl("empty_strided", &EmptyStrided);
  own.impl("resize_", &Resize);
  own.impl("_copy_from", &CopyFrom);
  own.impl("as_strided", &at::native::as_strided_tensorimpl);
  own.impl("view", &at::native::view);
  own.impl("_reshape_alias", &at::native::_reshape_alias);
  // libtorch's version for unknown devices reads the groups' sizes on the host.
  own.impl("_grouped_mm", torch::CppFunction::makeFromBoxedFunction<RunOperator>());
  static torch::Library rest = MAKE_TORCH_LIBRARY_IMPL(_, PrivateUse1);
  rest.fallback(torch::CppFunction::makeFromBoxedFunction<RunOperator>());
}

struct RecordedGraph final : cuda::Gpu::Graph {
  void Replay() override {
    if (current_gpu->replays_nothing) return;
    const Access access;
    for (const auto& step : steps) step();
  }

  Steps steps;
};

}  // namespace

EmulatedGpu::EmulatedGpu(int64_t capacity_bytes) {
  static std::once_flag registered;
  std::call_once(registered, RegisterDevice);
  TORCH_CHECK(std::exchange(current_gpu, this) == nullptr);
  EmulatedMemory::Get().capacity = capacity_bytes;
  EmulatedMemory::Get().peak = 0;
  counts = {};
}

EmulatedGpu::~EmulatedGpu() { current_gpu = nullptr; }

void EmulatedGpu::Launch(const cuda::Call& call) {
  cuda::Call launched = call;
  if (tamper) tamper(launched);
  Do(call.index(), [this, launched] {
    if (computes) return harness::Launch(launched);
    if (const auto* head = std::get_if<cuda::LabelHeadCall>(&launched))
      std::fill_n(head->out, head->count, 0);
  });
}

void EmulatedGpu::Multiply(const cuda::ProductCall& call) {
  cuda::ProductCall launched = call;
  if (drops_an_input) --launched.inputs;
  Do(kOtherLaunch, [this, launched] {
    if (computes) return harness::Multiply(launched, launched.rows == splits_sums_of_rows ? 3 : 1);
    std::memset(launched.out.data, 0,
                int64_t{launched.rows} * launched.outputs * (launched.out.bf16 ? 2 : 4));
  });
}

at::Tensor EmulatedGpu::PinnedBytes(int64_t count) { return at::empty({count}, at::kByte); }

void EmulatedGpu::Wait() { CountTransfer(counts.host_reads); }

std::unique_ptr<cuda::Gpu::Graph> EmulatedGpu::Capture(absl::FunctionRef<void()> work) {
  auto graph = std::make_unique<RecordedGraph>();
  recording = &graph->steps;
  ++counts.captures;
  EmulatedMemory::Get().capturing = true;
  const absl::Cleanup stop = [] {
    recording = nullptr;
    EmulatedMemory::Get().capturing = false;
  };
  work();
  return graph;
}

GpuMemory EmulatedGpu::Memory() const {
  const EmulatedMemory& memory = EmulatedMemory::Get();
  return {.total = memory.capacity,
          .free = memory.capacity - memory.allocated,
          .allocated = memory.allocated,
          .peak = memory.peak,
          .reserved = memory.allocated};
}

EmulatedGpu::Counts EmulatedGpu::TakeCounts() { return std::exchange(counts, {}); }

}  // namespace canvass
