# nnx_add_drop_in(TARGET FORMATS onnx nnef [PASSES infer_shapes ...] [ARCHIVES])
#
# Generates <nnx/nnx.hpp> with only these formats and passes, and makes an interface target that needs only their
# dependencies. A host may include this file alone, from a checkout or an installed package.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)

function(nnx_add_drop_in target)
  cmake_parse_arguments(PARSE_ARGV 1 requested ARCHIVES "" "FORMATS;PASSES")
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  find_path(include_dir nnx/pipeline.hpp PATHS ${here}/../include ${here}/../../../include NO_DEFAULT_PATH NO_CACHE NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  set(output_directory ${CMAKE_CURRENT_BINARY_DIR}/${target}_include)
  list(JOIN requested_FORMATS , formats)
  list(JOIN requested_PASSES , passes)
  execute_process(COMMAND ${CMAKE_COMMAND} -DINCLUDE_DIR=${include_dir} -DOUTPUT=${output_directory}/nnx/nnx.hpp -DFORMATS=${formats}
                          -DPASSES=${passes} -P ${here}/amalgamate.cmake COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB_RECURSE headers ${include_dir}/nnx/*.hpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

  file(STRINGS ${output_directory}/nnx/nnx.hpp uses REGEX "^#include <(google|flatbuffers)/")
  list(TRANSFORM uses REPLACE "#include <([a-z]+)/.*" "\\1")
  if(requested_ARCHIVES)
    list(APPEND uses archive)
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} INTERFACE ${output_directory})
  nnx_link_dependencies(${target} "${uses}")
endfunction()
