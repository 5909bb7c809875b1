#include "tools/cli/cases/trials.h"

#include <algorithm>
#include <random>

#include "tools/cli/failure.h"

namespace kiln::cli {
namespace {

using Kind = Decision::Kind;

/// Does nothing if the case throws, unless that is for a mistake in the command line.
void try_rehearsal(Run& run, const std::function<void(const Rehearsal&)>& use) try {
  use(Rehearsal(run));
} catch (const Failure&) {
  throw;
} catch (const std::exception&) {
  return;
}

/// The size in focus takes its extreme values in the first iterations. Half the trials are aligned.
Trial draw_trial(const CaseSetup& setup, std::mt19937_64& random, int focus, int iteration) {
  Trial trial;
  const bool is_aligned = random() % 2 == 0;
  int sizes = 0;
  trial.decisions = decisions_reached(setup, [&](const Decision& decision) {
    if (decision.kind == Kind::offset && is_aligned) return decision.min;
    if (decision.kind == Kind::size && sizes++ == focus) {
      trial.focus = decision.name;
      const std::array edges{decision.max, decision.max - 1, decision.min + decision.step};
      if (iteration < std::ssize(edges)) return decision.at_most(edges[iteration]);
    }
    if (random() % 4 == 0) {
      const std::uint64_t count = decision.max - decision.min + 1;
      return decision.at_most(decision.min + static_cast<std::int64_t>(random() % count));
    }
    const std::vector<std::int64_t> values = decision.telling_values();
    return values[random() % values.size()];
  });
  return trial;
}

/// An odd size stays odd, and so stays beside a power of two.
std::int64_t halved(const Decision& size) { return size.at_most(size.value / 2 | size.value % 2); }

}  // namespace

Rehearsal::Rehearsal(Run& run) : launches(run.rehearse("sm_80")) {
  for (const Run::Named& named : run.tensors()) elements = std::max(elements, named.tensor.numel());
  for (const Rehearsed& launch : launches) {
    // An operation on scalars takes as long as this many lanes do.
    constexpr double overhead = 16;
    // A loop's number of iterations is not known before it runs.
    const double iterations =
        std::ranges::count(launch.trace->body.nodes, Op::loop, &Node::op) != 0 ? 16 : 1;
    for (const auto& type : launch.trace->types)
      lanes += iterations * launch.programs * (overhead + static_cast<double>(type.shape.numel()));
  }
}

Decisions decisions_reached(const CaseSetup& setup, const Chooser& chooser) {
  Run run(setup, chooser);
  try_rehearsal(run, [](const Rehearsal&) {});
  return run.decisions();
}

std::vector<Trial> draw_trials(const CaseSetup& setup, int count) {
  const Decisions largest = decisions_reached(setup, [](const Decision& decision) {
    return decision.kind == Kind::size ? decision.max : decision.min;
  });
  const int sizes = std::max<int>(1, std::ranges::count(largest, Kind::size, &Decision::kind));
  std::vector<Trial> trials;
  std::mt19937_64 random(setup.seed);
  for (int i = -2; i < 100 * count && std::ssize(trials) < count; ++i) {
    try {
      trials.push_back(i == -2   ? Trial{decisions_reached(setup, &Decision::min)}
                       : i == -1 ? Trial{largest}
                                 : draw_trial(setup, random, i % sizes, i / sizes));
    } catch (const Failure&) {
      continue;
    }
  }
  return trials;
}

Decisions cut_down(const CaseSetup& setup, Trial trial,
                   const std::function<double(const Rehearsal&)>& cost) {
  Decisions last;
  std::string last_halved;
  // These are the bounds of a size that the command line has fixed.
  std::set<std::string> stuck;
  while (true) {
    Run run(setup, repeat(trial.decisions));
    double excess = 0;
    try {
      try_rehearsal(run, [&](const Rehearsal& rehearsal) { excess = cost(rehearsal); });
    } catch (const Failure&) {
      if (!stuck.insert(last_halved).second) throw;
      trial.decisions = last;
      continue;
    }
    trial.decisions = last = run.decisions();
    // Sizes stay large enough for a few programs, so that races can still happen.
    const auto rank = [&](const Decision& decision) -> std::int64_t {
      if (decision.kind != Kind::size || decision.value <= 3 ||
          halved(decision) == decision.value || stuck.contains(decision.name))
        return 0;
      return decision.name != trial.focus ? decision.value : excess > 4 ? 1 : 0;
    };
    const auto largest = std::ranges::max_element(trial.decisions, {}, rank);
    if (excess <= 1 || largest == trial.decisions.end() || rank(*largest) == 0)
      return trial.decisions;
    last_halved = largest->name;
    largest->value = halved(*largest);
  }
}

Decisions largest_within(const CaseSetup& setup, std::int64_t elements, DType preferred) {
  const Decisions largest = decisions_reached(setup, [&](const Decision& decision) {
    if (decision.kind == Kind::size) return decision.max;
    const auto found = std::ranges::find(decision.options, preferred.name());
    return decision.name == "dtype" && found != decision.options.end()
               ? found - decision.options.begin()
               : decision.min;
  });
  return cut_down(setup, {largest}, [&](const Rehearsal& rehearsal) {
    return static_cast<double>(rehearsal.elements) / static_cast<double>(elements);
  });
}

Survey::Survey(const testing::CaseDefinition& definition) {
  const CaseSetup setup{&definition};
  for (const Trial& trial : draw_trials(setup, 64)) {
    for (const Decision& decision : trial.decisions) decisions.insert(decision.name);
    Run run(setup, repeat(trial.decisions));
    try_rehearsal(run, [&](const Rehearsal& rehearsal) {
      for (const Rehearsed& launch : rehearsal.launches) kernels.insert(launch.definition);
    });
  }
}

}  // namespace kiln::cli
