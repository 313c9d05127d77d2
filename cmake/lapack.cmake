# LAPACK is opened on first use: the copy from scipy-openblas32 if that package is installed, or else the system's.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
from importlib.metadata import files
paths = {file.name: file.locate() for file in files("scipy-openblas32")}
print(paths["libscipy_openblas.so"], paths["LICENSE.txt"], sep=";", end="")]]
  OUTPUT_VARIABLE openblas_files ERROR_QUIET)
target_link_libraries(rush PRIVATE ${CMAKE_DL_LIBS})

if(openblas_files AND NOT CMAKE_CROSSCOMPILING)
  list(POP_FRONT openblas_files openblas_library openblas_license)
  file(CREATE_LINK ${openblas_library} ${PROJECT_BINARY_DIR}/libscipy_openblas.so SYMBOLIC)
  set_property(SOURCE src/rush/cpu/lapack.cpp APPEND PROPERTY COMPILE_DEFINITIONS RUSH_BUNDLED_LAPACK)
  install(PROGRAMS ${openblas_library} DESTINATION rushlight COMPONENT python)
  install(FILES ${openblas_license} DESTINATION rushlight/licenses RENAME OpenBLAS.txt COMPONENT python)
  install(PROGRAMS ${openblas_library} TYPE LIB COMPONENT cpp)
  install(FILES ${openblas_license} TYPE DOC RENAME OpenBLAS.txt COMPONENT cpp)
else()
  message(STATUS "scipy-openblas32 is not installed, so linear algebra will need the system's liblapacke.so.3")
endif()
