# Builds against an installed core: cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.26)
project(rush_examples LANGUAGES CXX)

if(NOT TARGET rush::rush)
  find_package(rushlight REQUIRED)
endif()
add_executable(fit_line fit_line.cpp)
target_link_libraries(fit_line PRIVATE rush::rush)

find_package(Threads REQUIRED)
add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE rush::rush Threads::Threads)
