#include <google/protobuf/unknown_field_set.h>

#include <cstring>
#include <limits>
#include <nnx/formats/tensorflow/sorted_table.hpp>
#include <random>

#include "bundle.hpp"

extern "C" size_t LLVMFuzzerMutate(std::uint8_t* data, size_t size, size_t max_size);

namespace nnx::fuzz {
namespace {

/// Mutations that keep a file's framing valid, so that they reach the ops and not only the parser.
class mutator {
 public:
  explicit mutator(unsigned seed) : random_(seed) {}

  size_t draw_index(size_t count) { return random_() % count; }

  void mutate(bundled_file& file) {
    const auto has_suffix = [&](std::string_view suffixes) {
      const vec<std::string_view> all = split_text(suffixes, ' ');
      return std::any_of(all.begin(), all.end(), [&](std::string_view suffix) { return file.name.ends_with(suffix); });
    };
    if (has_suffix(".onnx .pb .meta .caffemodel")) return mutate_message(file.content);
    if (has_suffix(".nnef .quant .xml txt .json")) return mutate_text(file.content);
    if (has_suffix(".index")) return mutate_table(file.content);
    mutate_bytes(file.content);
  }

 private:
  int64_t draw_edge_value() {
    if (draw_index(2) == 0) return static_cast<int64_t>(draw_index(12)) - 3;
    constexpr std::array powers{7, 8, 16, 20, 28, 31, 32, 40, 62, 63};
    const std::uint64_t size = (std::uint64_t{1} << powers[draw_index(powers.size())]) - draw_index(2);
    return static_cast<int64_t>(draw_index(4) == 0 ? 0 - size : size);
  }

  void mutate_bytes(std::string& bytes) {
    const size_t width = size_t{4} << draw_index(2);
    if (bytes.size() >= width && draw_index(2) == 0) {
      const int64_t number = draw_edge_value();
      std::memcpy(&bytes[draw_index(bytes.size() / width) * width], &number, width);
      return;
    }
    const size_t size = bytes.size();
    bytes.resize(size + 8);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  }

  /// Replaces a word by an edge value, or by another word of the text.
  void mutate_text(std::string& text) {
    vec<std::pair<size_t, size_t>> words;
    vec<std::pair<size_t, size_t>> numbers;
    for (size_t offset = 0; offset < text.size(); ++offset) {
      if (!is_identifier_part(text[offset])) continue;
      const size_t start = offset;
      while (offset < text.size() && is_identifier_part(text[offset])) ++offset;
      (is_digit(text[start]) ? numbers : words).emplace_back(start, offset - start);
    }
    if (words.empty() || numbers.empty()) return mutate_bytes(text);
    const bool is_number = draw_index(3) != 0;
    const auto [start, length] = is_number ? numbers[draw_index(numbers.size())] : words[draw_index(words.size())];
    const auto [other, other_length] = words[draw_index(words.size())];
    text.replace(start, length, is_number ? to_text(draw_edge_value()) : text.substr(other, other_length));
  }

  void mutate_message(std::string& bytes) {
    google::protobuf::UnknownFieldSet fields;
    if (!fields.ParseFromString(bytes) || fields.empty()) return mutate_bytes(bytes);
    const auto index = static_cast<int>(draw_index(static_cast<size_t>(fields.field_count())));
    google::protobuf::UnknownField& field = *fields.mutable_field(index);
    if (draw_index(12) == 0) {
      draw_index(2) == 0 ? fields.DeleteSubrange(index, 1) : fields.AddField(google::protobuf::UnknownField(field));
    } else if (field.type() == google::protobuf::UnknownField::TYPE_VARINT) {
      field.set_varint(static_cast<std::uint64_t>(draw_edge_value()));
    } else if (field.type() == google::protobuf::UnknownField::TYPE_FIXED32) {
      constexpr float huge = std::numeric_limits<float>::infinity();
      const std::array choices{0.0F, -1.0F, 1e-30F, 1e30F, huge, std::numeric_limits<float>::quiet_NaN()};
      field.set_fixed32(std::bit_cast<std::uint32_t>(choices[draw_index(choices.size())]));
    } else if (field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      std::string inner(field.length_delimited());
      mutate_message(inner);
      field.set_length_delimited(inner);
    }
    fields.SerializeToString(&bytes);
  }

  /// Each block of a checkpoint's index is followed by its checksum, which is recomputed after the mutation.
  void mutate_table(std::string& table) {
    std::string mutated = table;
    mutate_bytes(mutated);
    mutated.resize(table.size());
    for (size_t start = 0, end = 1; end + 4 <= table.size(); ++end) {
      const auto checksum = [&](std::string_view text) {
        return formats::tensorflow::compute_masked_checksum(blob::borrow(bytes_of(text.substr(start, end - start))));
      };
      if (const std::uint32_t original = checksum(table); std::memcmp(&original, &table[end], 4) != 0) continue;
      const std::uint32_t replacement = checksum(mutated);
      std::memcpy(&mutated[end], &replacement, 4);
      start = end += 4;
    }
    table = mutated;
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace nnx::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(std::uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace nnx::fuzz;
  mutator random(seed);
  nnx::vec<bundled_file> files = unbundle({reinterpret_cast<const char*>(data), size});
  if (files.empty() || random.draw_index(5) == 0) return LLVMFuzzerMutate(data, size, max_size);
  random.mutate(files[random.draw_index(2) == 0 ? 0 : random.draw_index(files.size())]);
  const std::string mutated = bundle(files).substr(0, max_size);
  std::copy(mutated.begin(), mutated.end(), data);
  return mutated.size();
}
