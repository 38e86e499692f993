add_executable(matmul-limit matmul_limit.cc)
set_target_properties(matmul-limit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(matmul-limit PRIVATE DNNL::dnnl)
