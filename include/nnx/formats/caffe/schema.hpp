#pragma once

#include <nnx/eval/lazy_folding.hpp>
#include <nnx/io/protobuf_text.hpp>

/// The fields of a `.caffemodel` file that nnx uses: each layer's name and blobs. Everything else is read from the
/// `.prototxt` file by field name, because the forks of Caffe assign different field numbers.
namespace nnx::formats::caffe {

using proto::make_named_field;

struct shape_proto : proto::message {
  vec<int64_t> sizes;

  static proto::fields schema() {
    static constexpr std::array table{make_named_field<&shape_proto::sizes>(1, "dim")};
    return table;
  }
};

struct blob_proto : proto::message {
  /// The legacy shape. Old files give every blob these four axes.
  std::optional<int> num, channels, height, width;
  proto::fixed_array<float> data;
  std::optional<shape_proto> shape;
  proto::fixed_array<double> double_data;
  /// NVCaffe's element type of `raw_data`: 0 for float64, 1 for float32 and 2 for float16.
  int raw_data_type = 0;
  blob raw_data;

  static proto::fields schema() {
    using self = blob_proto;
    static constexpr std::array table{make_named_field<&self::num>(1, "num"),
                                      make_named_field<&self::channels>(2, "channels"),
                                      make_named_field<&self::height>(3, "height"),
                                      make_named_field<&self::width>(4, "width"),
                                      make_named_field<&self::shape>(7, "shape"),
                                      make_named_field<&self::data>(5, "data"),
                                      make_named_field<&self::double_data>(8, "double_data"),
                                      proto::field::of<&self::raw_data_type>(10),
                                      proto::field::of<&self::raw_data>(12)};
    return table;
  }

  /// `use_legacy_shape` applies only if `content` has rank 4.
  static blob_proto from_tensor(const tensor& content, bool use_legacy_shape) {
    blob_proto result;
    const integers& sizes = content.shape();
    if (use_legacy_shape && sizes.size() == 4) {
      result.num = static_cast<int>(sizes[0]);
      result.channels = static_cast<int>(sizes[1]);
      result.height = static_cast<int>(sizes[2]);
      result.width = static_cast<int>(sizes[3]);
    } else {
      result.shape.emplace().sizes = sizes;
    }
    result.data.packed = content.bytes();
    return result;
  }

  bool has_legacy_shape() const { return num || channels || height || width; }

  integers get_sizes() const {
    if (has_legacy_shape()) return {num.value_or(0), channels.value_or(0), height.value_or(0), width.value_or(0)};
    return shape ? shape->sizes : integers();
  }

  /// The blob as float32, which is the type that Caffe computes in.
  tensor to_tensor() const {
    using enum element_type;
    const integers sizes = get_sizes();
    if (raw_data.empty() && double_data.bytes().empty()) return {f32, sizes, data.bytes()};
    constexpr std::array raw_types{f64, f32, f16};
    if (raw_data_type < 0 || raw_data_type >= std::ssize(raw_types))
      fail("a blob's raw_data_type is ", raw_data_type, "; expected 0 (float64), 1 (float32) or 2 (float16)");
    const tensor stored =
        raw_data.empty() ? tensor(f64, sizes, double_data.bytes()) : tensor(raw_types[raw_data_type], sizes, raw_data);
    return fold_op(ops::cast{f32}, {stored}, {f32, to_dims(sizes)});
  }
};

/// The common fields of the V0, V1 and current layer messages, which number them differently.
struct layer_weights : proto::message {
  std::string name;
  vec<blob_proto> blobs;
};

struct v0_layer_proto : layer_weights {
  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&layer_weights::name>(1),
                                      proto::field::of<&layer_weights::blobs>(50)};
    return table;
  }
};

struct v1_layer_proto : layer_weights {
  std::optional<v0_layer_proto> v0;

  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&v1_layer_proto::v0>(1),
                                      proto::field::of<&layer_weights::name>(4),
                                      proto::field::of<&layer_weights::blobs>(6)};
    return table;
  }
};

struct layer_proto : layer_weights {
  std::string type;

  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&layer_weights::name>(1),
                                      proto::field::of<&layer_proto::type>(2),
                                      proto::field::of<&layer_weights::blobs>(7)};
    return table;
  }
};

struct net_proto : proto::message {
  std::string name;
  vec<v1_layer_proto> v1_layers;
  vec<layer_proto> layers;

  static proto::fields schema() {
    using self = net_proto;
    static constexpr std::array table{proto::field::of<&self::name>(1), proto::field::of<&self::v1_layers>(2),
                                      proto::field::of<&self::layers>(100)};
    return table;
  }
};

}  // namespace nnx::formats::caffe
