# Defines `canvass_cuda_toolkit`: the CUDA runtime and NCCL. Without CANVASS_CUDA it has only their
# headers, if they are there, so that the CUDA code can be linted.
if(CANVASS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90-real 100-real 110-real 120-real 121)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared) # The one that libtorch uses.
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  find_library(LIBTORCH_CUDA_LIBRARY torch_cuda REQUIRED)
  find_library(LIBTORCH_C10_CUDA_LIBRARY c10_cuda REQUIRED)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
    HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
elseif(CANVASS_TESTS)
  find_program(CANVASS_NVCC nvcc)
  cmake_path(GET CANVASS_NVCC PARENT_PATH toolkit)
  find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${toolkit}/../include)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${toolkit}/../include)
endif()

add_library(canvass_cuda_toolkit INTERFACE)
target_include_directories(canvass_cuda_toolkit SYSTEM INTERFACE
  $<$<BOOL:${CUDA_INCLUDE_DIR}>:${CUDA_INCLUDE_DIR}> $<$<BOOL:${NCCL_INCLUDE_DIR}>:${NCCL_INCLUDE_DIR}>)
if(CANVASS_CUDA)
  target_link_libraries(canvass_cuda_toolkit INTERFACE CUDA::cudart ${NCCL_LIBRARY})
endif()
