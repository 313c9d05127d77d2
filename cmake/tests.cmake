find_package(GTest REQUIRED)
enable_testing()

file(GLOB RUSH_TEST_SOURCES CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(rush_tests ${RUSH_TEST_SOURCES})
target_link_libraries(rush_tests PRIVATE rush rush_options GTest::gtest_main)
add_test(NAME rush_tests COMMAND rush_tests)

add_subdirectory(examples/cpp)
target_link_libraries(fit_line PRIVATE rush_options)
add_test(NAME fit_line COMMAND fit_line)
set_tests_properties(fit_line PROPERTIES PASS_REGULAR_EXPRESSION "y = 3.00 x -2.00")
