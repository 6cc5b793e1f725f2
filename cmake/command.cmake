# The nnx command.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The Python module links these objects too.
add_library(nnx_command OBJECT tools/cli/commands.cpp tools/cli/run_main.cpp)
target_link_libraries(nnx_command PUBLIC nnx::compiled nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)
target_compile_options(nnx_command PRIVATE -Wall -Wextra -Wpedantic)

nnx_add_program(nnx_cli tools/cli/allocator.cpp tools/cli/main.cpp)
target_link_libraries(nnx_cli PRIVATE nnx_command nnx::compiled)
set_target_properties(nnx_cli PROPERTIES OUTPUT_NAME nnx)

# A graph is many small pieces, and this allocator takes a third off the time of a large one.
find_package(mimalloc QUIET)
if(mimalloc_FOUND)
  target_link_libraries(nnx_cli PRIVATE mimalloc)
  target_compile_definitions(nnx_cli PRIVATE NNX_WITH_MIMALLOC)
endif()

# Loading the shared libraries takes longer than converting a small model. The static ones need different others on
# each system, so these are used only where they link. They must follow nnx::compiled on the link line.
if(NNX_STATIC_COMMAND AND Protobuf_LIBRARY_RELEASE AND LibArchive_LIBRARY)
  set(static_libraries ${Protobuf_LIBRARY_RELEASE} ${LibArchive_LIBRARY})
  list(TRANSFORM static_libraries REPLACE "\\.so$" ".a")
  list(APPEND static_libraries z bz2 lzma zstd nettle -static-libstdc++ -static-libgcc -Wl,--gc-sections,--as-needed)
  include(CheckCXXSourceCompiles)
  include(CMakePushCheckState)
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_LIBRARIES ${static_libraries})
  set(CMAKE_REQUIRED_INCLUDES ${LibArchive_INCLUDE_DIR})
  check_cxx_source_compiles([[
    #include <archive.h>
    int main() {
      return archive_read_support_format_zip(archive_read_new()) + archive_read_support_format_tar(nullptr) +
             archive_write_set_format_zip(archive_write_new()) + archive_write_set_format_pax_restricted(nullptr);
    }]] NNX_STATIC_LIBRARIES_LINK)
  cmake_pop_check_state()
  if(NNX_STATIC_LIBRARIES_LINK)
    target_link_libraries(nnx_cli PRIVATE ${static_libraries})
  endif()
endif()
