#ifndef PANDO_TEXT_STRETCHES_H_
#define PANDO_TEXT_STRETCHES_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "text/bpe.h"
#include "text/splitter.h"

namespace pando {

// Whether the pattern is that of a well-known model, whose matching takes linear time.
bool IsFamiliar(const SplitRule& rule);

// Cuts normalized text into stretches of a few thousand bytes whose tokens, one after the other,
// are those of the whole. A text that grows keeps its earlier cuts. Where no cut is known to be
// safe, as under an unfamiliar pattern, there is none.
class StretchCutter {
 public:
  // `bpe` must outlive this.
  StretchCutter(std::span<const SplitRule> splits, const Bpe& bpe);

  // The size of the first stretch of `text`, which is valid UTF-8.
  size_t FirstStretch(std::string_view text) const;

 private:
  const Bpe* unsplit_bpe_;  // Null if the text is split into words before it is merged.
  bool splits_after_letters_;
};

}  // namespace pando

#endif  // PANDO_TEXT_STRETCHES_H_
