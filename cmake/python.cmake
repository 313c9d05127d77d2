# The extension rushlight._C, which is installed beside librush.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB RUSH_BINDING_SOURCES CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_C NB_STATIC NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${RUSH_BINDING_SOURCES})
target_link_libraries(_C PRIVATE rush rush_options)
target_precompile_headers(_C PRIVATE <bindings/python.h>)
set_source_files_properties(src/bindings/graph_editing.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
set_target_properties(_C PROPERTIES INSTALL_RPATH $ORIGIN)

install(TARGETS _C rush LIBRARY DESTINATION rushlight COMPONENT python)

# The extension holds nanobind and its hash table, whose licence is the first comment of its header.
file(GLOB nanobind_license ${NB_DIR}/LICENSE ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_license} DESTINATION rushlight/licenses RENAME nanobind.txt COMPONENT python)
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h robin_map)
string(REGEX REPLACE "\n#ifndef.*" "\n" robin_map_license "${robin_map}")
file(WRITE ${PROJECT_BINARY_DIR}/robin-map.txt "${robin_map_license}")
install(FILES ${PROJECT_BINARY_DIR}/robin-map.txt DESTINATION rushlight/licenses COMPONENT python)

add_custom_command(
  OUTPUT ${RUSH_GENERATED}/stubs.stamp
  COMMAND Python::Interpreter -B -m codegen.stubs ops python/rushlight ${RUSH_GENERATED}/stubs
  COMMAND ${CMAKE_COMMAND} -E touch ${RUSH_GENERATED}/stubs.stamp
  DEPENDS ${RUSH_TABLES} ${RUSH_GENERATOR} python/rushlight/__init__.py
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating type stubs"
  VERBATIM)
add_custom_target(rush_stubs ALL DEPENDS ${RUSH_GENERATED}/stubs.stamp)
install(DIRECTORY ${RUSH_GENERATED}/stubs/ DESTINATION rushlight/_C COMPONENT python)
