#include "worker/kernels/cuda/cublas_product.h"

#include <ATen/ops/empty.h>

#include <bit>

namespace canvass::cuda {
namespace {

// This is too small for the partial sums of an algorithm that splits them.
constexpr uint64_t kWorkspaceBytes = 1024;

void Check(cublasStatus_t status) {
  TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt: ", cublasLtGetStatusString(status));
}

// cuBLAS stores by columns, so to it each of our rows is a column.
cublasLtMatrixLayoutOpaque_t LayoutOf(Numbers array, int rows, int width) {
  cublasLtMatrixLayoutOpaque_t layout{};
  Check(
      cublasLtMatrixLayoutInit(&layout, array.bf16 ? CUDA_R_16BF : CUDA_R_32F, width, rows, width));
  return layout;
}

uint32_t AlignmentOf(Numbers array) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(array.data) | 256U);
}

}  // namespace

CublasProduct::CublasProduct(c10::Device device)
    : workspace_(at::empty({kWorkspaceBytes}, at::TensorOptions(device).dtype(at::kByte))) {
  Check(cublasLtCreate(&handle_));
}

void CublasProduct::Launch(const ProductCall& call, cudaStream_t stream) const {
  cublasLtMatmulDescOpaque_t product{};
  Check(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const cublasOperation_t transpose = CUBLAS_OP_T;
  Check(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                       sizeof(transpose)));
  cublasLtMatrixLayoutOpaque_t weight = LayoutOf(call.weight, call.outputs, call.inputs);
  cublasLtMatrixLayoutOpaque_t x = LayoutOf(call.x, call.rows, call.inputs);
  cublasLtMatrixLayoutOpaque_t out = LayoutOf(call.out, call.rows, call.outputs);

  cublasLtMatmulPreferenceOpaque_t preference{};
  Check(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    Check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, AlignmentOf(call.weight));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, AlignmentOf(call.x));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, AlignmentOf(call.out));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, AlignmentOf(call.out));
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  Check(cublasLtMatmulAlgoGetHeuristic(handle_, &product, &weight, &x, &out, &out, &preference, 1,
                                       &best, &found));
  TORCH_CHECK(found == 1, "cuBLASLt has no algorithm for ", call.rows, " rows and a matrix of ",
              call.outputs, " by ", call.inputs);
  const float one = 1;
  const float zero = 0;
  Check(cublasLtMatmul(handle_, &product, &one, call.weight.data, &weight, call.x.data, &x, &zero,
                       call.out.data, &out, call.out.data, &out, &best.algo, workspace_.data_ptr(),
                       kWorkspaceBytes, stream));
}

}  // namespace canvass::cuda
