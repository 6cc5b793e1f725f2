#include <nnx/formats/caffe.hpp>
#include <nnx/formats/caffe2.hpp>
#include <nnx/pipeline.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("Caffe and Caffe2 models are read from bytes and written to bytes, with their weights") {
  const blob definition = blob::borrow(bytes_of(R"(
    input: "x" input_shape { dim: 1 dim: 2 }
    layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 1 }
            blobs { num: 1 channels: 1 height: 1 width: 2 data: [3, 0.5] } blobs { shape { dim: 1 } data: -1 } })"));
  const named_tensors feeds{{"x", tensor::of<float>({1, 2}, {2, 4})}};
  const auto compute_output = [&](const auto& model) {
    return evaluate(to_core(model), feeds)[0].content.template item<float>();
  };

  CHECK(compute_output(caffe_reader{}.read(pipeline<caffe_reader, caffe_writer>{}(definition))) == 7);
  caffe2_graph net = caffe2_reader{{}, {"x"}}.read(pipeline<caffe_reader, caffe2_writer>{}(definition));
  net[net.inputs()[0].value].known.optional_shape = dims{1, 2};
  CHECK(compute_output(net) == 7);
}

}  // namespace nnx::test
