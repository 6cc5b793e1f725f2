#pragma once

#include <nnx/formats/tensorflow/schema.hpp>

/// The messages in a checkpoint's index, from TensorFlow's tensor_bundle.proto and tensor_slice.proto.
namespace nnx::formats::tensorflow {

struct bundle_header : proto::message {
  int shard_count = 0;
  int is_big_endian = 0;
  version_def version{};

  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&bundle_header::shard_count>(1),
                                      proto::field::of<&bundle_header::is_big_endian>(2),
                                      proto::field::of<&bundle_header::version>(3)};
    return table;
  }
};

/// The range of one axis. Without a `length`, it is the whole axis.
struct slice_extent : proto::message {
  int64_t start = 0;
  std::optional<int64_t> length{};

  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&slice_extent::start>(1),
                                      proto::field::of<&slice_extent::length>(2)};
    return table;
  }
};

struct tensor_slice : proto::message {
  vec<slice_extent> extents{};

  static proto::fields schema() {
    static constexpr std::array table{proto::field::of<&tensor_slice::extents>(1)};
    return table;
  }
};

struct bundle_entry : proto::message {
  int dtype = 0;
  shape_proto shape{};
  int shard_index = 0;
  int64_t offset = 0;
  int64_t size = 0;
  /// The bits of a fixed32. The protobuf codec reads that wire type only into a float.
  std::optional<float> checksum{};
  vec<tensor_slice> slices{};

  static proto::fields schema() {
    static constexpr std::array table{
        proto::field::of<&bundle_entry::dtype>(1),       proto::field::of<&bundle_entry::shape>(2),
        proto::field::of<&bundle_entry::shard_index>(3), proto::field::of<&bundle_entry::offset>(4),
        proto::field::of<&bundle_entry::size>(5),        proto::field::of<&bundle_entry::checksum>(6),
        proto::field::of<&bundle_entry::slices>(7)};
    return table;
  }
};

}  // namespace nnx::formats::tensorflow
