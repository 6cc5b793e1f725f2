include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/nnx)
configure_file(cmake/nnx-config.cmake.in nnx-config.cmake @ONLY)
write_basic_package_version_file(nnx-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/nnx TYPE INCLUDE)
install(TARGETS nnx EXPORT nnx-targets)
install(EXPORT nnx-targets NAMESPACE nnx:: DESTINATION ${package_dir})
install(FILES cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/nnx-config.cmake
              ${PROJECT_BINARY_DIR}/nnx-config-version.cmake DESTINATION ${package_dir})
