#ifndef PANDO_ROUTER_PROGRAM_PROGRAM_H_
#define PANDO_ROUTER_PROGRAM_PROGRAM_H_

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "router/request/request.h"

// A program and what it gives, in plain structs. inference.proto describes the fields.

namespace pando::router::program {

inline constexpr int kProgramVersion = 2;  // The newest. It added Show.
inline constexpr int kMaxNodes = 4096;
inline constexpr int kMaxBranches = 1024;
inline constexpr int kMaxParts = 65'536;
inline constexpr int kMaxChoices = 256;

struct Part {
  enum class Kind { kLiteral, kArgument, kVariable };

  Kind kind = Kind::kLiteral;
  std::string text;  // The literal, or the argument's name.
  int variable = 0;  // A node's id.
};

using Text = std::vector<Part>;

struct Turn {
  std::string role;
};

struct Gen {
  std::string name;
  Sampling sampling;
};

struct Select {
  std::string name;
  std::vector<Text> choices;
  bool by_sum = false;
};

struct Fork {
  int count = 0;
};

struct Join {
  std::vector<int> nodes;
};

struct Show {
  Media media;           // Without a source if there is an argument.
  std::string argument;  // Empty if there is none.
};

struct Node {
  template <typename Step>
  const Step* As() const {
    return std::get_if<Step>(&step);
  }
  bool is_variable() const { return As<Gen>() != nullptr || As<Select>() != nullptr; }

  int id = 0;
  int after = 0;
  std::variant<Text, Turn, Gen, Select, Fork, Join, Show> step;
  std::string source;
  std::string branch;
};

struct Program {
  int version = kProgramVersion;
  std::map<std::string, std::optional<std::string>> parameters;  // With their defaults.
  std::vector<Node> nodes;
  int result = 0;
};

// A program, and what one caller gives it.
struct Invocation {
  Program program;
  std::map<std::string, std::string> arguments;
  std::map<std::string, Media> media;  // Arguments too. Only their sources count.
  std::string model;
  std::string cache_salt;
  int pin_seconds = 0;
};

struct Failure {
  absl::Status status;
  std::string source;  // Of the node at which it began.
};

struct Variable {
  const Node* node = nullptr;
  Failure failure;  // Unless its status is OK, the fields below are empty.
  std::string text;
  Usage usage;
  std::vector<TokenLogprob> logprobs;
  Finish finish = Finish::kNotYet;
  std::vector<double> scores;
};

}  // namespace pando::router::program

#endif  // PANDO_ROUTER_PROGRAM_PROGRAM_H_
