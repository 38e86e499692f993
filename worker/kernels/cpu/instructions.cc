#include "worker/kernels/cpu/instructions.h"

#include <dnnl.h>

#include "hwy/targets.h"

namespace canvass::cpu {
namespace {

bool Has(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

}  // namespace

Instructions Instructions::Detect() {
  const int64_t barred =
      (Has(dnnl_cpu_isa_avx512_core) ? 0 : HWY_AVX3) | (Has(dnnl_cpu_isa_avx2) ? 0 : HWY_AVX2);
  const int64_t targets = hwy::SupportedTargets() & ~barred;
  // This comes second, because asking for the targets makes Highway dispatch to barred ones again.
  hwy::DisableTargets(barred);
  if ((targets & HWY_AVX3) == 0)
    return {.vnni = (targets & HWY_AVX2) != 0 && Has(dnnl_cpu_isa_avx2_vnni)};
  return {.bf16 = Has(dnnl_cpu_isa_avx512_core_bf16),
          .vnni = Has(dnnl_cpu_isa_avx512_core_vnni),
          .amx = Has(dnnl_cpu_isa_avx512_core_amx)};
}

}  // namespace canvass::cpu
