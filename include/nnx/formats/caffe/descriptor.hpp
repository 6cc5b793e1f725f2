#pragma once

#include <nnx/formats/caffe.hpp>
#include <nnx/formats/common/descriptor.hpp>

namespace nnx::formats::caffe {

template <class Lazy = void>
void add_descriptors(vec<runtime_format>& descriptors) {
  descriptors.push_back(format_functions<nnx::detail::deferred_type<caffe_reader, Lazy>, caffe_writer>::describe(
      ".prototxt .caffemodel", "", [] { return imports().list_names(); }, [] { return exports().list_names(); }));
}

}  // namespace nnx::formats::caffe
