add_library(canvass_prompt STATIC
  prompt/chat_format.cc prompt/content.cc prompt/label_tree.cc prompt/prompt.cc prompt/wording.cc)
target_link_libraries(canvass_prompt PUBLIC canvass_tokenizer)

add_library(canvass_api STATIC api/messages.cc api/system_one.cc)
target_link_libraries(canvass_api PUBLIC canvass_prompt canvass_proto)

add_executable(canvass-scheduler dispatch/worker_pool.cc main.cc serve.cc)
target_link_libraries(canvass-scheduler PRIVATE canvass_api canvass_rpc canvass_worker_proto CLI11::CLI11)
