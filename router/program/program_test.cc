#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "router/program/graph.h"
#include "router/program/run.h"

namespace pando::router::program {
namespace {

using Strings = std::vector<std::string>;

Part Literal(std::string text) { return {Part::Kind::kLiteral, std::move(text)}; }
Part Argument(std::string name) { return {Part::Kind::kArgument, std::move(name)}; }
Part Value(int id) { return {.kind = Part::Kind::kVariable, .variable = id}; }

// The last node is the result.
Invocation Of(std::vector<Node> nodes) {
  const int result = nodes.empty() ? 0 : nodes.back().id;
  return {.program = {.nodes = std::move(nodes), .result = result}};
}

testing::AssertionResult Refused(Invocation invocation, std::string_view words) {
  const absl::Status status = Graph::Check(std::move(invocation)).status();
  if (absl::IsInvalidArgument(status) && status.message().find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status;
}

// Plays the relay's part. A call is known by its prompt, with messages as "<role>content".
class Driver {
 public:
  explicit Driver(Invocation invocation)
      : run(Graph::Check(std::move(invocation)).value(), {"<image>", "<video>"}) {}

  // The prompts of all calls that are running.
  Strings Running() {
    while (const auto due = run.NextCall())
      calls_.emplace(Spell(run.RequestOf(due->call)), due->call);
    Strings prompts;
    for (const auto& [prompt, call] : calls_) prompts.push_back(prompt);
    return prompts;
  }

  Request RequestOf(const std::string& prompt) { return run.RequestOf(Find(prompt)->second); }

  void End(const std::string& prompt, const absl::StatusOr<std::vector<Output>>& outputs) {
    run.End(calls_.extract(Find(prompt)).mapped(), {.prompt_tokens = 1}, outputs);
  }

  void Answer(const std::string& prompt, const std::string& text) {
    End(prompt, std::vector<Output>{{.choices = {{.text = text, .finish = Finish::kStop}}}});
  }

  // Each as its text, or as "source: error".
  Strings Variables() {
    Strings all;
    while (const auto variable = run.NextVariable()) {
      const auto& [status, source] = variable->failure;
      all.push_back(status.ok() ? variable->text : source + ": " + std::string(status.message()));
    }
    return all;
  }

  Run run;

 private:
  static std::string Spell(const Request& request) {
    if (const auto* text = std::get_if<std::string>(request.prompts.data())) return *text;
    std::string text;
    for (const ChatMessage& message : std::get<std::vector<ChatMessage>>(request.prompts[0])) {
      text += "<" + message.role + ">" + message.content;
    }
    return text;
  }

  std::multimap<std::string, int>::iterator Find(const std::string& prompt) {
    Running();
    if (!calls_.contains(prompt)) throw std::logic_error("no call has the prompt " + prompt);
    return calls_.find(prompt);
  }

  std::multimap<std::string, int> calls_;
};

Invocation TwoBranches() {
  return Of({{1, 0, Text{Literal("Q")}},
             {2, 1, Fork{2}},
             {3, 2, Text{Literal("a")}},
             {4, 3, Gen{}, "left.py:4"},
             {5, 2, Text{Literal("b")}},
             {6, 5, Gen{}},
             {7, 2, Join{{4, 6}}},
             {8, 7, Text{Value(6)}},
             {9, 8, Gen{}}});
}

TEST(GraphTest, NamesANodeInsideACycle) {
  EXPECT_TRUE(Refused(Of({{1, 1, Gen{}, "a.py:3"}}), "node 1 (a.py:3): is part of a cycle"));
  EXPECT_TRUE(Refused(Of({{1, 0, Text{Value(2)}}, {2, 1, Gen{}}}), "cycle"));
  // Node 2 only hangs from the cycle.
  EXPECT_TRUE(Refused(Of({{1, 0, Join{{1}}}, {2, 1, Gen{}}}), "node 1: is part of a cycle"));
}

TEST(GraphTest, RefusesWhatIsUnknown) {
  EXPECT_TRUE(Refused(Of({{1, 0, Text{Value(7)}}}), "unknown variable"));
  EXPECT_TRUE(
      Refused(Of({{1, 0, Fork{1}}, {2, 1, Select{.choices = {{Value(1)}}}}}), "unknown variable"));
  EXPECT_TRUE(Refused(Of({{1, 0, Text{Argument("x")}}}), "unknown argument \"x\""));
  EXPECT_TRUE(Refused(Of({{1, 5, Gen{}}}), "unknown node 5"));
  EXPECT_TRUE(Refused(Of({{1, 0, Join{{0}}}}), "unknown node 0"));
  EXPECT_TRUE(Refused(Of({{1, 0, Turn{"judge"}}}), "role \"judge\""));
  EXPECT_TRUE(Refused({.program = {.version = 3}}, "version is 3"));
  EXPECT_TRUE(Refused({.program = {.nodes = {{1, 0, Gen{}}}}}, "result is 0"));
  EXPECT_TRUE(Refused({.arguments = {{"x", ""}}}, "argument \"x\" is not one"));
  EXPECT_TRUE(Refused({.program = {.parameters = {{"x", std::nullopt}}}}, "\"x\" is missing"));
}

TEST(GraphTest, RefusesUnsoundNodes) {
  EXPECT_TRUE(Refused(Of({{0, 0, Gen{}}}), "above 0"));
  EXPECT_TRUE(Refused(Of({{1, 0, Gen{}}, {1, 0, Gen{}}}), "another node has this id"));
  EXPECT_TRUE(Refused(Of({{1, 0, Select{}}}), "0 choices"));
  EXPECT_TRUE(Refused(Of({{1, 0, Fork{0}}}), "count is 0"));
  EXPECT_TRUE(Refused(Of({{1, 0, Gen{.sampling = {.n = 2}}}}), "n must be 1"));
  EXPECT_TRUE(Refused(Of({{1, 0, Gen{.sampling = {.top_p = 2}}}}), "top_p is 2"));
}

TEST(GraphTest, TakesItsLimitsAndNoMore) {
  std::vector<Node> chain;
  for (int id = 1; id <= kMaxNodes; ++id) chain.push_back({id, id - 1, Text{}});
  EXPECT_TRUE(Driver(Of(chain)).run.done());
  chain.push_back({kMaxNodes + 1, 0, Text{}});
  EXPECT_TRUE(Refused(Of(chain), "4,097 nodes but the limit is 4,096"));
  EXPECT_TRUE(Graph::Check(Of({{1, 0, Fork{1000}}, {2, 1, Fork{24}}})).ok());
  EXPECT_TRUE(Refused(Of({{1, 0, Fork{1000}}, {2, 1, Fork{25}}}), "1,025 branches"));
  EXPECT_TRUE(Refused(Of({{1, 0, Text(kMaxParts + 1)}}), "65,537 parts"));
}

TEST(RunTest, AForkComputesItsPrefixAndThenItsBranchesTogether) {
  Driver driver(TwoBranches());
  EXPECT_EQ(driver.Running(), Strings{"Q"});
  EXPECT_EQ(driver.RequestOf("Q").sampling.max_tokens, 0);
  EXPECT_EQ(driver.RequestOf("Q").breakpoints.size(), 1);
  driver.Answer("Q", "");
  EXPECT_EQ(driver.Running(), (Strings{"Qa", "Qb"}));
  EXPECT_TRUE(driver.RequestOf("Qa").breakpoints.empty());  // Nothing goes on from it.
  driver.Answer("Qb", "B");
  EXPECT_EQ(driver.Variables(), Strings{"B"});
  EXPECT_EQ(driver.Running(), Strings{"Qa"});
  driver.Answer("Qa", "A");
  driver.Answer("QB", "end");
  EXPECT_FALSE(driver.run.done());
  EXPECT_EQ(driver.Variables(), (Strings{"A", "end"}));
  EXPECT_TRUE(driver.run.done());
  EXPECT_EQ(driver.run.usage().prompt_tokens, 4);
}

TEST(RunTest, AFailureSparesTheJoinAndWhatDoesNotReadIt) {
  Driver driver(TwoBranches());
  driver.End("Q", absl::UnavailableError("only a warming"));
  driver.End("Qa", absl::InternalError("broke"));
  driver.Answer("Qb", "B");
  driver.Answer("QB", "end");
  EXPECT_EQ(driver.Variables(), (Strings{"left.py:4: broke", "B", "end"}));
  EXPECT_TRUE(driver.run.done());
  EXPECT_EQ(driver.run.status(), absl::OkStatus());
}

TEST(RunTest, AFailureReachesWhatReadsIt) {
  Invocation invocation = TwoBranches();
  invocation.program.nodes[7].step = Text{Value(4)};
  Driver driver(std::move(invocation));
  driver.Answer("Q", "");
  driver.End("Qa", absl::InternalError("broke"));
  driver.Answer("Qb", "B");
  EXPECT_EQ(driver.Variables(), (Strings{"left.py:4: broke", "B", "left.py:4: broke"}));
  EXPECT_TRUE(driver.run.done());
  EXPECT_EQ(driver.run.status(), absl::InternalError("left.py:4: broke"));
}

TEST(RunTest, SelectRanksByMeanOrBySum) {
  const std::vector<Output> scored = {{.prompt_logprobs = {{.logprob = -3}}},
                                      {.prompt_logprobs = {{.logprob = -2}, {.logprob = -2}}},
                                      {.prompt_logprobs = {{.logprob = -2}, {.logprob = -2}}}};
  for (const bool by_sum : {false, true}) {
    const Select select{"", {{Literal("x")}, {Literal("yy")}, {Literal("zz")}}, by_sum};
    Driver driver(Of({{1, 0, Text{Literal("Q")}}, {2, 1, select}}));
    driver.End("Q", scored);
    EXPECT_EQ(driver.Variables(), Strings{by_sum ? "x" : "yy"});
  }
}

TEST(RunTest, TurnsBecomeMessages) {
  Driver driver(Of({{1, 0, Turn{"user"}},
                    {2, 1, Text{Literal("Hi")}},
                    {3, 2, Turn{"assistant"}},
                    {4, 3, Gen{}},
                    {5, 4, Select{.choices = {{Literal("x")}}}}}));
  EXPECT_FALSE(driver.RequestOf("<user>Hi").prompt_options.chat.continue_final_message);
  driver.Answer("<user>Hi", "So: ");
  const Request scoring = driver.RequestOf("<user>Hi<assistant>So:");
  EXPECT_TRUE(scoring.prompt_options.chat.continue_final_message);
  EXPECT_EQ(scoring.candidates, Strings{" x"});

  Driver mixed(Of({{1, 0, Text{Literal("Hi")}}, {2, 1, Turn{"user"}}}));
  EXPECT_TRUE(absl::IsInvalidArgument(mixed.run.status()));
}

TEST(RunTest, PinsTheConstantPrefixFirst) {
  Invocation invocation =
      Of({{1, 0, Text{Literal("Q:"), Argument("x"), Literal("?")}}, {2, 1, Gen{}}});
  invocation.program.parameters["x"] = "default";
  invocation.pin_seconds = 300;
  invocation.cache_salt = "salt";
  Driver driver(std::move(invocation));
  EXPECT_EQ(driver.Running(), Strings{"Q:"});
  EXPECT_EQ(driver.RequestOf("Q:").breakpoints.at(0).seconds, 300);
  driver.Answer("Q:", "");
  EXPECT_EQ(driver.RequestOf("Q:default?").cache_salt, "salt");
}

Media File(const char* bytes) { return {.bytes = std::make_shared<const std::string>(bytes)}; }

TEST(GraphTest, KeepsPicturesAndTextApart) {
  Invocation invocation = Of({{1, 0, Show{.argument = "x"}}});
  invocation.program.parameters["x"] = "text";
  EXPECT_TRUE(Refused(invocation, "shows the argument \"x\", which the request's media lacks"));
  invocation.media["x"] = File("a");
  EXPECT_TRUE(Graph::Check(invocation).ok());
  invocation.program.version = 1;
  EXPECT_TRUE(Refused(invocation, "needs a program of version 2"));
  invocation.program.nodes[0].step = Text{Argument("x")};
  EXPECT_TRUE(Refused(invocation, "among those that are text"));
  EXPECT_TRUE(Refused({.media = {{"y", File("a")}}}, "argument \"y\" is not one"));
}

TEST(GraphTest, AnArgumentThatIsShownTwiceIsFetchedOnce) {
  const Show clip = {{.kind = Media::Kind::kVideo}, "x"};
  Invocation invocation = Of({{1, 0, clip}, {2, 1, clip}, {3, 2, Show{{.url = "own"}}}});
  invocation.media["x"].url = "given";
  const std::vector<Media*> media = MediaOf(invocation);
  ASSERT_EQ(media.size(), 2);
  EXPECT_EQ(media[0]->kind, Media::Kind::kVideo);
  EXPECT_EQ(media[0]->url + media[1]->url, "givenown");
}

TEST(RunTest, ARawPromptHasPlaceholdersAndItsConstantPictureIsPinned) {
  Invocation invocation = Of({{1, 0, Show{File("a")}},
                              {2, 1, Show{{.kind = Media::Kind::kVideo, .frames = 3}, "x"}},
                              {3, 2, Gen{}}});
  invocation.program.parameters["x"] = std::nullopt;
  invocation.media["x"] = File("b");
  invocation.pin_seconds = 300;
  Driver driver(std::move(invocation));
  driver.Answer("<image>", "");
  const std::vector<Media> media = driver.RequestOf("<image><video>").prompt_options.media;
  ASSERT_EQ(media.size(), 2);
  EXPECT_EQ(*media[0].bytes + *media[1].bytes, "ab");
  EXPECT_EQ(media[1].frames, 3);
}

TEST(RunTest, SpaceBeforeAPictureStaysInTheMessage) {
  Driver driver(Of({{1, 0, Turn{"user"}},
                    {2, 1, Text{Literal("See ")}},
                    {3, 2, Show{File("a")}},
                    {4, 3, Text{Literal("\n")}},
                    {5, 4, Select{.choices = {{Literal("yes")}}}}}));
  const Request request = driver.RequestOf("<user>See ");
  EXPECT_EQ(request.candidates, Strings{"\nyes"});
  EXPECT_EQ(std::get<std::vector<ChatMessage>>(request.prompts[0])[0].media.at(0).offset, 4);
}

TEST(RunTest, ASlowReaderHoldsCallsBack) {
  std::vector<Node> nodes;
  for (int id = 1; id <= 100; ++id) nodes.push_back({id, 0, Gen{}});
  Driver driver(Of(nodes));
  EXPECT_EQ(driver.Running().size(), program::Run::kMaxOpenCalls);
  driver.Answer("", "x");
  EXPECT_EQ(driver.Running().size(), program::Run::kMaxOpenCalls - 1);
  driver.Variables();
  EXPECT_EQ(driver.Running().size(), program::Run::kMaxOpenCalls);
}

TEST(RunTest, TextThatVariablesMultiplyIsBounded) {
  Driver driver(Of({{1, 0, Gen{}}, {2, 0, Text(10'000, Value(1))}, {3, 2, Gen{}}}));
  driver.Answer("", std::string(1000, 'x'));
  EXPECT_TRUE(driver.Running().empty());
  EXPECT_EQ(driver.run.status().message(),
            "the prompt has 10,000,000 bytes but the limit is 8,388,608");
}

}  // namespace
}  // namespace pando::router::program
