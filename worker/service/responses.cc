#include "worker/service/responses.h"

#include <array>

#include "pando/v1/worker.pb.h"

namespace pando {
namespace {

v1::TokenLogprob& WriteToken(int32_t token, const Tokenizer& tokenizer, v1::TokenLogprob& out) {
  out.set_token_id(token);
  out.set_token(tokenizer.TokenBytes(token));
  return out;
}

void WriteSample(const SampleResult& sample, const Tokenizer& tokenizer, v1::TokenLogprob& out) {
  WriteToken(sample.token, tokenizer, out).set_logprob(sample.logprob);
  for (int i = 0; i < sample.top_count; ++i) {
    WriteToken(sample.top_tokens[i], tokenizer, *out.add_top()).set_logprob(sample.top_logprobs[i]);
  }
}

void WriteChoice(const ChoiceOutput& choice, const Tokenizer& tokenizer, v1::Choice& out) {
  out.set_index(choice.index);
  out.set_text(choice.text);
  out.mutable_token_ids()->Add(choice.tokens.begin(), choice.tokens.end());
  for (const SampleResult& sample : choice.samples)
    WriteSample(sample, tokenizer, *out.add_logprobs());
  if (choice.end == ChoiceOutput::End::kStop) out.set_finish_reason(v1::FINISH_REASON_STOP);
  if (choice.end == ChoiceOutput::End::kLength) out.set_finish_reason(v1::FINISH_REASON_LENGTH);
  if (choice.stop_string) out.set_stop_string(*choice.stop_string);
}

v1::MissReason ToProto(Miss miss) {
  constexpr std::array kReasons = {v1::MISS_REASON_UNSPECIFIED, v1::MISS_REASON_NEW,
                                   v1::MISS_REASON_DIVERGED, v1::MISS_REASON_EVICTED,
                                   v1::MISS_REASON_FLUSHED};
  return kReasons[static_cast<int>(miss)];
}

v1::CacheEvent::Tier ToProto(CacheTier tier) {
  constexpr std::array kTiers = {v1::CacheEvent::TIER_DEVICE, v1::CacheEvent::TIER_HOST,
                                 v1::CacheEvent::TIER_DISK};
  return kTiers[static_cast<int>(tier)];
}

void WriteLoad(const EngineStats& stats, const StoreStats& store, v1::Load& out) {
  const SchedulerStats& scheduler = stats.scheduler;
  out.set_running_requests(scheduler.running_requests);
  out.set_waiting_requests(scheduler.waiting_requests);
  out.set_paused_requests(scheduler.paused_requests);
  out.set_pending_prompt_tokens(scheduler.pending_prompt_tokens);
  out.set_free_kv_tokens(scheduler.free_slots);
  out.set_evictable_kv_tokens(scheduler.evictable_slots);
  out.set_locked_kv_tokens(scheduler.locked_slots);
  out.set_prefill_tokens_per_second(stats.steps.prefill_tokens_per_second);
  out.set_decode_step_seconds(stats.steps.decode_step_seconds);
  out.set_prompt_tokens(scheduler.prompt_tokens);
  out.set_cached_prompt_tokens(scheduler.cached_prompt_tokens);
  out.set_generated_tokens(scheduler.generated_tokens);
  out.set_forward_steps(scheduler.steps);
  out.set_step_seconds(stats.steps.step_seconds);
  out.set_scheduler_seconds(stats.steps.scheduler_seconds);
  out.set_pinned_kv_tokens(scheduler.pinned_tokens);
  out.set_host_kv_tokens(scheduler.host_tokens);
  out.set_disk_kv_tokens(store.disk_tokens);
  out.set_disk_tokens_per_second(store.disk_tokens_per_second);
  out.set_pull_tokens_per_second(store.pull_tokens_per_second);
  out.set_eviction_idle_seconds(absl::ToDoubleSeconds(scheduler.eviction_idle));
  out.set_queue_room(scheduler.queue_room);
}

}  // namespace

void WriteDescription(const ServedModel& model, bool with_text, v1::DescribeResponse& out) {
  const StepLimits& limits = model.group.executor->limits();
  out.set_model(model.name);
  out.set_fingerprint(model.fingerprint);
  out.set_epoch(model.epoch);
  out.set_context_tokens(limits.max_context);
  out.set_vocabulary_size(model.group.vocabulary_size);
  out.set_kv_tokens(limits.kv_slots);
  out.set_device(model.group.device);
  out.set_tp(model.tp);
  out.set_arithmetic(model.group.arithmetic);
  out.set_kv_bytes_per_token(model.group.host_slot_bytes);
  if (with_text) {
    v1::TextFiles& text = *out.mutable_text();
    text.set_tokenizer(model.text_files.tokenizer);
    text.set_tokenizer_config(model.text_files.tokenizer_config);
    text.set_chat_template(model.text_files.chat_template);
    out.mutable_processor_files()->insert(model.processor_files.begin(),
                                          model.processor_files.end());
  }
}

void WriteOutput(const Output& output, const Tokenizer& tokenizer, v1::RunResponse& out) {
  if (output.first_prompt_token) {
    WriteToken(*output.first_prompt_token, tokenizer, *out.add_prompt_logprobs());
  }
  for (const SampleResult& sample : output.prompt) {
    WriteSample(sample, tokenizer, *out.add_prompt_logprobs());
  }
  for (const ChoiceOutput& choice : output.choices) {
    v1::RunChunk& chunk = *out.add_chunks();
    chunk.set_text_offset(choice.text_offset);
    WriteChoice(choice, tokenizer, *chunk.mutable_choice());
  }
  v1::Usage& usage = *out.mutable_usage();
  usage.set_prompt_tokens(output.counts.prompt);
  usage.set_cached_tokens(output.counts.cache.cached_tokens);
  usage.set_cache_write_tokens(output.counts.cache.written_tokens);
  usage.set_cache_write_1h_tokens(output.counts.cache.written_for_an_hour);
  out.set_miss(ToProto(output.counts.cache.miss));
  usage.set_completion_tokens(output.counts.completion);
}

void WriteNews(const CacheNews& news, const StoreStats& store, bool all_tiers,
               v1::WatchResponse& out) {
  out.set_snapshot(news.snapshot);
  out.set_draining(news.draining);
  WriteLoad(news.stats, store, *out.mutable_load());
  v1::CacheEvent* run = nullptr;
  for (const BlockEvent& event : news.events) {
    if (!all_tiers && event.tier != CacheTier::kDevice) continue;
    const auto kind = event.stored ? v1::CacheEvent::KIND_STORED : v1::CacheEvent::KIND_REMOVED;
    if (run == nullptr || run->kind() != kind || run->tier() != ToProto(event.tier)) {
      run = out.add_events();
      run->set_kind(kind);
      run->set_tier(ToProto(event.tier));
    }
    run->add_block_hashes(event.hash);
  }
}

void WriteFound(const FoundPrefix& found, v1::FindPrefixResponse& out) {
  out.set_device_tokens(found.device);
  out.set_host_tokens(found.host);
  out.set_pinned_tokens(found.pinned);
  out.set_miss(ToProto(found.miss));
}

void WriteOutline(std::span<const OutlineNode> outline, v1::OutlineTreeResponse& out) {
  for (const OutlineNode& node : outline) {
    v1::TreeNode& written = *out.add_nodes();
    written.set_parent(node.parent);
    written.set_tokens(node.tokens);
    written.set_hits(node.hits);
    written.set_idle_seconds(absl::ToDoubleSeconds(node.idle));
    written.set_locked(node.locked);
    written.set_omitted_tokens(node.omitted_tokens);
  }
}

}  // namespace pando
