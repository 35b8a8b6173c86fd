#include <string>
#include <vector>

#include "base/json.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "net/hub.h"

namespace pando {
namespace {

class Pull final : public Command {
 public:
  std::string Summary() const override { return "Download a model, and print its folder"; }

  std::vector<Flag> Flags() override {
    return {{"--model", &request_.model, "A hub id. Default: " + std::string(kDefaultModel)},
            {"--revision", &request_.revision, "A branch, tag or commit. Default: main"},
            {"--json", &json_, "Print one JSON object"}};
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const LocalModel model, ResolveModel(request_));
    const Json report = {{"model", model.name}, {"commit", model.commit}, {"folder", model.folder}};
    Print((json_ ? DumpJson(report) : model.folder) + "\n");
    return absl::OkStatus();
  }

 private:
  ModelRequest request_ = {.wait_for_hub = true};
  bool json_ = false;
};

const bool kPullRegistered = RegisterCommand<Pull>("pull");

}  // namespace
}  // namespace pando
