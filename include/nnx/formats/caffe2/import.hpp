#pragma once

#include <nnx/formats/caffe2/import/detection.hpp>
#include <nnx/formats/caffe2/import/elementwise.hpp>
#include <nnx/formats/caffe2/import/layers.hpp>
#include <nnx/formats/caffe2/import/quantization.hpp>
#include <nnx/formats/caffe2/import/shape.hpp>
#include <nnx/formats/caffe2/import/windows.hpp>

namespace nnx::formats::caffe2 {

/// The import rules, by op type.
inline import_table& imports() {
  static import_table table{add_elementwise_rules, add_window_rules,       add_layer_rules,
                            add_shape_rules,       add_quantization_rules, add_detection_rules};
  return table;
}

}  // namespace nnx::formats::caffe2
