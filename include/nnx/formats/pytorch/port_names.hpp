#pragma once

#include <nnx/io/json.hpp>

namespace nnx::formats::pytorch {

/// Names the flattened arguments and results of `forward` after their positions in the original Python containers.
/// The file describes those containers as pytree specs, which are JSON texts inside its JSON.
class port_namer {
 public:
  explicit port_namer(json::element graph_module) : named_tuples_(graph_module["treespec_namedtuple_fields"]) {
    const vec<json::element, 4> modules = graph_module["module_call_graph"].get_items();
    if (!modules.empty()) signature_ = modules[0]["signature"];
  }

  /// An argument's name, followed by the keys or indices that lead to a tensor inside it.
  vec<std::string> get_input_names() const {
    vec<std::string> names;
    if (!signature_) return names;
    const std::string text = signature_.at("in_spec").get_string();
    const json::document spec(text);
    // The root is the pair of the positional arguments and the keyword arguments.
    const vec<json::element, 4> groups = get_children(get_root(spec));
    if (groups.size() != 2) return names;
    const vec<json::element, 4> positional_names = signature_["forward_arg_names"].get_items();
    const vec<json::element, 4> positional_arguments = get_children(groups[0]);
    if (positional_names.size() < positional_arguments.size()) return names;
    for (size_t i = 0; i < positional_arguments.size(); ++i)
      append_leaf_names(positional_arguments[i], positional_names[i].get_string(), names);
    append_leaf_names(groups[1], "", names);
    return names;
  }

  /// The keys or field names that lead to each result. A result that has none gets an empty name.
  vec<std::string> get_output_names() const {
    vec<std::string> names;
    if (!signature_) return names;
    const std::string text = signature_.at("out_spec").get_string();
    const json::document spec(text);
    append_leaf_names(get_root(spec), "", names);
    return names;
  }

 private:
  /// A spec is the pair of a protocol version and the tree.
  static json::element get_root(const json::document& spec) {
    const vec<json::element, 4> items = spec.root().get_items();
    if (items.size() != 2) fail("a pytree spec has ", count_of(items.size(), "item"), "; expected 2");
    return items[1];
  }

  static vec<json::element, 4> get_children(json::element tree) { return tree["children_spec"].get_items(); }

  static vec<std::string> decode_keys(json::element context) {
    if (context.is_object()) context = context["dict_context"];
    if (!context.is_array()) return {};
    vec<json::element, 4> items = context.get_items();
    // A dataclass lists the fields that it flattens, and then those that are None.
    if (!items.empty() && items[0].is_array()) items = items[0].get_items();
    vec<std::string> keys;
    for (const json::element key : items)
      keys.push_back(key.is_string() ? key.get_string() : std::string(key.get_text()));
    return keys;
  }

  /// The keys or field names of a container, or none for a sequence.
  vec<std::string> get_keys(json::element tree) const {
    constexpr std::string_view builtin_tuple_prefix = "torch.return_types.";
    const std::string type = tree.at("type").get_string();
    if (type.starts_with(builtin_tuple_prefix) &&
        is_one_of(type.substr(builtin_tuple_prefix.size()), "cummax cummin kthvalue max median min sort topk"))
      return {"values", "indices"};
    const json::element context = tree["context"];
    if (!context.is_string()) return decode_keys(context);
    const std::string text = context.get_string();
    if (const json::element named_tuple = named_tuples_[text]) return decode_keys(named_tuple["field_names"]);
    return text.starts_with('[') || text.starts_with('{') ? decode_keys(json::document(text).root())
                                                          : vec<std::string>();
  }

  void append_leaf_names(json::element tree, const std::string& prefix, vec<std::string>& names) const {
    constexpr size_t max_prefix_size = 1024;
    if (prefix.size() > max_prefix_size) fail("the name of a port has more than ", max_prefix_size, " characters");
    if (!tree["type"]) {
      names.push_back(prefix);
      return;
    }
    const vec<json::element, 4> children = get_children(tree);
    const vec<std::string> keys = get_keys(tree);
    for (size_t i = 0; i < children.size(); ++i) {
      const bool has_key = keys.size() == children.size();
      if (prefix.empty()) {
        append_leaf_names(children[i], has_key ? keys[i] : "", names);
      } else {
        append_leaf_names(children[i], cat(prefix, "_", has_key ? keys[i] : to_text(i)), names);
      }
    }
  }

  json::element named_tuples_;
  json::element signature_;
};

}  // namespace nnx::formats::pytorch
