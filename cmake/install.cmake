# The example, and installing the library, the command, a CMake package and a pkg-config file.

add_executable(example examples/classify.c)
target_link_libraries(example PRIVATE ingot)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
install(TARGETS ingot EXPORT ingot)
install(TARGETS ingot_cli)

# The command writes its own manual page and completion scripts, so it must be able to run here.
function(ingot_install_document kind name folder)
  set(document ${PROJECT_BINARY_DIR}/documents/${name})
  add_custom_command(TARGET ingot_cli POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/documents
                     COMMAND ingot_cli --generate=${kind} > ${document})
  install(FILES ${document} DESTINATION ${folder})
endfunction()
if(NOT CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  ingot_install_document(man ingot.1 ${CMAKE_INSTALL_MANDIR}/man1)
  ingot_install_document(bash ingot ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  ingot_install_document(zsh _ingot ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
endif()

install(DIRECTORY include/ingot TYPE INCLUDE)
install(EXPORT ingot NAMESPACE ingot:: FILE ingotConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ingotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ingotConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the file itself, because the prefix may be chosen after configuring.
file(RELATIVE_PATH libraries_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ingot.pc.in ingot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
