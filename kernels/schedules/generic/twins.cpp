#include "kernels/schedules/generic/twins.h"

#include <algorithm>
#include <map>

#include "kernels/schedules/generic/elementwise.h"
#include "kernels/schedules/generic/rows.h"
#include "kernels/schedules/matmul/plan.h"
#include "runtime/devices/architecture.h"
#include "runtime/support/threads.h"

namespace kiln {
namespace {

using generic::Form;
using generic::Pattern;
using generic::Use;

/// Bindings by the names of their parameters. A schedule's kernels of one formula agree on those.
class Named {
 public:
  Named(const Formula::State& formula, const KernelDefinition& kernel,
        std::span<const Binding> bindings)
      : formula_(&formula) {
    for (std::size_t i = 0; i < bindings.size(); ++i)
      values_[kernel.parameters[i].name] = bindings[i];
  }

  /// One of the schedule's own parameters. A constant for many tensors has several `parts`.
  Binding& operator()(const std::string& name, std::size_t part = 0) {
    return values_[unused_name(name, formula_->definition.parameters) + std::string(part, '_')];
  }

  std::vector<Binding> bindings_for(const KernelDefinition& kernel) {
    std::vector<Binding> bindings;
    bindings.reserve(kernel.parameters.size());
    for (const Parameter& parameter : kernel.parameters)
      bindings.push_back(values_[parameter.name]);
    return bindings;
  }

 private:
  const Formula::State* formula_;
  std::map<std::string, Binding> values_;
};

/// Returns the schedule whose kernels' names end as `kernel` does, or null. The dense schedule has
/// no suffix, so it is never found.
const Schedule* schedule_of(std::string_view kernel) {
  const auto is_named = [&](const Schedule* schedule) {
    return kernel.ends_with(fmt::format(".{}", schedule->suffix));
  };
  if (const auto* found = std::ranges::find_if(schedules, is_named); found != schedules.end())
    return *found;
  const auto* found = std::ranges::find_if(generic_schedules, is_named);
  return found == generic_schedules.end() ? nullptr : *found;
}

bool is_product(std::string_view kernel) {
  return kernel.ends_with(".matmul") || kernel.ends_with(".split_k");
}

class Twins {
 public:
  explicit Twins(Variant like) : like_(std::move(like)) {}

  void add_for(Formula::State& formula, const KernelDefinition& kernel) {
    Named named(formula, kernel, like_.bindings);
    const std::string suffix = kernel.name.substr(formula.definition.name.size());
    const std::span<const Binding> tensors = std::span(like_.bindings).first(num_tensors(formula));
    if (is_product(suffix)) return add_products(formula, named, suffix);
    const Schedule* schedule = schedule_of(suffix);
    if (schedule == &rows_schedule || schedule == &columns_schedule ||
        schedule == &generic_rows_schedule) {
      add_rows(formula, named);
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (tensors[i] != Binding::absent() && !formula.is_index(i)) add_copy(tensors[i].dtype());
      }
    } else if (suffix.empty()) {
      named("FAST") =
          std::ranges::all_of(tensors.subspan(formula.inputs.size()), [](Binding output) {
            return output == Binding::absent() || is_narrow_float(output.dtype());
          });
      return add_elementwise(formula, named);
    } else if (schedule != nullptr) {
      add_elementwise(formula, named);
    } else {
      return;
    }
    if (formula.num_gradients == 0) return;
    for (std::size_t i = formula.inputs.size(); i < tensors.size(); ++i) {
      if (tensors[i] == f32 || tensors[i] == f64)
        add_sum(tensors[i].dtype(),
                tensors[formula.num_gradients + i - formula.inputs.size()].dtype());
    }
  }

  std::vector<Twin> all;

 private:
  void add(const Kernel& kernel, Named& named, int num_warps,
           Alignment alignment = Alignment::full) {
    Variant variant = like_;
    variant.bindings = named.bindings_for(kernel.definition());
    variant.num_warps = num_warps;
    variant.alignment = alignment;
    variant.indices.reset();
    const auto is_same = [&](const Twin& twin) {
      return twin.kernel == &kernel && twin.variant.bindings == variant.bindings &&
             twin.variant.alignment == alignment;
    };
    if (std::ranges::none_of(all, is_same)) all.push_back({&kernel, std::move(variant)});
  }

  void add_elementwise(Formula::State& formula, Named& named) {
    for (const Pattern pattern : {Pattern::runs, Pattern::lines, Pattern::tiles}) {
      if (generic::max_elementwise_rank(formula) < (pattern == Pattern::tiles ? 2 : 1)) return;
      named("PATTERN") = static_cast<int>(pattern);
      add(formula.kernel(generic_schedule), named, generic::elementwise_warps);
    }
  }

  void add_rows(Formula::State& formula, Named& named) {
    if (generic::max_row_rank(formula) < 1) return;
    bool accumulates = false;
    for (std::size_t part = 0; part < num_constants_per_tensor(formula); ++part) {
      std::string digits = std::to_string(named("USE", part).value());
      for (char& digit : digits) {
        const bool is_accumulated = static_cast<Use>(digit - '0') == Use::accumulated;
        if (!is_accumulated) digit = '0' + static_cast<int>(Use::plain);
        accumulates = accumulates || is_accumulated;
      }
      named("USE", part) = std::stoll(digits);
    }
    std::vector<std::int64_t> binding_values;
    for (const Binding binding : named.bindings_for(formula.as_kernel))
      binding_values.push_back(binding.value());
    if (formula.definition.is_indexed) binding_values.back() = Binding(i64).value();
    const bool has_columns = !accumulates && formula.summary(binding_values).groups.empty();
    named("states") = u64;
    for (const Form form :
         {Form::aligned, Form::shifted, Form::scalar, Form::columns, Form::states}) {
      if (form == Form::columns && !has_columns) continue;
      named("FORM") = static_cast<int>(form);
      named("CLUSTERS") = has_clusters(like_.target) && generic::has_clusters(form);
      add(formula.kernel(generic_rows_schedule), named, generic::row_warps);
    }
  }

  void add_products(Formula::State& epilogue, Named& named, const std::string& suffix) {
    const Kernel& kernel = *epilogue.find_part("matmul");
    std::vector<Binding> bindings = named.bindings_for(kernel.definition());
    // The second launch of split-K is given the accumulators, and a tensor of the product's dtype.
    if (suffix == ".split_k") bindings[0] = bindings[1];
    for (const auto& [constants, num_warps] :
         ops::generic_products(epilogue, bindings, like_.target)) {
      Named product_bindings(epilogue, kernel.definition(), constants);
      // The operands are copied until they are aligned, but a bias may not be.
      for (const Alignment alignment : {Alignment::full, Alignment::none})
        add(kernel, product_bindings, num_warps, alignment);
    }
    for (const int operand : {0, 1}) add_copy(bindings[operand].dtype());
  }

  void add_copy(DType dtype) {
    Formula::State& copy = find_formula("kiln.copy").state();
    Named named(copy, copy.dense_kernel->definition(), std::array<Binding, 2>{dtype, dtype});
    named("FAST") = is_narrow_float(dtype);
    add_elementwise(copy, named);
  }

  /// What `finish_sums` launches.
  void add_sum(DType partial, DType gradient) {
    Formula::State& sum = find_formula("kiln.sum").state();
    Named named(sum, sum.dense_kernel->definition(), std::array<Binding, 2>{partial, gradient});
    named("APPROXIMATION") =
        static_cast<int>(is_narrow_float(gradient) ? Approximation::all : Approximation::none);
    named("LEVEL") = 12;
    named("USE") = 11;
    add_rows(sum, named);
    add_copy(partial);
    add_copy(gradient);
  }

  Variant like_;
};

}  // namespace

bool depends_on_shape(std::string_view kernel) {
  // That one is only ever the first launch of split-K, which no generic variant has.
  return kernel != "kiln.accumulators.matmul" &&
         (is_product(kernel) || schedule_of(kernel) != nullptr);
}

std::vector<Twin> generic_twins(Formula::State& formula, const KernelDefinition& kernel,
                                const Variant& variant) {
  Twins twins(variant);
  twins.add_for(formula, kernel);
  return twins.all;
}

void preload_twins(Formula::State& formula, const Kernel& kernel,
                   std::span<const Argument> arguments, Device device) {
  const Grid blamed(1, 1, 1, formula.definition.location);
  const Call call(kernel.definition(), blamed, arguments);
  std::vector key(call.bindings().begin(), call.bindings().end());
  key.insert(key.end(), {static_cast<int>(device.kind()), device.index()});
  // It is not done within `get`: a `fork` waits for that, and would hold up the other threads.
  if (formula.preloaded.find(0, key) != nullptr) return;
  const std::vector<Twin> twins =
      generic_twins(formula, kernel.definition(),
                    {{call.bindings().begin(), call.bindings().end()}, device.target()});
  parallel_for(std::ssize(twins), 1, [&](std::int64_t i, std::int64_t) {
    twins[i].kernel->state().preload(twins[i].variant, device);
  });
  formula.preloaded.get(0, key, [] { return true; });
}

}  // namespace kiln
