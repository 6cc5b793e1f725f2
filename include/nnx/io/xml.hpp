#pragma once

#include <boost/property_tree/detail/rapidxml.hpp>
#include <memory>
#include <nnx/support/error.hpp>
#include <vector>

/// Reads XML with the RapidXML parser that Boost.PropertyTree bundles, and writes XML. The property tree itself is not
/// used, because it takes much longer to compile.
namespace nnx::xml {

namespace rapidxml = boost::property_tree::detail::rapidxml;

inline constexpr std::string_view whitespace = " \t\r\n";

inline std::string_view trim_whitespace(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(whitespace), text.size()));
  return text.substr(0, text.find_last_not_of(whitespace) + 1);
}

/// A view of an element of a `document`. An absent element converts to false, and has no attributes or children.
class element {
 public:
  explicit element(const rapidxml::xml_node<>* node = nullptr) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  std::string_view name() const { return node_ != nullptr ? node_->name() : ""; }
  std::string_view text() const { return node_ != nullptr ? node_->value() : ""; }
  /// The first child with this tag, which may be absent.
  element get_child(const char* tag) const { return element(node_ != nullptr ? node_->first_node(tag) : nullptr); }

  /// The child elements with this tag, or all of them if `tag` is null.
  vec<element> get_children(const char* tag = nullptr) const {
    vec<element> found;
    for (const auto* next = get_child(tag).node_; next != nullptr; next = next->next_sibling(tag)) {
      if (next->type() == rapidxml::node_element) found.emplace_back(next);
    }
    return found;
  }

  /// The value of an optional attribute.
  std::optional<std::string_view> find_attribute(const char* key) const {
    const auto* found = node_ != nullptr ? node_->first_attribute(key) : nullptr;
    return found != nullptr ? std::optional<std::string_view>(found->value()) : std::nullopt;
  }

  /// The value of a required attribute. Throws `error` if it is absent.
  std::string_view operator[](const char* key) const {
    const std::optional<std::string_view> attribute = find_attribute(key);
    if (!attribute) fail("<", escape_control_characters(name()), "> lacks the attribute ", key);
    return *attribute;
  }

  vec<std::pair<std::string_view, std::string_view>> get_attributes() const {
    vec<std::pair<std::string_view, std::string_view>> result;
    for (const auto* next = node_ != nullptr ? node_->first_attribute() : nullptr; next != nullptr;
         next = next->next_attribute())
      result.emplace_back(next->name(), next->value());
    return result;
  }

 private:
  const rapidxml::xml_node<>* node_;
};

/// A deep copy of an element, which can outlive its document. An empty `tag` means that the element is absent.
struct tree {
  tree() = default;
  explicit tree(element source) : tag(source.name()), text(source.text()) {
    for (const auto& [key, content] : source.get_attributes()) attributes.emplace_back(key, content);
    for (const element child : source.get_children()) children.emplace_back(child);
  }

  /// Returns an empty string if the attribute is absent.
  std::string_view get_attribute(std::string_view key) const {
    for (const auto& [name, content] : attributes) {
      if (name == key) return content;
    }
    return {};
  }

  std::string tag;
  std::string text;
  vec<std::pair<std::string, std::string>> attributes;
  std::vector<tree> children;
};

/// A parsed document, which owns a copy of its text.
class document {
 public:
  static constexpr int max_depth = 256;

  explicit document(std::string_view text) : text_(text) {
    require(!has_utf16_byte_order_mark(text), "the text is UTF-16; save it as UTF-8");
    check_depth(text);
    try {
      tree_->parse<rapidxml::parse_validate_closing_tags | rapidxml::parse_trim_whitespace |
                   rapidxml::parse_no_data_nodes>(text_.data());
    } catch (const rapidxml::parse_error& cause) {
      size_t line = 1;
      for (const char character : text.substr(0, cause.where<char>() - text_.data())) line += character == '\n' ? 1 : 0;
      fail("the file is not well-formed XML: ", cause.what(), " at line ", line);
    }
  }
  document(const document&) = delete;
  document& operator=(const document&) = delete;

  element root() const { return element(tree_->first_node()); }

 private:
  /// The parser is recursive, so the depth is checked before it runs. This scan must find exactly the tags that it
  /// finds.
  static void check_depth(std::string_view remaining) {
    const auto skip = [&](size_t count) { remaining.remove_prefix(std::min(count, remaining.size())); };
    const auto skip_past = [&](std::string_view terminator, size_t search_start) {
      skip(remaining.find(terminator, search_start));
      skip(terminator.size());
    };
    int depth = 0;
    for (skip_past("<", 0); !remaining.empty(); skip_past("<", 0)) {
      if (remaining.starts_with('/')) {
        --depth;
      } else if (remaining.starts_with('?')) {
        skip_past("?>", 1);
      } else if (remaining.starts_with("!--")) {
        skip_past("-->", 3);
      } else if (remaining.starts_with('!')) {
        require(remaining.starts_with("![CDATA["), "the XML has a document type declaration, which nnx does not read");
        skip_past("]]>", 8);
      } else {
        // A start tag. Skip its name and its quoted attribute values, which may contain `/` and `>`.
        skip(remaining.find_first_of(" \t\r\n/>"));
        for (skip(remaining.find_first_of("=/>")); remaining.starts_with('='); skip(remaining.find_first_of("=/>"))) {
          skip(remaining.find_first_not_of(whitespace, 1));
          skip_past(remaining.substr(0, 1), 1);
        }
        if (!remaining.starts_with('/') && ++depth > max_depth)
          fail("XML elements nest more than ", max_depth, " deep");
      }
    }
  }

  std::string text_;
  std::unique_ptr<rapidxml::xml_document<>> tree_ = std::make_unique<rapidxml::xml_document<>>();
};

/// Builds an indented document.
class writer {
 public:
  /// Starts an element. Write its attributes next, then its children, and then call `close_element`.
  writer& open_element(std::string_view tag) {
    start_line();
    text_.append("<").append(open_tags_.emplace_back(tag));
    is_in_start_tag_ = true;
    return *this;
  }

  /// Adds an attribute to the element that was just opened.
  writer& operator()(std::string_view key, std::string_view content) {
    text_.append(" ").append(key).append("=\"");
    append_escaped(content);
    text_ += '"';
    return *this;
  }
  writer& operator()(std::string_view key, int64_t number) { return (*this)(key, to_text(number)); }

  void write_tree(const tree& source) {
    if (source.tag.empty()) return;
    open_element(source.tag);
    for (const auto& [key, content] : source.attributes) (*this)(key, content);
    if (!source.text.empty()) {
      text_ += '>';
      is_in_start_tag_ = false;
      append_escaped(source.text);
    }
    for (const tree& child : source.children) write_tree(child);
    close_element();
  }

  /// Writes a child element whose only content is `number`.
  void write_leaf(std::string_view tag, int64_t number) {
    start_line();
    text_.append("<").append(tag).append(">").append(to_text(number)).append("</").append(tag).append(">");
  }

  void close_element() {
    const std::string tag = std::move(open_tags_.back());
    open_tags_.pop_back();
    if (std::exchange(is_in_start_tag_, false)) {
      text_ += "/>";
    } else {
      start_line();
      text_.append("</").append(tag).append(">");
    }
    if (open_tags_.empty()) text_ += '\n';
  }

  /// Returns the text that was written since the last call.
  std::string take_text() { return std::exchange(text_, {}); }

 private:
  void append_escaped(std::string_view content) {
    for (const char character : content) {
      const auto code = static_cast<unsigned char>(character);
      if (code < 0x20) {
        // XML cannot represent control characters other than whitespace, even as character references.
        text_ += whitespace.contains(character) ? cat("&#", code, ";") : escape_control_characters({&character, 1});
      } else if (const size_t entity_index = std::string_view("&<>\"").find(character);
                 entity_index != std::string_view::npos) {
        text_ += std::array{"&amp;", "&lt;", "&gt;", "&quot;"}[entity_index];
      } else {
        text_ += character;
      }
    }
  }

  void start_line() {
    text_.append(std::exchange(is_in_start_tag_, false) ? ">\n" : "\n").append(open_tags_.size(), '\t');
  }

  std::string text_ = R"(<?xml version="1.0"?>)";
  vec<std::string> open_tags_;
  /// Whether the last start tag still lacks its `>`.
  bool is_in_start_tag_ = false;
};

}  // namespace nnx::xml
