add_library(canvass_common STATIC
  base/file.cc base/json.cc base/log.cc base/program.cc base/progress_bar.cc base/quote.cc
  base/resources.cc base/watched_file.cc text/token_tree.cc)
target_link_libraries(canvass_common PUBLIC
  absl::cleanup absl::function_ref absl::inlined_vector absl::statusor absl::str_format
  absl::strings absl::time nlohmann_json::nlohmann_json)

add_library(canvass_gpus STATIC base/gpus.cc)
target_link_libraries(canvass_gpus PUBLIC canvass_common)
if(CANVASS_CUDA)
  target_compile_definitions(canvass_gpus PRIVATE CANVASS_CUDA)
  target_link_libraries(canvass_gpus PRIVATE CUDA::cudart)
endif()

if(NOT CANVASS_PROGRAMS)
  return()
endif()

find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

# Parsing takes a moment either way, and unoptimised it compiles in half the time.
add_library(canvass_flags STATIC
  config/cli11.cc config/completion.cc config/groups.cc config/parse.cc config/settings.cc config/variables.cc)
target_link_libraries(canvass_flags PUBLIC canvass_common CLI11::CLI11)
target_compile_definitions(canvass_flags PUBLIC CLI11_COMPILE PRIVATE CANVASS_VERSION="${PROJECT_VERSION}")
target_compile_options(canvass_flags PRIVATE -O0)

add_library(canvass_tokenizer STATIC
  text/added_tokens.cc text/bpe.cc text/splitter.cc text/tokenizer.cc text/unicode.cc)
target_link_libraries(canvass_tokenizer PUBLIC canvass_common absl::flat_hash_map PkgConfig::text)

add_library(canvass_chat STATIC text/chat_template.cc text/jinja.cc)
target_link_libraries(canvass_chat PUBLIC canvass_common PRIVATE canvass_jinja)

add_library(canvass_measured STATIC model/measured_models.cc)
embed_files(canvass_measured measured_models.inc model/models.json)
target_link_libraries(canvass_measured PUBLIC canvass_common)

add_library(canvass_digest STATIC base/digest.cc)
target_link_libraries(canvass_digest PUBLIC canvass_common OpenSSL::Crypto)

add_library(canvass_hub STATIC
  hub/folder_revision.cc hub/hub_client.cc hub/hub_options.cc hub/model_files.cc hub/text_files.cc
  net/http_request.cc)
target_link_libraries(canvass_hub PUBLIC
  absl::crc32c canvass_chat canvass_digest canvass_tokenizer CURL::libcurl)
target_compile_definitions(canvass_hub PRIVATE CANVASS_VERSION="${PROJECT_VERSION}")

add_library(canvass_profile STATIC cost/choice.cc cost/cost_model.cc cost/fit.cc cost/profile.cc)
target_link_libraries(canvass_profile PUBLIC canvass_digest canvass_profile_proto)

add_library(canvass_frames STATIC net/frame_socket.cc)
target_link_libraries(canvass_frames PUBLIC canvass_common)

pkg_check_modules(compression REQUIRED IMPORTED_TARGET libzstd zlib)
add_library(canvass_rpc STATIC
  net/access.cc net/address.cc net/api_keys.cc net/content_encoding.cc net/memory_budget.cc
  net/rpc.cc net/rpc_reactor.cc net/rpc_server.cc net/tcp_listener.cc net/tls.cc)
target_link_libraries(canvass_rpc PUBLIC
  canvass_digest absl::log_globals absl::log_initialize gRPC::grpc++ gRPC::grpc++_reflection
  PRIVATE PkgConfig::compression)

find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)
add_library(canvass_http STATIC net/http_connection.cc net/http_server.cc net/monitoring.cc)
target_include_directories(canvass_http SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(canvass_http PUBLIC canvass_rpc prometheus-cpp::core PRIVATE OpenSSL::SSL)

find_package(opentelemetry-cpp CONFIG REQUIRED COMPONENTS api sdk exporters_otlp_http GLOBAL)
add_library(canvass_tracing STATIC net/tracing.cc)
target_link_libraries(canvass_tracing PUBLIC canvass_common
  PRIVATE opentelemetry-cpp::trace opentelemetry-cpp::otlp_http_exporter)
