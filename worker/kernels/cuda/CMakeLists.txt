# All that works through gpu.h, and so also on the tests' emulated GPU.
add_library(canvass_gpu_sources INTERFACE)
target_sources(canvass_gpu_sources INTERFACE
  delta_walks.cc gpu_attention.cc gpu_delta_net.cc gpu_kernels.cc gpu_linear.cc gpu_mixture.cc
  graph_runner.cc self_check.cc split_attention.cc)

if(CANVASS_CUDA)
  add_library(canvass_cuda STATIC cublas_product.cc cuda_gpu.cc launch.cu)
  set_target_properties(canvass_cuda PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  set_source_files_properties(launch.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(canvass_cuda PUBLIC CANVASS_CUDA)
  target_link_libraries(canvass_cuda PRIVATE canvass_gpu_sources PUBLIC canvass_kernels
    CUDA::cudart CUDA::cublasLt ${LIBTORCH_CUDA_LIBRARY} ${LIBTORCH_C10_CUDA_LIBRARY})
endif()
