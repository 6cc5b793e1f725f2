#pragma once

#include <nnx/formats/caffe/import/detection.hpp>
#include <nnx/formats/caffe/import/layers.hpp>
#include <nnx/formats/caffe/import/recurrent.hpp>
#include <nnx/formats/caffe/import/shape.hpp>

namespace nnx::formats::caffe {

/// The import rules, by layer type.
inline import_table& imports() {
  static import_table table{add_elementwise_rules, add_window_rules,    add_layer_rules,
                            add_shape_rules,       add_recurrent_rules, add_detection_rules};
  return table;
}

}  // namespace nnx::formats::caffe
