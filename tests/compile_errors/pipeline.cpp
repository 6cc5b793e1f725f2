#include <nnx/formats/nnef.hpp>
#include <nnx/passes/infer_shapes.hpp>
#include <nnx/pipeline.hpp>

using namespace nnx;

int main() { pipeline<STAGES>{}("in.nnef", "out.nnef"); }
