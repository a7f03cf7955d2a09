#include "app/bench/remote/markdown.h"

namespace varve::bench {
namespace {

std::string line_of(const Row& cells) {
  std::string line = "|";
  for (const std::string& cell : cells) line += " " + cell + " |";
  return line + "\n";
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    if (std::string_view("\\`*_[]<>|&~$").find(letter) != std::string_view::npos) plain += '\\';
    plain += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return plain;
}

std::string grouped(long long number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string markdown_table(const Row& heads, const std::vector<Row>& rows) {
  if (rows.empty()) return "";
  std::string table = line_of(heads) + "|---|";
  for (std::size_t column = 1; column < heads.size(); ++column) table += "---:|";
  table += '\n';
  for (const Row& row : rows) table += line_of(row);
  return table;
}

}  // namespace varve::bench
