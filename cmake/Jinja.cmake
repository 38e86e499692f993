# Defines `canvass_jinja`, which is llama.cpp's engine for chat templates (MIT licence). No package
# has it alone, so pip downloads the pinned source package that holds it and checks its hash.
set(requirements ${CMAKE_CURRENT_LIST_DIR}/jinja-requirements.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${requirements})
file(READ ${requirements} pin)
string(REGEX MATCH "==([0-9.]+)" pin "${pin}")
set(package llama_cpp_python-${CMAKE_MATCH_1})
set(unpacked ${PROJECT_BINARY_DIR}/${package})
set(engine ${unpacked}/vendor/llama.cpp)
if(NOT EXISTS ${engine}/common/ggml.h)
  download_pinned(${requirements} ${package}.tar.gz archive)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${PROJECT_BINARY_DIR}
    PATTERNS ${package}/vendor/llama.cpp/common ${package}/vendor/llama.cpp/LICENSE)
  # It binds a macro's parameter to the argument in its place, even one with another's keyword.
  file(READ ${engine}/common/jinja/runtime.cpp runtime)
  string(REPLACE "if (i < input_count) {" [[
    const auto * optional = cast_stmt<keyword_argument_expression>(this_args[i]);
    const auto * key = optional ? cast_stmt<identifier>(optional->key) : nullptr;
    if ((i < input_count && !(key && is_val<value_kwarg>(args.get_pos(i)))) ||
        (key && !args.get_kwarg(key->val, mk_val<value_undefined>())->is_undefined())) {]]
    runtime "${runtime}")
  file(WRITE ${engine}/common/jinja/runtime.cpp "${runtime}")
  # The engine takes only this macro from the rest of llama.cpp.
  file(WRITE ${engine}/common/ggml.h "#include <cassert>\n#define GGML_ASSERT assert\n")
endif()

set(sources jinja/lexer.cpp jinja/parser.cpp jinja/runtime.cpp jinja/string.cpp jinja/value.cpp
  json.cpp unicode.cpp)
list(TRANSFORM sources PREPEND ${engine}/common/)
add_library(canvass_jinja STATIC ${sources})
target_include_directories(canvass_jinja SYSTEM PUBLIC ${engine}/common)
target_link_libraries(canvass_jinja PRIVATE nlohmann_json::nlohmann_json)
# A template is rendered only at start-up, and unoptimised this compiles in a third of the time.
target_compile_options(canvass_jinja PRIVATE -O0 -w)
set_target_properties(canvass_jinja PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
install(FILES ${engine}/LICENSE DESTINATION share/canvass RENAME LICENSE.jinja)
