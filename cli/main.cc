#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/pulse.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/supervisor.h"
#include "cli/terminal.h"
#include "worker/executor/group.h"

namespace pando {
namespace {

bool IsPositional(const Flag& flag) { return !flag.name.starts_with("--"); }

// CLI11 would read the prompt "[a, b]" as a list. A last NUL, which no argument can hold, stops it.
std::vector<std::string> ShieldedInReverse(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (argument.ends_with(']') || argument == "++") argument += '\0';
  }
  return arguments;
}

std::vector<std::string> Unshielded(std::vector<std::string> values) {
  for (std::string& value : values) std::erase(value, '\0');
  return values;
}

// The usual soft limit of 1,024 is too few for a server's connections.
void AllowAllOpenFiles() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The parser only collects text. SetFlag converts it, as it does a variable's.
CLI::Option* Declare(const Flag& flag, CLI::App& parser) {
  if (std::holds_alternative<bool*>(flag.target)) {
    return parser.add_flag(flag.name)->description(flag.help);
  }
  CLI::Option* option = parser.add_option(flag.name)->description(flag.help);
  option->type_name(DescribeType(flag))->default_str(DescribeDefault(flag));
  if (!IsPositional(flag)) return option->take_all();
  const bool repeatable = std::holds_alternative<std::vector<std::string>*>(flag.target);
  return repeatable ? option->expected(1, -1)->allow_extra_args() : option;
}

class Subcommand {
 public:
  Subcommand(const std::string& name, std::unique_ptr<Command> command, CLI::App& app)
      : command_(std::move(command)),
        flags_(command_->Flags()),
        parser_(app.add_subcommand(name, command_->Summary())->group("COMMANDS")) {
    flags_.push_back({"--log-format", &log_format_, "How log lines are written", {"text", "json"}});
    for (const Flag& flag : flags_) options_.push_back(Declare(flag, *parser_));
    parser_->footer("A variable can stand for any flag: PANDO_LOG_FORMAT for --log-format.");
  }

  bool chosen() const { return parser_->parsed(); }
  bool logs_json() const { return log_format_ == "json"; }

  absl::Status Run() {
    // From the last, so that a bad flag is already reported in the format that was asked for.
    for (size_t i = flags_.size(); i-- > 0;) {
      if (options_[i]->count() > 0) {
        RETURN_IF_ERROR(SetFlag(flags_[i], Unshielded(options_[i]->results()), flags_[i].name));
      } else if (!IsPositional(flags_[i])) {
        RETURN_IF_ERROR(SetFlagFromVariable(flags_[i]));
      }
    }
    SetLogFormat(logs_json() ? LogFormat::kJson : LogFormat::kText);
    // For the processes that this one starts.
    setenv("PANDO_LOG_FORMAT", log_format_.c_str(), /*replace=*/1);
    RETURN_IF_ERROR(command_->Run());
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return absl::DataLossError("cannot write to standard output");
    }
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<Command> command_;
  std::string log_format_ = "text";
  std::vector<Flag> flags_;
  CLI::App* const parser_;
  std::vector<CLI::Option*> options_;
};

int Report(const absl::Status& status, bool as_json = false) {
  if (status.ok()) return 0;
  if (std::getenv(kSupervisedVariable) != nullptr) {
    Print(status.message());
  } else if (as_json) {
    SetLogFormat(LogFormat::kJson);
    Log(Severity::kError, status.message());
  } else {
    PrintError(status);
  }
  return IsUsageError(status) ? 2 : 1;
}

int Main(int argc, char** argv) {
  CLI::App app("Serves language models from worker groups that reuse prompt prefixes.", "pando");
  app.set_version_flag("--version", absl::StrCat("pando ", kVersion));
  app.footer("Start with `pando serve`. `pando COMMAND --help` lists a command's flags.");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::list<Subcommand> subcommands;
  std::vector<std::string> names;
  for (const auto& [name, factory] : Commands()) {
    subcommands.emplace_back(name, factory(), app);
    names.push_back(name);
  }

  const std::string first = argc > 1 ? argv[1] : "-";
  const bool known = Commands().contains(first);
  if (!known && !first.starts_with('-')) {
    return Report(UsageError(absl::StrCat("there is no command '", first, "'; the commands are ",
                                          absl::StrJoin(names, ", "))));
  }
  try {
    app.parse(ShieldedInReverse(argc, argv));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Report(UsageError(
        absl::StrCat(error.what(), "; see `pando ", known ? first + " " : "", "--help`")));
  }
  for (Subcommand& subcommand : subcommands) {
    if (!subcommand.chosen()) continue;
    const absl::Status status = subcommand.Run();
    return Report(status, subcommand.logs_json());
  }
  std::fputs(app.help().c_str(), stderr);
  return 2;
}

}  // namespace
}  // namespace pando

int main(int argc, char** argv) {
  try {
    if (const std::optional<int> status = pando::RunIfRank(argc, argv)) return *status;
    pando::AllowAllOpenFiles();
    std::optional<pando::Pulse> pulse;
    if (std::getenv(pando::kSupervisedVariable) != nullptr) {
      pulse.emplace(pando::FileDescriptor(STDIN_FILENO));
    }
    return pando::Main(argc, argv);
  } catch (const std::exception& exception) {
    return pando::Report(absl::InternalError(exception.what()));
  }
}
