# librush: the whole core, with no Python in it.
find_package(Threads REQUIRED)

file(GLOB_RECURSE RUSH_SOURCES CONFIGURE_DEPENDS src/rush/*.cpp)
file(GLOB RUSH_SIMD_SOURCES CONFIGURE_DEPENDS src/rush/cpu/kernels_simd/*.cpp)
list(FILTER RUSH_SOURCES EXCLUDE REGEX "/kernels_simd/|/src/rush/cuda/")

# These make, read and rewrite graphs, which is quick enough in code that is small and quick to build.
set(RUSH_GRAPH_TOOLS effects folding formatting freezing ir lowering model model_file parser printer redundancy schema
  type verify)
list(TRANSFORM RUSH_GRAPH_TOOLS REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/rush/graph/\\0.cpp")
list(REMOVE_ITEM RUSH_SOURCES ${RUSH_GRAPH_TOOLS})

add_library(rush_common OBJECT ${RUSH_SOURCES} ${RUSH_TABLE_SOURCES})
target_link_libraries(rush_common PRIVATE rush_options)
# Parsing these would take a third of the build. Sources still include what they use, which the lint checks.
target_precompile_headers(rush_common PRIVATE <algorithm> <cmath> <rush/dispatch/call.h>)

add_library(rush_graph_tools OBJECT ${RUSH_GRAPH_TOOLS})
target_link_libraries(rush_graph_tools PRIVATE rush_options)
target_compile_options(rush_graph_tools PRIVATE $<$<CONFIG:Release>:-Os>)
target_precompile_headers(rush_graph_tools PRIVATE <algorithm> <mutex> <unordered_map> <rush/graph/schema.h>)
set(RUSH_OBJECTS $<TARGET_OBJECTS:rush_common> $<TARGET_OBJECTS:rush_graph_tools>)

# On Arm, g++ would hoist a register tile's loads until its sums no longer fit in the registers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE src/rush/cpu/kernels_simd/gemm_kernels.cpp src/rush/cpu/kernels_simd/gemm_tiles.cpp
    APPEND PROPERTY COMPILE_OPTIONS -fno-schedule-insns)
endif()

# The order of the objects matters: see Note [Instruction sets].
foreach(isa ${RUSH_ISAS})
  add_library(rush_${isa} OBJECT ${RUSH_SIMD_SOURCES} ${RUSH_LOOP_SOURCES})
  target_link_libraries(rush_${isa} PRIVATE rush_options)
  target_compile_options(rush_${isa} PRIVATE ${RUSH_FLAGS_${isa}})
  target_compile_definitions(rush_${isa} PRIVATE RUSH_ISA=${isa} RUSH_VECTOR_BYTES=${RUSH_VECTOR_BYTES_${isa}})
  target_precompile_headers(rush_${isa} PRIVATE <algorithm> <cmath> <string> <rush/cpu/simd/vec.h>)
  list(APPEND RUSH_OBJECTS $<TARGET_OBJECTS:rush_${isa}>)
endforeach()

add_library(rush SHARED ${RUSH_OBJECTS})
add_library(rush::rush ALIAS rush)
target_include_directories(rush INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src;${RUSH_GENERATED}>")
target_compile_features(rush INTERFACE cxx_std_20)
target_link_libraries(rush PRIVATE Threads::Threads)
target_link_options(rush PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
