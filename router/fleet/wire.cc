#include "router/fleet/wire.h"

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "router/request/errors.h"
#include "router/request/media_source.h"
#include "router/request/validation.h"

namespace pando::router {

Sampling FromWire(const v1::Sampling& wire) {
  Sampling sampling;
  if (wire.has_max_tokens()) sampling.max_tokens = wire.max_tokens();
  if (wire.has_temperature()) sampling.temperature = wire.temperature();
  if (wire.has_top_k()) sampling.top_k = wire.top_k();
  if (wire.has_top_p()) sampling.top_p = wire.top_p();
  if (wire.has_min_p()) sampling.min_p = wire.min_p();
  if (wire.has_presence_penalty()) sampling.presence_penalty = wire.presence_penalty();
  if (wire.has_frequency_penalty()) sampling.frequency_penalty = wire.frequency_penalty();
  if (wire.has_repetition_penalty()) sampling.repetition_penalty = wire.repetition_penalty();
  sampling.logit_bias.insert(wire.logit_bias().begin(), wire.logit_bias().end());
  if (wire.has_seed()) sampling.seed = wire.seed();
  sampling.stop.assign(wire.stop().begin(), wire.stop().end());
  sampling.ignore_eos = wire.ignore_eos();
  if (wire.has_n()) sampling.n = wire.n();
  if (wire.has_logprobs()) sampling.logprobs = wire.logprobs();
  if (wire.has_prompt_logprobs_from()) sampling.prompt_logprobs_from = wire.prompt_logprobs_from();
  Constraint& constraint = sampling.constraint;
  if (wire.has_regex()) constraint.regex = wire.regex();
  if (wire.has_json_schema()) constraint.json_schema = wire.json_schema();
  if (wire.has_grammar()) constraint.grammar = wire.grammar();
  if (!wire.choices().empty())
    constraint.choices.emplace(wire.choices().begin(), wire.choices().end());
  if (wire.has_forced_text()) constraint.forced_text = wire.forced_text();
  return sampling;
}

void ToWire(const Sampling& sampling, v1::Sampling& wire) {
  if (sampling.max_tokens) wire.set_max_tokens(*sampling.max_tokens);
  if (sampling.temperature) wire.set_temperature(*sampling.temperature);
  if (sampling.top_k) wire.set_top_k(*sampling.top_k);
  if (sampling.top_p) wire.set_top_p(*sampling.top_p);
  if (sampling.min_p) wire.set_min_p(*sampling.min_p);
  if (sampling.presence_penalty) wire.set_presence_penalty(*sampling.presence_penalty);
  if (sampling.frequency_penalty) wire.set_frequency_penalty(*sampling.frequency_penalty);
  if (sampling.repetition_penalty) wire.set_repetition_penalty(*sampling.repetition_penalty);
  wire.mutable_logit_bias()->insert(sampling.logit_bias.begin(), sampling.logit_bias.end());
  if (sampling.seed) wire.set_seed(*sampling.seed);
  wire.mutable_stop()->Assign(sampling.stop.begin(), sampling.stop.end());
  wire.set_ignore_eos(sampling.ignore_eos);
  wire.set_n(sampling.n);
  if (sampling.logprobs) wire.set_logprobs(*sampling.logprobs);
  if (sampling.prompt_logprobs_from) wire.set_prompt_logprobs_from(*sampling.prompt_logprobs_from);
  const Constraint& constraint = sampling.constraint;
  if (constraint.regex) wire.set_regex(*constraint.regex);
  if (constraint.json_schema) wire.set_json_schema(*constraint.json_schema);
  if (constraint.grammar) wire.set_grammar(*constraint.grammar);
  if (constraint.choices)
    wire.mutable_choices()->Assign(constraint.choices->begin(), constraint.choices->end());
  if (!constraint.forced_text) wire.set_forced_text(false);
}

absl::StatusOr<Media> FromWire(const v1::Media& wire) {
  if (!wire.unknown_fields().empty()) {
    return FieldError("media",
                      absl::StrCat("has field number ", wire.unknown_fields().field(0).number(),
                                   ", which this version of Pando does not know"));
  }
  if (!v1::Media::Kind_IsValid(wire.kind())) {
    return FieldError("media.kind",
                      absl::StrCat("is ", wire.kind(), ", which is not a known kind"));
  }
  const bool is_clip = wire.kind() == v1::Media::KIND_VIDEO;
  if (wire.has_frames()) {
    const std::string problem = is_clip ? FramesProblem(wire.frames()) : "is only for a clip";
    if (!problem.empty()) return FieldError("media.frames", problem);
  }
  const Media::Kind kind = is_clip ? Media::Kind::kVideo : Media::Kind::kImage;
  if (!wire.has_url()) {
    if (wire.data().empty()) return FieldError("media", "is empty; give its data or url");
    return Media{kind, std::make_shared<const std::string>(wire.data()), "", wire.frames()};
  }
  absl::StatusOr<Media> media = MediaAt(kind, wire.url());
  if (!media.ok()) return FieldError("media.url", media.status().message());
  media->frames = wire.frames();
  return media;
}

void ToWire(const Media& media, v1::Media& wire) {
  wire.set_data(*media.bytes);
  if (media.kind != Media::Kind::kVideo) return;
  wire.set_kind(v1::Media::KIND_VIDEO);
  if (media.frames != 0) wire.set_frames(media.frames);
}

TokenLogprob FromWire(const v1::TokenLogprob& wire) {
  TokenLogprob logprob{.token_id = wire.token_id(), .token = wire.token()};
  if (wire.has_logprob()) logprob.logprob = wire.logprob();
  for (const v1::TokenLogprob& other : wire.top()) logprob.top.push_back(FromWire(other));
  return logprob;
}

void ToWire(const TokenLogprob& logprob, v1::TokenLogprob& wire) {
  wire.set_token_id(logprob.token_id);
  if (logprob.logprob) wire.set_logprob(*logprob.logprob);
  wire.set_token(logprob.token);
  for (const TokenLogprob& other : logprob.top) ToWire(other, *wire.add_top());
}

Choice FromWire(const v1::Choice& wire) {
  Choice choice{.index = wire.index(), .text = wire.text()};
  if (wire.finish_reason() == v1::FINISH_REASON_LENGTH) {
    choice.finish = Finish::kLength;
  } else if (wire.finish_reason() != v1::FINISH_REASON_UNSPECIFIED) {
    choice.finish = Finish::kStop;
  }
  choice.token_ids.assign(wire.token_ids().begin(), wire.token_ids().end());
  for (const v1::TokenLogprob& entry : wire.logprobs()) choice.logprobs.push_back(FromWire(entry));
  if (wire.has_stop_string()) choice.stop_string = wire.stop_string();
  return choice;
}

void ToWire(const Choice& choice, v1::Choice& wire) {
  wire.set_index(choice.index);
  wire.set_text(choice.text);
  if (choice.finish == Finish::kStop) wire.set_finish_reason(v1::FINISH_REASON_STOP);
  if (choice.finish == Finish::kLength) wire.set_finish_reason(v1::FINISH_REASON_LENGTH);
  if (choice.finish == Finish::kToolCalls) wire.set_finish_reason(v1::FINISH_REASON_TOOL_CALLS);
  wire.mutable_token_ids()->Assign(choice.token_ids.begin(), choice.token_ids.end());
  for (const TokenLogprob& entry : choice.logprobs) ToWire(entry, *wire.add_logprobs());
  if (choice.stop_string) wire.set_stop_string(*choice.stop_string);
  for (const ToolCallPart& part : choice.tool_calls) {
    v1::ToolCall& call = *wire.add_tool_calls();
    call.set_index(part.index);
    call.set_id(part.call.id);
    call.set_name(part.call.name);
    call.set_arguments(part.call.arguments);
  }
}

Usage FromWire(const v1::Usage& wire) {
  return {wire.prompt_tokens(), wire.cached_tokens(), wire.completion_tokens(),
          wire.cache_write_tokens(), wire.cache_write_1h_tokens()};
}

void ToWire(const Usage& usage, v1::Usage& wire) {
  wire.set_prompt_tokens(usage.prompt_tokens);
  wire.set_cached_tokens(usage.cached_tokens);
  wire.set_completion_tokens(usage.completion_tokens);
  wire.set_cache_write_tokens(usage.cache_write_tokens);
  wire.set_cache_write_1h_tokens(usage.cache_write_1h_tokens);
}

GroupLoad FromWire(const v1::Load& wire) {
  return {
      .running_requests = wire.running_requests(),
      .waiting_requests = wire.waiting_requests(),
      .pending_prompt_tokens = wire.pending_prompt_tokens(),
      .free_kv_tokens = wire.free_kv_tokens(),
      .evictable_kv_tokens = wire.evictable_kv_tokens(),
      .locked_kv_tokens = wire.locked_kv_tokens(),
      .prefill_tokens_per_second = wire.prefill_tokens_per_second(),
      .decode_step_seconds = wire.decode_step_seconds(),
      .prompt_tokens = wire.prompt_tokens(),
      .cached_prompt_tokens = wire.cached_prompt_tokens(),
      .generated_tokens = wire.generated_tokens(),
      .forward_steps = wire.forward_steps(),
      .step_seconds = wire.step_seconds(),
      .scheduler_seconds = wire.scheduler_seconds(),
      .pinned_kv_tokens = wire.pinned_kv_tokens(),
      .host_kv_tokens = wire.host_kv_tokens(),
      .disk_kv_tokens = wire.disk_kv_tokens(),
      .disk_tokens_per_second = wire.disk_tokens_per_second(),
      .pull_tokens_per_second = wire.pull_tokens_per_second(),
      .eviction_idle_seconds = wire.eviction_idle_seconds(),
      .queue_room = wire.has_queue_room() ? std::optional(wire.queue_room()) : std::nullopt,
      .paused_requests = wire.paused_requests(),
  };
}

void ToWire(const GroupLoad& load, v1::Load& wire) {
  wire.set_running_requests(load.running_requests);
  wire.set_waiting_requests(load.waiting_requests);
  wire.set_paused_requests(load.paused_requests);
  wire.set_pending_prompt_tokens(load.pending_prompt_tokens);
  wire.set_free_kv_tokens(load.free_kv_tokens);
  wire.set_evictable_kv_tokens(load.evictable_kv_tokens);
  wire.set_locked_kv_tokens(load.locked_kv_tokens);
  wire.set_prefill_tokens_per_second(load.prefill_tokens_per_second);
  wire.set_decode_step_seconds(load.decode_step_seconds);
  wire.set_prompt_tokens(load.prompt_tokens);
  wire.set_cached_prompt_tokens(load.cached_prompt_tokens);
  wire.set_generated_tokens(load.generated_tokens);
  wire.set_forward_steps(load.forward_steps);
  wire.set_step_seconds(load.step_seconds);
  wire.set_scheduler_seconds(load.scheduler_seconds);
  wire.set_pinned_kv_tokens(load.pinned_kv_tokens);
  wire.set_host_kv_tokens(load.host_kv_tokens);
  wire.set_disk_kv_tokens(load.disk_kv_tokens);
  wire.set_disk_tokens_per_second(load.disk_tokens_per_second);
  wire.set_pull_tokens_per_second(load.pull_tokens_per_second);
  wire.set_eviction_idle_seconds(load.eviction_idle_seconds);
  if (load.queue_room) wire.set_queue_room(*load.queue_room);
}

}  // namespace pando::router
