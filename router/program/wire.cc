#include "router/program/wire.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "router/fleet/wire.h"
#include "router/program/graph.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router::program {
namespace {

// Each gen holds a copy of the defaults.
constexpr int kMaxCopiedBytes = 16 << 20;

absl::Status RefuseUnknownFields(const google::protobuf::Message& wire) {
  const google::protobuf::Reflection& reflection = *wire.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(wire); !unknown.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(wire.GetTypeName(), " has field number ",
                                                   unknown.field(0).number(),
                                                   ", which this version of Pando does not know"));
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(wire, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetMessage(wire, field)));
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(wire, field); ++i) {
      RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetRepeatedMessage(wire, field, i)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Text> ReadText(const v1::Text& wire) {
  Text text;
  for (const v1::Text::Part& part : wire.parts()) {
    if (part.has_literal()) {
      text.push_back({Part::Kind::kLiteral, part.literal()});
    } else if (part.has_argument()) {
      text.push_back({Part::Kind::kArgument, part.argument()});
    } else if (part.has_variable()) {
      text.push_back({.kind = Part::Kind::kVariable, .variable = part.variable()});
    } else {
      return absl::InvalidArgumentError("a part must be a literal, an argument or a variable");
    }
  }
  return text;
}

absl::StatusOr<Select> ReadSelect(const v1::Node::Select& wire) {
  if (!v1::Node::Select::Method_IsValid(wire.method())) return FieldError("method", "is unknown");
  Select select{.name = wire.name(), .by_sum = wire.method() == v1::Node::Select::METHOD_SUM};
  for (const v1::Text& choice : wire.choices()) {
    ASSIGN_OR_RETURN(select.choices.emplace_back(), ReadText(choice));
  }
  return select;
}

absl::StatusOr<Show> ReadShow(const v1::Node::Show& wire) {
  if (wire.media().offset() != 0) return FieldError("offset", "is only for a message");
  Show show{.argument = wire.argument()};
  if (show.argument.empty()) {
    ASSIGN_OR_RETURN(show.media, FromWire(wire.media()));
    return show;
  }
  if (wire.media().source_case() != v1::Media::SOURCE_NOT_SET) {
    return FieldError("show", "has both an argument and a source");
  }
  v1::Media with_source = wire.media();  // So that its kind and frames can be read.
  with_source.set_data("?");
  ASSIGN_OR_RETURN(show.media, FromWire(with_source));
  show.media.bytes = nullptr;
  return show;
}

absl::StatusOr<Media> ReadMediaArgument(const v1::Media& wire) {
  if (wire.kind() != v1::Media::KIND_UNSPECIFIED || wire.has_frames() || wire.offset() != 0) {
    return absl::InvalidArgumentError("set only its data or url; its show has the rest");
  }
  return FromWire(wire);
}

// Pictures and clips have a limit of their own.
absl::Status CheckTextBytes(const v1::RunProgramRequest& wire) {
  size_t bytes = wire.ByteSizeLong();
  for (const auto& [name, media] : wire.media()) bytes -= media.ByteSizeLong();
  for (const v1::Node& node : wire.program().nodes()) bytes -= node.show().media().ByteSizeLong();
  return CheckLimit(static_cast<int64_t>(bytes), "bytes besides its media", kMaxRequestBytes);
}

absl::Status ReadStep(const v1::Node& wire, const v1::Sampling& defaults, Node& node) {
  if (wire.has_append()) {
    ASSIGN_OR_RETURN(node.step, ReadText(wire.append()));
  } else if (wire.has_turn()) {
    node.step = Turn{wire.turn().role()};
  } else if (wire.has_gen()) {
    v1::Sampling sampling = defaults;
    sampling.MergeFrom(wire.gen().sampling());
    node.step = Gen{wire.gen().name(), FromWire(sampling)};
  } else if (wire.has_select()) {
    ASSIGN_OR_RETURN(node.step, ReadSelect(wire.select()));
  } else if (wire.has_show()) {
    ASSIGN_OR_RETURN(node.step, ReadShow(wire.show()));
  } else if (wire.has_fork()) {
    node.step = Fork{wire.fork().count()};
  } else if (wire.has_join()) {
    node.step = Join{{wire.join().nodes().begin(), wire.join().nodes().end()}};
  } else {
    return absl::InvalidArgumentError("has no step");
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> ReadProgram(const v1::Program& wire, const v1::Sampling& defaults) {
  RETURN_IF_ERROR(CheckLimit(wire.nodes_size(), "nodes", kMaxNodes));
  const int64_t gens = std::ranges::count_if(wire.nodes(), &v1::Node::has_gen);
  RETURN_IF_ERROR(CheckLimit(gens * static_cast<int64_t>(defaults.ByteSizeLong()),
                             "bytes of defaults over all its gens", kMaxCopiedBytes));
  Program program{.version = wire.version(), .result = wire.result()};
  for (const v1::Program::Argument& argument : wire.arguments()) {
    const auto [parameter, is_new] = program.parameters.try_emplace(argument.name());
    if (!is_new) {
      return FieldError("arguments", absl::StrCat("has \"", Excerpt(argument.name()), "\" twice"));
    }
    if (argument.has_default_value()) parameter->second = argument.default_value();
  }
  for (const v1::Node& given : wire.nodes()) {
    Node node{.id = given.id(),
              .after = given.after(),
              .source = given.source(),
              .branch = given.branch()};
    if (const absl::Status step = ReadStep(given, defaults, node); !step.ok()) {
      return NodeError(node.id, node.source, step.message());
    }
    program.nodes.push_back(std::move(node));
  }
  return program;
}

}  // namespace

absl::StatusOr<Invocation> ReadInvocation(const v1::RunProgramRequest& wire) {
  if (!wire.has_program()) return FieldError("program", "is required");
  RETURN_IF_ERROR(CheckVersion(wire.program().version()));  // It explains any unknown field.
  RETURN_IF_ERROR(CheckTextBytes(wire));
  RETURN_IF_ERROR(RefuseUnknownFields(wire));
  if (!v1::PinTime_IsValid(wire.pin())) return FieldError("pin", "is unknown");
  Invocation invocation{.arguments = {wire.arguments().begin(), wire.arguments().end()},
                        .model = wire.model(),
                        .cache_salt = wire.cache_salt()};
  if (wire.pin() == v1::PIN_TIME_5_MINUTES) invocation.pin_seconds = 300;
  if (wire.pin() == v1::PIN_TIME_1_HOUR) invocation.pin_seconds = 3600;
  ASSIGN_OR_RETURN(invocation.program, ReadProgram(wire.program(), wire.defaults()));
  for (const auto& [name, given] : wire.media()) {
    absl::StatusOr<Media> media = ReadMediaArgument(given);
    if (!media.ok())
      return WithContext(media.status(), absl::StrCat("argument \"", Excerpt(name), "\""));
    invocation.media[name] = *std::move(media);
  }
  return invocation;
}

void WriteVariable(const Variable& variable, v1::Variable& wire) {
  const Node& node = *variable.node;
  wire.set_node(node.id);
  wire.set_name(node.As<Gen>() != nullptr ? node.As<Gen>()->name : node.As<Select>()->name);
  wire.set_branch(node.branch);
  if (const Failure& failure = variable.failure; !failure.status.ok()) {
    wire.mutable_failure()->set_code(failure.status.raw_code());
    wire.mutable_failure()->set_message(ToValidUtf8(failure.status.message()));
    wire.mutable_failure()->set_source(failure.source);
    return;
  }
  wire.set_text(variable.text);
  ToWire(variable.usage, *wire.mutable_usage());
  for (const TokenLogprob& entry : variable.logprobs) ToWire(entry, *wire.add_logprobs());
  if (variable.finish == Finish::kStop) wire.set_finish_reason(v1::FINISH_REASON_STOP);
  if (variable.finish == Finish::kLength) wire.set_finish_reason(v1::FINISH_REASON_LENGTH);
  wire.mutable_scores()->Assign(variable.scores.begin(), variable.scores.end());
}

}  // namespace pando::router::program
