#include "worker/cache/radix_tree.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_join.h"
#include "base/prefix_hash.h"
#include "gtest/gtest.h"

namespace pando {
namespace {

constexpr uint64_t kFingerprint = 7;

std::vector<int32_t> Tokens(std::string_view text) { return {text.begin(), text.end()}; }

// A token is a character.
class TreeTest : public testing::Test {
 protected:
  // Does what a request does. The lease holds all of `text`.
  RadixTree::Lease Hold(std::string_view text, std::string_view cache_namespace = "") {
    const std::vector<int32_t> tokens = Tokens(text);
    RadixTree::Lease lease = tree_.Match(cache_namespace, tokens);
    const TokenSpan rest = TokenSpan(tokens).subspan(lease.size());
    const int count = static_cast<int>(rest.size());
    tree_.Evict(count - pool_.free());
    std::vector<int32_t> slots;
    pool_.Allocate(count, slots);
    for (int i = 0; i < count; ++i) held_[slots[i]] = static_cast<char>(rest[i]);
    tree_.Insert(lease, rest, slots);
    EXPECT_EQ(tree_.CheckInvariants({}), absl::OkStatus());
    return lease;
  }

  // The edges' lengths, each with its children in brackets, the heaviest first.
  std::string Shape() const {
    const std::vector<OutlineNode> outline = tree_.Outline(100);
    if (outline.empty()) return "";
    std::vector<std::vector<std::string>> children(outline.size());
    for (size_t i = outline.size() - 1; i > 0; --i) {
      std::string text = std::to_string(outline[i].tokens);
      if (!children[i].empty()) text += "(" + absl::StrJoin(children[i], " ") + ")";
      std::vector<std::string>& siblings = children[outline[i].parent];
      siblings.insert(siblings.begin(), text);
    }
    return absl::StrJoin(children[0], " ");
  }

  int Cached(std::string_view text) const { return tree_.Peek("", Tokens(text)).tokens; }

  std::string TextIn(const RadixTree::Lease& lease) const {
    std::string text;
    for (const int32_t slot : lease.Slots()) text += held_[slot];
    return text;
  }

  SlotPool pool_{50};
  RadixTree tree_{pool_, kFingerprint};
  std::string held_ = std::string(50, ' ');
};

TEST_F(TreeTest, ContinuationTakesTheRecentBranchAfterAWholeKey) {
  Hold("the cat sat");
  Hold("the cow ran");
  EXPECT_EQ(tree_.Continuation("", Tokens("th"), 50), Tokens("e cow ran"));
  EXPECT_EQ(tree_.Continuation("", Tokens("the ca"), 3), Tokens("t s"));
  EXPECT_EQ(tree_.Continuation("", Tokens("the cat sat"), 50), Tokens(""));
  EXPECT_EQ(tree_.Continuation("", Tokens("tha"), 50), Tokens(""));
  EXPECT_EQ(tree_.Continuation("other", Tokens("th"), 50), Tokens(""));
  Hold("the cat sat");
  EXPECT_EQ(tree_.Continuation("", Tokens("the c"), 50), Tokens("at sat"));
}

TEST_F(TreeTest, FollowsTheStoryOfTwoChatsAndAFewShotBatch) {
  const std::string system(10, 'S');
  const std::string first_turn = system + "aaaaaaaa";
  const std::string first_chat = first_turn + "bbbbbbbb";
  const std::string second_turn = system + "ccccccc";
  const std::string second_chat = second_turn + std::string(25, 'd');
  const std::string examples = "EEEEEE";

  EXPECT_EQ(Shape(), "");
  Hold(first_turn);
  EXPECT_EQ(Shape(), "18") << "a first turn is one edge";
  Hold(first_chat);
  EXPECT_EQ(Shape(), "26") << "the second turn extends it";
  Hold(second_turn);
  EXPECT_EQ(Shape(), "10(16 7)") << "a second chat splits at the system prompt";

  Hold(second_chat);
  EXPECT_EQ(Shape(), "10(32 8)") << "that chat goes on, at the cost of the first one's end";
  EXPECT_EQ(Cached(first_chat), 18);

  Hold(examples + "qq");
  EXPECT_EQ(Shape(), "10(32) 8") << "a few-shot query branches at the root";
  EXPECT_EQ(Cached(first_chat), 10);

  {
    const RadixTree::Lease one = Hold(examples + "rrr");
    const RadixTree::Lease two = Hold(examples + "ssss");
  }
  EXPECT_EQ(Shape(), "10(25) 6(4 3 2)") << "a batch splits at the shared examples";

  const std::string third_turn = first_chat + std::string(9, 'e');
  EXPECT_EQ(TextIn(Hold(third_turn)), third_turn);
  EXPECT_EQ(Shape(), "35 6(4 3 2)") << "the first chat returns, and the second is evicted";
  EXPECT_EQ(Cached(second_chat), 10);
  EXPECT_EQ(Cached(third_turn), 35);

  {
    const RadixTree::Lease one = Hold(examples + "qq" + "xxxxxx");
    const RadixTree::Lease two = Hold(examples + "qq" + "yyyyy");
    const RadixTree::Lease three = Hold(examples + "qq" + "zzzz");
    EXPECT_EQ(tree_.locked(), 23);
    EXPECT_EQ(TextIn(two), examples + "qq" + "yyyyy");
  }
  EXPECT_EQ(Shape(), "27 6(2(6 5 4))") << "samples of one question evict more";
  EXPECT_EQ(Cached(examples + "rrr"), 6);
  EXPECT_EQ(pool_.free(), 0);
}

TEST_F(TreeTest, CappedMatchLocksNoMoreThanItReturns) {
  Hold("abcdefgh");
  const RadixTree::Lease lease = tree_.Match("", Tokens("abcde"));
  EXPECT_EQ(tree_.Flush(), 3);
  EXPECT_EQ(TextIn(lease), "abcde");
}

TEST_F(TreeTest, SecondCopyOfAPrefixGivesWayToTheFirst) {
  RadixTree::Lease late = tree_.Match("", Tokens("abcdxy"));
  Hold("abcdef");
  std::vector<int32_t> slots;
  pool_.Allocate(6, slots);

  tree_.Insert(late, Tokens("abcdxy"), slots);
  EXPECT_EQ(slots, (std::vector<int32_t>{0, 1, 2, 3, 10, 11}));
  EXPECT_EQ(late.Slots(), slots);
  EXPECT_EQ(pool_.free(), 42);
}

TEST_F(TreeTest, NamespacesShareNothing) {
  Hold("abcdef", "one");
  EXPECT_EQ(tree_.Peek("one", Tokens("abcdef")).tokens, 6);
  EXPECT_EQ(tree_.Peek("two", Tokens("abcdef")).tokens, 0);
  EXPECT_EQ(Cached("abcdef"), 0);
}

TEST_F(TreeTest, BlockThatStraddlesNodesHasTheRoutersHash) {
  const std::string text = "0123456789abcdefghijklmnopqrstuvwxyz";
  for (const int length : {3, 9, 15}) Hold(text.substr(0, length) + "!");
  EXPECT_EQ(tree_.TakeEvents().size(), 1);
  Hold(text);
  const std::vector<uint64_t> expected = HashBlocks(RootHash(kFingerprint, ""), Tokens(text));
  const std::vector<BlockEvent> events = tree_.TakeEvents();
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0].hash, expected[0]);
  EXPECT_EQ(events[1].hash, expected[1]);
}

TEST_F(TreeTest, OutlineKeepsTheHeaviestAndCountsTheRest) {
  Hold("aaaabbbbbb");
  tree_.SetTime(absl::FromUnixSeconds(5));
  Hold("aaaacc");
  const RadixTree::Lease lease = Hold("z");
  tree_.SetTime(absl::FromUnixSeconds(7));

  const std::vector<OutlineNode> outline = tree_.Outline(3);
  ASSERT_EQ(outline.size(), 3);
  EXPECT_EQ(outline[0].omitted_tokens, 1);
  EXPECT_TRUE(outline[0].locked);
  EXPECT_EQ(outline[1].tokens, 4);
  EXPECT_EQ(outline[1].hits, 1);
  EXPECT_EQ(outline[1].idle, absl::Seconds(2));
  EXPECT_EQ(outline[1].omitted_tokens, 2);
  EXPECT_FALSE(outline[1].locked);
  EXPECT_EQ(outline[2].parent, 1);
  EXPECT_EQ(outline[2].idle, absl::Seconds(7));
}

TEST_F(TreeTest, CheckerFindsALostSlotAndASharedOne) {
  const int32_t in_tree = Hold("abc").Slots()[0];
  std::vector<int32_t> mine;
  pool_.Allocate(1, mine);
  EXPECT_EQ(tree_.CheckInvariants(mine), absl::OkStatus());
  EXPECT_FALSE(tree_.CheckInvariants({}).ok());
  EXPECT_FALSE(tree_.CheckInvariants(std::vector{in_tree}).ok());
}

}  // namespace
}  // namespace pando
