cmake_minimum_required(VERSION 3.25)
project(CanvassClient CXX)
set(CMAKE_CXX_STANDARD 17)
set(CANVASS_PROTO_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../../../proto CACHE PATH "Holds canvass/v1")

find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)

add_executable(ask ask.cc)
set(proto TARGET ask IMPORT_DIRS ${CANVASS_PROTO_DIR}
  PROTOS ${CANVASS_PROTO_DIR}/canvass/v1/canvass.proto)
protobuf_generate(${proto})
protobuf_generate(${proto} LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
set_target_properties(ask PROPERTIES UNITY_BUILD ON)  # gRPC's headers are then read once.
target_compile_definitions(ask PRIVATE NDEBUG)  # It must match a release build of Abseil.
target_include_directories(ask SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ask PRIVATE gRPC::grpc++ protobuf::libprotobuf)
