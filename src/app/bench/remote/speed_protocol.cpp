#include "app/bench/remote/speed_protocol.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "app/bench/median.h"
#include "app/bench/remote/markdown.h"
#include "base/log.h"

namespace varve::bench {
namespace {

// Each calls for a long reply. One subject throughout would flatter a cache of experts. Drafts do better on code than
// on prose, so runs that are compared have one kind.
constexpr std::array kProseTasks = {"explain at length how a refrigerator works", "explain at length why empires fall",
                                    "explain at length how birds find their way", "explain at length how banks lend"};
constexpr std::array kCodeTasks = {"write a complete Python module for an LRU cache with expiry, and its tests",
                                   "write a complete C++ class for a thread pool, and a program that uses it",
                                   "write a complete TypeScript parser for CSV files, and its tests"};

std::string task(std::span<const char* const> tasks, int number) {
  return message("\nLeave those notes aside, and {}.", tasks[number % tasks.size()]);
}

using Figure = double (*)(const Answer&);
double first_token(const Answer& answer) { return answer.first_token; }
double prompt_rate(const Answer& answer) { return answer.rates().prompt; }
double decode_rate(const Answer& answer) { return answer.rates().decode; }
double own_prompt_rate(const Answer& answer) { return answer.own_rates.prompt; }
double own_decode_rate(const Answer& answer) { return answer.own_rates.decode; }
double prompt_length(const Answer& answer) { return answer.prompt_tokens; }
double read_share(const Answer& answer) { return 1 - 1.0 * answer.cached_tokens.value_or(0) / answer.prompt_tokens; }

/// In order, and without those that are unknown.
std::vector<double> figures(std::span<const Answer> answers, Figure figure) {
  std::vector<double> values;
  for (const Answer& answer : answers) values.push_back(figure(answer));
  std::erase(values, 0.0);
  std::ranges::sort(values);
  return values;
}

double median(std::span<const Answer> answers, Figure figure) { return bench::median(figures(answers, figure)); }

std::string rate_text(double rate) {
  if (rate <= 0) return "-";
  return rate < 1000 ? message("{:.1f}", rate) : grouped(std::llround(rate));
}

std::string seconds_text(double seconds) { return message("{:.2f} s", seconds); }

std::string range_text(std::span<const Answer> answers, Figure figure) {
  const std::vector<double> values = figures(answers, figure);
  return values.size() < 2 ? "" : message(" ({} to {})", rate_text(values.front()), rate_text(values.back()));
}

Answer timed(Session& session, const std::string& subject, const std::vector<Message>& messages) {
  Answer answer = session.server.ask(messages, session.options.reply_tokens, RemoteServer::Ending::kAtLimit);
  log_info("{}: first token after {}, then {} tokens/s", subject, seconds_text(answer.first_token),
           rate_text(decode_rate(answer)));
  return answer;
}

void remark_on_short_replies(Session& session, const std::string& subject, std::span<const Answer> answers) {
  const int shortest = std::ranges::min(answers, {}, &Answer::reply_tokens).reply_tokens;
  if (shortest >= session.options.reply_tokens) return;
  session.remarks += message("- {}: a reply ended after only {} tokens.\n", subject, shortest);
}

Row row_of(const std::string& name, std::span<const Answer> runs) {
  const std::span warm = runs.subspan(1);
  return {name,
          grouped(std::llround(median(runs, prompt_length))),
          rate_text(prompt_rate(runs.front())),
          rate_text(decode_rate(runs.front())),
          rate_text(median(warm, prompt_rate)),
          rate_text(median(warm, decode_rate)) + range_text(warm, decode_rate),
          seconds_text(median(warm, first_token))};
}

}  // namespace

void time_fresh_prompts(Session& session) {
  const ServerBenchOptions& options = session.options;
  std::vector<Row> rows;
  std::string own_rates;
  session.for_each_size(options.reply_tokens, [&](int size, int filler_tokens) {
    const std::string name = size_name(size);
    std::vector<Answer> runs;
    for (int run = 0; run <= options.repeats; ++run) {
      const std::string prompt =
          unseen_line() + session.filler.text(filler_tokens, size + run) + task(kProseTasks, run);
      runs.push_back(
          timed(session, message("{}, run {} of {}", name, run + 1, options.repeats + 1), {{"user", prompt}}));
    }
    rows.push_back(row_of(name, runs));
    remark_on_short_replies(session, name, runs);
    if (const std::span warm = std::span(runs).subspan(1); median(warm, own_decode_rate) > 0) {
      own_rates += message("{}{} and {} at {}", own_rates.empty() ? "" : "; ", rate_text(median(warm, own_prompt_rate)),
                           rate_text(median(warm, own_decode_rate)), name);
    }
  });
  if (!own_rates.empty()) session.remarks += message("- Warm, by the server's own timings: {}.\n", own_rates);
  session.add_section(
      message("Fresh prompts and greedy replies of {} tokens of prose, in tokens a second by the client's clock. Cold "
              "is the first run of a size, and warm the median of the next {}.",
              options.reply_tokens, options.repeats),
      markdown_table({"Size", "Tokens", "Cold prompt", "Cold decode", "Warm prompt", "Warm decode", "Warm first token"},
                     rows));
}

void time_agent_loop(Session& session) {
  constexpr int kOpeningTokens = 8192, kResultTokens = 512, kFewestResultTokens = 16, kTurnOverheadTokens = 64;
  const int turns = session.options.turns, opening = std::min(kOpeningTokens, session.room() / 4);
  const int result = std::min(kResultTokens, (session.room() - opening - session.filler.overhead_tokens()) / turns -
                                                 session.options.reply_tokens - kTurnOverheadTokens);
  if (result < kFewestResultTokens) {
    return session.add_section("The agent loop is left out, as the context is too short for so many turns.", "");
  }

  std::vector<Row> rows;
  session.attempt("The agent loop", [&] {
    std::vector<Message> messages = {{"system", unseen_line() + session.filler.text(opening, 1)}};
    std::vector<Answer> answers;
    double seconds = 0;
    for (int turn = 0; turn < turns; ++turn) {
      messages.push_back(
          {"user", "The tool printed:\n" + session.filler.text(result, 2 + turn) + task(kCodeTasks, turn)});
      answers.push_back(timed(session, message("agent, turn {} of {}", turn + 1, turns), messages));
      messages.push_back({"assistant", answers.back().text});
      seconds += answers.back().last_token;
    }
    const auto add_row = [&](const char* name, std::span<const Answer> part) {
      if (part.empty()) return;
      rows.push_back({name, grouped(std::llround(median(part, prompt_length))),
                      part.back().cached_tokens ? message("{:.0f}%", 100 * (1 - median(part, read_share))) : "-",
                      seconds_text(median(part, first_token)), rate_text(median(part, decode_rate))});
    };
    add_row("Cold: the first", std::span(answers).first(1));
    add_row("Warm: median of the rest", std::span(answers).subspan(1));
    session.remarks += message("- All {} turns took {}.\n", turns, seconds_text(seconds));
    remark_on_short_replies(session, "The agent loop", answers);
  });
  session.add_section(message("An agent loop: {} tokens of instructions, and {} turns that each add {} of a tool's "
                              "output and ask for code.",
                              grouped(opening), turns, result),
                      markdown_table({"Turn", "Tokens", "Cached", "First token", "Decode"}, rows));
}

}  // namespace varve::bench
