# All that works through gpu.h, and so also on the tests' emulated GPU.
add_library(canvass_gpu_sources INTERFACE)
target_sources(canvass_gpu_sources INTERFACE
  gpu_attention.cc gpu_kernels.cc gpu_products.cc graph_runner.cc self_check.cc split_attention.cc)

if(CANVASS_CUDA)
  add_library(canvass_cuda STATIC cuda_gpu.cc launch.cu)
  set_source_files_properties(launch.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(canvass_cuda PRIVATE canvass_gpu_sources PUBLIC canvass_kernels
    CUDA::cudart ${LIBTORCH_CUDA_LIBRARY} ${LIBTORCH_C10_CUDA_LIBRARY})
endif()
