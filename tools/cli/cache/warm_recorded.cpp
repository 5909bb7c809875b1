// The part of a `WarmPlan` that comes from a record, a bundle or a cache.
#include "dsl/format.h"
#include "kernels/ops/retired.h"
#include "kernels/schedules/generic/twins.h"
#include "runtime/cache/bundle.h"
#include "runtime/cache/descriptions.h"
#include "runtime/cache/record.h"
#include "runtime/devices/architecture.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/launch/registry.h"
#include "runtime/support/log.h"
#include "tools/cli/cache/items.h"
#include "tools/cli/cache/warm_plan.h"
#include "tools/cli/load.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {
namespace {

/// Whether a call of a formula launches it, so that a call with other strides would need another.
bool has_twins(const NamedVariant& variant) {
  if (depends_on_shape(variant.kernel)) return true;
  // A backward has a name such as "relu.backward".
  const Kernel* whole = find_defined_kernel(variant.kernel.substr(0, variant.kernel.find('.')));
  return whole != nullptr && formula_of(whole) != nullptr &&
         value_of(variant.constants, "BLOCK_SIZE") == std::to_string(formula_block_size);
}

/// A GPU would launch another variant in its place.
bool is_planned_for_cpu(const NamedVariant& variant) {
  const auto is_suffix = [&](const char* suffix) { return variant.kernel.ends_with(suffix); };
  return std::ranges::count(host_levels(), variant.target) != 0 &&
         std::ranges::any_of(std::array{".lines", ".rows", ".columns", ".matmul"}, is_suffix);
}

std::vector<NamedVariant> variants_in(const std::string& path) {
  if (is_record(path)) return read_record(path);
  std::vector<NamedVariant> variants;
  for (const Item& item : Source::open(path)->items()) {
    if (const Entry* entry = item.entry()) variants.push_back(entry->info);
  }
  return variants;
}

std::vector<Binding> bindings_of(const KernelDefinition& kernel, const NamedVariant& variant) {
  std::vector<Binding> bindings;
  for (const Parameter& parameter : kernel.parameters) {
    const bool is_bound = parameter.is_constant() || parameter.kind == Parameter::Kind::pointer;
    const auto value = value_of(variant.dtypes + variant.constants, parameter.name);
    if (is_bound && !value)
      fail("{} has changed: '{}' was not recorded", kernel.signature(), parameter.name);
    bindings.push_back(is_bound ? parse_binding(parameter, *value) : Binding());
  }
  return bindings;
}

Variant variant_of(const Kernel& kernel, const NamedVariant& recorded, const std::string& target) {
  return {bindings_of(kernel.definition(), recorded),
          target,
          recorded.alignment,
          recorded.default_warps ? std::nullopt : std::optional(recorded.num_warps),
          recorded.fuse_multiply_add,
          recorded.line_info};
}

void plan_variant(WarmPlan& plan, const Kernel& kernel, const NamedVariant& recorded,
                  const std::vector<std::string>& targets) {
  for (const std::string& target : targets) {
    Variant variant = variant_of(kernel, recorded, target);
    if (has_twins(recorded)) plan.add_twins(kernel, variant);
    if (is_planned_for_cpu(recorded) && parse_capability(target)) continue;
    plan.add(kernel, variant);
    // A record of version 0.1 says `full` if the arguments are aligned, which may mean `pointers`.
    if (variant.alignment == Alignment::full &&
        kernel.state().specialize(variant.bindings).guard.tests_computed_strides()) {
      variant.alignment = Alignment::pointers;
      plan.add(kernel, variant);
    }
  }
}

/// A record has only names, so it may mean any of several kernels. Each that suits it is built.
void plan_namesakes(WarmPlan& plan, const std::vector<const Kernel*>& namesakes,
                    const NamedVariant& recorded, const std::vector<std::string>& targets) {
  if (recorded.kernel != namesakes[0]->name()) {
    fail("'{}' is defined at {} and at {}, so {} could belong to either; rename one",
         namesakes[0]->name(), kiln::to_string(namesakes[0]->definition().location),
         kiln::to_string(namesakes[1]->definition().location), recorded.kernel);
  }
  std::vector<std::string> refusals;
  for (const Kernel* kernel : namesakes) {
    try {
      plan_variant(plan, *kernel, recorded, targets);
    } catch (const Error& error) {
      refusals.emplace_back(error.what());
    }
  }
  if (refusals.size() == namesakes.size()) plan.failures.insert(refusals.begin(), refusals.end());
}

void plan_recorded(WarmPlan& plan, const NamedVariant& recorded, std::vector<const Kernel*> loaded,
                   const std::vector<std::string>& targets) try {
  const std::string listed = recorded.kernel.substr(0, recorded.kernel.find('.'));
  if (listed != "kiln" && std::ranges::count(all_kernels(), listed, &Kernel::name) == 0) {
    fail("there is no kernel named '{}'; add --load FILE if it is your own", recorded.kernel);
  }
  std::vector<std::string> chosen = targets.empty() ? std::vector{recorded.target} : targets;
  // This machine takes only the code of its own level, which may not be the recorded one.
  if (targets.empty() && std::ranges::count(host_levels(), recorded.target) != 0)
    chosen.push_back(Device::cpu().target());
  if (const auto successors = ops::successors_of(recorded)) {
    warn_once("retired",
              "formulas have replaced some recorded kernels. The formulas are specialised for "
              "shapes like the recorded ones; record a run again to specialise them for yours");
    for (const Rehearsed& launch : *successors) {
      const Variant& variant = launch.variant;
      for (const std::string& target : chosen) {
        const Variant replacement{variant.bindings,
                                  target,
                                  std::max(variant.alignment, recorded.alignment),
                                  variant.num_warps,
                                  recorded.fuse_multiply_add,
                                  recorded.line_info};
        plan.add(find_kernel(launch.kernel), replacement);
        plan.add_twins(find_kernel(launch.kernel), replacement);
      }
    }
    return;
  }
  std::erase_if(loaded, [&](const Kernel* kernel) { return kernel->name() != listed; });
  if (loaded.size() > 1) return plan_namesakes(plan, loaded, recorded, chosen);
  plan_variant(plan, find_kernel(recorded.kernel), recorded, chosen);
} catch (const Error& error) {
  plan.failures.insert(error.what());
}

}  // namespace

void WarmPlan::add_recorded(const std::string& path, const CacheOptions& options,
                            const std::vector<const Kernel*>& loaded,
                            const std::vector<std::string>& targets) {
  for (const NamedVariant& recorded : variants_in(path)) {
    if (is_named(recorded.kernel, options.kernels)) plan_recorded(*this, recorded, loaded, targets);
  }
}

WarmPlan::WarmPlan(const std::vector<NamedVariant>& variants) {
  for (const NamedVariant& variant : variants) try {
      if (!has_twins(variant)) continue;
      const Kernel& kernel = find_kernel(variant.kernel);
      add_twins(kernel, variant_of(kernel, variant, variant.target));
    } catch (const Error&) {
      skipped.insert(variant.kernel);
    }
}

}  // namespace kiln::cli
