# What nnx::nnx needs. Both the build and the installed package read this, each with its own nnx_find_dependency.
nnx_find_dependency(Boost 1.74 CONFIG)
nnx_find_dependency(Eigen3 CONFIG)
nnx_find_dependency(range-v3 CONFIG)
nnx_find_dependency(Threads)
# Newer protobufs need their own package file, which names Abseil. Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  nnx_find_dependency(Protobuf MODULE)
endif()
if(NNX_WITH_ARCHIVES)
  nnx_find_dependency(LibArchive)
endif()
# Only flatbuffers' headers are used, and its package file has had three names.
if(NOT TARGET nnx_flatbuffers::headers)
  find_path(NNX_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
  add_library(nnx_flatbuffers::headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(nnx_flatbuffers::headers INTERFACE ${NNX_FLATBUFFERS_INCLUDE_DIR})
endif()
