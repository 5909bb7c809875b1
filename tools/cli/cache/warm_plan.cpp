#include "tools/cli/cache/warm_plan.h"

#include <kiln/formula.h>
#include <kiln/settings.h>

#include "dsl/format.h"
#include "kernels/schedules/generic/twins.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/files.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/log.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/cache/sample_calls.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/cases/variants.h"
#include "tools/cli/load.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {
namespace {

/// The formula that a schedule has made the kernel of, if any.
const Formula* scheduled_formula(const Kernel& kernel) {
  if (const Formula* formula = formula_of(&kernel)) return formula;
  if (!depends_on_shape(kernel.name())) return nullptr;
  return formula_of(&find_kernel(kernel.name().substr(0, kernel.name().rfind('.'))));
}

bool agrees(const Config& preset, const KernelDefinition& kernel,
            const std::vector<Binding>& bindings) {
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (preset.find(kernel.parameters[i].name).value_or(bindings[i].value()) != bindings[i].value())
      return false;
  }
  return true;
}

/// Adds the variant for each target, alignment and index form.
void add_all(WarmPlan& plan, const Kernel& kernel, Variant variant,
             const std::vector<std::string>& targets) {
  variant.indices.reset();
  for (const std::string& target : targets) {
    variant.target = target;
    for (const Alignment alignment : {Alignment::full, Alignment::pointers, Alignment::none}) {
      variant.alignment = alignment;
      plan.add(kernel, variant);
    }
  }
}

/// A block size or a number of warps asks for the variants of one kernel.
bool wants_generics(const CacheOptions& options, const BindingOptions& given) {
  return options.num_warps.empty() && !given.limits().contains("BLOCK_SIZE");
}

void warn_of_block_size(const Formula& formula, const Config& preset, const BindingOptions& given) {
  const std::string name = "BLOCK_SIZE";
  const std::vector<std::string> wanted = given.limits()[name];
  const std::optional<std::int64_t> block_size = preset.find(name);
  if (!block_size || wanted.empty() || std::ranges::count(wanted, std::to_string(*block_size)) != 0)
    return;
  warn_once(formula.name(), fmt::format("a call of {} launches with BLOCK_SIZE={}, which is not "
                                        "built; leave out -D BLOCK_SIZE to build it",
                                        formula.name(), *block_size));
}

/// Constants come from the command line, and the rest from each of the kernel's presets. A variant
/// that is a preset has that preset's warps.
void plan_kernel(WarmPlan& plan, const Kernel& kernel, const CacheOptions& options,
                 const BindingOptions& given, const std::vector<std::string>& targets) {
  std::vector<Config> presets = kernel.presets();
  const bool has_presets = !presets.empty();
  if (!has_presets) presets.push_back({});
  const std::size_t planned = plan.recipes.size();
  std::set<std::string> unfit;
  const Formula* formula = formula_of(&kernel);
  // One that reduces or numbers its elements has no such kernel. `plan_operator` finds real faults.
  std::set<std::string> ignored;
  std::set<std::string>& refused =
      formula != nullptr && wants_generics(options, given)                      ? ignored
      : options.kernels.empty() && (options.load.empty() || formula != nullptr) ? plan.skipped
                                                                                : plan.failures;

  for (const Config& preset : presets) {
    try {
      for (const std::vector<Binding>& bindings : given.combinations(kernel.definition(), preset)) {
        const bool is_preset = has_presets && agrees(preset, kernel.definition(), bindings);
        std::vector<std::optional<int>> warps(options.num_warps.begin(), options.num_warps.end());
        if (warps.empty() && is_preset) warps.emplace_back(preset.find("num_warps"));
        if (warps.empty() || (options.num_warps.empty() && !options.constants.empty()))
          warps.emplace_back();
        for (const std::optional<int> count : warps) {
          try {
            add_all(plan, kernel,
                    {bindings, "", Alignment::full, count, settings().fuse_multiply_add,
                     settings().line_info},
                    targets);
          } catch (const Error& error) {
            (is_preset && presets.size() > 1 ? unfit : refused).insert(error.what());
          }
        }
      }
    } catch (const Error& error) {
      refused.insert(
          error.what() +
          std::string(has_presets ? "" : ", or give the kernel a KILN_CASE or a Preset"));
    }
  }
  if (formula != nullptr && has_presets) warn_of_block_size(*formula, presets[0], given);
  (plan.recipes.size() == planned ? refused : plan.skipped).merge(unfit);
}

/// Holds the cases that are named or that launch a named kernel. With no names, it holds all cases.
struct FromCases {
  std::vector<const testing::CaseDefinition*> cases;
  std::set<std::string> decisions;
  std::set<const KernelDefinition*> kernels;
};

FromCases chosen_cases(const CacheOptions& options) {
  FromCases chosen;
  for (const testing::CaseDefinition* each : testing::all_cases()) {
    const Survey survey(*each);
    const auto is_wanted = [&](const KernelDefinition* kernel) {
      return is_named(kernel->name, options.kernels);
    };
    if (!is_named(each->name, options.kernels) && std::ranges::none_of(survey.kernels, is_wanted))
      continue;
    chosen.cases.push_back(each);
    chosen.decisions.insert(survey.decisions.begin(), survey.decisions.end());
    chosen.kernels.insert(survey.kernels.begin(), survey.kernels.end());
  }
  return chosen;
}

void plan_case(WarmPlan& plan, const CaseSetup& setup, const std::vector<const Kernel*>& loaded,
               const std::vector<std::string>& targets) try {
  for (const std::string& target : targets) {
    for (const Rehearsed& launch : launches_of(setup, target)) {
      const auto found = std::ranges::find(
          loaded, launch.definition, [](const Kernel* kernel) { return &kernel->definition(); });
      add_all(plan, found != loaded.end() ? **found : find_kernel(launch.kernel), launch.variant,
              {target});
    }
  }
} catch (const Error& error) {
  plan.failures.insert(fmt::format("the case '{}': {}", setup.definition->name, error.what()));
}

void plan_operator(WarmPlan& plan, const Sampled& sampled, const CacheOptions& options,
                   const BindingOptions& given, const std::vector<std::string>& targets) try {
  for (const std::string& target : targets) {
    for (Rehearsed& launch : sample_launches(sampled, given, target)) {
      launch.variant.target = target;
      const Kernel& kernel = find_kernel(launch.kernel);
      depends_on_shape(launch.kernel) ? plan.add_twins(kernel, launch.variant)
                                      : add_all(plan, kernel, launch.variant, {target});
    }
  }
} catch (const Error& error) {
  (options.kernels.empty() ? plan.skipped : plan.failures).insert(error.what());
}

std::vector<const Kernel*> chosen_kernels(const CacheOptions& options,
                                          const std::vector<const Kernel*>& loaded,
                                          const FromCases& cases,
                                          const std::vector<Sampled>& operators) {
  if (options.kernels.empty() && !options.load.empty()) return loaded;
  std::vector<const Kernel*> kernels = all_kernels();
  if (options.kernels.empty()) {
    // The library's formulas that reduce have no kernel that could be built without a shape.
    for (const Formula* formula : all_formulas()) {
      if (formula->definition().reduces) std::erase(kernels, &formula->kernel());
    }
    return kernels;
  }
  for (const std::string& pattern : options.kernels) {
    const auto fits = [&](const Kernel* kernel) { return is_named(kernel->name(), {pattern}); };
    // `find_kernel` below finds an unlisted kernel, such as a backward, or throws with a list of
    // names.
    const auto is_case = [&](const testing::CaseDefinition* each) {
      return is_named(each->name, {pattern});
    };
    const auto is_operator = [&](const Sampled& each) {
      return !each.is_elementwise && is_named(each.described.name + ".backward", {pattern});
    };
    if (std::ranges::none_of(kernels, fits) && std::ranges::none_of(cases.cases, is_case) &&
        std::ranges::none_of(operators, is_operator))
      kernels.push_back(&find_kernel(pattern));
  }
  std::erase_if(kernels,
                [&](const Kernel* kernel) { return !is_named(kernel->name(), options.kernels); });
  return kernels;
}

}  // namespace

WarmPlan::WarmPlan(const CacheOptions& options) {
  std::vector<std::string> targets = parse_architectures(options.architectures);
  const BindingOptions given(options.dtypes, options.constants);
  const std::vector<const Kernel*> loaded = load_kernels(options.load);
  for (const std::string& path : options.from) add_recorded(path, options, loaded, targets);
  if (!options.from.empty()) return;

  if (targets.empty())
    targets = {(compiles_for(default_device()) ? default_device() : Device::cpu()).target()};
  const FromCases cases = chosen_cases(options);
  std::vector<Sampled> operators;
  if (wants_generics(options, given)) {
    operators = sampled_operators(options.kernels,
                                  options.load.empty() ? std::nullopt : std::optional(loaded));
  }
  std::vector<const Kernel*> kernels = chosen_kernels(options, loaded, cases, operators);
  std::erase_if(
      kernels, [&](const Kernel* kernel) { return cases.kernels.contains(&kernel->definition()); });
  std::set<std::string> parameters;
  for (const Sampled& each : operators) {
    for (const Parameter& parameter : each.described.parameters) parameters.insert(parameter.name);
  }
  given.check_names(kernels, cases.decisions, parameters);
  for (const testing::CaseDefinition* each : cases.cases)
    plan_case(*this, {each, 1, given.limits()}, loaded, targets);
  for (const Kernel* kernel : kernels) plan_kernel(*this, *kernel, options, given, targets);
  for (const Sampled& each : operators) plan_operator(*this, each, options, given, targets);
}

void WarmPlan::add(const Kernel& kernel, const Variant& variant) {
  for (const Recipe& recipe : kernel.state().recipes(variant, kernel.definition().location))
    recipes.emplace(file_name(describe(recipe)), recipe);
}

void WarmPlan::add_twins(const Kernel& kernel, const Variant& variant) {
  const Formula* formula = scheduled_formula(kernel);
  if (formula == nullptr) return;
  for (const Twin& twin : generic_twins(formula->state(), kernel.definition(), variant))
    add(*twin.kernel, twin.variant);
}

}  // namespace kiln::cli
