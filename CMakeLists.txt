cmake_minimum_required(VERSION 4.4)

file(STRINGS include/nnx/version.hpp nnx_version_line REGEX "version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" nnx_version "${nnx_version_line}")
project(nnx VERSION ${nnx_version} DESCRIPTION "Converts, optimizes, inspects and runs neural-network models" LANGUAGES CXX)

option(NNX_WITH_ARCHIVES "Read and write .tgz and .npz files, with libarchive" ON)
option(NNX_BUILD_CLI "Build the nnx command" ${PROJECT_IS_TOP_LEVEL})
option(NNX_STATIC_COMMAND "Link protobuf, libarchive and libstdc++ into the command, so that it starts sooner" ON)
option(NNX_BUILD_COMPILED "Build nnx::compiled, even without the command" OFF)
option(NNX_BUILD_PYTHON "Build the Python package's compiled module, and the command" OFF)
option(NNX_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(NNX_BUILD_FUZZER "Build the fuzzer, with Clang" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/drop_in.cmake)

add_library(nnx INTERFACE)
add_library(nnx::nnx ALIAS nnx)
target_include_directories(nnx INTERFACE ${PROJECT_SOURCE_DIR}/include)
set(nnx_uses google flatbuffers)
if(NNX_WITH_ARCHIVES)
  list(APPEND nnx_uses archive)
endif()
nnx_link_dependencies(nnx "${nnx_uses}")

if(NNX_BUILD_COMPILED OR NNX_BUILD_CLI OR NNX_BUILD_PYTHON OR NNX_BUILD_FUZZER)
  include(cmake/compiled.cmake)
endif()

# One of the project's own programs.
function(nnx_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE nnx::nnx)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

if(NNX_BUILD_CLI OR NNX_BUILD_PYTHON)
  include(cmake/command.cmake)
endif()

if(NNX_BUILD_PYTHON)
  include(cmake/python.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(examples)
endif()

if(NNX_BUILD_TESTS)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

if(NNX_BUILD_FUZZER)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/install.cmake)
