#include "text/jinja/template.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/syntax.h"
#include "text/jinja/work.h"

namespace pando::jinja {

struct Scope {
  const Scope* parent;
  Record variables;
};

namespace {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr int64_t kMaxSteps = 10'000'000;
constexpr int kBytesPerStep = 64;  // Copying or scanning this much counts as a step.
constexpr int kMaxDepth = 256;

// One rendering of a template.
class Interpreter {
 public:
  TracedString Render(const Body& body, Scope& scope) {
    TracedString out;
    Execute(body, scope, out);
    return out;
  }

  int line() const { return line_; }

 private:
  enum class Flow { kOnward, kBreak, kContinue };

  void Spend(size_t bytes) {
    steps_ += 1 + static_cast<int64_t>(bytes / kBytesPerStep);
    if (steps_ > kMaxSteps) {
      throw Error(absl::StrCat("rendering takes more than ", WithCommas(kMaxSteps), " steps"));
    }
  }

  // Pays for a pass over a string or a collection's items.
  void SpendOn(const Value& value) {
    const size_t bytes = value.is_string() ? value.text().size() : 0;
    CheckSize(bytes);
    if (value.is_string()) WorkLimit::Pay(value.string().runs().size_bytes());
    Spend(value.is_collection() ? value.collection().items().size_bytes() : bytes);
  }

  auto Descend() {
    Spend(0);
    if (++depth_ > kMaxDepth) throw Error("macros call each other too deeply");
    return absl::Cleanup([this] { --depth_; });
  }

  Flow Execute(const Body& body, Scope& scope, TracedString& out) {
    const auto level = Descend();
    for (const Statement& statement : body) {
      line_ = statement.line;
      if (const Flow flow = Execute(statement, scope, out); flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
  }

  Flow Execute(const Statement& statement, Scope& scope, TracedString& out) {
    using enum Statement::Kind;
    switch (statement.kind) {
      case kPrint: {
        const Value value = ValueOf(statement, scope);
        Spend(value.Weight());
        Print(value, out);
        break;
      }
      case kSet:
        Assign(statement.names, ValueOf(statement, scope), scope);
        break;
      case kSetAttribute: {
        Value value = ValueOf(statement, scope);
        CheckStorable(value);
        SetIn(Lookup(statement.names[0], scope).names().attributes, statement.names[1],
              std::move(value));
        break;
      }
      case kIf:
        for (size_t i = 0; i < statement.bodies.size(); ++i) {
          const bool is_else = i == statement.expressions.size();
          if (is_else || Evaluate(statement.expressions[i], scope).IsTrue()) {
            return Execute(statement.bodies[i], scope, out);
          }
        }
        break;
      case kFor:
        return Loop(statement, scope, out);
      case kMacro:
        Spend(0);
        SetIn(scope.variables, statement.names[0], Function{&statement, &scope});
        break;
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
    }
    return Flow::kOnward;
  }

  Value ValueOf(const Statement& statement, Scope& scope) {
    if (statement.bodies.empty()) return Evaluate(statement.expressions[0], scope);
    Scope inner = {&scope};
    SetIn(inner.variables, kBodyVariable, Render(statement.bodies[0], inner));
    Value value = Evaluate(statement.expressions[0], inner);
    CheckStorable(value);
    return value;
  }

  static void Assign(std::span<const std::string> names, const Value& value, Scope& scope) {
    if (names.size() == 1) return SetIn(scope.variables, names[0], value);
    const Value parts = Iterable(value);
    if (Length(parts) != std::ssize(names)) {
      throw Error(absl::StrCat("cannot unpack ", Length(parts), " values into ", names.size()));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      SetIn(scope.variables, names[i], parts.collection().items()[i]);
    }
  }

  Flow Loop(const Statement& loop, Scope& scope, TracedString& out) {
    const Value all = Iterable(Evaluate(loop.expressions[0], scope));
    SpendOn(all);
    std::vector<Value> items;
    for (const Value& item : all.collection().items()) {
      if (loop.expressions.size() > 1) {
        Scope trial = {&scope};
        Assign(loop.names, item, trial);
        if (!Evaluate(loop.expressions[1], trial).IsTrue()) continue;
      }
      items.push_back(item);
    }
    const int64_t length = std::ssize(items);
    for (int64_t i = 0; i < length; ++i) {
      Record state = {{"index0", i},
                      {"index", i + 1},
                      {"first", i == 0},
                      {"last", i == length - 1},
                      {"length", length},
                      {"revindex0", length - i - 1},
                      {"revindex", length - i},
                      {"previtem", i > 0 ? items[i - 1] : Value()},
                      {"nextitem", i + 1 < length ? items[i + 1] : Value()}};
      Spend(std::span(state).size_bytes());
      Scope inner = {&scope, {{"loop", std::make_shared<Namespace>(Namespace{std::move(state)})}}};
      Assign(loop.names, items[i], inner);
      if (ExecuteFor(items[i], loop.bodies[0], inner, out) == Flow::kBreak) break;
    }
    if (length > 0 || loop.bodies.size() == 1) return Flow::kOnward;
    Scope inner = {&scope};
    return Execute(loop.bodies[1], inner, out);
  }

  Flow ExecuteFor(const Value& item, const Body& body, Scope& scope, TracedString& out) {
    const int claim = item.is_dict() ? item.collection().origin() : TracedString::kNoOrigin;
    if (claim == TracedString::kNoOrigin) return Execute(body, scope, out);
    TracedString text;
    const Flow flow = Execute(body, scope, text);
    CheckSize(out.size() + text.size());
    WorkLimit::Pay(text.size() + text.runs().size_bytes());
    size_t begin = 0;
    for (const auto [end, origin] : text.runs()) {
      out.Append(text.text().substr(begin, end - begin),
                 origin == TracedString::kNoOrigin ? claim : origin);
      begin = end;
    }
    return flow;
  }

  static Value Lookup(std::string_view name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent) {
      if (const Value* value = FindIn(scope->variables, name)) return *value;
    }
    return IsBuiltinFunction(name) ? Function() : Value::Undefined(name);
  }

  Value Evaluate(const Expression& expression, const Scope& scope) {
    using enum Expression::Kind;
    const auto level = Descend();
    const auto operand = [&](size_t i) { return Evaluate(expression.operands[i], scope); };
    switch (expression.kind) {
      case kLiteral:
        return expression.literal;
      case kName:
        return Lookup(expression.name, scope);
      case kNot:
        return !operand(0).IsTrue();
      case kAnd:
      case kOr: {
        const Value left = operand(0);
        return left.IsTrue() == (expression.kind == kOr) ? left : operand(1);
      }
      case kConditional:
        return operand(operand(1).IsTrue() ? 0 : 2);
      case kComparison: {
        Value left = operand(0);
        for (size_t i = 0; i < expression.words.size(); ++i) {
          Value right = operand(i + 1);
          const bool searches = expression.words[i].ends_with("in");
          Spend(searches ? right.Weight() : std::min(left.Weight(), right.Weight()));
          if (!Compare(expression.words[i], left, right)) return false;
          left = std::move(right);
        }
        return true;
      }
      default: {
        std::vector<Value> values;
        values.reserve(expression.operands.size());
        for (size_t i = 0; i < expression.operands.size(); ++i) values.push_back(operand(i));
        return Apply(expression, values, scope);
      }
    }
  }

  // The expressions that use all their operands.
  Value Apply(const Expression& expression, std::span<const Value> values, const Scope& scope) {
    using enum Expression::Kind;
    Value result;
    switch (expression.kind) {
      case kIndex:
        if (values[0].is_string() && values[1].is_integral()) SpendOn(values[0]);
        result = Index(values[0], values[1]);
        return result.is_defined() ? result : Value::Undefined(expression.name);
      case kList:
      case kTuple:
        return Collection(expression.kind == kList ? Value::Kind::kList : Value::Kind::kTuple,
                          values);
      case kDict: {
        Collection dict(Value::Kind::kDict);
        for (size_t i = 0; i < values.size(); i += 2) dict.Set(values[i], values[i + 1]);
        return dict;
      }
      case kSlice:
        if (values[0].is_string()) SpendOn(values[0]);
        result = Slice(values[0], values[1], values[2], values[3]);
        break;
      case kArithmetic:
        result = Calculate(expression.name, values[0], values[1]);
        break;
      default:
        result = Call(expression, values, scope);
    }
    SpendOn(result);
    return result;
  }

  Value Call(const Expression& call, std::span<const Value> values, const Scope& scope) {
    using enum Expression::Kind;
    const size_t named = values.size() - call.words.size();
    Arguments arguments;
    for (size_t i = call.kind == kCall ? 0 : 1; i < values.size(); ++i) {
      if (i < named) {
        arguments.positional.push_back(values[i]);
      } else {
        WorkLimit::Pay(call.words[i - named].size());
        arguments.named.emplace_back(call.words[i - named], values[i]);
      }
    }
    if (call.kind == kCall) {
      const Function function = Lookup(call.name, scope).function();
      return function.macro ? Expand(function, arguments) : CallFunction(call.name, arguments);
    }
    if (call.kind == kTest) {
      if (values.size() > 1) Spend(values[1].Weight());
      return ApplyTest(call.name, values[0], arguments);
    }
    // Templates ask for `messages | length` once for each message.
    if (call.name != "length" || values[0].is_string()) Spend(values[0].Weight());
    return call.kind == kMethod ? CallMethod(call.name, values[0], arguments)
                                : ApplyFilter(call.name, values[0], arguments);
  }

  Value Expand(Function function, const Arguments& arguments) {
    const Statement& macro = *function.macro;
    const std::vector<std::string_view> parameters(macro.names.begin() + 1, macro.names.end());
    std::vector<Value> values(parameters.size());
    arguments.BindTo(parameters, values);
    Scope inner = {function.scope};
    for (size_t i = 0; i < parameters.size(); ++i) {
      const bool given = i < arguments.positional.size() || FindIn(arguments.named, parameters[i]);
      SetIn(inner.variables, parameters[i],
            given ? values[i] : Evaluate(macro.expressions[i], inner));
    }
    const int caller = line_;
    TracedString text = Render(macro.bodies[0], inner);
    line_ = caller;
    return text;
  }

  int64_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    return absl::InvalidArgumentError("the template is larger than 1 MiB");
  }
  try {
    return Template(std::make_shared<const Body>(ParseBody(source)));
  } catch (const Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

absl::StatusOr<TracedString> Template::Render(const Record& variables) const {
  const WorkLimit limit;
  Interpreter interpreter;
  Scope globals = {nullptr, variables};
  try {
    return interpreter.Render(*body_, globals);
  } catch (const Raised& error) {
    return absl::InvalidArgumentError(absl::StrCat("chat template: ", error.what()));
  } catch (const Error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("chat template, line ", interpreter.line(), ": ", error.what()));
  }
}

}  // namespace pando::jinja
