#ifndef PANDO_WORKER_SERVICE_GENERATION_H_
#define PANDO_WORKER_SERVICE_GENERATION_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "kernels/step.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"
#include "worker/scheduler/request.h"

namespace pando {

// How a request's tokens become text, and what ends it.
struct TextSpec {
  const Tokenizer* tokenizer = nullptr;
  std::vector<int32_t> end_tokens;
  std::vector<std::string> stop_strings;
  bool starts_text = false;
  std::vector<int32_t> shown_tokens;     // Special ones that are written into the text.
  std::vector<int64_t> delivered_bytes;  // Of the text of each of RequestSpec::earlier_outputs.
};

// What is new for one choice. An end token is among the tokens, but adds no text.
struct ChoiceOutput {
  enum class End : uint8_t { kNotYet, kStop, kLength };

  int index = 0;
  std::string text;
  int64_t text_offset = 0;  // Where `text` starts in the choice's whole text.
  std::vector<int32_t> tokens;
  std::vector<SampleResult> samples;  // One for each token, if log-probabilities were asked for.
  End end = End::kNotYet;
  std::optional<std::string> stop_string;
};

struct TokenCounts {
  int prompt = 0;
  CacheOutcome cache;
  int completion = 0;  // Earlier output too.
};

// What is new for a request.
struct Output {
  bool has_tokens() const { return first_prompt_token || !prompt.empty() || !choices.empty(); }

  std::optional<int32_t> first_prompt_token;  // If its score was asked for, though it has none.
  std::vector<SampleResult> prompt;
  std::vector<ChoiceOutput> choices;
  TokenCounts counts;  // Totals so far.
  std::optional<absl::Status> end;
};

// Where waits are reported, in seconds.
struct LatencyObservers {
  std::function<void(double)> queue = [](double) {};
  std::function<void(double)> inter_token = [](double) {};
};

// Turns what the scheduler says of one request into text, ends its choices at end tokens and stop
// strings, and holds the output until it is taken. Not thread-safe.
class Generation : public RequestListener {
 public:
  // What the generations of one engine share.
  struct Context {
    absl::Time now;
    LatencyObservers observers;
  };

  // Replays the earlier outputs of `spec`, and marks those that have stopped.
  Generation(RequestSpec& spec, TextSpec text, const Context& context, absl::Time arrival);

  Output Take();
  int untaken_tokens() const { return untaken_tokens_; }

  void OnStart(const CacheOutcome& cache) override;
  void OnPromptToken(const SampleResult& sample) override;
  bool OnToken(int index, const SampleResult& sample) override;
  void OnChoiceEnd(int index) override;
  void OnEnd(const absl::Status& status) override;

 protected:
  // There is more to take.
  virtual void OnOutput() {}

 private:
  struct Choice {
    bool stopped() const { return saw_end_token || detokenizer.stop_string().has_value(); }

    Detokenizer detokenizer;
    bool saw_end_token = false;
    int64_t text_bytes = 0;
    int64_t delivered_bytes = 0;  // By another group.
    int place = -1;               // In output_.choices, if it is there.
    std::optional<absl::Time> last_token_time;
  };

  ChoiceOutput& OutputOf(int index);
  void Accept(int index, int32_t token);
  void AddText(int index, std::string text);

  const Context& context_;
  absl::Time arrival_;
  std::vector<int32_t> end_tokens_;
  bool wants_logprobs_;
  std::optional<int32_t> first_prompt_token_;
  // Those that precede the last picture's rows. A corrupt file must fail before any output.
  int scores_to_withhold_ = 0;
  std::vector<Choice> choices_;
  Output output_;
  int untaken_tokens_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_GENERATION_H_
