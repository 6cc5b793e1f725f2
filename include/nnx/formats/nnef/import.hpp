#pragma once

#include <nnx/formats/nnef/import/elementwise.hpp>
#include <nnx/formats/nnef/import/layers.hpp>
#include <nnx/formats/nnef/import/pooling.hpp>
#include <nnx/formats/nnef/import/quantization.hpp>
#include <nnx/formats/nnef/import/reduction.hpp>
#include <nnx/formats/nnef/import/shape.hpp>

namespace nnx::formats::nnef {

inline import_table& imports() {
  static import_table table{add_elementwise_rules, add_shape_rules,     add_pooling_rules,
                            add_layer_rules,       add_reduction_rules, add_quantization_rules};
  return table;
}

}  // namespace nnx::formats::nnef
