#include "tools/cli/cases/search.h"

#include <algorithm>

#include "dsl/format.h"
#include "tools/cli/cases/examine.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/failure.h"
#include "tools/cli/progress.h"

namespace kiln::cli {
namespace {

/// The interpreter takes some 20 ms for a trial that costs 1.
double cost_of(const Rehearsal& rehearsal) {
  return rehearsal.lanes / (1 << 21) + static_cast<double>(rehearsal.elements) / (1 << 15);
}

constexpr std::int64_t most_elements = 1 << 26;

class Shrinker {
 public:
  Shrinker(const CaseSetup& setup, Device device, SearchResult& result)
      : setup_(setup), device_(device), result_(result) {}

  void run() {
    for (std::string before; before != as_options(result_.decisions);) {
      before = as_options(result_.decisions);
      for (std::size_t i = 0; i < result_.decisions.size(); ++i) lower(i);
    }
  }

 private:
  /// Takes the least telling value that fails, and then bisects down to the last that passed.
  void lower(std::size_t index) {
    const Decision decision = result_.decisions[index];
    std::int64_t passes = decision.min;
    std::int64_t fails = decision.value;
    for (const std::int64_t value : decision.telling_values()) {
      if (value >= fails) break;
      (still_fails(index, value) ? fails : passes) = value;
    }
    while (fails - passes > decision.step) {
      const std::int64_t middle = decision.at_most(passes + (fails - passes) / 2);
      (still_fails(index, middle) ? fails : passes) = middle;
    }
  }

  bool still_fails(std::size_t index, std::int64_t value) {
    if (--attempts_left_ < 0 || index >= result_.decisions.size()) return false;
    Decisions tried = result_.decisions;
    tried[index].value = value;
    try {
      tried = decisions_reached(setup_, repeat(tried));
      examine(setup_, tried, device_);
    } catch (const Fault& fault) {
      if (fault.kind != result_.fault->kind) return false;
      result_.fault = fault;
      result_.decisions = std::move(tried);
      return true;
    } catch (const Failure&) {
      return false;  // A value that the command line has fixed is out of its bounds now.
    }
    return false;
  }

  const CaseSetup& setup_;
  Device device_;
  SearchResult& result_;
  int attempts_left_ = 400;
};

class Search {
 public:
  Search(const CaseSetup& setup, const SearchOptions& options) : setup_(setup), options_(options) {}

  SearchResult run() && {
    const std::vector<Trial> trials = draw_trials(setup_, options_.trials);
    // At full size they are only traced, which finds a grid that is too large.
    for (const Trial& trial : trials) {
      if (!passes(trial.decisions, Device::meta())) return result_;
    }
    Progress progress(trials.size());
    std::set<std::string> done;
    for (const Trial& trial : trials) {
      progress.advance(setup_.definition->name);
      const Decisions decisions = cut_down(setup_, trial, cost_of);
      if (done.insert(as_options(decisions)).second && !run(decisions)) return result_;
    }
    if (!has_launched_ || !has_outputs_) {
      result_.fault.emplace(
          "nothing checked",
          fmt::format("{}: the case {}", to_string(setup_.definition->location),
                      has_launched_ ? "has no output with an element" : "launches no kernel"));
    }
    return result_;
  }

 private:
  bool run(const Decisions& decisions) {
    if (!passes(decisions, Device::meta())) return false;
    const bool launches = take_stock(decisions);
    if (!passes(decisions, Device::interpreter())) return false;
    if (!launches) return true;
    // A new variant takes several times as long to compile as a trial to interpret.
    if (result_.interpreted++ % 3 != 0 || options_.device == Device::interpreter()) return true;
    if (!passes(decisions, options_.device)) return false;
    ++result_.on_device;
    return true;
  }

  /// Returns whether the trial launches anything.
  bool take_stock(const Decisions& decisions) {
    Run run(setup_, repeat(decisions));
    const Rehearsal rehearsal(run);
    if (rehearsal.elements > most_elements) {
      fail("with {}, a tensor has {} elements, and a check takes at most 2^26",
           as_options(decisions), rehearsal.elements);
    }
    has_launched_ |= !rehearsal.launches.empty();
    has_outputs_ |= std::ranges::any_of(run.tensors(), [](const Run::Named& named) {
      return named.is_output() && named.tensor.numel() != 0;
    });
    return !rehearsal.launches.empty();
  }

  bool passes(const Decisions& decisions, Device device) try {
    const bool measures = options_.measures_errors && device == options_.device;
    for (Series& series : examine(setup_, decisions, device, measures)) {
      series.name = setup_.definition->name + ": " + series.name;
      auto known = std::ranges::find(result_.errors, series.name, &Series::name);
      if (known == result_.errors.end()) known = result_.errors.insert(known, {series.name});
      known->points.insert(known->points.end(), series.points.begin(), series.points.end());
    }
    return true;
  } catch (const Fault& fault) {
    result_.fault = fault;
    result_.decisions = decisions;
    Shrinker(setup_, device, result_).run();
    return false;
  }

  const CaseSetup& setup_;
  const SearchOptions& options_;
  SearchResult result_;
  bool has_launched_ = false;
  bool has_outputs_ = false;
};

}  // namespace

SearchResult search(const CaseSetup& setup, const SearchOptions& options) {
  return Search(setup, options).run();
}

}  // namespace kiln::cli
