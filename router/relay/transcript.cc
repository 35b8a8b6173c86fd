#include "router/relay/transcript.h"

#include <algorithm>
#include <functional>

namespace pando::router {

void Transcript::Add(Output& output) {
  if (output.choices.empty()) return;
  empty_ = false;
  const auto is_known = [this](const Choice& piece) {
    return piece.index >= 0 && piece.index < std::ssize(choices_);
  };
  std::erase_if(output.choices,
                [&](const Choice& piece) { return is_known(piece) && ended_[piece.index]; });
  for (const Choice& piece : output.choices) {
    if (!is_known(piece)) continue;
    Resumption& choice = choices_[piece.index];
    choice.tokens.insert(choice.tokens.end(), piece.token_ids.begin(), piece.token_ids.end());
    choice.text_bytes += std::ssize(piece.text);
    ended_[piece.index] = piece.finish != Finish::kNotYet;
    usage_.completion_tokens += static_cast<int>(piece.token_ids.size());
  }
  if (resumed_) {
    output.usage = usage_;
  } else {
    usage_ = output.usage;
  }
}

std::vector<Resumption> Transcript::Resume() {
  resumed_ = true;
  return choices_;
}

bool Transcript::complete() const { return std::ranges::all_of(ended_, std::identity()); }

}  // namespace pando::router
