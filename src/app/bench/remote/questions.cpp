#include "app/bench/remote/questions.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <sstream>

#include "base/log.h"
#include "format/saved_text.h"
#include "platform/file.h"
#include "text/utf8.h"

namespace varve::bench {
namespace {

using nlohmann::json;

std::string bare(std::string_view text) {
  constexpr std::string_view kWrappers[] = {"*", "`", "\"", "'", "$", "“", "”"};
  constexpr std::string_view kBox = "\\boxed{";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    for (const std::string_view wrapper : kWrappers) {
      if (text.starts_with(wrapper)) text.remove_prefix(wrapper.size());
      if (text.ends_with(wrapper)) text.remove_suffix(wrapper.size());
    }
    for (const std::string_view stop : {".", "。"}) {
      if (text.ends_with(stop)) text.remove_suffix(stop.size());
    }
    if (text.starts_with(kBox) && text.ends_with('}')) text = text.substr(kBox.size(), text.size() - kBox.size() - 1);
  }
  return std::string(text);
}

/// 1,250.50 becomes 1250.5. Digits are compared as text, since a long number would lose some as a double.
std::string comparable(std::string_view answer) {
  std::string text = to_lower(to_nfc(valid_utf8(bare(answer))));
  if (text.find_first_not_of("-0123456789,.") != text.npos) return text;
  const std::size_t point = std::min(text.find('.'), text.size());
  const bool in_threes = std::ranges::all_of(std::views::iota(std::size_t{0}, text.size()), [&](std::size_t at) {
    return text[at] != ',' || (at < point && (point - at) % 4 == 0);
  });
  if (!in_threes) return text;
  if (point < text.size()) text.resize(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  std::erase(text, ',');
  return text;
}

Question question_in(const json& entry) {
  if (!entry.is_object() || !entry.contains("question") || !entry["question"].is_string() ||
      !entry.contains("answer")) {
    fail(R"(each question must look like {{"question": "...", "answer": "..."}})");
  }
  if (entry.contains("version") && entry["version"] != 1) fail("this Varve knows only version 1 of the format");
  Question question{.text = entry["question"]};
  for (const json& answer : entry["answer"]) {  // a single value counts as a list of one
    if (entry["answer"].is_object() || !(answer.is_string() || answer.is_number()))
      fail("an answer must be a text, a number, or a list of those");
    const std::string text = answer.is_string() ? answer.get<std::string>() : answer.dump();
    if (bare(text).empty() || bare(text).find('\n') != text.npos) fail("an answer must be one line, and not empty");
    question.answers.push_back(text);
  }
  if (trim(question.text).empty() || question.answers.empty()) fail("the question or its answer is empty");
  return question;
}

std::string text_of(const std::filesystem::path& path) {
  constexpr std::uint64_t kMostBytes = 16 << 20;
  if (File(path).size() > kMostBytes) fail("{} is larger than {}", path.string(), byte_count(kMostBytes));
  std::string text = plain_text(read_file(path));
  if (text.find('\0') != text.npos || text != valid_utf8(text)) fail("{} is not UTF-8; save it as that", path.string());
  return text;
}

}  // namespace

std::vector<Question> read_questions(const std::filesystem::path& path) {
  const std::string text = text_of(path);
  std::istringstream in(text);
  std::vector<Question> questions;
  while (!(in >> std::ws).eof()) {
    const std::streamoff start = in.tellg();
    const auto line_at = [&](std::size_t offset) {
      return 1 + std::ranges::count(std::string_view(text).substr(0, start + offset), '\n');
    };
    try {
      json value;
      in >> value;
      if (!value.is_array()) questions.push_back(question_in(value));
      for (std::size_t i = 0; value.is_array() && i < value.size(); ++i) questions.push_back(question_in(value[i]));
    } catch (const json::parse_error& error) {
      fail("{}, line {}: this is not valid JSON", path.string(), line_at(error.byte - 1));
    } catch (const std::exception& error) {
      fail("{}, question {}: {}", path.string(), questions.size() + 1, error.what());
    }
  }
  if (questions.empty()) fail("{} holds no questions", path.string());
  return questions;
}

std::string prompt_for(const Question& question) {
  return question.text +
         "\n\nWork it out briefly if you need to. End with a line that has \"Answer:\" and the answer alone.";
}

std::string final_answer(std::string_view reply) {
  reply = trim(reply);
  std::size_t start = reply.npos;
  for (const std::string_view mark : {"Answer:", "answer:", "ANSWER:", "Answer**:", "Answer：", "答案：", "答案:"}) {
    const std::size_t at = reply.rfind(mark);
    if (at != reply.npos && (start == reply.npos || at + mark.size() > start)) start = at + mark.size();
  }
  if (start == reply.npos) return bare(reply.substr(reply.rfind('\n') + 1));
  // The answer may stand on a later line, as after a mark in bold.
  for (std::string_view rest = reply.substr(start); !rest.empty();) {
    const std::size_t end = std::min(rest.find('\n'), rest.size() - 1) + 1;
    if (std::string answer = bare(rest.substr(0, end)); !answer.empty()) return answer;
    rest.remove_prefix(end);
  }
  return "";
}

bool is_right(std::string_view reply, const Question& question) {
  return std::ranges::count(question.answers, comparable(final_answer(reply)), comparable) > 0;
}

}  // namespace varve::bench
