#include "worker/service/worker.h"

#include <limits>
#include <string>
#include <vector>

#include "base/log.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/size.h"
#include "cli/tls_flags.h"
#include "kernels/dtype.h"
#include "net/address.h"

namespace pando {
namespace {

class Worker : public Command {
 public:
  std::string Summary() const override { return "Run one worker group, for routers to use"; }

  std::vector<Flag> Flags() override {
    constexpr double kMaxPort = 65535;
    constexpr double kMaxInt = std::numeric_limits<int>::max();
    ModelOptions& model = options_.model;
    GroupOptions& group = model.group;
    return tls_.AddTo({
        {"--model", &model.model,
         "A Hugging Face model id or a folder. Default: SmolLM2-135M-Instruct"},
        {"--revision", &model.revision, "The branch, tag or commit of a hub model"},
        {"--served-name", &model.served_name,
         "The name that clients use. Default: the model's own"},
        {"--chat-template", &model.chat_template,
         "A Jinja file to use in place of the model's template"},
        {"--random-weights", &group.random_weights,
         "Make up the weights. --model may then be a config.json or a preset"},
        {.name = "--tp",
         .target = &group.tp,
         .help = "Tensor-parallel ranks, a process each",
         .min = 1,
         .max = 64},
        {"--device", &group.device, "Where the model runs", {"auto", "cpu", "cuda"}},
        {.name = "--threads",
         .target = &group.threads,
         .help = "CPU threads for all ranks together. 0: every usable processor",
         .max = 4096},
        {.name = "--kv-tokens",
         .target = &group.kv_tokens,
         .help = "The size of the KV pool in tokens. 0: the device's default",
         .max = kMaxInt},
        {"--kv-dtype",
         &kv_dtype_,
         "The type of cached keys and values",
         {"auto", "f32", "f16", "bf16"}},
        {"--weights",
         &weights_,
         "The weights' type: as the checkpoint stores them, or quantised at load",
         {"stored", "int8"}},
        {"--no-avx512", &no_avx512_,
         "Compute with AVX2, to share KV and answers with processors that have no more"},
        {"--no-speculation", &options_.no_speculation,
         "Draft no tokens from the request's text or from the cache"},
        {"--no-shared-prefix-attention", &no_shared_prefix_attention_,
         "Read a shared prefix's KV once for each sequence"},
        {"--no-prefix-cache", &options_.no_prefix_cache, "Reuse nothing between requests"},
        {"--eviction", &eviction_, "What the pool gives up first", {"lru", "reuse"}},
        {"--host-cache", &host_cache_,
         "Host memory for what the pool evicts, as in 4GB or 512MiB. 0: none"},
        {"--disk-cache", &options_.disk_cache,
         "A folder in which computed prefixes outlast eviction and restarts"},
        {"--disk-cache-size", &disk_cache_size_, "The most that each group keeps in that folder"},
        {.name = "--pin-share",
         .target = &options_.pin_share,
         .help = "The part of the pool that may be pinned",
         .max = 1},
        {.name = "--tenant-pin-share",
         .target = &options_.tenant_pin_share,
         .help = "The part of the pool that one tenant may pin",
         .max = 1},
        {"--constraint-cache", &constraint_cache_, "Memory for compiled constraints"},
        {"--encoder-cache", &encoder_cache_,
         "Memory for what a vision tower made of pictures and clips. 0: none"},
        {.name = "--step-tokens",
         .target = &group.step_tokens,
         .help = "The most tokens in one step. 0: the device's default",
         .max = 65536},
        {"--token-gap-seconds", &options_.token_gap_seconds,
         "How long work on prompts may keep a stream waiting for its next token. 0: no bound"},
        {.name = "--max-queue",
         .target = &options_.max_queue,
         .help = "How many requests may wait before more are refused",
         .min = 1},
        {"--drain-seconds", &options_.drain_seconds,
         "How long running requests may go on after SIGTERM"},
        {.name = "--stall-seconds",
         .target = &options_.stall_seconds,
         .help = "How long a step may take before the worker is unhealthy",
         .min = 0.1},
        {.name = "--hang-seconds",
         .target = &options_.hang_seconds,
         .help = "How long a rank, a router or the disk may be silent before it is given up",
         .min = 0.5,
         .max = 1e6},
        {"--host", &options_.host, "The address to listen on"},
        {.name = "--grpc-port",
         .target = &options_.grpc_port,
         .help = "The port for routers",
         .max = kMaxPort},
        {.name = "--http-port",
         .target = &options_.http_port,
         .help = "The port for health and metrics",
         .max = kMaxPort},
    });
  }

  absl::Status Run() override {
    options_.model.group.kv_dtype = ParseDType(kv_dtype_);
    options_.model.group.int8_weights = weights_ == "int8";
    options_.model.group.avx512 = !no_avx512_;
    options_.model.group.shared_prefix_attention = !no_shared_prefix_attention_;
    options_.model.group.hang_limit = absl::Seconds(options_.hang_seconds);
    options_.evict_by_reuse = eviction_ == "reuse";
    ASSIGN_OR_RETURN(options_.model.group.host_cache_bytes, ParseSize("--host-cache", host_cache_));
    ASSIGN_OR_RETURN(options_.disk_cache_bytes, ParseSize("--disk-cache-size", disk_cache_size_));
    ASSIGN_OR_RETURN(options_.constraint_cache_bytes,
                     ParseSize("--constraint-cache", constraint_cache_));
    ASSIGN_OR_RETURN(options_.encoder_cache_bytes, ParseSize("--encoder-cache", encoder_cache_));
    if (options_.no_prefix_cache) {
      options_.encoder_cache_bytes = 0;
      options_.model.group.host_cache_bytes = 0;
      options_.disk_cache.clear();
    }
    ASSIGN_OR_RETURN(options_.tls, tls_.Open());
    if (options_.tls == nullptr && !IsLoopback(options_.host)) {
      Log(Severity::kWarning,
          "listening beyond loopback with no mutual TLS: whoever can connect can read every "
          "tenant's cache; give --cluster-cert, --cluster-key and --cluster-ca",
          {{"host", options_.host}});
    }
    return RunWorker(options_);
  }

 private:
  WorkerOptions options_;
  TlsFlags tls_{TlsOptions::Role::kCluster};
  std::string kv_dtype_ = "auto";
  std::string weights_ = "stored";
  bool no_avx512_ = false;
  bool no_shared_prefix_attention_ = false;
  std::string eviction_ = "reuse";
  std::string host_cache_ = "0";
  std::string disk_cache_size_ = "10GB";
  std::string constraint_cache_ = "256MB";
  std::string encoder_cache_ = "512MB";
};

const bool kWorkerRegistered = RegisterCommand<Worker>("worker");

}  // namespace
}  // namespace pando
