add_library(canvass_schema STATIC keywords.cc scalars.cc schema.cc schema_document.cc shapes.cc)
target_link_libraries(canvass_schema PUBLIC canvass_tokenizer)

add_library(canvass_grammar STATIC channel.cc schema_grammars.cc)
target_link_libraries(canvass_grammar PUBLIC canvass_frames canvass_grammar_proto)

add_executable(canvass-grammar main.cc matcher.cc)
target_link_libraries(canvass-grammar PRIVATE canvass_grammar canvass_schema llguidance)
set_target_properties(canvass-grammar PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/canvass")
