#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace varve::bench {

struct Question {
  std::string text;
  std::vector<std::string> answers;  // any one is right
};

/// Model-written. The answers to sums and to programs were computed.
std::vector<Question> built_in_questions();

/// Objects with "question" and "answer", one after another or in a list. Throws Error, naming the line.
std::vector<Question> read_questions(const std::filesystem::path& path);

/// The question, and how to mark the answer.
std::string prompt_for(const Question& question);

/// What follows a reply's last "Answer:", or else its last line, without emphasis or quotes.
std::string final_answer(std::string_view reply);

/// Case plays no part, nor how a number is written. A reply that only mentions the answer is wrong.
bool is_right(std::string_view reply, const Question& question);

}  // namespace varve::bench
