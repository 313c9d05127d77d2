# librush_cuda: the CUDA back end. It needs cuda.h to build, and opens NVIDIA's libraries when it is first used.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
import os, sys
print(*filter(os.path.isdir, (os.path.join(folder, "nvidia") for folder in sys.path)), sep=";", end="")]]
  OUTPUT_VARIABLE RUSH_NVIDIA_PACKAGES)
list(TRANSFORM RUSH_NVIDIA_PACKAGES APPEND /cu13 OUTPUT_VARIABLE packaged_toolkits)

function(is_cuda_13 result folder)
  file(STRINGS ${folder}/cuda.h version REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]")
  if(NOT version)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(RUSH_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda ${packaged_toolkits} PATH_SUFFIXES include
  VALIDATOR is_cuda_13)
if(NOT RUSH_CUDA OR NOT RUSH_CUDA_INCLUDE)
  message(STATUS "There will be no CUDA back end, which needs RUSH_CUDA and the cuda.h of CUDA 13")
  return()
endif()

file(GLOB RUSH_CUDA_SOURCES CONFIGURE_DEPENDS src/rush/cuda/*.cpp)
file(GLOB RUSH_DEVICE_SOURCES CONFIGURE_DEPENDS src/rush/cuda/device/*)
add_custom_command(
  OUTPUT ${RUSH_GENERATED}/cuda/sources.cpp
  COMMAND Python::Interpreter -B -m codegen.cuda src ${RUSH_GENERATED}
  COMMAND ${CMAKE_COMMAND} -E touch ${RUSH_GENERATED}/cuda/sources.cpp
  DEPENDS ${RUSH_DEVICE_SOURCES} ${RUSH_FORMULAS} src/rush/core/dtype.h src/rush/core/float8.h codegen/cuda.py
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Embedding device code"
  VERBATIM)

add_library(rush_cuda SHARED ${RUSH_CUDA_SOURCES} ${RUSH_GENERATED}/cuda/sources.cpp ${RUSH_GENERATED}/cuda/table.cpp)
target_include_directories(rush_cuda SYSTEM PRIVATE ${RUSH_CUDA_INCLUDE})
target_link_libraries(rush_cuda PUBLIC rush PRIVATE rush_options Threads::Threads ${CMAKE_DL_LIBS})
# The work is on the GPU, so the host's part is built for the sake of the build's time and size.
target_compile_options(rush_cuda PRIVATE -O1)
set_source_files_properties(${RUSH_GENERATED}/cuda/table.cpp PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
target_precompile_headers(rush_cuda PRIVATE <algorithm> <cmath> <mutex> <vector> <rush/dispatch/call.h>)
target_link_options(rush_cuda PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
set_target_properties(rush_cuda PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS rush_cuda LIBRARY COMPONENT cpp)

if(RUSH_PYTHON)
  nanobind_add_module(_cuda NB_STATIC NOSTRIP NB_SUPPRESS_WARNINGS src/bindings/cuda/module.cpp)
  target_link_libraries(_cuda PRIVATE rush_cuda rush_options)
  set_target_properties(_cuda PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _cuda rush_cuda LIBRARY DESTINATION rushlight COMPONENT python)
endif()

if(EXISTS ${PROJECT_SOURCE_DIR}/tests/cuda/standin)
  add_subdirectory(tests/cuda/standin standin EXCLUDE_FROM_ALL)
endif()
