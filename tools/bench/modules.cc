// What prompt modules lose in quality: questions about documents, with the documents as modules and
// as one exact prompt.

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "net/grpc_status.h"
#include "pando/v1/cache.grpc.pb.h"
#include "pando/v1/inference.grpc.pb.h"
#include "tools/bench/bench.h"

namespace pando::bench {
namespace {

constexpr int kTowns = 8;
using Words = std::array<const char*, kTowns>;
constexpr Words kNames = {"Ardley",  "Brimsea", "Corvale",  "Dunmarch",
                          "Eskwick", "Farlow",  "Glenmoor", "Hythorpe"};
// The start of a sentence about a town, and its possible ends.
constexpr std::array<std::pair<const char*, Words>, 3> kFacts = {{
    {"The main export of %s is",
     {"copper", "wool", "salt", "timber", "cheese", "glass", "honey", "paper"}},
    {"The flag of %s is", {"red", "green", "blue", "yellow", "black", "white", "purple", "orange"}},
    {"The mayor of %s keeps a pet",
     {"goat", "parrot", "rabbit", "turtle", "horse", "snake", "falcon", "pig"}},
}};

std::string Question(int town, int fact) {
  return absl::StrReplaceAll(kFacts[fact].first, {{"%s", kNames[town]}});
}

// No two towns of one world have the same.
const char* RightAnswer(int world, int town, int fact) {
  return kFacts[fact].second[(town * 3 + StableHash(absl::StrCat(fact), world)) % kTowns];
}

std::string Document(int world, int town) {
  std::string text = absl::StrFormat("%s is a small town with a long history.", kNames[town]);
  for (int fact = 0; fact < std::ssize(kFacts); ++fact) {
    absl::StrAppend(&text, " ", Question(town, fact), " ", RightAnswer(world, town, fact), ".");
  }
  return text + "\n\n";
}

absl::StatusOr<std::string> RegisterWorld(const Session& session, int world) {
  v1::RegisterModulesRequest request;
  request.set_model(session.model());
  for (int town = 0; town < kTowns; ++town) {
    v1::PromptModule& module = *request.add_modules();
    module.set_name(kNames[town]);
    module.set_text(Document(world, town));
  }
  v1::RegisterModulesResponse response;
  grpc::ClientContext context;
  session.Prepare(context);
  RETURN_IF_ERROR(FromGrpcStatus(
      v1::Cache::Stub(session.channel()).RegisterModules(&context, request, &response)));
  return response.layout();
}

absl::StatusOr<bool> AnswersRight(const Session& session, v1::GenerateRequest request,
                                  const char* right) {
  request.set_model(session.model());
  request.mutable_sampling()->set_max_tokens(3);
  request.mutable_sampling()->set_temperature(0);
  v1::GenerateResponse response;
  grpc::ClientContext context;
  session.Prepare(context);
  RETURN_IF_ERROR(FromGrpcStatus(
      v1::Inference::Stub(session.channel()).Generate(&context, request, &response)));
  return absl::StrContains(response.choices(0).text(), right);
}

// Asks about each fact of each town, in a prompt that has so many neighbouring documents.
absl::Status Quiz(const Session& session, int world, const std::string& layout, int documents,
                  Report& report) {
  double exact_right = 0;
  double modules_right = 0;
  for (int town = 0; town < kTowns; ++town) {
    std::string text;
    v1::GenerateRequest modules;
    modules.set_layout(layout);
    for (int i = 0; i < documents; ++i) {
      const int other = town / documents * documents + i;
      text += Document(world, other);
      modules.add_modules(kNames[other]);
    }
    for (int fact = 0; fact < std::ssize(kFacts); ++fact) {
      modules.set_prompt("As we have read: " + Question(town, fact));
      v1::GenerateRequest exact;
      exact.set_prompt(text + modules.prompt());
      const char* right = RightAnswer(world, town, fact);
      ASSIGN_OR_RETURN(const bool exactly, AnswersRight(session, exact, right));
      ASSIGN_OR_RETURN(const bool with_modules, AnswersRight(session, modules, right));
      exact_right += exactly ? 1 : 0;
      modules_right += with_modules ? 1 : 0;
    }
  }
  const double questions = kTowns * kFacts.size();
  report.Add(absl::StrCat("exact_accuracy_of_", documents), exact_right / questions);
  report.Add(absl::StrCat("modules_accuracy_of_", documents), modules_right / questions);
  return absl::OkStatus();
}

absl::StatusOr<Report> RunModules(const Options& options) {
  Report report = {
      .name = "modules",
      .settings = {{"prompts", "generated: 24 questions on 8 made-up towns a repeat"}}};
  ASSIGN_OR_RETURN(const Session session, Session::Open(options.target));
  RETURN_IF_ERROR(Describe(session, report).status());
  for (int world = 0; world < options.repeats; ++world) {
    ASSIGN_OR_RETURN(const std::string layout, RegisterWorld(session, world));
    for (const int documents : {1, 2, 4, kTowns}) {
      RETURN_IF_ERROR(Quiz(session, world, layout, documents, report));
    }
  }
  return report;
}

const bool kModulesRegistered = Register("modules", RunModules);

}  // namespace
}  // namespace pando::bench
