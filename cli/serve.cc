#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/host_limits.h"
#include "base/signals.h"
#include "base/status_macros.h"
#include "cli/child_command.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/supervisor.h"
#include "cli/terminal.h"
#include "net/address.h"
#include "net/hub.h"
#include "net/tls.h"
#include "router/relay/key_file.h"

namespace pando {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

// `count` of the GPUs that this process may use, from the `first` on.
std::string VisibleGpus(int first, int count) {
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> visible = absl::StrSplit(given != nullptr ? given : "", ',');
  std::vector<std::string> chosen;
  for (int i = first; i < first + count; ++i) {
    if (given == nullptr) {
      chosen.push_back(absl::StrCat(i));
    } else if (i < visible.size()) {
      chosen.push_back(visible[i]);
    }
  }
  return absl::StrJoin(chosen, ",");
}

class Serve final : public Command {
 public:
  std::string Summary() const override { return "Run a router and its worker groups on this host"; }

  std::vector<Flag> Flags() override {
    std::vector<Flag> flags = {
        {"--workers", &workers_, "Worker groups, each with its own copy of the model", {}, 1, 256}};
    for (const Flag& flag : worker_.flags()) {
      if (router_.Find(flag.name) == nullptr) flags.push_back(flag);
    }
    flags.insert(flags.end(), router_.flags().begin(), router_.flags().end());
    return flags;
  }

  absl::Status Run() override {
    RETURN_IF_ERROR(worker_.Adopt(router_));
    // Held until the children start, so that a port in use shows before a long download, and so
    // that no free port is chosen twice.
    std::vector<Listener> held;
    RETURN_IF_ERROR(HoldPorts(router_, held));
    ASSIGN_OR_RETURN(const std::shared_ptr<const Tls> tls, TlsToRouter());
    RETURN_IF_ERROR(FetchModel());
    ASSIGN_OR_RETURN(const std::vector<ChildOptions> groups, PlanGroups(held));
    held.clear();

    CatchStopSignals();
    Supervisor supervisor(absl::Seconds(worker_.Value<double>("--hang-seconds")));
    RETURN_IF_ERROR(supervisor.Start("the router", router_.Options()));
    for (size_t i = 0; i < groups.size(); ++i) {
      RETURN_IF_ERROR(supervisor.Start(absl::StrCat("worker group ", i), groups[i]));
    }
    ASSIGN_OR_RETURN(const Client client,
                     Client::For(RouterAddress("--grpc-port"),
                                 router::FirstKey(router_.Value<std::string>("--api-keys")), tls));
    while (!WaitForStop(absl::Milliseconds(25))) {
      RETURN_IF_ERROR(supervisor.CheckAllRunning());
      const std::optional<std::string> model = client.ReadyModel(addresses_);
      if (!model) continue;
      Announce(*model, /*tls=*/tls != nullptr);
      break;
    }
    while (!WaitForStop(absl::Milliseconds(100))) supervisor.RestartEnded();
    supervisor.Stop();
    return absl::OkStatus();
  }

 private:
  static absl::Status HoldPorts(ChildCommand& command, std::vector<Listener>& held) {
    for (const char* flag : {"--http-port", "--grpc-port"}) {
      int& port = command.Value<int>(flag);
      ASSIGN_OR_RETURN(Listener listener, Listen(command.Value<std::string>("--host"), port));
      port = listener.port;
      held.push_back(std::move(listener));
    }
    return absl::OkStatus();
  }

  // Null if the router speaks plain text.
  absl::StatusOr<std::shared_ptr<const Tls>> TlsToRouter() {
    const std::string& certificate = router_.Value<std::string>("--tls-cert");
    if (certificate.empty()) return nullptr;
    return Tls::Open({.role = TlsOptions::Role::kOwnServer, .certificate = certificate});
  }

  // Downloads once, and pins the groups to the same files for as long as they are restarted.
  absl::Status FetchModel() {
    if (worker_.Value<bool>("--random-weights")) return absl::OkStatus();
    auto& name = worker_.Value<std::string>("--model");
    auto& revision = worker_.Value<std::string>("--revision");
    ASSIGN_OR_RETURN(const LocalModel model, ResolveModel({name, revision}));
    from_hub_ = !model.commit.empty();
    if (from_hub_) name = model.name;
    revision = model.commit;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<ChildOptions>> PlanGroups(std::vector<Listener>& held) {
    const int tp = worker_.Value<int>("--tp");
    int& threads = worker_.Value<int>("--threads");
    if (threads == 0 && workers_ > 1) threads = std::max(tp, UsableCpus() / workers_);
    worker_.Value<std::string>("--host") = kLoopback;
    std::vector<ChildOptions> groups;
    for (int i = 0; i < workers_; ++i) {
      worker_.Value<int>("--http-port") = worker_.Value<int>("--grpc-port") = 0;
      RETURN_IF_ERROR(HoldPorts(worker_, held));
      ChildOptions& group = groups.emplace_back(worker_.Options());
      if (from_hub_) group.environment["HF_HUB_OFFLINE"] = "1";
      if (workers_ > 1) group.environment["CUDA_VISIBLE_DEVICES"] = VisibleGpus(i * tp, tp);
      addresses_.push_back(JoinHostPort(kLoopback, worker_.Value<int>("--grpc-port")));
      router_.Value<std::vector<std::string>>("--worker").push_back(addresses_.back());
    }
    return groups;
  }

  std::string RouterAddress(const std::string& port_flag) {
    const std::string& host = router_.Value<std::string>("--host");
    const bool any = host == "0.0.0.0" || host == "::" || host == "[::]";
    return JoinHostPort(any ? kLoopback : host, router_.Value<int>(port_flag));
  }

  void Announce(const std::string& model, bool tls) {
    const std::string grpc = RouterAddress("--grpc-port");
    Print(
        absl::StrFormat("\nPando is ready: %1$s on %2$d worker group%3$s.\n"
                        "  OpenAI API   %4$s/v1\n"
                        "  Status page  %4$s/\n"
                        "  gRPC         %5$s\n"
                        "In another terminal, run this twice to see a cache hit:\n"
                        "  %6$s generate%7$s%8$s --chat \"Why is the sky blue?\"\n\n",
                        model, workers_, workers_ == 1 ? "" : "s",
                        (tls ? "https://" : "http://") + RouterAddress("--http-port"), grpc,
                        program_invocation_name, grpc == kDefaultServer ? "" : " --server " + grpc,
                        tls ? " --tls" : ""));
  }

  int workers_ = 1;
  ChildCommand router_{"router"};
  ChildCommand worker_{"worker"};
  bool from_hub_ = false;
  std::vector<std::string> addresses_;
};

const bool kServeRegistered = RegisterCommand<Serve>("serve");

}  // namespace
}  // namespace pando
