# Runs the generator, and lists what it writes in RUSH_TABLE_SOURCES and RUSH_LOOP_SOURCES.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

set(RUSH_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(GLOB RUSH_TABLES CONFIGURE_DEPENDS ops/*.yaml)
file(GLOB RUSH_FORMULAS CONFIGURE_DEPENDS src/rush/ops/formulas/*.h)
file(GLOB RUSH_GENERATOR CONFIGURE_DEPENDS codegen/*.py)

set(RUSH_TABLE_SOURCES ${RUSH_GENERATED}/registry.cpp)
set(RUSH_GENERATED_HEADERS ${RUSH_GENERATED}/rush/api.h)
foreach(table ${RUSH_TABLES})
  get_filename_component(family ${table} NAME_WE)
  list(APPEND RUSH_TABLE_SOURCES ${RUSH_GENERATED}/tables/${family}.cpp)
  list(APPEND RUSH_GENERATED_HEADERS ${RUSH_GENERATED}/rush/api/${family}.h ${RUSH_GENERATED}/rush/impl/${family}.h
    ${RUSH_GENERATED}/rush/impl/cuda/${family}.h)
  if(${PROJECT_SOURCE_DIR}/src/rush/ops/formulas/${family}.h IN_LIST RUSH_FORMULAS)
    list(APPEND RUSH_LOOP_SOURCES ${RUSH_GENERATED}/loops/${family}.cpp)
  endif()
endforeach()

add_custom_command(
  OUTPUT ${RUSH_GENERATED}/stamp
  BYPRODUCTS ${RUSH_TABLE_SOURCES} ${RUSH_LOOP_SOURCES} ${RUSH_GENERATED_HEADERS} ${RUSH_GENERATED}/cuda/table.cpp
  COMMAND Python::Interpreter -B -m codegen ops ${RUSH_GENERATED}
  COMMAND ${CMAKE_COMMAND} -E touch ${RUSH_GENERATED}/stamp
  DEPENDS ${RUSH_TABLES} ${RUSH_GENERATOR}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating from the operator table"
  VERBATIM)
add_custom_target(rush_generate DEPENDS ${RUSH_GENERATED}/stamp)
add_dependencies(rush_options rush_generate)

# The tables' functions only pass arguments along, and which of those they use varies.
set_source_files_properties(${RUSH_TABLE_SOURCES} PROPERTIES COMPILE_OPTIONS "-O1;-Wno-unused-parameter")
set_source_files_properties(${RUSH_LOOP_SOURCES} PROPERTIES COMPILE_OPTIONS -fwrapv)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)  # It refuses a precompiled header that was made without -fwrapv.
  set_source_files_properties(${RUSH_LOOP_SOURCES} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()
