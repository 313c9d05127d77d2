# The C++ package: find_package(rush) gives the target rush::rush.
include(GNUInstallDirs)

install(TARGETS rush EXPORT rush LIBRARY COMPONENT cpp INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT rush NAMESPACE rush:: FILE rush-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/rush COMPONENT cpp)
install(DIRECTORY src/rush ${RUSH_GENERATED}/rush DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT cpp
  FILES_MATCHING PATTERN *.h)
