// A second translation unit with all of nnx, beside ONNX's own library.
#include <onnx/onnx_pb.h>

#include <fstream>
#include <nnx/nnx.hpp>

void compare_with_libonnx(const char* path) {
  std::ifstream file(path, std::ios::binary);
  onnx::ModelProto official;
  nnx::require(official.ParseFromIstream(&file), "libonnx cannot read the model");
  size_t ops = 0;
  for (const onnx::NodeProto& node : official.graph().node()) ops += node.op_type() != "Constant" ? 1 : 0;
  nnx::require(nnx::op_count(nnx::pipeline<nnx::onnx_reader>{}(path)) == ops, "nnx and libonnx count different ops");
}
