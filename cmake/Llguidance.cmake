# Defines `llguidance` (MIT licence). It is published only inside its Python package, whose library
# also exports the C interface, so pip downloads the pinned wheel and checks its hash.
set(requirements ${CMAKE_CURRENT_LIST_DIR}/llguidance-requirements.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${requirements})
file(READ ${requirements} pin)
string(REGEX MATCH "==([0-9.]+)" version "${pin}")
set(LLGUIDANCE_VERSION ${CMAKE_MATCH_1})
set(package llguidance-${LLGUIDANCE_VERSION})
download_pinned(${requirements}
  ${package}-cp39-abi3-manylinux_2_31_${CMAKE_SYSTEM_PROCESSOR}.whl wheel)
file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${PROJECT_BINARY_DIR}/${package}
  PATTERNS llguidance/_lib.abi3.so ${package}.dist-info/licenses/LICENSE)
set(library ${PROJECT_BINARY_DIR}/lib/canvass/libllguidance.so)
configure_file(${PROJECT_BINARY_DIR}/${package}/llguidance/_lib.abi3.so ${library} COPYONLY)
install(FILES ${library} DESTINATION lib/canvass)
install(FILES ${PROJECT_BINARY_DIR}/${package}/${package}.dist-info/licenses/LICENSE
  DESTINATION share/canvass RENAME LICENSE.llguidance)

# That interface calls nothing in Python, but the loader wants every name defined.
execute_process(COMMAND ${CMAKE_NM} --dynamic --undefined-only ${library}
  OUTPUT_VARIABLE undefined COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " _?Py[A-Za-z0-9_]+" names "${undefined}")
list(TRANSFORM names REPLACE "^ (.*)$" "char \\1[1]@semicolon@\n")
string(JOIN "" definitions ${names})
set(semicolon ";")
file(CONFIGURE OUTPUT python_names.c CONTENT "${definitions}" @ONLY)

add_library(llguidance SHARED IMPORTED GLOBAL)
set_target_properties(llguidance PROPERTIES IMPORTED_LOCATION ${library} IMPORTED_NO_SONAME ON)
target_sources(llguidance INTERFACE ${PROJECT_BINARY_DIR}/python_names.c)
