add_test_program(gpu_tests HELPER
  SOURCES emulated_gpu.cc harness.cc harness_test.cc kernels_test.cc model_test.cc ranks_test.cc
  LIBRARIES canvass_engine canvass_models GTest::gtest_main)
add_test(NAME gpu_tests COMMAND gpu_tests) # In one process, which makes each tiny model once.
set_target_properties(gpu_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(harness.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)

add_test_program(engine-bench HELPER SOURCES ${PROJECT_SOURCE_DIR}/loadtest/engine_bench.cc
  LIBRARIES canvass_engine canvass_models)

if(CANVASS_CUDA)
  target_link_libraries(gpu_tests PRIVATE canvass_nccl)
  return()
endif()
target_link_libraries(gpu_tests PRIVATE canvass_gpu_sources)

if(NOT (CANVASS_NVCC AND CUDA_INCLUDE_DIR AND NCCL_INCLUDE_DIR))
  add_test(NAME cuda_compiles COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs nvcc and nccl.h")
  set_tests_properties(cuda_compiles PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# What only a CUDA build links is still compiled, for one architecture.
add_library(cuda_host_code OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/common/base/gpus.cc
  ${PROJECT_SOURCE_DIR}/worker/kernels/cuda/cuda_gpu.cc
  ${PROJECT_SOURCE_DIR}/worker/parallel/nccl_group.cc)
target_link_libraries(cuda_host_code PRIVATE canvass_common canvass_cuda_toolkit canvass_libtorch)
target_compile_definitions(cuda_host_code PRIVATE CANVASS_CUDA C10_CUDA_NO_CMAKE_CONFIGURE_FILE)
target_compile_options(cuda_host_code PRIVATE -O0)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/worker/*.cu)
foreach(source IN LISTS cuda_sources)
  cmake_path(GET source STEM name)
  add_custom_command(OUTPUT ${name}.o DEPENDS ${source} DEPFILE ${name}.d
    COMMAND ${CANVASS_NVCC} -std=c++20 -arch=sm_90 -Werror all-warnings -ccbin ${CMAKE_CXX_COMPILER}
            -I${PROJECT_SOURCE_DIR} -MD -MF ${name}.d -c ${source} -o ${name}.o)
  list(APPEND cuda_objects ${name}.o)
endforeach()
add_custom_target(cuda_device_code DEPENDS ${cuda_objects})
add_dependencies(tests cuda_device_code cuda_host_code)
