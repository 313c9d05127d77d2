# The stand-ins for NVIDIA's driver and libraries. Only the target `standin` builds them, and nothing installs them.
# They are written against NVIDIA's own headers, from the packages of the `cuda` extra.
set(RUSH_NVIDIA_ROOT $ENV{RUSH_NVIDIA_ROOT} ${RUSH_NVIDIA_PACKAGES})
list(POP_FRONT RUSH_NVIDIA_ROOT root)
set(RUSH_NVIDIA_ROOT ${root})
add_custom_target(standin)
if(NOT EXISTS "${RUSH_NVIDIA_ROOT}/cu13/include/nvrtc.h")
  return()
endif()

function(add_standin name version)
  add_library(standin_${name} SHARED ${ARGN})
  set_target_properties(standin_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_include_directories(standin_${name} SYSTEM PRIVATE
    ${RUSH_CUDA_INCLUDE} ${RUSH_NVIDIA_ROOT}/cu13/include ${RUSH_NVIDIA_ROOT}/cudnn/include)
  target_compile_definitions(standin_${name} PRIVATE
    STANDIN_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}" RUSH_NVIDIA_ROOT="${RUSH_NVIDIA_ROOT}")
  target_compile_options(standin_${name} PRIVATE -O1)
  target_link_libraries(standin_${name} PRIVATE rush_options ${CMAKE_DL_LIBS})
  target_link_options(standin_${name} PRIVATE LINKER:-Bsymbolic-functions)
  add_dependencies(standin standin_${name})
endfunction()

add_standin(cuda 1 driver.cpp memory.cpp threads.cpp)
# Kernels find the C library's mathematics through the driver.
target_link_options(standin_cuda PRIVATE LINKER:--no-as-needed)
add_standin(nvrtc 13 nvrtc.cpp)

add_standin(cublasLt 13 cublaslt.cpp)
add_standin(cudnn 9 cudnn.cpp cudnn_operations.cpp)
target_link_libraries(standin_cublasLt PRIVATE standin_cuda)
target_link_libraries(standin_cudnn PRIVATE standin_cuda)

# It answers to the driver's name, but only inside the real cuDNN's namespace.
add_library(idle_driver MODULE idle_driver.cpp)
target_link_options(idle_driver PRIVATE LINKER:-soname,libcuda.so.1)
target_compile_definitions(standin_cudnn PRIVATE STANDIN_IDLE_DRIVER="$<TARGET_FILE:idle_driver>")
add_dependencies(standin_cudnn idle_driver)

if(EXISTS ${RUSH_NVIDIA_ROOT}/nccl/include/nccl.h)
  add_standin(nccl 2 nccl.cpp)
  target_include_directories(standin_nccl SYSTEM PRIVATE ${RUSH_NVIDIA_ROOT}/nccl/include)
  target_link_libraries(standin_nccl PRIVATE standin_cuda)
endif()
