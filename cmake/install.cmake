# The example, and installing the library, the command, a CMake package and a pkg-config file.

add_executable(example examples/classify.c)
target_link_libraries(example PRIVATE ingot)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
install(TARGETS ingot EXPORT ingot)
install(TARGETS ingot_cli)
install(DIRECTORY include/ingot TYPE INCLUDE)
install(EXPORT ingot NAMESPACE ingot:: FILE ingotConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ingotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ingotConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the file itself, because the prefix may be chosen after configuring.
file(RELATIVE_PATH libraries_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ingot.pc.in ingot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
