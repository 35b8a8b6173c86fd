#include "base/version.h"

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "kernels/device.h"

namespace pando {
namespace {

class Version final : public Command {
 public:
  std::string Summary() const override {
    return "Show the version, the backends and the vector instructions in use";
  }

  std::vector<Flag> Flags() override { return {{"--json", &json_, "Print one JSON object"}}; }

  absl::Status Run() override {
    if (json_) {
      Print(DumpJson({{"version", kVersion},
                      {"backends", BuiltInBackends()},
                      {"vector_instructions", CpuVectorInstructions()}}) +
            "\n");
    } else {
      Print(absl::StrFormat("pando %s\nbackends: %s\nvector instructions: %s\n", kVersion,
                            absl::StrJoin(BuiltInBackends(), ", "), CpuVectorInstructions()));
    }
    return absl::OkStatus();
  }

 private:
  bool json_ = false;
};

const bool kVersionRegistered = RegisterCommand<Version>("version");

}  // namespace
}  // namespace pando
