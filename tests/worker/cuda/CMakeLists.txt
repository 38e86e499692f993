add_test_program(gpu_tests
  SOURCES emulated_gpu.cc gpu_bits_test.cc harness.cc harness_test.cc kernels_test.cc
          launches_test.cc libraries.cc model_test.cc ranks_test.cc
  LIBRARIES canvass_engine canvass_models)
set_tests_properties(gpu_tests PROPERTIES COST 1000) # It is the longest, and so starts first.
set_target_properties(gpu_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(harness.cc libraries.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)

add_test_program(engine-bench HELPER SOURCES ${PROJECT_SOURCE_DIR}/loadtest/gpu/engine_bench.cc
  LIBRARIES canvass_engine canvass_models)
set_target_properties(gpu_tests engine-bench PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

if(CANVASS_CUDA)
  target_link_libraries(gpu_tests PRIVATE canvass_nccl)
  return()
endif()
target_link_libraries(gpu_tests PRIVATE canvass_gpu_sources)

# What only a CUDA build links is listed here for clang-tidy. CI compiles it for the bundle.
if(CUDA_INCLUDE_DIR AND NCCL_INCLUDE_DIR)
  add_library(cuda_host_code OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/common/base/gpus.cc
    ${PROJECT_SOURCE_DIR}/worker/kernels/cuda/cublas_product.cc
    ${PROJECT_SOURCE_DIR}/worker/kernels/cuda/cuda_gpu.cc
    ${PROJECT_SOURCE_DIR}/worker/parallel/nccl_group.cc)
  target_link_libraries(cuda_host_code PRIVATE canvass_common canvass_cuda_toolkit canvass_libtorch)
  target_compile_definitions(cuda_host_code PRIVATE CANVASS_CUDA C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
endif()
