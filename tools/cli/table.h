#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

using Row = std::vector<std::string>;

/// Prints rows in columns. `alignment` has a '>' for each column that is aligned to the right.
void print_table(const std::vector<Row>& rows, std::string_view alignment = "");

/// For example "1 entry" or "3 entries".
std::string counted(std::size_t count, std::string_view one, std::string_view many);

}  // namespace kiln::cli
