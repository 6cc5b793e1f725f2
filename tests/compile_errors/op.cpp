#include <nnx/ir/op.hpp>

struct shift {
  static constexpr std::string_view name = "shift";
  MEMBER;
};

int main() { const nnx::op erased = shift{}; }
