#pragma once

#include <nnx/formats/caffe/descriptor.hpp>
#include <nnx/formats/caffe2/descriptor.hpp>
#include <nnx/formats/nnef/descriptor.hpp>
#include <nnx/formats/onnx/descriptor.hpp>
#include <nnx/formats/openvino/descriptor.hpp>
#include <nnx/formats/pytorch/descriptor.hpp>
#include <nnx/formats/tensorflow/descriptor.hpp>
#include <nnx/formats/tflite/descriptor.hpp>

namespace nnx {

/// The descriptors of the built-in formats. It is a template so that a program compiles them only if it calls it.
template <class Lazy = void>
format_list get_builtin_formats() {
  static const vec<runtime_format> descriptors = [] {
    vec<runtime_format> list;
    // This is the only list of formats. cmake/compiled.cmake reads it too.
    formats::onnx::add_descriptors<Lazy>(list);
    formats::nnef::add_descriptors<Lazy>(list);
    formats::tflite::add_descriptors<Lazy>(list);
    formats::tensorflow::add_descriptors<Lazy>(list);
    formats::openvino::add_descriptors<Lazy>(list);
    formats::caffe::add_descriptors<Lazy>(list);
    formats::caffe2::add_descriptors<Lazy>(list);
    formats::pytorch::add_descriptors<Lazy>(list);
    return list;
  }();
  return descriptors;
}

}  // namespace nnx
