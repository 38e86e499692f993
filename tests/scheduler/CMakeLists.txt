add_test_program(scheduler_tests
  SOURCES choice_test.cc label_tree_test.cc live_profile_test.cc messages_test.cc profile_test.cc
          ../common/call_gate_test.cc ../common/memory_budget_test.cc
          fair_pool_test.cc ${PROJECT_SOURCE_DIR}/scheduler/service/fair_pool.cc
  LIBRARIES canvass_api canvass_dispatch canvass_rpc)
target_compile_definitions(scheduler_tests PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

# gRPC comes prebuilt, and ThreadSanitizer takes its unseen locks for races. So the code that threads
# share is compiled again with the sanitizer, and tested over fake links.
get_target_property(dispatch_sources canvass_dispatch SOURCES)
list(TRANSFORM dispatch_sources PREPEND ${PROJECT_SOURCE_DIR}/scheduler/)
add_test_program(dispatch_tests
  SOURCES admission_test.cc dispatch_test.cc status_for_sanitizer.cc ${dispatch_sources}
  LIBRARIES canvass_profile canvass_worker_proto)
set_target_properties(dispatch_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# Headers that saw the sanitizer would lay protobuf's messages out unlike the prebuilt libraries.
target_compile_options(dispatch_tests PRIVATE -fsanitize=thread -Wno-tsan -g1
  -U__SANITIZE_THREAD__ -U__has_feature -Wno-builtin-macro-redefined)
target_link_options(dispatch_tests PRIVATE -fsanitize=thread)
