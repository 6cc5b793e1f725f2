#pragma once

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/common.h>

#include <limits>
#include <nnx/io/protobuf.hpp>
#include <nnx/support/function_ref.hpp>

/// The syntax of protobuf's text format, independent of any schema.
namespace nnx::proto {

/// A field that is parsed without a schema. A list in brackets gives one field for each element.
struct text_field {
  /// A `word` is an unquoted scalar: a number, a boolean or an enumerator.
  enum class kind { word, string, message };
  std::string name;
  kind type = kind::word;
  /// The token of a `word`, or the unescaped content of a `string`.
  std::string value;
  /// The fields of a `message`.
  vec<text_field> fields;
};

/// Parses an unquoted scalar as a number or a boolean. Returns nothing if it is malformed or out of range for `T`.
template <class T>
std::optional<T> parse_number_token(std::string_view word) {
  if constexpr (std::is_same_v<T, bool>) {
    if (word == "true" || word == "True" || word == "t" || word == "1") return true;
    if (word == "false" || word == "False" || word == "f" || word == "0") return false;
    return std::nullopt;
  } else if constexpr (std::is_floating_point_v<T>) {
    std::optional<double> number = parse_number<double>(word);
    if (!number && (word.ends_with('f') || word.ends_with('F')))
      number = parse_number<double>(word.substr(0, word.size() - 1));
    return number ? std::optional(static_cast<T>(*number)) : std::nullopt;
  } else {
    const bool is_negative = std::is_signed_v<T> && word.starts_with('-');
    const std::string digits(word.substr(is_negative));
    const std::uint64_t max_magnitude = static_cast<std::uint64_t>(std::numeric_limits<T>::max()) + is_negative;
    std::uint64_t magnitude = 0;
    if (digits.empty() || !google::protobuf::io::Tokenizer::ParseInteger(digits, max_magnitude, &magnitude))
      return std::nullopt;
    return static_cast<T>(is_negative ? 0 - magnitude : magnitude);
  }
}

/// A pull parser for the text format. Its errors have a line and a column.
class text_reader final : google::protobuf::io::ErrorCollector {
 public:
  explicit text_reader(std::string_view text) : stream_(make_input_stream(text)), tokenizer_(&stream_, this) {
    tokenizer_.set_allow_f_after_float(true);
    tokenizer_.set_comment_style(tokenizer::SH_COMMENT_STYLE);
    tokenizer_.set_require_space_after_number(false);
    advance();
  }

  /// Reads a message: the whole text on the outermost call, and otherwise the next one in `{}` or `<>`. For each value,
  /// it calls `read_value` with the field's name, and that must consume the value.
  void read_fields(function_ref<void(const std::string&)> read_value) {
    if (++depth_ > max_message_depth)
      throw_at_token(peek(), cat("messages are nested too deeply; the limit is ", max_message_depth));
    const bool is_root = depth_ == 1;
    const char closing_bracket = is_root ? '\0' : read_opening_bracket();
    while (is_root ? peek().type != tokenizer::TYPE_END : !accept(closing_bracket)) {
      const std::string name = read_field_name();
      accept(':');
      if (!accept('[')) {
        read_value(name);
      } else if (!accept(']')) {
        do read_value(name);
        while (accept(','));
        expect(']');
      }
      if (!accept(';')) accept(',');
    }
    --depth_;
  }

  /// Adjacent string literals are concatenated.
  std::string read_string() {
    if (peek().type != tokenizer::TYPE_STRING) throw_unexpected_token("a string in quotes");
    std::string text;
    for (; peek().type == tokenizer::TYPE_STRING; advance()) tokenizer::ParseStringAppend(peek().text, &text);
    return text;
  }

  /// Reads a number or an identifier, with its sign.
  std::string read_scalar_token() {
    const bool is_negative = accept('-');
    if (!is_at_identifier() && peek().type != tokenizer::TYPE_INTEGER && peek().type != tokenizer::TYPE_FLOAT)
      throw_unexpected_token("a value");
    return (is_negative ? "-" : "") + consume();
  }

  template <class T>
  T read_number() {
    const std::string word = read_scalar_token();
    if (const std::optional<T> number = parse_number_token<T>(word)) return *number;
    throw_at_token(tokenizer_.previous(), cat(quote(word), " is not a valid value for this field's type"));
  }

  /// Reads the value of the field `name` without a schema.
  text_field read_untyped_field(const std::string& name) {
    if (is_at_symbol('{') || is_at_symbol('<')) return {name, text_field::kind::message, {}, read_untyped_message()};
    if (peek().type == tokenizer::TYPE_STRING) return {name, text_field::kind::string, read_string(), {}};
    return {name, text_field::kind::word, read_scalar_token(), {}};
  }

  vec<text_field> read_untyped_message() {
    vec<text_field> result;
    read_fields([&](const std::string& name) { result.push_back(read_untyped_field(name)); });
    return result;
  }

  bool is_at_identifier() { return peek().type == tokenizer::TYPE_IDENTIFIER; }
  /// Consumes the next token if it is `symbol`, and returns whether it was.
  bool accept(char symbol) {
    if (!is_at_symbol(symbol)) return false;
    advance();
    return true;
  }
  void expect(char symbol) {
    if (!accept(symbol)) throw_unexpected_token(quote({&symbol, 1}));
  }

 private:
  using tokenizer = google::protobuf::io::Tokenizer;

  static google::protobuf::io::ArrayInputStream make_input_stream(std::string_view text) {
    check_message_size(text.size());
    require(!has_utf16_byte_order_mark(text), "the text is UTF-16; save it as UTF-8");
    text = strip_byte_order_mark(text);
    return {text.data(), static_cast<int>(text.size())};
  }

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view cause) override {
#else
  void AddError(int line, int column, const std::string& cause) override {
#endif
    if (tokenizer_error_.empty()) tokenizer_error_ = format_error(line, column, std::string(cause));
  }

  /// The tokenizer counts `line` and `column` from zero.
  static std::string format_error(int line, int column, const std::string& cause) {
    return cat("line ", line + 1, ", column ", column + 1, ": ", cause);
  }
  [[noreturn]] static void throw_at_token(const tokenizer::Token& token, const std::string& cause) {
    fail(format_error(token.line, token.column, cause));
  }
  [[noreturn]] void throw_unexpected_token(std::string_view expected) {
    constexpr size_t max_quoted_length = 40;
    const std::string actual =
        peek().type == tokenizer::TYPE_END ? "the end of the text" : quote(peek().text.substr(0, max_quoted_length));
    throw_at_token(peek(), cat("expected ", expected, ", but found ", actual));
  }

  const tokenizer::Token& peek() { return tokenizer_.current(); }
  void advance() {
    tokenizer_.Next();
    if (!tokenizer_error_.empty()) fail(escape_control_characters(tokenizer_error_));
  }
  std::string consume() {
    advance();
    return tokenizer_.previous().text;
  }

  bool is_at_symbol(char symbol) { return peek().type == tokenizer::TYPE_SYMBOL && peek().text.front() == symbol; }

  /// Returns the matching closing bracket.
  char read_opening_bracket() {
    if (accept('<')) return '>';
    expect('{');
    return '}';
  }

  /// An extension's name is in brackets. A field that was unknown to the writer has its number as its name.
  std::string read_field_name() {
    if (is_at_identifier() || peek().type == tokenizer::TYPE_INTEGER) return consume();
    if (!is_at_symbol('['))
      throw_unexpected_token(depth_ == 1 ? "a field name" : "a field name or the end of the message");
    std::string name = consume();
    while (is_at_identifier() || is_at_symbol('.') || is_at_symbol('/')) name += consume();
    expect(']');
    return name + ']';
  }

  /// The first error that the tokenizer reported. It is thrown after the tokenizer returns.
  std::string tokenizer_error_;
  google::protobuf::io::ArrayInputStream stream_;
  tokenizer tokenizer_;
  int depth_ = 0;
};

/// Writes the text format, with one field on each line.
class text_writer final : sink {
 public:
  explicit text_writer(sink& out) : out_(&out) {}

  void write_scalar_token(std::string_view name, std::string_view word) {
    write_raw(cat(indent_, name, ": ", word, "\n"));
  }

  void write_string(std::string_view name, const blob& bytes) {
    write_raw(cat(indent_, name, ": \""));
    bytes.write_to(*this);
    write_raw("\"\n");
  }

  /// Starts a nested message, which `close_message` ends.
  void open_message(std::string_view name) {
    write_raw(cat(indent_, name, " {\n"));
    indent_ += "  ";
  }

  void close_message() {
    indent_.resize(indent_.size() - 2);
    write_raw(indent_ + "}\n");
  }

  void write_untyped_field(const text_field& untyped) {
    if (untyped.type == text_field::kind::word) return write_scalar_token(untyped.name, untyped.value);
    if (untyped.type == text_field::kind::string)
      return write_string(untyped.name, blob::borrow(bytes_of(untyped.value)));
    open_message(untyped.name);
    for (const text_field& nested : untyped.fields) write_untyped_field(nested);
    close_message();
  }

 private:
  void write_raw(std::string_view text) { out_->write(bytes_of(text)); }

  /// Receives the content of a string from `write_string`, and escapes it.
  void write(byte_span bytes) override {
    std::string escaped;
    for (const std::byte byte : bytes) {
      const auto code = static_cast<unsigned>(byte);
      const auto get_octal_digit = [&](unsigned shift) { return static_cast<char>('0' + (code >> shift & 7U)); };
      if (code < 0x20 || code >= 0x7f) {
        escaped += {'\\', get_octal_digit(6), get_octal_digit(3), get_octal_digit(0)};
      } else {
        if (code == '"' || code == '\\') escaped += '\\';
        escaped += static_cast<char>(code);
      }
      if (escaped.size() >= stream_block_size) write_raw(std::exchange(escaped, {}));
    }
    write_raw(escaped);
  }

  sink* out_;
  std::string indent_;
};

}  // namespace nnx::proto
