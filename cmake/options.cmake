# The compiler flags of our own targets. Programs that link the library do not inherit them.
include(CheckCXXCompilerFlag)

add_library(rush_options INTERFACE)
target_include_directories(rush_options INTERFACE src ${PROJECT_BINARY_DIR}/generated)
target_compile_options(rush_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi
  # Vectorising a formula is only a request, and `&` on truth values is how formulas avoid a branch.
  "$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed;-Wno-bitwise-instead-of-logical>"
  # A loop's tail must round as its body does, so FMA is only ever explicit.
  -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fno-plt -fno-semantic-interposition
  $<$<BOOL:${RUSH_WERROR}>:-Werror>)

# Every operator call reads thread-local state, and descriptors make that a few instructions in a loaded library.
check_cxx_compiler_flag(-mtls-dialect=gnu2 RUSH_HAS_TLS_DESCRIPTORS)
if(RUSH_HAS_TLS_DESCRIPTORS)
  target_compile_options(rush_options INTERFACE -mtls-dialect=gnu2)
endif()

if(RUSH_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${RUSH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RUSH_SANITIZE})
endif()

set(RUSH_ISAS baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND RUSH_ISAS avx2 avx512)
  set(RUSH_FLAGS_avx2 -mavx2 -mfma -mf16c)
  set(RUSH_FLAGS_avx512 ${RUSH_FLAGS_avx2})
  if(NOT RUSH_EMULATE_AVX512)
    list(APPEND RUSH_FLAGS_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  endif()
endif()
set(RUSH_VECTOR_BYTES_baseline 16)
set(RUSH_VECTOR_BYTES_avx2 32)
set(RUSH_VECTOR_BYTES_avx512 64)

if(RUSH_EMULATE_AVX512)
  set_source_files_properties(src/rush/cpu/isa.cpp PROPERTIES COMPILE_DEFINITIONS RUSH_EMULATE_AVX512)
endif()
