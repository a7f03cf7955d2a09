#include "app/bench/remote/server_bench.h"

#include <gmock/gmock.h>
#include <httplib.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "app/bench/remote/questions.h"
#include "app/bench/remote/remote_server.h"
#include "app/command_line.h"
#include "support/files.h"
#include "support/gguf_writer.h"

namespace varve::bench {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Receiver = std::function<void(std::string_view)>;

/// A server with a clock of its own. A token is four bytes, and what a prompt shares with the one before is cached.
struct ScriptedServer {
  int answer(const std::string& path, const std::string& body, const Receiver& send) {
    if (path == "/v1/models") {
      send(json{{"data", {{{"id", name}, {"owned_by", "script"}, {"max_model_len", context}}}}}.dump());
    } else if (path == "/v1/status") {
      send(R"({"machine": {"gpu": {"name": "Card 9"}, "ram": {"total": 68719476736}}})");
    } else if (path == "/v1/chat/completions") {
      return complete(requests.emplace_back(json::parse(body)), send);
    } else {
      return 404;
    }
    return 200;
  }

  int complete(const json& request, const Receiver& send) {
    std::string prompt;
    for (const json& message : request["messages"]) prompt += message["content"].get<std::string>();
    const int tokens = static_cast<int>(prompt.size() / 4), most = request["max_tokens"];
    if ((strict && request.contains("ignore_eos")) || tokens + most > longest) {
      send(R"({"error": {"message": "not <b>so</b>"}})");
      return 400;
    }
    // Only whole pages are cached.
    const int cached = static_cast<int>(std::ranges::mismatch(prompt, last_prompt).in1 - prompt.begin()) / 64 * 16;
    last_prompt = prompt;
    cached_counts.push_back(cached);
    const bool timed = most > 1 && !rates.empty();
    const Rates rate = timed ? rates[runs++ % rates.size()] : Rates{1, 1};
    const int written = request.value("ignore_eos", false) ? most : std::min(most, 5);

    // Split in the middle, as a network may.
    const auto event = [&](const json& chunk) {
      const std::string text = "data: " + chunk.dump() + "\r\n\r\n";
      send(std::string_view(text).substr(0, 20));
      send(std::string_view(text).substr(20));
    };
    const auto delta = [&](const char* field, const std::string& text) {
      event({{"choices", {{{"delta", {{field, text}}}, {"finish_reason", nullptr}}}}, {"usage", nullptr}});
    };
    delta("content", "");
    send(": still here\n\n");
    clock += (tokens - cached) / rate.prompt;
    delta("reasoning_content", "Answer: a thought");
    clock += (written - 1) / rate.decode;
    delta("content", reply(prompt));
    if (breaks_off && timed) return 200;
    clock += 7;  // which is no part of any rate
    event({{"choices", {{{"delta", json::object()}, {"finish_reason", written == most ? "length" : "stop"}}}}});
    event({{"choices", json::array()},
           {"timings", {{"prompt_per_second", 2 * rate.prompt}, {"predicted_per_second", 2 * rate.decode}}},
           {"usage",
            {{"prompt_tokens", counts ? json(tokens) : json()},
             {"completion_tokens", written},
             {"prompt_tokens_details", {{"cached_tokens", cached}}}}}});
    send("data: [DONE]\n\n");
    return 200;
  }

  std::string name = "model";
  int context = 32768;
  int longest = context;
  std::vector<Rates> rates = {{1000, 50}};  // of the runs in turn
  std::function<std::string(const std::string&)> reply = [](const std::string&) { return "words"; };
  bool strict = false, breaks_off = false, counts = true;

  double clock = 0;
  std::size_t runs = 0;
  std::string last_prompt;
  std::vector<json> requests;
  std::vector<int> cached_counts;
};

class ServerBench : public ::testing::Test {
 protected:
  Report measure() {
    return measure_server({std::bind_front(&ScriptedServer::answer, &server_), [&] { return server_.clock; }},
                          options_);
  }

  /// The cells of the row that starts so.
  static std::vector<std::string> row(const Report& report, const std::string& name) {
    std::istringstream line(report.markdown.substr(report.markdown.find("| " + name + " |") + 1));
    std::vector<std::string> cells;
    for (std::string cell; line.peek() != '\n' && std::getline(line, cell, '|');) {
      cells.push_back(cell.substr(1, cell.size() - 2));
    }
    return cells;
  }

  static int number(std::string cell) {
    std::erase(cell, ',');
    return std::stoi(cell);
  }

  std::filesystem::path file(std::string_view text) const { return testing::write_bytes(scratch_ / "q.jsonl", text); }

  ScriptedServer server_;
  ServerBenchOptions options_{.sizes = {4096}, .turns = 0};
  testing::TemporaryFolder scratch_;
};

TEST_F(ServerBench, KeepsColdApartAndTakesMediansOfTheRest) {
  server_.rates = {{100, 10}, {2000, 90}, {9000, 40}, {1000, 50}};
  const Report report = measure();
  EXPECT_TRUE(report.complete);
  const std::vector<std::string> cells = row(report, "4K");
  EXPECT_NEAR(number(cells.at(1)), 4096, 64);
  EXPECT_THAT(std::vector(cells.begin() + 2, cells.end() - 1),
              ElementsAre("100.0", "10.0", "2,000", "50.0 (40.0 to 90.0)"));
  EXPECT_NEAR(std::stod(cells.back()), 4096.0 / 2000, 0.04);
  EXPECT_THAT(report.markdown, AllOf(HasSubstr("Card 9, 64.0 GiB of RAM"), HasSubstr("4,000 and 100.0 at 4K")));
  EXPECT_EQ(server_.requests.back()["max_tokens"], 256);

  options_.repeats = 2;
  EXPECT_EQ(row(measure(), "4K").at(5), "65.0 (40.0 to 90.0)");
}

TEST_F(ServerBench, NoPromptIsCachedEvenFromAnEarlierBenchmark) {
  measure();
  const std::string first_cold = server_.requests.at(2)["messages"][0]["content"];
  server_.requests.clear();
  measure();
  EXPECT_NE(server_.requests.at(2)["messages"][0]["content"].get<std::string>().substr(0, 20),
            first_cold.substr(0, 20));
  EXPECT_THAT(server_.cached_counts, ::testing::Each(0));
}

TEST_F(ServerBench, KeepsWithinTheContext) {
  options_.sizes = {32768, 131072};
  const Report report = measure();
  EXPECT_TRUE(report.complete);
  EXPECT_GT(number(row(report, "32K").at(1)), 31000);
  EXPECT_THAT(report.markdown, HasSubstr("128K is left out"));
}

TEST_F(ServerBench, TheAgentLoopReadsOnlyWhatIsNew) {
  options_.turns = 12;
  const Report report = measure();
  EXPECT_EQ(server_.requests.back()["messages"].size(), 1 + 12 + 11);
  const std::vector<std::string> cold = row(report, "Cold: the first"), warm = row(report, "Warm: median of the rest");
  EXPECT_EQ(cold.at(2), "0%");
  EXPECT_NEAR(std::stod(cold.at(3)), number(cold.at(1)) / 1000.0, 0.01);
  EXPECT_EQ(warm.at(2), "95%");  // all but 550 of 11,700
  EXPECT_NEAR(std::stod(warm.at(3)), 0.55, 0.03);
  EXPECT_EQ(warm.at(4), "50.0");

  server_.context = 2048;
  EXPECT_THAT(measure().markdown, HasSubstr("The agent loop is left out"));
}

TEST_F(ServerBench, AFailureCostsOnlyItsRowAndItsWordsStayText) {
  server_.name = "a|b\n# <i>";
  server_.longest = 5000;
  options_.sizes = {8192, 4096};
  const Report report = measure();
  EXPECT_FALSE(report.complete);
  EXPECT_THAT(report.markdown, AllOf(HasSubstr("### a\\|b # \\<i\\>\n"), HasSubstr("| 4K |"),
                                     HasSubstr("8K failed: /v1/chat/completions answered 400: not \\<b\\>so")));
  server_.breaks_off = true;
  EXPECT_THAT(measure().markdown, AllOf(HasSubstr("broke off"), Not(HasSubstr("| 4K |"))));
  server_.counts = false;
  EXPECT_THAT([&] { measure(); }, ThrowsMessage<Error>(HasSubstr("include_usage")));
}

TEST_F(ServerBench, AStrictServerIsAskedInOpenAisOwnFields) {
  server_.strict = true;
  const Report report = measure();
  EXPECT_EQ(row(report, "4K").at(3), "50.0");
  EXPECT_THAT(report.markdown, HasSubstr("a reply ended after only 5 tokens"));
}

TEST_F(ServerBench, ScoresQuestionsAndRecall) {
  options_.quality = true;
  options_.questions = file(R"({"question": "One?", "answer": 1} {"question": "Two?", "answer": "a thought"})");
  // It remembers only the second half of a document, and of the last vault it tells all that it knows.
  server_.reply = [](const std::string& prompt) -> std::string {
    const std::size_t asked = prompt.rfind("What is the code of the ");
    if (asked == prompt.npos) return "So.\n**Answer:** 1.";
    const std::string vault = prompt.substr(asked + 12, prompt.size() - asked - 13);
    if (vault.find("scarlet") != vault.npos) return prompt;
    const std::size_t fact = prompt.find(vault + " is ", prompt.size() * 4 / 10);
    return fact == prompt.npos ? "None." : prompt.substr(fact, vault.size() + 10);
  };
  const Report report = measure();
  EXPECT_THAT(report.markdown, AllOf(HasSubstr("1 of 2 right"), HasSubstr("| 2. Two? | a thought | 1 |"),
                                     HasSubstr("2 of 5 found"), HasSubstr("| no | no | yes | yes | no |")));
  EXPECT_NEAR(number(row(report, "4K").at(1)), 4096, 100);
}

TEST(Answers, AreRightInAnyDressButNotByMention) {
  const Question number{"", {"1250.5"}}, word{"", {"Saturday", "星期六"}};
  for (const char* reply :
       {"Answer: 1250.5", "1,250.50", "answer: 7\nNo.\n**Answer**: $1250.5$.\nBye", "Answer:\n\n\\boxed{1250.5}"}) {
    EXPECT_TRUE(is_right(reply, number)) << reply;
  }
  for (const char* reply :
       {"", "Answer:", "Answer: 11250.5", "Answer: -1250.5", "Answer: 12,50.5", "1250.5\nAnswer: 3"}) {
    EXPECT_FALSE(is_right(reply, number)) << reply;
  }
  EXPECT_FALSE(is_right("Answer: 27", {"", {"270"}}));
  EXPECT_TRUE(is_right("**Answer: saturday**", word));
  EXPECT_TRUE(is_right("答案：星期六。", word));
  EXPECT_FALSE(is_right("Answer: Friday or Saturday", word));
}

TEST_F(ServerBench, ReadsQuestionsAsPeopleSaveThem) {
  for (const char* text :
       {"{\"question\": \"é?\", \"answer\": 4}\n{\"question\": \"b\", \"answer\": [\"c\", \"d\"]}",
        "\xEF\xBB\xBF{\"question\": \"é?\", \"answer\": \"4\", \"version\": 1}\r\n\r\n"
        "{\"id\": 7, \"question\": \"b\", \"answer\": [\"c\", \"d\"]} \r\n",
        "[\n {\"question\": \"é?\",\n \"answer\": 4},\n {\"question\": \"b\", \"answer\": [\"c\", \"d\"]}]"}) {
    EXPECT_THAT(read_questions(file(text)),
                ElementsAre(FieldsAre("é?", ElementsAre("4")), FieldsAre("b", ElementsAre("c", "d"))));
  }
  const std::string good = "{\"question\": \"a\", \"answer\": 1}\n";
  const std::pair<std::string, const char*> bad[] = {{" \n", "no questions"},
                                                     {good + good + "{\"question\": “a”}\n", "line 3"},
                                                     {good + "{\"question\": \"a\"}", "question 2"},
                                                     {R"({"question": "a", "answer": " "})", "not empty"},
                                                     {R"({"question": "a", "answer": null})", "empty"},
                                                     {R"({"question": "a", "answer": 1, "version": 2})", "version"},
                                                     {std::string("\xFF\xFE{\0", 4), "UTF-8"},
                                                     {"{\"question\": \"\xE9\"}", "UTF-8"}};
  for (const auto& [text, reason] : bad) {
    options_.questions = file(text);
    EXPECT_THAT([&] { measure(); }, ThrowsMessage<Error>(HasSubstr(reason)));
  }
  EXPECT_TRUE(server_.requests.empty());
}

TEST_F(ServerBench, RunsFromTheCommandLineOverHttp) {
  httplib::Server http;
  http.new_task_queue = [] { return new httplib::ThreadPool(1); };
  const auto handle = [&](const httplib::Request& in, httplib::Response& out) {
    const bool admitted = in.get_header_value("Authorization") == "Bearer key";
    out.status = admitted ? server_.answer(in.path, in.body, [&](std::string_view bytes) { out.body += bytes; }) : 401;
  };
  http.Get(".*", handle).Post(".*", handle);
  const std::string url = message("127.0.0.1:{}/v1", http.bind_to_any_port("127.0.0.1"));
  std::thread thread([&] { http.listen_after_bind(); });
  http.wait_until_ready();
  const auto run = [&](const std::string& key) {
    return run_command(
        parse_command_line(std::vector<std::string>{"bench", "other", "--url", url, "--api-key", key, "--sizes",
                                                    "1K, 300", "--generate=9", "--turns=2", "--hardware=mine"}));
  };

  EXPECT_THAT([&] { run("wrong"); }, ThrowsMessage<Error>(HasSubstr("--api-key")));
  ::testing::internal::CaptureStdout();
  EXPECT_NO_THROW(EXPECT_EQ(run("key"), 0));
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              AllOf(HasSubstr("Hardware: mine"), HasSubstr("| 1K |"), HasSubstr("| 300 |"), HasSubstr("All 2 turns")));
  http.stop();
  thread.join();
  EXPECT_EQ(server_.requests.back()["model"], "other");
  EXPECT_EQ(server_.requests.back()["max_tokens"], 9);
  EXPECT_THAT([&] { run("key"); }, ThrowsMessage<Error>(HasSubstr("--url")));
}

TEST(ServerBenchOptions, RefusesWhatWouldDoNothing) {
  using Words = std::vector<std::string>;
  for (const Words& words : {Words{"bench", "--sizes=4k"}, Words{"bench", "--url=a", "--threads=1"},
                             Words{"bench", "--quality", "--kernels"}, Words{"bench", "--url=a", "--questions=q"}}) {
    EXPECT_THROW(parse_command_line(words), Error) << words.back();
  }
  for (const char* sizes : {"", "k", "4k,", "4,096", "1.5k", "4kb", "-4k", "99999999999", "9999999k"}) {
    EXPECT_THROW(parse_sizes(sizes), Error) << sizes;
  }
}

}  // namespace
}  // namespace varve::bench
