#include "grammar/schema/normalizer.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "grammar/schema/keywords.h"
#include "grammar/schema/unevaluated.h"

namespace pando::grammar {
namespace {

// Of references and combinations that apply to one value. It bounds the stack.
constexpr int kMaxCombinationDepth = 128;

constexpr std::string_view kNoOpposite =
    "cannot be enforced, since no grammar holds the values that fail this schema";
constexpr std::string_view kNoOppositeWithin =
    "a not, if, oneOf or maxContains needs the values that fail this schema, which no grammar "
    "holds";
constexpr std::string_view kOverlap =
    "cannot be enforced, since its branches do not exclude each other; use anyOf, or give each "
    "branch a required property with a const of its own";

ValueSet WithObjects(ValueSet set, std::vector<ObjectShape::Property> properties) {
  set.objects = Only(ObjectShape{.properties = std::move(properties)});
  return set;
}

// Of the parts of a schema that are read at once, which lie at most `depth` levels down.
int64_t ReadingCost(const JsonNode& node, int depth) {
  int64_t cost = 1 + (node.key.size() + node.text.size()) / 64;
  if (depth == 0 || node.key == "$defs" || node.key == "definitions") return cost;
  for (const JsonNode* child : node.children) {
    cost += ReadingCost(*child, node.key == "properties" ? 0 : depth - 1);
  }
  return cost;
}

// Whether each branch lists strings or integers, and no two list the same. Such a oneOf may have
// thousands of branches, too many to compare in pairs.
bool ListsDistinctConstants(const JsonNode& one_of) {
  absl::flat_hash_set<std::pair<bool, std::string_view>> seen;
  const auto is_new = [&](const JsonNode* constant) {
    const bool integer =
        constant->is_number() && constant->text.find_first_of(".eE") == std::string::npos;
    return (integer || constant->is_string()) && seen.emplace(integer, constant->text).second;
  };
  return std::ranges::all_of(one_of.children, [&](const JsonNode* branch) {
    if (IsOnlyReference(*branch)) return false;
    if (const JsonNode* constant = branch->Find("const")) return is_new(constant);
    const JsonNode* list = branch->Find("enum");
    return list != nullptr && std::ranges::all_of(list->children, is_new);
  });
}

}  // namespace

Normalizer::Normalizer(const JsonNode& root, JsonSyntax& syntax)
    : syntax_(syntax),
      references_(root, syntax.builder()),
      // An error here comes again if the values are ever needed.
      algebra_(syntax, [this](const Term& term) { return Expand(term).value_or(nullptr); }) {}

absl::StatusOr<const ValueSet*> Normalizer::Expand(const Term& term) {
  const auto [entry, is_new] = sets_.try_emplace(term);
  std::optional<ValueSet>& slot = entry->second;
  if (slot) return &*slot;
  if (term.empty()) return &slot.emplace(ValueSet::Everything());
  if (IsNever(term)) return &slot.emplace();
  const JsonNode& place = *term[0].node;
  if (!is_new) return place.Error("refers to itself without going into a property or an item");

  absl::StatusOr<ValueSet> set;
  if (++depth_ > kMaxCombinationDepth) {
    set = place.Error(
        absl::StrCat("references and combinations nest over ", kMaxCombinationDepth, " deep"));
  } else if (syntax_.builder().Spend(10)) {
    set = Compute(term);
  }
  --depth_;
  if (!syntax_.builder().ok() && !absl::IsResourceExhausted(set.status())) {
    set = WithContext(syntax_.builder().status(), "at " + place.Path());
  }
  if (set.ok()) return &slot.emplace(*std::move(set));
  sets_.erase(term);
  syntax_.builder().Spend(20 + set.status().message().size() / 4);
  return set.status();
}

absl::StatusOr<ValueSet> Normalizer::Compute(const Term& term) {
  if (term.size() == 1 && !term[0].negated) {
    return term[0].is_constant ? ReadConstants({&term[0].node, 1}, syntax_)
                               : ReadSchema(*term[0].node);
  }
  ValueSet set = ValueSet::Everything();
  for (const bool negated : {false, true}) {
    for (const Condition& condition : term) {
      if (condition.negated != negated) continue;
      ASSIGN_OR_RETURN(const ValueSet* part, Expand({negated ? condition.Negated() : condition}));
      set = negated ? algebra_.Subtract(set, *part, {condition.node, kNoOppositeWithin})
                    : algebra_.Intersect(set, *part);
    }
  }
  return set;
}

absl::StatusOr<ValueSet> Normalizer::ReadSchema(const JsonNode& schema) {
  if (!schema.is_object()) return schema.Error("a schema must be an object, true or false");
  // A schema that fails while a proof looks into it may be read many times.
  if (!syntax_.builder().Spend(ReadingCost(schema, 4))) return syntax_.builder().status();
  if (const JsonNode* draft = schema.Find("$schema"); draft && DraftOf(schema) == Draft::k3) {
    return draft->Error("draft 3 is not supported; use one from 4 to 2020-12");
  }
  if (IsOnlyReference(schema)) {
    ASSIGN_OR_RETURN(const ValueSet* target, Follow(*schema.Find("$ref")));
    syntax_.builder().Spend(ShapeCount(*target));
    return *target;
  }
  ASSIGN_OR_RETURN(ValueSet typed, ReadTypedKeywords(schema, syntax_));

  // Keywords are taken in the order of the text, since that orders the properties.
  const JsonNode* properties = schema.Find("properties");
  ValueSet set = properties == nullptr ? std::exchange(typed, {}) : ValueSet::Everything();
  std::optional<ValueSet> before_one_of;
  for (const JsonNode* keyword : schema.children) {
    if (keyword == properties) {
      set = algebra_.Intersect(set, typed);
    } else if (keyword->key == "oneOf" && !ListsDistinctConstants(*keyword)) {
      before_one_of = std::exchange(set, ValueSet::Everything());
    } else {
      RETURN_IF_ERROR(ApplyPositive(*keyword, set));
    }
  }
  // What subtracts comes last, when there is least to subtract from.
  if (before_one_of) {
    ASSIGN_OR_RETURN(set, OneOf(*before_one_of, *schema.Find("oneOf"), set));
  }
  for (const JsonNode* keyword : schema.children) RETURN_IF_ERROR(ApplyConditional(*keyword, set));
  return set;
}

absl::StatusOr<const ValueSet*> Normalizer::Follow(const JsonNode& reference) {
  ASSIGN_OR_RETURN(const JsonNode* target, references_.Resolve(reference));
  return Expand(TermOf(*target));
}

absl::StatusOr<std::vector<const ValueSet*>> Normalizer::ExpandEach(const JsonNode& list) {
  if (!list.is_array() || list.children.empty()) {
    return list.Error("must be a list of one or more schemas");
  }
  std::vector<const ValueSet*> sets;
  for (const JsonNode* schema : list.children) {
    ASSIGN_OR_RETURN(sets.emplace_back(), Expand(TermOf(*schema)));
    if (!syntax_.builder().Spend(ShapeCount(*sets.back()))) return syntax_.builder().status();
  }
  return sets;
}

absl::Status Normalizer::ApplyPositive(const JsonNode& keyword, ValueSet& set) {
  const std::string_view name = keyword.key;
  if (IsReference(keyword)) {
    ASSIGN_OR_RETURN(const ValueSet* target, Follow(keyword));
    set = algebra_.Intersect(set, *target);
  } else if (name == "const" || name == "enum") {
    if (name == "enum" && !keyword.is_array()) return keyword.Error("must be a list");
    const std::vector<const JsonNode*> one = {&keyword};
    ASSIGN_OR_RETURN(const ValueSet values,
                     ReadConstants(name == "enum" ? keyword.children : one, syntax_));
    set = algebra_.Intersect(values, set);
  } else if (name == "allOf") {
    ASSIGN_OR_RETURN(const auto parts, ExpandEach(keyword));
    for (const ValueSet* part : parts) set = algebra_.Intersect(set, *part);
  } else if (name == "anyOf" || name == "oneOf") {  // Here, only one whose branches are distinct.
    ASSIGN_OR_RETURN(const auto branches, ExpandEach(keyword));
    ValueSet any;
    for (const ValueSet* branch : branches) AddTo(any, *branch);
    set = algebra_.Intersect(set, any);
  }
  return absl::OkStatus();
}

absl::Status Normalizer::ApplyConditional(const JsonNode& keyword, ValueSet& set) {
  const std::string_view name = keyword.key;
  if (name == "if") return ApplyIf(keyword, set);
  if (name == "not") {
    ASSIGN_OR_RETURN(const ValueSet* excluded, Expand(TermOf(keyword)));
    set = algebra_.Subtract(set, *excluded, {&keyword, kNoOpposite});
  } else if (name == "dependencies" || name == "dependentRequired" || name == "dependentSchemas") {
    if (!keyword.is_object()) return keyword.Error("must be an object");
    for (const JsonNode* member : keyword.children) RETURN_IF_ERROR(ApplyDependency(*member, set));
  } else if (name == "unevaluatedProperties" || name == "unevaluatedItems") {
    ASSIGN_OR_RETURN(const ValueSet rest, ReadUnevaluated(keyword, references_, syntax_));
    set = algebra_.Intersect(set, rest);
  }
  return absl::OkStatus();
}

absl::Status Normalizer::ApplyDependency(const JsonNode& dependency, ValueSet& set) {
  ValueSet demanded;
  if (dependency.is_array()) {
    ASSIGN_OR_RETURN(auto required, ReadRequired(dependency));
    demanded = WithObjects({}, std::move(required));
  } else {
    ASSIGN_OR_RETURN(const ValueSet* values, Expand(TermOf(dependency)));
    demanded = *values;
  }
  const ValueSet present = WithObjects({}, {{.name = dependency.key, .required = true}});
  ValueSet allowed = WithObjects(ValueSet::Everything(), {{dependency.key, Never()}});
  AddTo(allowed, algebra_.Intersect(present, demanded));
  set = algebra_.Intersect(set, allowed);
  return absl::OkStatus();
}

absl::Status Normalizer::ApplyIf(const JsonNode& keyword, ValueSet& set) {
  const JsonNode* then = keyword.parent->Find("then");
  const JsonNode* otherwise = keyword.parent->Find("else");
  if (then == nullptr && otherwise == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ValueSet* test, Expand(TermOf(keyword)));
  ASSIGN_OR_RETURN(const ValueSet* if_passed, Expand(then ? TermOf(*then) : Term()));
  ASSIGN_OR_RETURN(const ValueSet* if_failed, Expand(otherwise ? TermOf(*otherwise) : Term()));
  const ValueSet passed = algebra_.Intersect(algebra_.Intersect(set, *test), *if_passed);
  set = algebra_.Subtract(algebra_.Intersect(set, *if_failed), *test, {&keyword, kNoOpposite});
  AddTo(set, passed);
  return absl::OkStatus();
}

absl::StatusOr<ValueSet> Normalizer::OneOf(const ValueSet& before, const JsonNode& keyword,
                                           const ValueSet& after) {
  ASSIGN_OR_RETURN(const auto branches, ExpandEach(keyword));
  ValueSet result;
  for (size_t i = 0; i < branches.size() && syntax_.builder().Spend(branches.size()); ++i) {
    ValueSet others;
    for (size_t j = 0; j < branches.size(); ++j) {
      if (j != i) AddTo(others, *branches[j]);
    }
    syntax_.builder().Spend(ShapeCount(others) / 4);
    const ValueSet branch = algebra_.Intersect(algebra_.Intersect(before, *branches[i]), after);
    AddTo(result, algebra_.Subtract(branch, others, {&keyword, kOverlap}));
  }
  return result;
}

}  // namespace pando::grammar
