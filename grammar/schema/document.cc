#include "grammar/schema/document.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"

namespace pando::grammar {
namespace {

using NodeKind = JsonNode::Kind;

std::string_view KeyOf(const JsonNode* node) { return node->key; }

// Receives the parser's events, under the names that it calls.
class NodeWriter {
 public:
  NodeWriter(std::deque<JsonNode>& nodes, size_t max_values)
      : nodes_(nodes), max_values_(max_values) {}

  bool null() { return Add(NodeKind::kNull); }
  bool boolean(bool value) { return Add(value ? NodeKind::kTrue : NodeKind::kFalse); }
  bool number_integer(int64_t value) { return Add(NodeKind::kNumber, absl::StrCat(value)); }
  bool number_unsigned(uint64_t value) { return Add(NodeKind::kNumber, absl::StrCat(value)); }
  bool number_float(double, const std::string& text) { return Add(NodeKind::kNumber, text); }
  bool string(const std::string& text) { return Add(NodeKind::kString, text); }
  bool binary(const Json::binary_t&) { return false; }
  bool start_array(size_t) { return Open(NodeKind::kArray); }
  bool start_object(size_t) { return Open(NodeKind::kObject); }

  bool key(const std::string& text) {
    key_ = text;
    return true;
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool end_object() {
    std::vector<const JsonNode*>& sorted = open_.back()->by_key = open_.back()->children;
    open_.pop_back();
    std::ranges::sort(sorted, {}, KeyOf);
    const auto repeated = std::ranges::adjacent_find(sorted, {}, KeyOf);
    return repeated == sorted.end() || Fail((*repeated)->Error("this key is given twice"));
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);  // The library's own error number.
    return Fail(absl::InvalidArgumentError("invalid JSON: " + ToValidUtf8(reason.substr(0, 240))));
  }

  const absl::Status& status() const { return status_; }

 private:
  bool Add(NodeKind kind, std::string text = {}) {
    if (nodes_.size() == max_values_) {
      return Fail(absl::ResourceExhaustedError(
          absl::StrCat("the JSON has more than ", WithCommas(max_values_), " values")));
    }
    JsonNode& node = nodes_.emplace_back(JsonNode{.kind = kind, .text = std::move(text)});
    if (open_.empty()) return true;
    node.parent = open_.back();
    node.key = node.parent->is_array() ? absl::StrCat(node.parent->children.size()) : key_;
    open_.back()->children.push_back(&node);
    return true;
  }

  bool Open(NodeKind kind) {
    if (open_.size() == kMaxJsonDepth) {
      return Fail(absl::InvalidArgumentError(
          absl::StrCat("invalid JSON: nested more than ", kMaxJsonDepth, " deep")));
    }
    if (!Add(kind)) return false;
    open_.push_back(&nodes_.back());
    return true;
  }

  bool Fail(absl::Status status) {
    status_ = std::move(status);
    return false;
  }

  std::deque<JsonNode>& nodes_;
  size_t max_values_;
  std::vector<JsonNode*> open_;
  std::string key_;
  absl::Status status_;
};

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  AppendJsonEscaped(text, quoted);
  return quoted + '"';
}

}  // namespace

const JsonNode* JsonNode::Find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(by_key, name, {}, KeyOf);
  return found != by_key.end() && (*found)->key == name ? *found : nullptr;
}

std::string JsonNode::Path() const {
  if (parent == nullptr) return "#";
  std::string path = parent->Path() + '/';
  constexpr size_t kLongestKey = 120;
  const std::string shown = ToValidUtf8(std::string_view(key).substr(0, kLongestKey));
  AppendJsonEscaped(absl::StrReplaceAll(shown, {{"~", "~0"}, {"/", "~1"}}), path);
  return path;
}

absl::Status JsonNode::Error(std::string_view problem) const {
  return absl::InvalidArgumentError(absl::StrCat("at ", Path(), ": ", problem));
}

std::string JsonNode::Dump() const {
  if (kind == NodeKind::kNull) return "null";
  if (is_boolean()) return is_true() ? "true" : "false";
  if (is_number()) return text;
  if (is_string()) return Quoted(text);
  std::string out = is_array() ? "[" : "{";
  for (const JsonNode* child : children) {
    if (child != children.front()) out += ", ";
    if (is_object()) absl::StrAppend(&out, Quoted(child->key), ": ");
    out += child->Dump();
  }
  return out + (is_array() ? ']' : '}');
}

absl::StatusOr<std::unique_ptr<const JsonDocument>> JsonDocument::Parse(std::string_view text,
                                                                        size_t max_values) {
  auto document = std::make_unique<JsonDocument>();
  NodeWriter writer(document->nodes_, max_values);
  if (!Json::sax_parse(text, &writer)) return writer.status();
  return document;
}

void AppendJsonEscaped(std::string_view text, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      out += c;
    } else if (const size_t index = kEscaped.find(c); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else {
      absl::StrAppend(&out, "\\u", absl::Hex(c, absl::kZeroPad4));
    }
  }
}

}  // namespace pando::grammar
