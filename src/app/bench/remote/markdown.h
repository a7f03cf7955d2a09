#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace varve::bench {

/// On one line, and never taken for markup or for a terminal's commands.
std::string escaped(std::string_view text);

/// "12,400".
std::string grouped(long long number);

using Row = std::vector<std::string>;

/// With all columns but the first set to the right. Empty without rows.
std::string markdown_table(const Row& heads, const std::vector<Row>& rows);

}  // namespace varve::bench
