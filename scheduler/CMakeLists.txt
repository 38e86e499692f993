add_library(canvass_prompt STATIC
  prompt/chat_frame.cc prompt/content.cc prompt/decision_format.cc prompt/decision_prompter.cc
  prompt/decision_wording.cc prompt/examples.cc prompt/label_tree.cc prompt/prompt.cc
  prompt/prompt_format.cc prompt/prompter.cc prompt/prompters.cc prompt/wording.cc)
set_target_properties(canvass_prompt PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
embed_files(canvass_prompt decision_formats.inc prompt/decision/base_labs.json prompt/decision/decider.json
  prompt/decision/decider_chat.json prompt/decision/h2o.json prompt/decision/kev.json)
embed_files(canvass_prompt prompt_formats.inc prompt/formats/1.json prompt/formats/2.json
  prompt/formats/3.json)
target_link_libraries(canvass_prompt PUBLIC absl::crc32c canvass_chat canvass_tokenizer)

add_library(canvass_api STATIC
  api/fields.cc api/generate_json.cc api/json_fields.cc api/messages.cc api/multi.cc api/open_ai.cc
  api/system_one.cc api/unknown_fields.cc)
set_target_properties(canvass_api PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass_api PUBLIC canvass_profile canvass_prompt canvass_proto)

add_library(canvass_calibration STATIC
  decision/calibration.cc decision/familiarity.cc decision/format.cc decision/near_miss.cc
  decision/state_shape.cc)
target_link_libraries(canvass_calibration PUBLIC canvass_digest canvass_measured canvass_proto canvass_tokenizer)

# Policy only: it sees a worker through dispatch/worker_link.h, and makes no gRPC call.
add_library(canvass_dispatch STATIC
  dispatch/admission.cc dispatch/aliases.cc dispatch/discovery.cc dispatch/dispatcher.cc
  dispatch/live_profile.cc dispatch/prefix_index.cc dispatch/routing.cc dispatch/worker.cc
  dispatch/worker_pool.cc)
target_link_libraries(canvass_dispatch PUBLIC canvass_profile canvass_worker_proto)

add_executable(canvass-scheduler
  dispatch/remote_link.cc main.cc service/answerer.cc decision/calibrator.cc decision/question_sets.cc
  service/catalog.cc service/fair_pool.cc service/front_door.cc service/generate.cc service/sizes.cc
  service/grpc_service.cc service/http_errors.cc service/http_routes.cc service/metrics.cc service/serve.cc
  service/probing.cc service/state_job.cc)
set_target_properties(canvass-scheduler PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(canvass-scheduler PRIVATE canvass_api canvass_calibration canvass_dispatch canvass_http
  canvass_tracing canvass_worker_proto canvass_flags)
embed_files(canvass-scheduler openapi.inc api/openapi.json)
add_subdirectory(playground)
