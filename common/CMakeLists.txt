add_library(canvass_common STATIC file.cc json.cc program.cc resources.cc token_tree.cc)
target_link_libraries(canvass_common PUBLIC
  absl::function_ref absl::statusor absl::str_format absl::strings nlohmann_json::nlohmann_json)

if(NOT CANVASS_PROGRAMS)
  return()
endif()

find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

add_library(canvass_tokenizer STATIC
  tokenizer/bpe.cc tokenizer/splitter.cc tokenizer/tokenizer.cc unicode.cc)
target_link_libraries(canvass_tokenizer PUBLIC canvass_common absl::flat_hash_map PkgConfig::text)

add_library(canvass_hub STATIC
  digest.cc hub/hub_client.cc hub/hub_options.cc hub/model_files.cc hub/progress_bar.cc)
target_link_libraries(canvass_hub PUBLIC canvass_common CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(canvass_hub PRIVATE CANVASS_VERSION="${PROJECT_VERSION}")

add_library(canvass_rpc STATIC rpc.cc)
target_link_libraries(canvass_rpc PUBLIC
  canvass_common absl::log_globals absl::log_initialize gRPC::grpc++ gRPC::grpc++_reflection)
