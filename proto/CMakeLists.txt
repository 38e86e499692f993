find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

# Only the generated sources, for tools that read the code without building it.
add_custom_target(generated)

function(add_protocol target name)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(sources ${out}/${name}.pb.cc ${out}/${name}.grpc.pb.cc)
  add_custom_command(
    OUTPUT ${sources} ${out}/${name}.pb.h ${out}/${name}.grpc.pb.h
    COMMAND protobuf::protoc -I . --cpp_out=${out} --grpc_out=${out}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${name}.proto)
  add_custom_target(${target}_sources DEPENDS ${sources})
  add_dependencies(generated ${target}_sources)
  add_library(${target} STATIC ${sources})
  add_dependencies(${target} ${target}_sources)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  target_link_libraries(${target} PUBLIC gRPC::grpc++ protobuf::libprotobuf ${ARGN})
endfunction()

add_protocol(canvass_proto canvass/v1/canvass)
add_protocol(canvass_grammar_proto canvass/worker/v1/grammar)
add_protocol(canvass_profile_proto canvass/profile/v1/profile)
add_protocol(canvass_worker_proto canvass/worker/v1/worker canvass_profile_proto canvass_proto)
