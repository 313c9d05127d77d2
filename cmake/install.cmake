# The C++ package: find_package(rushlight) gives the target rush::rush. The wheel carries it too.
include(GNUInstallDirs)

function(install_package component libraries headers config)
  install(TARGETS rush EXPORT ${component} LIBRARY DESTINATION ${libraries} COMPONENT ${component}
    INCLUDES DESTINATION ${headers})
  install(EXPORT ${component} NAMESPACE rush:: FILE rushlight-config.cmake DESTINATION ${config} COMPONENT ${component})
  install(DIRECTORY src/rush ${RUSH_GENERATED}/rush DESTINATION ${headers} COMPONENT ${component}
    FILES_MATCHING PATTERN *.h PATTERN cuda EXCLUDE PATTERN impl EXCLUDE)
endfunction()

install_package(cpp ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR} ${CMAKE_INSTALL_LIBDIR}/cmake/rushlight)
if(SKBUILD)
  install_package(python rushlight rushlight/include rushlight/cmake)
endif()
