#include "grammar/schema/unevaluated.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/status_macros.h"
#include "grammar/schema/keywords.h"

namespace pando::grammar {
namespace {

using Keywords = std::vector<const JsonNode*>;

// Those of the schemas that always apply to the same value, but for `keyword` itself.
absl::StatusOr<Keywords> KeywordsBeside(const JsonNode& keyword, References& references) {
  Keywords keywords;
  std::vector<const JsonNode*> schemas = {keyword.parent};
  absl::flat_hash_set<const JsonNode*> seen;
  while (!schemas.empty()) {
    const JsonNode* schema = schemas.back();
    schemas.pop_back();
    if (!seen.insert(schema).second) continue;
    const bool only_reference = IsOnlyReference(*schema);
    for (const JsonNode* member : schema->children) {
      if (member == &keyword || (only_reference && member->key != "$ref")) continue;
      keywords.push_back(member);
      if (member->key == "allOf") {
        schemas.insert(schemas.end(), member->children.begin(), member->children.end());
      } else if (IsReference(*member)) {
        ASSIGN_OR_RETURN(schemas.emplace_back(), references.Resolve(*member));
      }
    }
  }
  return keywords;
}

bool Has(const Keywords& keywords, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(keywords, [&](const JsonNode* keyword) {
    return std::ranges::count(names, keyword->key) > 0;
  });
}

Refusal Undecided(const JsonNode& keyword) {
  return {&keyword, "cannot be enforced beside anyOf, oneOf, if, dependentSchemas or contains"};
}

absl::StatusOr<Shapes<ObjectShape>> Properties(const JsonNode& keyword, const Keywords& beside,
                                               JsonSyntax& syntax) {
  if (Has(beside, {"additionalProperties", "unevaluatedProperties"})) {
    return AllOfType<ObjectShape>();
  }
  if (Has(beside, {"anyOf", "oneOf", "if", "dependentSchemas"})) {
    return Only(ObjectShape{.refusal = Undecided(keyword)});
  }
  ObjectShape shape;
  absl::flat_hash_set<std::string_view> names;
  std::vector<Expr> patterns;
  for (const JsonNode* other : beside) {
    for (const JsonNode* member : other->children) {
      if (!syntax.builder().Spend(1)) break;
      if (other->key == "properties" && names.insert(member->key).second) {
        shape.properties.push_back({.name = member->key});
      } else if (other->key == "patternProperties") {
        ASSIGN_OR_RETURN(patterns.emplace_back(), ReadKeyPattern(*member, syntax));
      }
    }
  }
  Builder& builder = syntax.builder();
  shape.others = {{builder.Minus(syntax.AnyContent(), builder.Alt(patterns)), TermOf(keyword)}};
  return Only(std::move(shape));
}

Shapes<ArrayShape> RestOfItems(const JsonNode& keyword, const Keywords& beside) {
  size_t evaluated = 0;
  for (const JsonNode* other : beside) {
    if (other->key == "unevaluatedItems" ||
        (other->key == "items" && (!other->is_array() || other->parent->Find("additionalItems")))) {
      return AllOfType<ArrayShape>();
    }
    if (other->key == "items" || other->key == "prefixItems") {
      evaluated = std::max(evaluated, other->children.size());
    }
  }
  if (Has(beside, {"anyOf", "oneOf", "if", "contains"})) {
    return Only(ArrayShape{.refusal = Undecided(keyword)});
  }
  return Only(ArrayShape{.prefix = std::vector<Term>(evaluated), .rest = TermOf(keyword)});
}

}  // namespace

absl::StatusOr<ValueSet> ReadUnevaluated(const JsonNode& keyword, References& references,
                                         JsonSyntax& syntax) {
  ValueSet set = ValueSet::Everything();
  if (TermOf(keyword).empty()) return set;
  ASSIGN_OR_RETURN(const Keywords beside, KeywordsBeside(keyword, references));
  syntax.builder().Spend(4 * beside.size());
  if (keyword.key == "unevaluatedItems") {
    set.arrays = RestOfItems(keyword, beside);
  } else {
    ASSIGN_OR_RETURN(set.objects, Properties(keyword, beside, syntax));
  }
  return set;
}

}  // namespace pando::grammar
