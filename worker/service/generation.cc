#include "worker/service/generation.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace pando {

Generation::Generation(RequestSpec& spec, TextSpec text, const Context& context, absl::Time arrival)
    : context_(context),
      arrival_(arrival),
      end_tokens_(std::move(text.end_tokens)),
      wants_logprobs_(spec.sampling.top_logprobs >= 0),
      choices_(spec.choices, {.detokenizer = Detokenizer(*text.tokenizer, text.stop_strings,
                                                         text.starts_text, text.shown_tokens)}) {
  output_.counts.prompt = spec.module_tokens() + spec.prompt_tokens();
  if (spec.score_prompt_from == 0) first_prompt_token_ = spec.TokenAt(0);
  if (spec.score_prompt_from && !spec.media.empty()) {
    scores_to_withhold_ = spec.media.back().offset + 1 - std::max(1, *spec.score_prompt_from);
  }
  for (int index = 0; index < std::ssize(spec.earlier_outputs); ++index) {
    EarlierOutput& earlier = spec.earlier_outputs[index];
    choices_[index].delivered_bytes = text.delivered_bytes[index];
    for (const int32_t token : earlier.tokens) {
      if (!choices_[index].stopped()) Accept(index, token);
    }
    earlier.stopped = choices_[index].stopped();
  }
}

Output Generation::Take() {
  for (const ChoiceOutput& choice : output_.choices) choices_[choice.index].place = -1;
  untaken_tokens_ = 0;
  return std::exchange(output_, {.counts = output_.counts, .end = output_.end});
}

void Generation::OnStart(const CacheOutcome& cache) {
  output_.counts.cache = cache;
  output_.first_prompt_token = first_prompt_token_;
  context_.observers.queue(absl::ToDoubleSeconds(context_.now - arrival_));
}

void Generation::OnPromptToken(const SampleResult& sample) {
  output_.prompt.push_back(sample);
  if (scores_to_withhold_-- > 0) return;
  ++untaken_tokens_;
  OnOutput();
}

bool Generation::OnToken(int index, const SampleResult& sample) {
  Choice& choice = choices_[index];
  if (const std::optional<absl::Time> last = std::exchange(choice.last_token_time, context_.now)) {
    context_.observers.inter_token(absl::ToDoubleSeconds(context_.now - *last));
  }
  ChoiceOutput& output = OutputOf(index);
  output.tokens.push_back(sample.token);
  if (wants_logprobs_) output.samples.push_back(sample);
  ++untaken_tokens_;
  Accept(index, sample.token);
  OnOutput();
  return !choice.stopped();
}

void Generation::OnChoiceEnd(int index) {
  Choice& choice = choices_[index];
  AddText(index, choice.detokenizer.Finish());
  ChoiceOutput& output = OutputOf(index);
  output.end = choice.stopped() ? ChoiceOutput::End::kStop : ChoiceOutput::End::kLength;
  output.stop_string = choice.detokenizer.stop_string();
  OnOutput();
}

void Generation::OnEnd(const absl::Status& status) {
  // Once a choice has output, a router asks for the prompt's scores no more.
  if (!status.ok() && output_.choices.empty()) {
    output_.first_prompt_token.reset();
    output_.prompt.clear();
  }
  output_.end = status;
  OnOutput();
}

ChoiceOutput& Generation::OutputOf(int index) {
  Choice& choice = choices_[index];
  if (choice.place < 0) {
    choice.place = static_cast<int>(output_.choices.size());
    output_.choices.push_back(
        {.index = index, .text_offset = std::max(choice.text_bytes, choice.delivered_bytes)});
  }
  return output_.choices[choice.place];
}

void Generation::Accept(int index, int32_t token) {
  ++output_.counts.completion;
  if (std::ranges::find(end_tokens_, token) != end_tokens_.end()) {
    choices_[index].saw_end_token = true;
  } else {
    AddText(index, choices_[index].detokenizer.Append(token));
  }
}

void Generation::AddText(int index, std::string text) {
  Choice& choice = choices_[index];
  const int64_t size = std::ssize(text);
  const int64_t delivered =
      std::clamp<int64_t>(choice.delivered_bytes - choice.text_bytes, 0, size);
  if (delivered < size) {
    // A wrong offset can lie inside a character.
    if (delivered > 0) text = ToValidUtf8(std::string_view(text).substr(delivered));
    OutputOf(index).text += text;
  }
  choice.text_bytes += size;
}

}  // namespace pando
