#pragma once

#include <nnx/formats/tflite/import/control.hpp>
#include <nnx/formats/tflite/import/detection.hpp>
#include <nnx/formats/tflite/import/elementwise.hpp>
#include <nnx/formats/tflite/import/indexing.hpp>
#include <nnx/formats/tflite/import/layers.hpp>
#include <nnx/formats/tflite/import/recurrent.hpp>
#include <nnx/formats/tflite/import/shape.hpp>
#include <nnx/formats/tflite/import/signal.hpp>

namespace nnx::formats::tflite {

inline import_table& imports() {
  static import_table table{add_elementwise_rules, add_shape_rules,   add_indexing_rules,  add_layer_rules,
                            add_recurrent_rules,   add_control_rules, add_detection_rules, add_signal_rules};
  return table;
}

}  // namespace nnx::formats::tflite
