# nnx::compiled: the same headers, built once. The command is built on it.

# Each format in the list gets a generated source file, so that the formats build in parallel.
set(format_list ${PROJECT_SOURCE_DIR}/include/nnx/driver/builtin_formats.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${format_list})
file(READ ${format_list} format_list_text)
string(REGEX MATCHALL "[a-z0-9_]+::add_descriptors" formats "${format_list_text}")
list(TRANSFORM formats REPLACE "::.*" "")
set(generated_directory ${PROJECT_BINARY_DIR}/compiled)
set(sources ${PROJECT_SOURCE_DIR}/tools/compiled/convert.cpp ${generated_directory}/descriptors.cpp)
set(declarations "")
set(calls "")
foreach(format IN LISTS formats)
  file(CONFIGURE OUTPUT ${generated_directory}/${format}.cpp @ONLY CONTENT [[
#include <nnx/formats/@format@/descriptor.hpp>
namespace nnx::compiled {
void add_@format@(vec<runtime_format>& descriptors) { formats::@format@::add_descriptors(descriptors); }
}
]])
  list(APPEND sources ${generated_directory}/${format}.cpp)
  string(APPEND declarations "void add_${format}(vec<runtime_format>&);\n")
  string(APPEND calls "  add_${format}(descriptors);\n")
endforeach()
file(CONFIGURE OUTPUT ${generated_directory}/descriptors.cpp @ONLY CONTENT [[
#include <nnx/formats/common/descriptor.hpp>
namespace nnx::compiled {
@declarations@void add_descriptors(vec<runtime_format>& descriptors) {
@calls@}
}
]])

add_library(nnx_compiled STATIC ${sources})
add_library(nnx::compiled ALIAS nnx_compiled)
target_link_libraries(nnx_compiled PUBLIC nnx::nnx)
target_compile_definitions(nnx_compiled INTERFACE NNX_COMPILED)
target_compile_options(nnx_compiled PRIVATE -Wall -Wextra -Wpedantic)

# Each translation unit compiles the core again, so there are no more of them than cores.
cmake_host_system_information(RESULT core_count QUERY NUMBER_OF_LOGICAL_CORES)
list(LENGTH sources source_count)
math(EXPR batch_size "(${source_count} + ${core_count} - 1) / ${core_count}")
set_target_properties(nnx_compiled PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch_size})
