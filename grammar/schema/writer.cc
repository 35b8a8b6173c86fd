#include "grammar/schema/writer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "grammar/schema/arrays.h"
#include "grammar/schema/numbers.h"
#include "grammar/schema/objects.h"

namespace pando::grammar {
namespace {

constexpr int kMaxValueDepth = 24;

absl::StatusOr<Expr> WriteShape(const NumberShape& shape, ValueWriter& writer) {
  return WriteNumber(shape, writer.syntax().builder());
}
absl::StatusOr<Expr> WriteShape(const StringShape& shape, ValueWriter& writer) {
  return writer.syntax().String(shape);
}
absl::StatusOr<Expr> WriteShape(const ArrayShape& shape, ValueWriter& writer) {
  return WriteArray(shape, writer);
}
absl::StatusOr<Expr> WriteShape(const ObjectShape& shape, ValueWriter& writer) {
  return WriteObject(shape, writer);
}

}  // namespace

absl::StatusOr<Expr> ValueWriter::WriteRoot(const JsonNode& schema) {
  ASSIGN_OR_RETURN(const Expr root, Write(TermOf(schema)));
  while (!postponed_.empty()) {
    const std::function<absl::Status()> write = std::move(postponed_.back());
    postponed_.pop_back();
    RETURN_IF_ERROR(write());
  }
  RETURN_IF_ERROR(syntax_.builder().status());
  if (root != kNothing) return root;
  const bool has_cause = first_impossible_ != nullptr && first_impossible_ != &schema;
  return schema.Error(
      absl::StrCat("no value satisfies this schema",
                   has_cause ? ", or the one at " + first_impossible_->Path() : ""));
}

absl::StatusOr<Expr> ValueWriter::Write(const Term& term) {
  Builder& builder = syntax_.builder();
  ASSIGN_OR_RETURN(const ValueSet* set, normalizer_.Expand(term));
  std::vector<Expr> options;
  if (set->literals & ValueSet::kNull) options.push_back(builder.Literal("null"));
  if (set->literals & ValueSet::kFalse) options.push_back(builder.Literal("false"));
  if (set->literals & ValueSet::kTrue) options.push_back(builder.Literal("true"));
  RETURN_IF_ERROR(Append(set->numbers, options));
  RETURN_IF_ERROR(Append(set->strings, options));
  RETURN_IF_ERROR(Append(set->arrays, options));
  RETURN_IF_ERROR(Append(set->objects, options));
  const Expr value = builder.Alt(options);
  const JsonNode* place = term.empty() ? nullptr : term[0].node;
  if (!builder.Spend(2 + options.size())) {
    return place ? WithContext(builder.status(), "at " + place->Path()) : builder.status();
  }
  if (value == kNothing && first_impossible_ == nullptr) first_impossible_ = place;
  return value;
}

absl::StatusOr<Expr> ValueWriter::Contents(const Term& term) {
  ASSIGN_OR_RETURN(const ValueSet* set, normalizer_.Expand(term));
  std::vector<Expr> options;
  for (const auto& shape : set->strings) {
    if (shape->refusal) return shape->refusal.status();
    options.push_back(syntax_.Content(*shape));
  }
  return syntax_.builder().Alt(options);
}

template <typename Shape>
absl::Status ValueWriter::Append(const Shapes<Shape>& shapes, std::vector<Expr>& options) {
  for (const auto& shape : shapes) {
    if (shape->refusal) return shape->refusal.status();
    if (!syntax_.builder().ok()) break;
    ASSIGN_OR_RETURN(options.emplace_back(), WriteOnce(*shape));
  }
  return absl::OkStatus();
}

template <typename Shape>
absl::StatusOr<Expr> ValueWriter::WriteOnce(const Shape& shape) {
  Builder& builder = syntax_.builder();
  if (const auto [entry, is_new] = written_.try_emplace(&shape); !is_new) {
    if (!entry->second.is_known) entry->second = {true, builder.NewRule()};
    return entry->second.expr;
  }
  const auto write = [this, &shape]() -> absl::Status {
    ++depth_;
    ASSIGN_OR_RETURN(const Expr body, WriteShape(shape, *this));
    --depth_;
    Written& written = written_[&shape];
    if (written.is_known) syntax_.builder().Define(written.expr, body);
    if (!written.is_known || body == kNothing) written = {true, body};
    return absl::OkStatus();
  };
  if (depth_ < kMaxValueDepth) {
    RETURN_IF_ERROR(write());
  } else {
    written_[&shape] = {true, builder.NewRule()};
    postponed_.emplace_back(write);
  }
  return written_[&shape].expr;
}

}  // namespace pando::grammar
