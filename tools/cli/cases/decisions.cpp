#include "tools/cli/cases/decisions.h"

#include <algorithm>
#include <set>

#include "dsl/format.h"

namespace kiln::cli {

std::string Decision::text() const {
  return kind == Kind::size ? std::to_string(value) : options[value];
}

std::int64_t Decision::at_most(std::int64_t wanted) const {
  return min + (std::clamp(wanted, min, max) - min) / step * step;
}

std::vector<std::int64_t> Decision::telling_values() const {
  std::set<std::int64_t> values;
  const auto add_around = [&](std::int64_t middle) {
    for (const std::int64_t distance : {-step, std::int64_t{0}, step})
      values.insert(at_most(middle + distance));
  };
  add_around(min);
  add_around(max);
  for (std::int64_t power = 1; power <= max; power *= 2) add_around(power);
  for (const std::int64_t prime : {13, 53, 97, 389, 769, 1543, 3079, 12289, 49157, 196613})
    values.insert(at_most(prime));
  for (std::int64_t place = min; kind != Kind::size && place <= max; ++place) values.insert(place);
  return {values.begin(), values.end()};
}

Chooser repeat(Decisions earlier) {
  return [earlier = std::move(earlier)](const Decision& decision) {
    const auto found = std::ranges::find(earlier, decision.name, &Decision::name);
    return found == earlier.end() ? decision.min : decision.at_most(found->value);
  };
}

std::string as_options(const Decisions& decisions) {
  std::vector<std::string> items;
  items.reserve(decisions.size());
  for (const Decision& decision : decisions) items.push_back(decision.name + "=" + decision.text());
  return fmt::format("{}", fmt::join(items, ","));
}

void for_each_combination(
    const std::function<std::vector<std::int64_t>(const Decision&)>& candidates_of,
    const std::function<bool(const Chooser&)>& run) {
  // For each decision of the current run, the candidates that remain. The last is the one in use.
  std::vector<std::vector<std::int64_t>> remaining;
  constexpr int most = 1'000'000;
  for (int count = 0; count < most; ++count) {
    std::size_t depth = 0;
    const Chooser next = [&](const Decision& decision) {
      if (depth == remaining.size())
        std::ranges::reverse(remaining.emplace_back(candidates_of(decision)));
      return remaining[depth++].back();
    };
    if (run(next)) return;
    while (!remaining.empty() && remaining.back().size() == 1) remaining.pop_back();
    if (remaining.empty()) return;
    remaining.back().pop_back();
  }
  fail("it has more than {} combinations of choices; pin some with -D NAME=VALUE", most);
}

}  // namespace kiln::cli
