#include "tools/cli/cases/variants.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "dsl/format.h"
#include "tools/cli/failure.h"

namespace kiln::cli {
namespace {

using Kind = Decision::Kind;
using Values = std::vector<std::int64_t>;

/// How many values of one size are tried in turn, and how many combinations of all sizes.
constexpr std::int64_t most_values = 8192;

/// Returns each of the size's first values, and a sample of the larger ones.
Values dense_values(const Decision& size) {
  const Values telling = size.telling_values();
  std::set<std::int64_t> values(telling.begin(), telling.end());
  for (std::int64_t i = 0; i <= most_values; ++i)
    values.insert(size.at_most(size.min + i * size.step));
  // Beyond them, enough to find a block size that changes by 1% or more.
  for (std::int64_t value = most_values; value < size.max; value += value / 128)
    values.insert(size.at_most(value));
  return {values.begin(), values.end()};
}

Values thinned(const Values& values, std::size_t count) {
  if (values.size() <= count) return values;
  Values kept(count);
  for (std::size_t i = 0; i < count; ++i) kept[i] = values[i * (values.size() - 1) / (count - 1)];
  return kept;
}

}  // namespace

std::vector<Rehearsed> launches_of(const CaseSetup& setup, const std::string& target) {
  std::vector<Rehearsed> launches;
  std::set<std::pair<const Trace*, std::optional<int>>> seen;
  std::set<std::string> sizes;
  bool has_run = false;
  std::exception_ptr refusal;
  const auto scan = [&](const std::function<Values(const Decision&)>& values_of_size) {
    const auto candidates_of = [&](const Decision& decision) {
      if (decision.kind == Kind::option) return decision.telling_values();
      if (decision.kind != Kind::size) return Values{decision.min};
      sizes.insert(decision.name);
      return values_of_size(decision);
    };
    for_each_combination(candidates_of, [&](const Chooser& chooser) {
      Run run(setup, chooser);
      try {
        for (Rehearsed& launch : run.rehearse(target)) {
          if (seen.emplace(launch.trace.get(), launch.variant.num_warps).second)
            launches.push_back(std::move(launch));
        }
        has_run = true;
      } catch (const Failure&) {
        refusal = std::current_exception();
      } catch (const std::exception& error) {
        fail("with {}: {}", as_options(run.decisions()), error.what());
      }
      return false;
    });
  };
  scan([](const Decision& size) { return Values{size.max}; });
  for (const std::string& name : std::set(sizes))
    scan([&](const Decision& size) {
      return size.name == name ? dense_values(size) : Values{size.max};
    });
  if (!has_run) std::rethrow_exception(refusal);
  if (sizes.size() < 2) return launches;
  const auto each = static_cast<std::size_t>(
      std::pow(static_cast<double>(most_values), 1.0 / static_cast<double>(sizes.size())));
  scan([&](const Decision& size) {
    return thinned(size.telling_values(), std::max<std::size_t>(each, 2));
  });
  return launches;
}

}  // namespace kiln::cli
