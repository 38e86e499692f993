# llguidance is published only inside its Python package, whose library also exports the C interface.
file(GLOB candidates LIST_DIRECTORIES true ${CMAKE_PREFIX_PATH}/lib/python3*/site-packages/llguidance)
find_file(LLGUIDANCE_LIBRARY _lib.abi3.so HINTS ${candidates} REQUIRED)
set(library ${PROJECT_BINARY_DIR}/lib/canvass/libllguidance.so)
configure_file(${LLGUIDANCE_LIBRARY} ${library} COPYONLY)
install(FILES ${library} DESTINATION lib/canvass)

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

add_library(canvass_grammar OBJECT
  schema.cc schema_grammars.cc ${CMAKE_CURRENT_BINARY_DIR}/python_names.c)
target_link_libraries(canvass_grammar PUBLIC canvass_tokenizer llguidance)
