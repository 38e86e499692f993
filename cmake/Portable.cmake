# Builds on the libtorch of a PyPI wheel, and installs every other library beside the programs. They
# then run anywhere that the prefix is next to that wheel's `torch` and `nvidia` folders.
set(LIBTORCH_INCLUDE_DIR ${CMAKE_BINARY_DIR}/libtorch)
file(MAKE_DIRECTORY ${LIBTORCH_INCLUDE_DIR})
foreach(folder ATen c10 caffe2 torch) # Its other headers, such as protobuf's, would hide ours.
  file(CREATE_LINK ${CANVASS_PYPI_TORCH}/include/${folder} ${LIBTORCH_INCLUDE_DIR}/${folder} SYMBOLIC)
endforeach()
set(LIBTORCH_CPU_LIBRARY ${CANVASS_PYPI_TORCH}/lib/libtorch_cpu.so)
set(LIBTORCH_C10_LIBRARY ${CANVASS_PYPI_TORCH}/lib/libc10.so)
set(LIBTORCH_CUDA_LIBRARY ${CANVASS_PYPI_TORCH}/lib/libtorch_cuda.so)
set(LIBTORCH_C10_CUDA_LIBRARY ${CANVASS_PYPI_TORCH}/lib/libc10_cuda.so)

set(portable_rpath lib lib/canvass ../torch/lib ../nvidia/cu13/lib ../nvidia/nccl/lib)
list(TRANSFORM portable_rpath PREPEND "$ORIGIN/../")
set(CMAKE_INSTALL_RPATH ${portable_rpath})

function(install_portably)
  list(JOIN portable_rpath : rpath)
  set_target_properties(canvass-grammar PROPERTIES INSTALL_RPATH "${portable_rpath}")
  install(TARGETS gpu_tests engine-bench OPTIONAL)
  install(CODE "set(rpath \"${rpath}\")\nset(search $ENV{CONDA_PREFIX}/lib)")
  install(CODE [[
    cmake_policy(SET CMP0207 NEW)
    file(GLOB programs ${CMAKE_INSTALL_PREFIX}/bin/*)
    foreach(program IN LISTS programs)
      file(RPATH_SET FILE ${program} NEW_RPATH ${search})
    endforeach()
    # The C library stays the system's, and OpenMP must be the one that libtorch uses.
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs}
      RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX unused
      PRE_EXCLUDE_REGEXES "^lib(torch|c10|cudart|cublas|nccl|g?omp|llguidance)" "^ld-linux"
                          "^lib(c|m|dl|rt|pthread|resolv|util)\\.so")
    foreach(library IN LISTS libraries unused_FILENAMES)
      cmake_path(GET library FILENAME name)
      file(COPY_FILE ${search}/${name} ${CMAKE_INSTALL_PREFIX}/lib/${name})
      execute_process(COMMAND strip ${CMAKE_INSTALL_PREFIX}/lib/${name} COMMAND_ERROR_IS_FATAL ANY)
    endforeach()
    foreach(program IN LISTS programs)
      file(RPATH_SET FILE ${program} NEW_RPATH "${rpath}")
    endforeach()
  ]])
endfunction()
