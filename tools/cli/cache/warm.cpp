#include <kiln/settings.h>

#include <nlohmann/json.hpp>

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"
#include "runtime/support/units.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/cache/ptxas.h"
#include "tools/cli/cache/warm_plan.h"
#include "tools/cli/failure.h"
#include "tools/cli/progress.h"
#include "tools/cli/table.h"

namespace kiln::cli {
namespace {

struct Job {
  std::string name;
  const Recipe* recipe;

  bool compiled = false;
  bool lacks_cubin = false;
  std::string failure = {};
  std::string ptxas_failure = {};
};

std::optional<Entry> cached_entry(const CacheDirectory& directory, const std::string& name) try {
  const std::optional<std::string> bytes = directory.read(name);
  return bytes ? std::optional(std::get<Entry>(parse_file(name, *bytes))) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

/// A cache that cannot be written to ends the command; other failures end only their job.
void run(Job& job, const CacheDirectory& directory, const std::optional<std::string>& ptxas) {
  std::optional<Entry> entry = cached_entry(directory, job.name);
  job.compiled = !entry;
  try {
    if (!entry) entry = compile_entry(*job.recipe);
  } catch (const Error& error) {
    job.failure = error.what();
    return;
  }
  const bool needs_cubin = entry->info.is_for_gpu() && entry->cubin.empty();
  try {
    if (needs_cubin && ptxas) add_cubin(*entry, *ptxas);
  } catch (const Error& error) {
    job.ptxas_failure = error.what();
  }
  job.lacks_cubin = needs_cubin && entry->cubin.empty();
  if (job.compiled || needs_cubin != job.lacks_cubin) {
    directory.write(job.name, serialize(*entry), settings().cache_max_size);
  } else {
    directory.touch(job.name);
  }
}

void print_notes(std::string_view label, const std::set<std::string>& notes) {
  for (const std::string& note : notes) fmt::print(stderr, "kiln: {}: {}\n", label, note);
}

/// Throws unless all that was built is still there.
void check_retained(const CacheDirectory& directory, const std::vector<Job>& jobs) {
  const auto is_gone = [&](const Job& job) {
    return job.failure.empty() && !directory.read_start(job.name, 0);
  };
  if (const auto gone = std::ranges::count_if(jobs, is_gone)) {
    fail(
        "{} of the variants have already been evicted; KILN_CACHE_MAX_SIZE, which is {}, may be "
        "too small",
        gone, format_size(settings().cache_max_size));
  }
}

}  // namespace

void cache_warm(const CacheOptions& options) {
  const Stopwatch stopwatch;
  const CacheDirectory directory = directory_of(options);
  directory.check_trust();
  const std::optional<std::string> ptxas = find_ptxas(options.ptxas);
  WarmPlan plan(options);

  std::vector<Job> jobs;
  jobs.reserve(plan.recipes.size());
  for (const auto& [name, recipe] : plan.recipes) jobs.push_back({name, &recipe});
  if (!jobs.empty()) {
    Progress progress(jobs.size());
    parallel_for(std::ssize(jobs), 1, [&](std::int64_t i, std::int64_t) {
      run(jobs[i], directory, ptxas);
      progress.advance(jobs[i].recipe->definition.name);
    });
  }

  std::set<std::string> targets;
  std::set<std::string> warnings;
  Json keys = Json::array();
  std::size_t compiled = 0;
  for (const Job& job : jobs) {
    if (!job.ptxas_failure.empty()) warnings.insert(job.ptxas_failure);
    if (!job.failure.empty()) {
      plan.failures.insert(job.failure);
      continue;
    }
    targets.insert(job.recipe->variant.target);
    keys.push_back(job.name.substr(0, digest_length));
    compiled += job.compiled ? 1 : 0;
  }
  const std::size_t without_cubin = std::ranges::count(jobs, true, &Job::lacks_cubin);
  print_notes("skipped", plan.skipped);
  print_notes("warning", warnings);
  print_notes("failed", plan.failures);

  if (options.json) {
    print_json({{"compiled", compiled},
                {"already_cached", keys.size() - compiled},
                {"without_cubin", without_cubin},
                {"skipped", plan.skipped},
                {"failed", plan.failures},
                {"keys", keys}});
  } else if (!keys.empty()) {
    fmt::print("Warmed {} for {} in {:.1f} s: {} compiled, {} already cached.\n",
               counted(keys.size(), "variant", "variants"), fmt::join(targets, ", "),
               stopwatch.milliseconds() / 1000, compiled, keys.size() - compiled);
    if (without_cubin != 0) {
      fmt::print("{} no cubin{}: the driver will compile each once, at its first use.\n",
                 counted(without_cubin, "has", "have"), ptxas ? "" : ", as there is no ptxas");
    }
  }
  check_retained(directory, jobs);
  if (!plan.failures.empty()) fail("not every variant could be built");
  if (!keys.empty()) return;
  const std::string cause = options.kernels.empty()
                                ? ""
                                : fmt::format(": no variant is of a kernel named '{}'",
                                              fmt::join(options.kernels, "' or '"));
  throw Failure(exit_no_match, "there is nothing to warm" + cause);
}

}  // namespace kiln::cli
