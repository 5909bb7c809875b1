#include "tools/cli/cases/golden.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "dsl/format.h"
#include "dsl/text.h"
#include "tools/cli/cases/compare.h"
#include "tools/cli/cases/data.h"
#include "tools/cli/cases/examine.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/tensor_files/tensor_files.h"

namespace kiln::cli {
namespace {

using Kind = Decision::Kind;
using Role = testing::Case::Role;

/// A tensor that is changed in place is stored twice.
std::string name_after(const Run::Named& named) {
  return named.role == Role::in_place ? named.name + ".after" : named.name;
}

bool is_input(const Run::Named& named) {
  return named.role == Role::input || named.role == Role::in_place;
}

/// How badly the stored tensors suit a run. Those of another dtype can be converted.
struct Misfit {
  int faults = 0;
  std::int64_t unused = 0;
  int other_dtypes = 0;
  std::string first = {};

  auto rank() const { return std::tuple(faults, unused, other_dtypes); }
};

Misfit misfit_of(const Run& run, const NamedTensors& stored) {
  Misfit misfit{0, std::ssize(stored)};
  const auto compare = [&](const std::string& name, const Tensor& tensor) {
    const auto found = stored.find(name);
    if (found != stored.end() && found->second.shape() == tensor.shape()) {
      --misfit.unused;
      misfit.other_dtypes += found->second.dtype() != tensor.dtype() ? 1 : 0;
    } else if (misfit.faults++ == 0) {
      misfit.first = found == stored.end()
                         ? fmt::format("it has no tensor '{}'", name)
                         : fmt::format("its '{}' has the shape {}, but with {} the case has {}",
                                       name, found->second.shape().to_string(),
                                       as_options(run.decisions()), tensor.shape().to_string());
    }
  };
  for (const Run::Named& named : run.tensors()) {
    if (is_input(named)) compare(named.name, named.tensor);
    if (named.is_output()) compare(name_after(named), named.tensor);
  }
  return misfit;
}

/// A size is tried at each stored extent, at half and twice that, and one off.
Decisions infer_decisions(const CaseSetup& setup, const TensorFile& file, const std::string& path) {
  const NamedTensors& stored = file.tensors;
  std::set<std::int64_t> extents;
  for (const auto& [name, tensor] : stored) {
    for (const std::int64_t extent : tensor.shape())
      extents.insert({extent, extent / 2, 2 * extent, extent - 1, extent + 1});
  }
  const auto candidates_of = [&](const Decision& decision) {
    if (decision.kind == Kind::option) return decision.telling_values();
    std::set<std::int64_t> values{decision.min};
    for (const std::int64_t extent :
         decision.kind == Kind::size ? extents : std::set<std::int64_t>())
      values.insert(decision.at_most(extent));
    return std::vector(values.begin(), values.end());
  };
  Misfit best{INT32_MAX};
  Decisions chosen;
  for_each_combination(candidates_of, [&](const Chooser& chooser) {
    Run run(setup, chooser);
    try {
      run.rehearse("");
    } catch (const Error& error) {
      if (chosen.empty()) best.first = error.what();
      return false;
    }
    if (const Misfit misfit = misfit_of(run, stored); misfit.rank() < best.rank())
      std::tie(best, chosen) = std::pair(misfit, run.decisions());
    return best.rank() == Misfit().rank();
  });
  if (best.faults != 0) {
    fail("{} does not suit the case: {}. {}", path, best.first,
         file.choices.empty()
             ? "Kiln infers sizes from the stored shapes; set any other size with -D"
             : "It was recorded with " + file.choices + ", which a directory has in choices.txt");
  }
  return chosen;
}

Tensor as_input(const Tensor& stored, DType dtype, const std::string& name,
                const std::string& path) {
  if (stored.dtype() == dtype) return stored;
  if (dtype.is_encoded() && stored.dtype() == u8) return stored.bitcast(dtype);
  const std::vector<double> values = values_of(stored);
  const auto is_exact = [&](double value) {
    return Number::decode(Number(value).encode(dtype), dtype).to_double() == value ||
           (std::isnan(value) && dtype.is_float());
  };
  if (dtype.is_encoded() || !std::ranges::all_of(values, is_exact)) {
    fail("{}: '{}' is {}, and the case takes {}, which does not hold its values", path, name,
         stored.dtype(), dtype);
  }
  return Tensor::from(values, dtype, Device::cpu()).reshape(stored.shape());
}

}  // namespace

Decisions record_golden(const CaseSetup& setup, Device device, const std::string& path) {
  const Decisions decisions = largest_within(setup, 1 << 14, f32);
  examine(setup, decisions, device);
  Run run(setup, repeat(decisions), {.poison = 0});
  run.execute(device);
  TensorFile file{{}, as_options(decisions)};
  for (const Run::Named& named : run.tensors()) {
    if (is_input(named)) file.tensors.emplace(named.name, named.initial.value_or(named.tensor));
    if (named.is_output()) file.tensors.emplace(name_after(named), named.tensor);
  }
  write_tensors(path, file);
  return decisions;
}

Decisions compare_with_golden(CaseSetup setup, Device device, const std::string& path) {
  const TensorFile file = read_tensors(path);
  for (const std::string& item : split_list(file.choices, ",")) {
    const std::size_t equals = item.find('=');
    if (equals == std::string::npos)
      fail("{} is damaged: '{}' is not of the form NAME=VALUE", path, item);
    setup.limits.try_emplace(item.substr(0, equals), std::vector{item.substr(equals + 1)});
  }
  const Decisions decisions = infer_decisions(setup, file, path);
  NamedTensors inputs;
  Run shapes(setup, repeat(decisions));
  shapes.rehearse("");
  if (std::ranges::none_of(shapes.tensors(), &Run::Named::is_output))
    fail("the case has no output");
  for (const Run::Named& named : shapes.tensors()) {
    if (is_input(named))
      inputs.emplace(named.name,
                     as_input(file.tensors.at(named.name), named.tensor.dtype(), named.name, path));
  }
  setup.inputs = &inputs;
  // Stored indices may be out of range, which only the interpreter survives.
  examine(setup, decisions, Device::interpreter());
  Run run(setup, repeat(decisions));
  run.execute(device);
  try {
    for (const Run::Named& named : run.tensors()) {
      if (!named.is_output()) continue;
      const Tensor& stored = file.tensors.at(name_after(named));
      compare_with_reference(named, {values_of(stored), setup.tolerance, named.at}, path);
      if (!setup.tolerance) compare_low_bits(named, stored, "wrong result", "in " + path);
    }
  } catch (const Fault& fault) {
    throw Fault(
        fault.kind,
        fmt::format(
            "{}\n  it ran with {}; change the choices with -D, or the tolerance with --ulps or "
            "--absolute",
            fault.what(), as_options(decisions)));
  }
  return decisions;
}

}  // namespace kiln::cli
