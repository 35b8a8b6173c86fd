#include "worker/scheduler/plan_builder.h"

#include <algorithm>

namespace pando {
namespace {

// The SplitMix64 step.
uint64_t Mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

template <typename T>
int32_t End(const std::vector<T>& items) {
  return static_cast<int32_t>(items.size());
}

// Appends the sequence's keys from `begin` to `end`, but no heading. The last may be pending.
void AppendTokens(const Sequence& sequence, int begin, int end, std::vector<int32_t>& out) {
  const int known = std::min(end, End(sequence.tokens));
  const int first = End(out);
  out.insert(out.end(), sequence.tokens.begin() + begin, sequence.tokens.begin() + known);
  if (!sequence.request->spec.media.empty()) {
    out.erase(std::remove_if(out.begin() + first, out.end(), IsHeadingKey), out.end());
  }
  if (known < end) out.push_back(PendingToken(sequence.last_sample));
}

// Appends the prompt as penalties see it.
void AppendPrompt(const Sequence& sequence, std::vector<int32_t>& out) {
  const RequestSpec& spec = sequence.request->spec;
  const int first = End(out);
  AppendTokens(sequence, 0, End(spec.prompt), out);
  for (size_t i = 0; i < spec.media.size(); ++i) {
    std::fill_n(out.begin() + first + spec.media[i].offset, spec.media[i].tokens,
                spec.placeholders[i]);
  }
}

// The row of the first forced token that no plan has scored.
int FirstUnscored(const Sequence& sequence) {
  return sequence.request->RowsOf(End(sequence.tokens) - sequence.unscored_tokens);
}

bool PenalizesOutput(const SampleRequest& sample) {
  return sample.repetition_penalty != 1 || sample.presence_penalty != 0 ||
         sample.frequency_penalty != 0;
}

}  // namespace

float Uniform(uint64_t seed, int choice, int position) {
  const uint64_t counter = static_cast<uint64_t>(choice) << 32 | static_cast<uint32_t>(position);
  return static_cast<float>(Mix(Mix(seed) ^ counter) >> 40) * 0x1p-24F;
}

void PlanBuilder::Clear() {
  ForwardPlan& forward = plan_.forward;
  forward.tokens.clear();
  forward.positions.clear();
  forward.row_starts.resize(1);
  forward.table_starts.resize(1);
  forward.slot_tables.clear();
  forward.logit_rows.clear();
  forward.embedded_rows.clear();
  forward.embeddings.clear();
  plan_.encode = {};
  outcomes_.reserve(plan_.sample.samples.size());
  plan_.sample.samples.clear();
  plan_.sample.history.clear();
  plan_.sample.biases.clear();
  bias_begins_.clear();
  plan_.sample.masks_follow = false;
  masks_ = 0;
  work_ = {};
}

bool PlanBuilder::HasRoom() const {
  return plan_.forward.rows() < limits_.max_rows &&
         plan_.forward.sequences() < limits_.max_samples && samples_left() > 0;
}

int PlanBuilder::RowsReady(const Sequence& sequence, int spare) const {
  const Request& request = *sequence.request;
  const int begin = sequence.computed_rows();
  const int end_key = std::min(sequence.computed + sequence.backlog(), End(sequence.slots));
  int end = std::min(
      {request.RowsOf(end_key), sequence.picture.Limit(request.spec), begin + rows_left() - spare});
  // While scoring, each row from the one before `next_scored` on takes a sample. A quarter of those
  // that are left stay free, so that other requests can start.
  if (request.scoring() || sequence.unscored_tokens > 0) {
    const int next_scored = request.scoring() ? request.next_scored : FirstUnscored(sequence);
    end = std::min(end, next_scored - 1 + std::max(1, (samples_left() - spare) * 3 / 4));
  }
  return std::max(0, end - begin);
}

void PlanBuilder::Advance(Sequence& sequence, int rows, int spare) {
  ForwardPlan& forward = plan_.forward;
  Request& request = *sequence.request;
  const RequestSpec& spec = request.spec;
  // These count the sequence's rows, which a heading has none of.
  const int begin = sequence.computed_rows();
  const int end = begin + rows;
  const int end_key = request.KeysOf(end);
  std::vector<int32_t>& draft = sequence.draft;
  draft.resize(std::max(0, std::min({End(draft), End(sequence.slots) - end_key,
                                     rows_left() - spare - rows, samples_left() - spare - 1})));

  const int row_of_position_zero = forward.rows() - begin;
  AppendTokens(sequence, sequence.computed, end_key, forward.tokens);
  sequence.picture.Embed(spec, begin, end, forward);
  forward.tokens.insert(forward.tokens.end(), draft.begin(), draft.end());
  sequence.computed = end_key;
  EndSequence(sequence.modules, std::span(sequence.slots).first(end_key + draft.size()), spec.media,
              spec.first_position() + begin);

  while (request.scoring() && request.next_scored <= end) {
    const int position = request.next_scored++;
    AddScore(sequence, row_of_position_zero + position - 1, spec.TokenAt(request.KeysOf(position)),
             Outcome::Kind::kScore);
  }
  for (int position = FirstUnscored(sequence); sequence.unscored_tokens > 0 && position <= end;
       ++position) {
    AddScore(sequence, row_of_position_zero + position - 1,
             sequence.tokens[position + spec.heading_keys()], Outcome::Kind::kScoreForced);
    --sequence.unscored_tokens;
  }
  if (end_key == request.max_length) {
    Expect(sequence, Outcome::Kind::kPromptDone);
  } else if (end_key == sequence.length()) {
    AddDraw(sequence, row_of_position_zero + end - 1);
    AddDraftDraws(sequence);
  }
}

void PlanBuilder::AdvanceModule(Stretch& stretch, const ModuleSpec& module, int rows) {
  const auto first = module.tokens.begin() + stretch.computed;
  plan_.forward.tokens.insert(plan_.forward.tokens.end(), first, first + rows);
  const int begin = std::exchange(stretch.computed, stretch.computed + rows);
  EndSequence({}, std::span(stretch.slots).first(stretch.computed), {}, module.position + begin);
}

void PlanBuilder::AdvanceTower(TowerSteps& tower, int rows) {
  work_.tower_rows = tower.Plan(rows, plan_.encode);
}

void PlanBuilder::EndSequence(std::span<const Stretch> modules, std::span<const int32_t> slots,
                              std::span<const MediaSpan> media, int first_position) {
  ForwardPlan& forward = plan_.forward;
  const int rows = forward.rows() - forward.row_starts.back();
  for (int i = 0; i < rows; ++i) forward.positions.push_back(first_position + i);
  forward.row_starts.push_back(forward.rows());

  int entries = 0;
  const auto add_slots = [&](std::span<const int32_t> part) {
    entries += static_cast<int>(part.size());
    if (slot_tables_)
      forward.slot_tables.insert(forward.slot_tables.end(), part.begin(), part.end());
  };
  for (const Stretch& module : modules) add_slots(std::span(module.slots).first(module.computed));
  int passed = 0;
  for (const MediaSpan& picture : media) {
    const int before = picture.offset - std::exchange(passed, picture.offset);
    if (before >= std::ssize(slots)) break;
    add_slots(slots.first(before));
    slots = slots.subspan(before + kHeadingKeys);
  }
  add_slots(slots);
  forward.table_starts.push_back(forward.table_starts.back() + entries);
  work_ = work_.WithRows(rows, entries - rows);
}

int PlanBuilder::rows_left() const { return limits_.max_rows - plan_.forward.rows(); }

int PlanBuilder::samples_left() const { return limits_.max_samples - End(plan_.sample.samples); }

SampleRequest& PlanBuilder::AddSample(int row, const SampleRequest& settings) {
  SampleRequest& sample = plan_.sample.samples.emplace_back(settings);
  sample.logit_row = End(plan_.forward.logit_rows);
  plan_.forward.logit_rows.push_back(row);
  ++work_.samples;
  return sample;
}

void PlanBuilder::AddScore(Sequence& sequence, int row, int32_t token, Outcome::Kind kind) {
  const Request& request = *sequence.request;
  AddSample(row, {.scored_token = token,
                  .top_logprobs = std::max(0, request.spec.sampling.top_logprobs)});
  Expect(sequence, kind);
}

void PlanBuilder::AddDraw(Sequence& sequence, int row) {
  const Request& request = *sequence.request;
  SamplePlan& plan = plan_.sample;
  const int index = End(plan.samples);
  SampleRequest& sample = AddSample(row, request.spec.sampling);
  sample.uniform = Uniform(request.spec.seed, sequence.choice, request.RowsOf(sequence.length()));

  sample.history_begin = End(plan.history);
  if (sample.repetition_penalty != 1) AppendPrompt(sequence, plan.history);
  sample.output_begin = End(plan.history);
  if (PenalizesOutput(sample)) {
    AppendTokens(sequence, request.prompt_size(), sequence.length(), plan.history);
  }
  sample.history_end = End(plan.history);

  if (const std::vector<TokenBias>& biases = request.spec.biases; !biases.empty()) {
    const auto [begin, is_new] = bias_begins_.try_emplace(request.id, End(plan.biases));
    if (is_new) plan.biases.insert(plan.biases.end(), biases.begin(), biases.end());
    sample.bias_begin = begin->second;
    sample.bias_end = sample.bias_begin + End(biases);
  }

  sequence.last_sample = index;
  sequence.decoding = true;
  ++sequence.draws_in_flight;
  Expect(sequence, Outcome::Kind::kDraw);
  if (sequence.guide != nullptr) {
    outcomes_.back().mask_begin = sample.mask_begin = masks_++ * mask_words_;
    plan.masks_follow = true;
  }
}

void PlanBuilder::AddDraftDraws(Sequence& sequence) {
  const Request& request = *sequence.request;
  SamplePlan& plan = plan_.sample;
  for (int i = 0; i < End(sequence.draft); ++i) {
    // It has the biases of the draw before, and that one's history with a token more.
    SampleRequest settings = plan.samples.back();
    settings.uniform =
        Uniform(request.spec.seed, sequence.choice, request.RowsOf(sequence.length()) + i);
    if (PenalizesOutput(settings)) plan.history.push_back(sequence.draft[i]);
    settings.history_end = End(plan.history);
    AddSample(plan_.forward.logit_rows.back() + 1, settings);
    Expect(sequence, Outcome::Kind::kDrawAfterDraft);
    outcomes_.back().draft_index = i;
    work_.drafts = true;
  }
}

void PlanBuilder::Expect(Sequence& sequence, Outcome::Kind kind) {
  outcomes_.push_back({.sequence = &sequence, .kind = kind});
  ++sequence.request->outcomes_in_flight;
}

}  // namespace pando
