if(CANVASS_CUDA)
  add_library(canvass_nccl STATIC nccl_group.cc)
  target_link_libraries(canvass_nccl PUBLIC canvass_common PRIVATE canvass_cuda_toolkit)
endif()

if(CANVASS_PROGRAMS)
  # MPI is loaded at run time, by the workers that need it.
  find_path(MPI_INCLUDE_DIR mpi.h REQUIRED)
  add_library(canvass_parallel STATIC follower.cc leader.cc mpi_group.cc pmi_server.cc)
  target_include_directories(canvass_parallel SYSTEM PRIVATE ${MPI_INCLUDE_DIR})
  target_compile_definitions(canvass_parallel PRIVATE MPICH_SKIP_MPICXX)
  target_link_libraries(canvass_parallel PUBLIC canvass_models
    PRIVATE canvass_frames $<TARGET_NAME_IF_EXISTS:canvass_nccl> ${CMAKE_DL_LIBS})
endif()
