#include "grammar/unicode_sets.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/utf8.h"

namespace pando::grammar {
namespace {

using Range = CodePointSet::Range;

constexpr int kScanWork = 300'000;

// Unicode's long names of the general categories, each before its short one.
constexpr std::string_view kCategoryNames =
    "letter=l casedletter=lc uppercaseletter=lu lowercaseletter=ll titlecaseletter=lt "
    "modifierletter=lm otherletter=lo mark=m combiningmark=m nonspacingmark=mn spacingmark=mc "
    "enclosingmark=me number=n decimalnumber=nd digit=nd letternumber=nl othernumber=no "
    "punctuation=p punct=p connectorpunctuation=pc dashpunctuation=pd openpunctuation=ps "
    "closepunctuation=pe initialpunctuation=pi finalpunctuation=pf otherpunctuation=po symbol=s "
    "mathsymbol=sm currencysymbol=sc modifiersymbol=sk othersymbol=so separator=z "
    "spaceseparator=zs lineseparator=zl paragraphseparator=zp other=c control=cc cntrl=cc "
    "format=cf surrogate=cs privateuse=co unassigned=cn";

using SetsByName = std::map<std::string, CodePointSet, std::less<>>;

SetsByName FindCategories() {
  std::map<std::string, std::vector<Range>> ranges;
  for (char32_t first = 0, last = 0; first <= kLastCodePoint; first = ++last) {
    const utf8proc_category_t category = utf8proc_category(first);
    while (last < kLastCodePoint && utf8proc_category(last + 1) == category) ++last;
    const std::string name = absl::AsciiStrToLower(utf8proc_category_string(first));
    ranges[name].push_back({first, last});
    ranges[name.substr(0, 1)].push_back({first, last});
    if (name == "lu" || name == "ll" || name == "lt") ranges["lc"].push_back({first, last});
  }
  SetsByName sets;
  for (auto& [name, list] : ranges) sets[name] = CodePointSet(std::move(list));
  for (const std::string_view entry : absl::StrSplit(kCategoryNames, ' ')) {
    const std::pair<std::string, std::string> names = absl::StrSplit(entry, '=');
    sets[names.first] = sets[names.second];
  }
  sets["assigned"] = sets["cn"].Complement();
  return sets;
}

const SetsByName& Categories() {
  static const auto* const kCategories = new SetsByName(FindCategories());
  return *kCategories;
}

// PCRE2 has the tables of scripts and binary properties, but gives them up only by matching.
std::optional<CodePointSet> ScanForProperty(const std::string& name) {
  const std::string pattern = "\\p{" + name + "}++";
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF, &error,
                    &offset, nullptr),
      &pcre2_code_free);
  if (code == nullptr) return std::nullopt;
  std::string all;
  for (char32_t code_point = 0; code_point <= kLastCodePoint; ++code_point) {
    if (code_point < 0xD800 || code_point > 0xDFFF) AppendUtf8(code_point, all);
  }
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), &pcre2_match_data_free);
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
  const auto code_point_at = [&](size_t at) {
    while (!StartsCharacter(all[at])) --at;
    return DecodeUtf8(std::string_view(all).substr(at)).code_point;
  };
  std::vector<Range> ranges;
  for (offset = 0; pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(all.data()), all.size(),
                               offset, PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       offset = found[1]) {
    ranges.push_back({code_point_at(found[0]), code_point_at(found[1] - 1)});
  }
  return CodePointSet(std::move(ranges));
}

// Each letter with each of its other cases, in order.
std::vector<std::pair<char32_t, char32_t>> FindCasePairs() {
  constexpr char32_t kEndOfCasedLetters = 0x20000;
  std::map<char32_t, std::vector<char32_t>> by_folded;
  for (char32_t letter = 0; letter < kEndOfCasedLetters; ++letter) {
    const char32_t folded = utf8proc_tolower(utf8proc_toupper(letter));
    if (folded != letter) by_folded[folded].push_back(letter);
  }
  std::vector<std::pair<char32_t, char32_t>> pairs;
  for (auto& [folded, letters] : by_folded) {
    letters.push_back(folded);
    for (const char32_t letter : letters) {
      for (const char32_t other : letters) {
        if (letter != other) pairs.emplace_back(letter, other);
      }
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

const CodePointSet& SpaceClass(ClassMeaning meaning) {
  static const auto* const kSpaces = [] {
    const CodePointSet ascii({{'\t', '\r'}, {' ', ' '}});
    const CodePointSet wide = ascii.Union({{0xA0, 0xA0},
                                           {0x1680, 0x1680},
                                           {0x2000, 0x200A},
                                           {0x2028, 0x2029},
                                           {0x202F, 0x202F},
                                           {0x205F, 0x205F},
                                           {0x3000, 0x3000}});
    return new std::array{ascii, wide.Union({{0x1C, 0x1F}, {0x85, 0x85}}),
                          wide.Union(CodePointSet::Of(0xFEFF))};
  }();
  return (*kSpaces)[static_cast<int>(meaning)];
}

}  // namespace

const CodePointSet& ShorthandClass(char letter, ClassMeaning meaning) {
  if (letter == 's') return SpaceClass(meaning);
  if (meaning != ClassMeaning::kPython) {
    static const auto* const kDigit = new CodePointSet(CodePointSet::Between('0', '9'));
    static const auto* const kWord =
        new CodePointSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    return letter == 'd' ? *kDigit : *kWord;
  }
  static const auto* const kWord = new CodePointSet(
      Categories().at("l").Union(Categories().at("n")).Union(CodePointSet::Of('_')));
  return letter == 'd' ? Categories().at("nd") : *kWord;
}

std::optional<CodePointSet> UnicodeProperty(std::string_view name, Builder& budget) {
  std::string key;
  for (const char letter : name) {
    if (absl::ascii_isalnum(letter) || letter == '=') {
      key.push_back(absl::ascii_tolower(letter));
    } else if (letter != '_') {
      return std::nullopt;
    }
  }
  const std::string_view category =
      absl::StripPrefix(absl::StripPrefix(key, "generalcategory="), "gc=");
  if (const auto known = Categories().find(category); known != Categories().end()) {
    return known->second;
  }
  // It holds only real properties, of which there are some hundreds.
  static auto* const kScanned = new SetsByName();
  static auto* const kMutex = new std::mutex();
  const std::lock_guard lock(*kMutex);
  if (const auto known = kScanned->find(key); known != kScanned->end()) return known->second;
  if (!budget.Spend(kScanWork)) return CodePointSet();
  std::optional<CodePointSet> set = ScanForProperty(key);
  if (set) kScanned->emplace(key, *set);
  return set;
}

CodePointSet WithOtherCases(const CodePointSet& set, bool only_ascii, Builder& budget) {
  static const auto* const kPairs = new auto(FindCasePairs());
  std::vector<Range> others;
  for (const auto [first, last] : set.ranges()) {
    auto pair = std::ranges::lower_bound(*kPairs, std::pair(first, char32_t{0}));
    for (; pair != kPairs->end() && pair->first <= last; ++pair) {
      if (only_ascii && std::max(pair->first, pair->second) >= 0x80) continue;
      others.push_back({pair->second, pair->second});
    }
  }
  budget.Spend(set.ranges().size() + others.size());
  return set.Union(CodePointSet(std::move(others)));
}

}  // namespace pando::grammar
