# The compiled module of the Python package. It links the command's objects, so the library is compiled once.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

set_target_properties(nnx_compiled nnx_command PROPERTIES POSITION_INDEPENDENT_CODE ON)

nanobind_add_module(nnx_python STABLE_ABI NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS python/src/module.cpp)
target_compile_options(nnx_python PRIVATE -Wall -Wextra -Wpedantic)
target_link_libraries(nnx_python PRIVATE nnx_command nnx::compiled)
set_target_properties(nnx_python PROPERTIES OUTPUT_NAME _core)

if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(nnx_python PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/src/exports.map)
endif()

if(NNX_STATIC_COMMAND AND NNX_STATIC_LIBRARIES_LINK)
  target_sources(nnx_python PRIVATE python/src/static_linking.cpp)
  target_link_libraries(nnx_python PRIVATE ${static_libraries})
  if(mimalloc_FOUND)
    target_link_libraries(nnx_python PRIVATE mimalloc)
    target_compile_definitions(nnx_python PRIVATE NNX_WITH_MIMALLOC)
  endif()
endif()

if(SKBUILD)
  install(TARGETS nnx_python LIBRARY DESTINATION nnx COMPONENT python)
else()
  # The tests import the package from the checkout.
  set_target_properties(nnx_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/nnx)
endif()
