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
set_target_properties(_C PROPERTIES INSTALL_RPATH $ORIGIN)

install(TARGETS _C rush LIBRARY DESTINATION rushlight COMPONENT python)
