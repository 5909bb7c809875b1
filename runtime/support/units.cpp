#include "runtime/support/units.h"

#include <kiln/settings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>

#include "dsl/format.h"
#include "dsl/text.h"

namespace kiln {
namespace {

struct Unit {
  std::int64_t factor;
  /// Each has a space before and after it.
  std::string_view spellings;
  std::string_view symbol;
};

constexpr std::array<Unit, 5> size_units{{{1, "  b byte bytes ", "B"},
                                          {1LL << 10, " k kb ki kib ", "KiB"},
                                          {1LL << 20, " m mb mi mib ", "MiB"},
                                          {1LL << 30, " g gb gi gib ", "GiB"},
                                          {1LL << 40, " t tb ti tib ", "TiB"}}};

constexpr std::int64_t day = 24LL * 3600;
constexpr std::array<Unit, 6> age_units{{{1, " s sec secs second seconds ", "s"},
                                         {60, " m min mins minute minutes ", "min"},
                                         {3600, " h hr hrs hour hours ", "h"},
                                         {day, " d day days ", "d"},
                                         {7 * day, " w wk week weeks ", "w"},
                                         {365 * day, " y yr year years ", "y"}}};

/// A decimal number and one of the units, if their product is below `limit`.
std::optional<std::int64_t> parse_quantity(std::string_view text, std::span<const Unit> units,
                                           double limit) {
  text = trimmed(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string word = lower_case(trimmed(text.substr(digits.size())));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc{} || end != digits.end() || word.find(' ') != std::string::npos) {
    return std::nullopt;
  }
  for (const Unit& unit : units) {
    const double product = number * static_cast<double>(unit.factor);
    if (unit.spellings.find(" " + word + " ") != std::string_view::npos && product < limit) {
      return static_cast<std::int64_t>(product);
    }
  }
  return std::nullopt;
}

const Unit& largest_unit(std::int64_t amount, std::span<const Unit> units) {
  while (units.size() > 1 && units.back().factor > amount) units = units.first(units.size() - 1);
  return units.back();
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  if (const auto bytes = parse_quantity(text, size_units, 0x1p62)) return *bytes;
  refuse("text",
         "'{}' is not a size; write a number of bytes, or one with K, M, G or T, as in 500M, 500mb "
         "or 1.5 GiB",
         text);
}

std::chrono::seconds parse_age(std::string_view text) {
  // "6M" would be six minutes, and is more likely meant as months.
  const auto seconds = parse_quantity(text, age_units, 0x1p62);
  if (seconds && !trimmed(text).ends_with('M')) return std::chrono::seconds(*seconds);
  refuse("text",
         "'{}' is not an age; write a number with s, m (minutes), h, d, w or y, as in 90s, 12h, "
         "30 days or 2w",
         text);
}

std::string format_size(std::uint64_t bytes) {
  const Unit& unit = largest_unit(static_cast<std::int64_t>(bytes), size_units);
  const double amount = static_cast<double>(bytes) / static_cast<double>(unit.factor);
  return fmt::format("{:.{}f} {}", amount, unit.factor == 1 ? 0 : 1, unit.symbol);
}

std::string format_age(std::chrono::seconds age) {
  const std::int64_t seconds = std::max<std::int64_t>(age.count(), 0);
  const Unit& unit = largest_unit(seconds, age_units);
  return fmt::format("{} {}", seconds / unit.factor, unit.symbol);
}

}  // namespace kiln
