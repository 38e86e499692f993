add_library(canvass_common STATIC
  file.cc json.cc log.cc program.cc progress_bar.cc quote.cc
  resources.cc token_tree.cc watched_file.cc)
target_link_libraries(canvass_common PUBLIC
  absl::cleanup absl::function_ref absl::inlined_vector absl::statusor absl::str_format
  absl::strings absl::time nlohmann_json::nlohmann_json)

add_library(canvass_gpus STATIC gpus.cc)
target_link_libraries(canvass_gpus PUBLIC canvass_common PRIVATE $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)

if(NOT CANVASS_PROGRAMS)
  return()
endif()

find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

# Parsing takes a moment either way, and unoptimised it compiles in half the time.
add_library(canvass_flags STATIC
  flags/cli11.cc flags/completion.cc flags/groups.cc flags/parse.cc flags/variables.cc)
target_link_libraries(canvass_flags PUBLIC canvass_common CLI11::CLI11)
target_compile_definitions(canvass_flags PUBLIC CLI11_COMPILE PRIVATE CANVASS_VERSION="${PROJECT_VERSION}")
target_compile_options(canvass_flags PRIVATE -O0)

add_library(canvass_tokenizer STATIC
  tokenizer/added_tokens.cc tokenizer/bpe.cc tokenizer/splitter.cc tokenizer/tokenizer.cc unicode.cc)
target_link_libraries(canvass_tokenizer PUBLIC canvass_common absl::flat_hash_map PkgConfig::text)

add_library(canvass_chat STATIC chat/chat_template.cc chat/jinja.cc)
target_link_libraries(canvass_chat PUBLIC canvass_common PRIVATE canvass_jinja)

add_library(canvass_measured STATIC measured/measured_models.cc)
embed_files(canvass_measured measured_models.inc measured/models.json)
target_link_libraries(canvass_measured PUBLIC canvass_common)

add_library(canvass_digest STATIC digest.cc)
target_link_libraries(canvass_digest PUBLIC canvass_common OpenSSL::Crypto)

add_library(canvass_hub STATIC
  hub/folder_revision.cc hub/hub_client.cc hub/hub_options.cc hub/model_files.cc hub/text_files.cc)
target_link_libraries(canvass_hub PUBLIC
  absl::crc32c canvass_chat canvass_digest canvass_tokenizer CURL::libcurl)
target_compile_definitions(canvass_hub PRIVATE CANVASS_VERSION="${PROJECT_VERSION}")

add_library(canvass_profile STATIC profile/choice.cc profile/cost_model.cc profile/profile.cc)
target_link_libraries(canvass_profile PUBLIC canvass_digest)

add_library(canvass_frames STATIC net/frame_socket.cc)
target_link_libraries(canvass_frames PUBLIC canvass_common)

add_library(canvass_rpc STATIC
  net/address.cc net/api_keys.cc net/rpc.cc net/tls.cc)
target_link_libraries(canvass_rpc PUBLIC
  canvass_digest canvass_frames absl::log_globals absl::log_initialize gRPC::grpc++ gRPC::grpc++_reflection)

find_package(httplib CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)
find_package(ZLIB REQUIRED)
add_library(canvass_http STATIC net/http_server.cc net/monitoring.cc)
target_link_libraries(canvass_http PUBLIC canvass_rpc prometheus-cpp::core
  PRIVATE httplib::httplib ZLIB::ZLIB)
target_compile_definitions(canvass_http PRIVATE
  CPPHTTPLIB_ZLIB_SUPPORT CPPHTTPLIB_LISTEN_BACKLOG=1024
  CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=200000)
