#include "router/request/prompt_places.h"

#include <algorithm>
#include <map>

namespace pando::router {
namespace {

using After = Breakpoint::After;

// `part` is the last one of its message that lies before the breakpoint.
bool Precedes(const Span& span, const Breakpoint& breakpoint, int part) {
  if (span.tool >= 0) return breakpoint.after == After::kMessage || span.tool <= breakpoint.index;
  if (span.message < 0 || breakpoint.after == After::kTool) return false;
  if (span.message != breakpoint.index) return span.message < breakpoint.index;
  if (!breakpoint.bytes) return true;
  return span.media >= 0 ? span.media < breakpoint.media : span.part >= 0 && span.part <= part;
}

}  // namespace

std::vector<std::pair<int, size_t>> CutsAt(std::span<const Breakpoint> breakpoints) {
  std::vector<std::pair<int, size_t>> cuts;
  for (const Breakpoint& each : breakpoints) {
    if (each.after == After::kMessage && each.bytes) cuts.emplace_back(each.index, *each.bytes);
  }
  std::ranges::sort(cuts);
  return cuts;
}

std::vector<Pin> FindPins(std::span<const Breakpoint> breakpoints, std::span<const Span> spans,
                          int prompt_tokens) {
  const auto cuts = CutsAt(breakpoints);
  std::map<int, int> seconds;  // By tokens.
  for (const Breakpoint& breakpoint : breakpoints) {
    const auto part = std::ranges::count_if(cuts, [&](const auto& cut) {
      return cut.first == breakpoint.index && cut.second < breakpoint.bytes;
    });
    int tokens = breakpoint.after == After::kPrompt ? prompt_tokens : 0;
    for (const Span& span : spans) {
      if (Precedes(span, breakpoint, part)) tokens = std::max(tokens, span.token_end);
    }
    if (tokens > 0) seconds[tokens] = std::max(seconds[tokens], breakpoint.seconds);
  }
  std::vector<Pin> pins;
  pins.reserve(seconds.size());
  for (const auto [tokens, life] : seconds) pins.push_back({tokens, life});
  return pins;
}

std::vector<PromptPart> FindParts(std::span<const Span> spans) {
  std::vector<PromptPart> parts;
  for (const Span& span : spans) {
    if (span.token_begin == span.token_end) continue;
    const PromptPart part = {span.token_end, std::max(-1, span.message), span.tool};
    const auto is_like = [&](size_t from_end) {
      return parts.size() >= from_end && parts[parts.size() - from_end].message == part.message &&
             parts[parts.size() - from_end].tool == part.tool;
    };
    // The punctuation between two pieces of a tool or a call is part of it.
    if (is_like(2) && parts.back().message < 0 && parts.back().tool < 0) parts.pop_back();
    if (is_like(1)) parts.pop_back();
    parts.push_back(part);
  }
  return parts;
}

}  // namespace pando::router
