add_library(canvass_placement STATIC placement.cc)
target_link_libraries(canvass_placement PUBLIC canvass_gpus)

add_library(canvass_client STATIC asking.cc child.cc client.cc supervisor.cc)
target_link_libraries(canvass_client PUBLIC
  canvass_calibration canvass_dispatch canvass_flags canvass_frames canvass_placement canvass_proto canvass_rpc)
