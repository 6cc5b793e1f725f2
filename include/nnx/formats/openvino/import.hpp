#pragma once

#include <nnx/formats/openvino/import/control.hpp>
#include <nnx/formats/openvino/import/detection.hpp>
#include <nnx/formats/openvino/import/elementwise.hpp>
#include <nnx/formats/openvino/import/indexing.hpp>
#include <nnx/formats/openvino/import/layers.hpp>
#include <nnx/formats/openvino/import/recurrent.hpp>
#include <nnx/formats/openvino/import/sampling.hpp>
#include <nnx/formats/openvino/import/shape.hpp>
#include <nnx/formats/openvino/import/windows.hpp>

namespace nnx::formats::openvino {

/// The import rules, by layer type.
inline import_table& imports() {
  static import_table table{add_elementwise_imports, add_shape_imports,    add_indexing_imports,
                            add_window_imports,      add_sampling_imports, add_layer_imports,
                            add_recurrent_imports,   add_control_imports,  add_detection_imports};
  return table;
}

}  // namespace nnx::formats::openvino
