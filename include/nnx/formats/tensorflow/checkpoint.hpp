#pragma once

#include <nnx/formats/tensorflow/checkpoint_schema.hpp>
#include <nnx/formats/tensorflow/sorted_table.hpp>
#include <nnx/formats/tensorflow/tensors.hpp>
#include <nnx/io/location.hpp>

/// Tensor bundles: `PREFIX.index`, and the shards `PREFIX.data-00000-of-00002` and so on.
namespace nnx::formats::tensorflow {

inline std::string get_shard_suffix(int shard_index, int shard_count) {
  const auto pad_with_zeros = [](int number) {
    constexpr size_t digit_count = 5;
    return std::string(digit_count - std::min(to_text(number).size(), digit_count), '0') + to_text(number);
  };
  return cat(".data-", pad_with_zeros(shard_index), "-of-", pad_with_zeros(shard_count));
}

/// The index key of one slice of a partitioned tensor. It is in TensorFlow's OrderedCode, whose bytes sort in the
/// order of the encoded numbers.
inline std::string make_slice_key(std::string_view name, const tensor_slice& slice) {
  std::string key(1, '\0');
  for (const char character : name) {
    key += character;
    if (character == '\0' || character == '\xff') key += static_cast<char>(~character);
  }
  // The name's terminator, and then the rank as a number of one byte.
  key += {'\0', '\1', '\1', static_cast<char>(slice.extents.size())};
  const auto append_signed = [&](int64_t number) {
    // The prefix has one set bit for each byte. It is inverted for a negative number.
    const unsigned byte_count = std::bit_width(static_cast<std::uint64_t>(number < 0 ? ~number : number)) / 7 + 1;
    if (byte_count > 8) fail("a slice of ", quote(name), " has the bound ", number, "; the maximum is 2^55 - 1");
    const std::uint64_t prefix = ((std::uint64_t{1} << byte_count) - 1) << (7 * byte_count);
    const std::uint64_t bits = static_cast<std::uint64_t>(number) ^ prefix;
    for (unsigned byte = byte_count; byte-- > 0;) key += static_cast<char>(bits >> (8 * byte));
  };
  for (const slice_extent& extent : slice.extents) {
    append_signed(extent.start);
    append_signed(extent.length.value_or(-1));
  }
  return key;
}

/// Reads a checkpoint's tensors by name. They are views of the mapped shards, except for partitioned tensors.
class checkpoint {
 public:
  explicit checkpoint(const std::filesystem::path& prefix)
      : directory_(prefix.parent_path()), file_stem_(prefix.filename()) {
    const blob index = map_file(resolve_path_within(directory_, file_stem_ + ".index"));
    try {
      throw_if_detected(detect_unsupported_file_type(index));
      entries_ = read_table(index);
      require(entries_.contains(""), "it has no header entry");
      header_ = proto::decode<bundle_header>(entries_[""]);
      require(header_.is_big_endian == 0, "it is big-endian; nnx reads only little-endian checkpoints");
    } catch (const error& cause) {
      fail("the checkpoint's index ", quote(file_stem_ + ".index"), " is unreadable: ", cause.what());
    }
  }

  bool contains(const std::string& name) const { return !name.empty() && entries_.contains(name); }

  vec<std::string> get_variable_names() const {
    vec<std::string> names;
    for (const auto& [key, entry] : entries_) {
      // The header has the empty key, and the key of a slice starts with a zero byte.
      if (!key.empty() && key[0] != '\0' && key != "_CHECKPOINTABLE_OBJECT_GRAPH") names.push_back(key);
    }
    return names;
  }

  /// The index and the shards, up to the first shard that is missing.
  vec<std::filesystem::path> get_files() const {
    vec<std::filesystem::path> files{directory_ / (file_stem_ + ".index")};
    std::error_code ignored_error;
    for (int shard_index = 0; shard_index < header_.shard_count; ++shard_index) {
      std::filesystem::path path = directory_ / get_shard_name(shard_index);
      if (!std::filesystem::exists(path, ignored_error)) break;
      files.push_back(std::move(path));
    }
    return files;
  }

  /// Reads a whole tensor. Throws `error` if the checkpoint has none named `name`.
  tensor read(const std::string& name) {
    const bundle_entry entry = get_entry(name, name);
    return entry.slices.empty() ? read_entry(entry, name) : join_slices(entry, name);
  }

  /// Reads a slice. `shape_and_slice` is in a saver's syntax, such as "10 4 0,5:-": the whole shape, and then
  /// "start,length" or "-" for each axis. If it is empty, the slice is the whole tensor.
  tensor read(const std::string& name, std::string_view shape_and_slice) {
    if (shape_and_slice.empty()) return read(name);
    get_entry(name, name);  // throws if the tensor is missing
    tensor_slice slice;
    for (const std::string_view text : split_text(shape_and_slice.substr(shape_and_slice.rfind(' ') + 1), ':')) {
      const auto numbers = split_text(text, ',');
      slice_extent& extent = slice.extents.emplace_back();
      if (numbers.size() != 2) continue;
      extent.start = parse_number<int64_t>(numbers[0]).value_or(-1);
      extent.length = parse_number<int64_t>(numbers[1]).value_or(-1);
    }
    if (const std::string key = make_slice_key(name, slice); contains(key))
      return read_entry(get_entry(key, name), name);
    const tensor full_tensor = read(name);
    const auto [sizes, offset] = locate_slice(slice, full_tensor.shape(), name);
    return kernel::strided_read(full_tensor, sizes, kernel::get_dense_strides(full_tensor.shape()), offset);
  }

  /// Checks each tensor that has been read against its checksum.
  void verify_checksums() const {
    vec<bool> is_valid(unverified_.size());
    parallel_for(unverified_.size(), [&](size_t index) {
      is_valid[index] = compute_masked_checksum(unverified_[index].content) == unverified_[index].checksum;
    });
    for (size_t index = 0; index < is_valid.size(); ++index) {
      if (!is_valid[index])
        throw_damaged_variable(unverified_[index].name, unverified_[index].shard_index, "its checksum is wrong");
    }
  }

 private:
  struct unverified_tensor {
    std::string name;
    int shard_index;
    blob content;
    std::uint32_t checksum;
  };

  struct slice_location {
    integers sizes{};
    /// The flat index of the slice's first element.
    int64_t offset = 0;
  };

  std::string get_shard_name(int shard_index) const {
    return file_stem_ + get_shard_suffix(shard_index, header_.shard_count);
  }

  /// If the shard is another kind of file, such as a Git LFS pointer, the message says that instead of `symptom`.
  [[noreturn]] void throw_damaged_variable(const std::string& name, int shard_index, std::string_view symptom) const {
    const std::string_view file_type_error = detect_unsupported_file_type(shards_.at(shard_index));
    fail("the variable ", quote(name), " in ", quote(get_shard_name(shard_index)),
         " is damaged: ", file_type_error.empty() ? symptom : file_type_error);
  }

  /// `key` is `name`, or the key of one of its slices.
  bundle_entry get_entry(const std::string& key, const std::string& name) const {
    if (!contains(key)) fail("the checkpoint lacks ", key == name ? "" : "a slice of ", quote(name));
    return proto::decode<bundle_entry>(entries_.at(key));
  }

  tensor read_entry(const bundle_entry& entry, const std::string& name) {
    const element_type element = to_element_type(entry.dtype);
    if (bit_width(element) == 0)
      decline("variable ", quote(name), " has element type ", element, "; nnx reads only numeric variables");
    if (entry.shard_index < 0 || entry.shard_index >= header_.shard_count) {
      fail("variable ", quote(name), " is in shard ", entry.shard_index, "; the checkpoint has ",
           count_of(header_.shard_count, "shard"));
    }
    if (!shards_.contains(entry.shard_index))
      shards_[entry.shard_index] = map_file(resolve_path_within(directory_, get_shard_name(entry.shard_index)));
    const blob& shard = shards_[entry.shard_index];
    if (entry.offset < 0 || entry.size < 0 || std::cmp_greater(checked_add(entry.offset, entry.size), shard.size())) {
      throw_damaged_variable(name, entry.shard_index,
                             cat("the file ends early: it has ", shard.size(), " bytes, and the variable has ",
                                 entry.size, " bytes at offset ", entry.offset));
    }
    const blob content = shard.slice(entry.offset, entry.size);
    unverified_.push_back({name, entry.shard_index, content, std::bit_cast<std::uint32_t>(entry.checksum.value_or(0))});
    return {element, read_sizes(entry.shape), content};
  }

  static slice_location locate_slice(const tensor_slice& slice, const integers& shape, const std::string& name) {
    if (slice.extents.size() != shape.size())
      fail("a slice of variable ", quote(name), " has rank ", slice.extents.size(), "; expected ", shape.size());
    slice_location location;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t start = slice.extents[axis].start;
      const int64_t length = slice.extents[axis].length.value_or(shape[axis]);
      if (start < 0 || length < 0 || start > shape[axis] - length) {
        fail("a slice of variable ", quote(name), " has start ", start, " and length ", length, " on axis ", axis,
             ", whose size is ", shape[axis]);
      }
      location.sizes.push_back(length);
      location.offset = location.offset * shape[axis] + start;
    }
    return location;
  }

  tensor join_slices(const bundle_entry& entry, const std::string& name) {
    const integers shape = read_sizes(entry.shape);
    const element_type element = to_element_type(entry.dtype);
    byte_size(element, shape);  // throws for a negative size or an overflow
    tensors slices;
    int64_t element_count = 0;
    for (const tensor_slice& slice : entry.slices) {
      const tensor& content = slices.push_back(read_entry(get_entry(make_slice_key(name, slice), name), name));
      const integers expected_shape = locate_slice(slice, shape, name).sizes;
      if (content.element() != element || content.shape() != expected_shape) {
        fail("a slice of variable ", quote(name), " is ", content.element(), content.shape(), "; expected ", element,
             expected_shape);
      }
      element_count += content.element_count();
    }
    if (element_count != product(shape))
      fail("the slices of variable ", quote(name), " have ", element_count, " elements; expected ", product(shape));
    const tensor_buffer buffer(element, shape);
    buffer.fill_zeros();
    for (size_t i = 0; i < slices.size(); ++i) {
      const int64_t offset = locate_slice(entry.slices[i], shape, name).offset;
      kernel::strided_copy(slices[i].shape(), element, buffer.data() + offset * byte_width(element),
                           kernel::get_dense_strides(shape), slices[i].data<std::byte>(),
                           kernel::get_dense_strides(slices[i].shape()));
      slices[i].bytes().release_pages();
    }
    return buffer.result();
  }

  std::filesystem::path directory_;
  std::string file_stem_;
  sorted_table entries_;
  bundle_header header_;
  std::map<int, blob> shards_;
  vec<unverified_tensor> unverified_;
};

template <class Message>
blob encode_message(const Message& message) {
  std::vector<std::byte> bytes;
  memory_sink out(bytes);
  proto::encoder(message, Message::schema()).write_to(out);
  return blob::copy(bytes);
}

/// Writes the only shard of a checkpoint to `shard`, and returns the bytes of its index.
inline std::string write_checkpoint(const std::map<std::string, tensor>& variables, sink& shard) {
  bundle_header header;
  header.shard_count = 1;
  header.version.producer = 1;
  sorted_table entries{{"", encode_message(header)}};
  bundle_entry entry;
  for (const auto& [name, content] : variables) {
    entry.dtype = to_data_type(content.element());
    entry.shape = make_shape_proto(to_dims(content.shape()));
    entry.offset += std::exchange(entry.size, static_cast<int64_t>(content.byte_size()));
    entry.checksum = std::bit_cast<float>(compute_masked_checksum(content.bytes(), &shard));
    entries[name] = encode_message(entry);
  }
  return serialize_table(entries);
}

}  // namespace nnx::formats::tensorflow
