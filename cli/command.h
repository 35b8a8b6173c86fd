#ifndef PANDO_CLI_COMMAND_H_
#define PANDO_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace pando {

// Declares a flag without the parser's headers, which are slow to compile. The target's value
// before parsing is the default.
struct Flag {
  // "--kv-tokens", which PANDO_KV_TOKENS also sets. Without dashes, a positional argument.
  std::string name;
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::vector<std::string>*> target;
  std::string help;
  std::vector<std::string> choices;  // If any, the only values that a string may take.
  double min = 0;                    // For numbers.
  double max = std::numeric_limits<double>::max();
};

// One `pando NAME`. Results go to standard output, logs and progress to standard error.
class Command {
 public:
  virtual ~Command() = default;
  virtual std::string Summary() const = 0;
  // The targets are this object's members.
  virtual std::vector<Flag> Flags() = 0;
  // An error is printed, and makes the exit status 1, or 2 if it is a UsageError.
  virtual absl::Status Run() = 0;
};

absl::Status UsageError(std::string_view message);
bool IsUsageError(const absl::Status& status);

using CommandFactory = std::function<std::unique_ptr<Command>()>;
std::map<std::string, CommandFactory>& Commands();

// In a command's file: const bool kPullRegistered = RegisterCommand<Pull>("pull");
template <typename T>
bool RegisterCommand(const char* name) noexcept {
  return Commands().emplace(name, [] { return std::make_unique<T>(); }).second;
}

}  // namespace pando

#endif  // PANDO_CLI_COMMAND_H_
