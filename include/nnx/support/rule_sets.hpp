#pragma once

#include <memory>
#include <nnx/support/vec.hpp>
#include <string_view>

namespace nnx {

/// Rules that one context adds to the formats' tables. They take precedence over the table's own rules.
class rule_sets {
 public:
  /// Extends `table`, such as `formats::onnx::imports()`, in this context. The table itself does not change.
  template <class Table>
  void add(const Table& table, std::initializer_list<typename Table::row> rows) {
    const auto extension = std::make_shared<Table>();
    extension->add(rows);
    extensions_.insert(extensions_.begin(), {&table, extension});
  }

  /// The rule that was last added to `table` under `name`, or null.
  template <class Table>
  const typename Table::rule_type* find(const Table& table, std::string_view name) const {
    for (const table_extension& extension : extensions_) {
      if (extension.table != &table) continue;
      if (const auto* rule = static_cast<const Table*>(extension.rules.get())->find_in_table(name)) return rule;
    }
    return nullptr;
  }

 private:
  struct table_extension {
    const void* table;
    std::shared_ptr<const void> rules;
  };

  vec<table_extension> extensions_;
};

}  // namespace nnx
