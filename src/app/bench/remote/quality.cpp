#include "app/bench/remote/quality.h"

#include <algorithm>
#include <array>
#include <random>

#include "app/bench/remote/markdown.h"
#include "base/log.h"
#include "text/utf8.h"

namespace varve::bench {
namespace {

constexpr int kMostAnswerTokens = 2048, kMostRecallTokens = 64;
constexpr std::array kVaults = {"amber", "cobalt", "ivory", "jade", "scarlet"};

constexpr int depth_percent(std::size_t vault) { return static_cast<int>((200 * vault + 100) / (2 * kVaults.size())); }

std::string shortened(const std::string& text) {
  constexpr std::size_t kMostBytes = 60;
  std::size_t end = 0;
  while (end < std::min(text.size(), kMostBytes)) end += first_character_size(std::string_view(text).substr(end));
  return escaped(text.substr(0, end)) + (end < text.size() ? "..." : "");
}

struct Document {
  std::string text;
  std::array<std::string, kVaults.size()> codes;
};

Document document_with_codes(const std::string& filler, std::uint32_t seed) {
  std::mt19937 random(seed);
  Document document;
  std::size_t copied = 0;
  for (std::size_t vault = 0; vault < kVaults.size(); ++vault) {
    document.codes[vault] = std::to_string(100'000 + random() % 900'000);
    const std::size_t line = filler.find('\n', filler.size() * depth_percent(vault) / 100) + 1;
    document.text += filler.substr(copied, line - copied);
    document.text += message("The code of the {} vault is {}.\n", kVaults[vault], document.codes[vault]);
    copied = line;
  }
  document.text += filler.substr(copied);
  return document;
}

/// Listing them all is no answer.
bool gives_only(const std::string& reply, const Document& document, std::size_t vault) {
  return std::ranges::all_of(document.codes, [&](const std::string& code) {
    return (reply.find(code) != reply.npos) == (code == document.codes[vault]);
  });
}

}  // namespace

void score_questions(Session& session, std::span<const Question> questions) {
  constexpr std::size_t kMostShown = 30;
  std::vector<Row> wrong;
  std::size_t asked = 0;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    session.attempt(message("Question {}", i + 1), [&] {
      const Answer answer =
          session.server.ask({{"user", prompt_for(questions[i])}}, std::min(kMostAnswerTokens, session.room() / 2),
                             RemoteServer::Ending::kNatural);
      const bool right = !answer.cut_short && is_right(answer.text, questions[i]);
      log_info("question {} of {}: {}", i + 1, questions.size(), right ? "right" : "wrong");
      ++asked;
      if (right) return;
      wrong.push_back({message("{}. {}", i + 1, shortened(questions[i].text)), shortened(questions[i].answers.front()),
                       answer.cut_short ? "(no end)" : shortened(final_answer(answer.text))});
    });
    // Three failures are the server's fault, and the rest would only repeat it.
    if (i + 1 - asked == 3) break;
  }
  const std::size_t right = asked - wrong.size();
  if (wrong.size() > kMostShown) {
    session.remarks += message("- {} more were wrong.\n", wrong.size() - kMostShown);
    wrong.resize(kMostShown);
  }
  const std::filesystem::path& file = session.options.questions;
  session.add_section(message("{}, answered greedily: **{} of {} right**.",
                              file.empty() ? "The built-in, model-written questions"
                                           : "The questions in " + escaped(file.filename().string()),
                              right, asked),
                      markdown_table({"Wrongly answered", "Expected", "Given"}, wrong));
}

void score_recall(Session& session) {
  constexpr int kCodeTokens = 16 * kVaults.size();
  std::vector<Row> rows;
  std::size_t found = 0;
  session.for_each_size(kMostRecallTokens, [&](int size, int filler_tokens) {
    const Document document = document_with_codes(session.filler.text(filler_tokens - kCodeTokens, size), size);
    Row row = {size_name(size), ""};
    for (std::size_t vault = 0; vault < kVaults.size(); ++vault) {
      // As the system's message, the document is a prefix that servers keep between the questions.
      const Answer answer = session.server.ask(
          {{"system", document.text}, {"user", message("What is the code of the {} vault?", kVaults[vault])}},
          kMostRecallTokens, RemoteServer::Ending::kNatural);
      row[1] = grouped(answer.prompt_tokens);
      row.emplace_back(gives_only(answer.text, document, vault) ? "yes" : "no");
      log_info("recall at {}% of {}: {}", depth_percent(vault), row.front(), row.back());
    }
    found += std::ranges::count(row, "yes");
    rows.push_back(std::move(row));
  });
  Row heads = {"Size", "Tokens"};
  for (std::size_t vault = 0; vault < kVaults.size(); ++vault) heads.push_back(message("At {}%", depth_percent(vault)));
  session.add_section(
      message("Recall of codes from a long document: **{} of {} found**.", found, rows.size() * kVaults.size()),
      markdown_table(heads, rows));
}

}  // namespace varve::bench
