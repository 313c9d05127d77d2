if(CMAKE_CROSSCOMPILING)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()
enable_testing()

file(GLOB RUSH_TEST_SOURCES CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(rush_tests ${RUSH_TEST_SOURCES})
target_link_libraries(rush_tests PRIVATE rush rush_options GTest::gtest_main)
add_test(NAME rush_tests COMMAND rush_tests)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  # QEMU aborts when a forked child starts a thread, and the program cannot execute itself without QEMU.
  set_tests_properties(rush_tests PROPERTIES
    ENVIRONMENT "GTEST_FILTER=-*.AForkedChildGetsWorkersOfItsOwn:*.OmpNumThreadsSetsTheDefault")
endif()

add_subdirectory(examples/cpp)
target_link_libraries(fit_line PRIVATE rush_options)
add_test(NAME fit_line COMMAND fit_line)
set_tests_properties(fit_line PROPERTIES PASS_REGULAR_EXPRESSION "y = 3.00 x -2.00")
target_link_libraries(run_model PRIVATE rush_options)
add_test(NAME run_model COMMAND run_model ${PROJECT_SOURCE_DIR}/tests/data/network-v1.rush 1 2)
set_tests_properties(run_model PROPERTIES PASS_REGULAR_EXPRESSION "sizes .1, 2.: 1.5 1.75\n4 threads agree")
set_source_files_properties(tests/cpp/model_test.cpp PROPERTIES
  COMPILE_DEFINITIONS RUSH_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
