#pragma once

#include <map>
#include <nnx/graph/tensor.hpp>
#include <nnx/io/crc32c.hpp>

namespace nnx::detail {

/// Gives identical tensors the same index. It streams them, so memory does not grow with their size.
class constant_pool {
 public:
  /// Returns the index of `content`, counted from 0 in the order of insertion, and whether it is new.
  std::pair<size_t, bool> insert(const tensor& content) {
    crc32c_sink hasher;
    content.bytes().write_to(hasher);
    vec<size_t>& candidates = indices_[{content.byte_size(), hasher.get_checksum()}];
    for (const size_t index : candidates) {
      if (are_identical(constants_[index], content)) return {index, false};
    }
    candidates.push_back(constants_.size());
    constants_.push_back(content);
    return {candidates.back(), true};
  }

 private:
  vec<tensor> constants_;
  std::map<std::pair<size_t, std::uint32_t>, vec<size_t>> indices_;
};

}  // namespace nnx::detail
