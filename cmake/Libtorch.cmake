# Defines `canvass_libtorch`. Point CMAKE_PREFIX_PATH at a conda environment, or at the `torch`
# folder of a PyTorch wheel. Torch's own package file is not used: it changes global flags, and
# loads a second copy of the protobuf targets that gRPC needs.
find_path(LIBTORCH_INCLUDE_DIR ATen/core/Tensor.h REQUIRED)
find_library(LIBTORCH_CPU_LIBRARY torch_cpu REQUIRED)
find_library(LIBTORCH_C10_LIBRARY c10 REQUIRED)

add_library(canvass_libtorch INTERFACE)
target_include_directories(canvass_libtorch SYSTEM INTERFACE ${LIBTORCH_INCLUDE_DIR})
target_link_libraries(canvass_libtorch INTERFACE ${LIBTORCH_CPU_LIBRARY} ${LIBTORCH_C10_LIBRARY})
