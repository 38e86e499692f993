find_package(GTest CONFIG REQUIRED)

# Not part of the default build: `cmake --build build --target tests`.
add_custom_target(tests)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HELPER" "" "SOURCES;LIBRARIES")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -O0) # They compile in half the time.
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  add_dependencies(tests ${name})
  if(NOT arg_HELPER)
    target_link_libraries(${name} PRIVATE GTest::gtest_main)
    # All in one process, since loading libtorch takes longer than most tests.
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  endif()
endfunction()

add_test_program(engine_tests
  SOURCES common/file_test.cc common/resources_test.cc common/token_tree_test.cc
          worker/batch_policy_test.cc worker/draft_policy_test.cc worker/engine_test.cc
          worker/sharing_test.cc
          worker/prefix_cache_test.cc worker/reply_test.cc worker/rounds_test.cc
  LIBRARIES canvass_engine)

add_test_program(model_tests
  SOURCES worker/cache_pools_test.cc worker/canvas_test.cc worker/independence_test.cc
          worker/skipped_work_test.cc worker/training_pass_test.cc worker/weights_test.cc
  LIBRARIES canvass_engine canvass_tuning)
if(CANVASS_TUNED_CPU)
  target_sources(model_tests PRIVATE
    worker/escalation_test.cc worker/identical_bits_test.cc worker/instructions_test.cc
    worker/products_test.cc worker/tuned_kernels_test.cc)
endif()

add_subdirectory(worker/cuda)

if(CANVASS_PROGRAMS)
  add_subdirectory(scheduler)
  add_subdirectory(learn)
  add_test_program(llguidance_tests SOURCES worker/llguidance_test.cc LIBRARIES llguidance)
  target_compile_definitions(llguidance_tests PRIVATE LLGUIDANCE_VERSION="${LLGUIDANCE_VERSION}")
  # `./dev fuzz` builds these with libFuzzer. Here they are only kept compiling.
  add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL fuzz/request.cc fuzz/schema.cc fuzz/table.cc)
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_link_libraries(fuzz_targets PRIVATE canvass_cases canvass_schema)
  add_dependencies(tests fuzz_targets)
  # Lets the Python tests reach what the public interface does not show.
  add_test_program(probe HELPER SOURCES oracle/probe.cc
    LIBRARIES canvass_chat canvass_engine canvass_models canvass_tokenizer)
  add_test_program(prompt_probe HELPER SOURCES oracle/prompt_probe.cc
    LIBRARIES canvass_api canvass_source)
  if(CANVASS_TUNED_CPU)
    add_dependencies(tests matmul-limit)
  endif()
endif()
