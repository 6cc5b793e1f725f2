#pragma once

#include <nnx/formats/caffe2.hpp>
#include <nnx/formats/common/descriptor.hpp>

namespace nnx::formats::caffe2 {

template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<caffe2_reader, Lazy>, caffe2_writer>::describe(
      ".caffe2", "predict_net.pb", [] { return imports().list_names(); }, [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::caffe2
