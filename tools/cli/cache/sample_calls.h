// The calls that stand for all uses of an operator, when `warm` is given nothing but its name.
#pragma once

#include <kiln/operator.h>

#include "runtime/devices/meta/meta_backend.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {

/// An operator or a formula, with or without its backward.
struct Sampled {
  Operator described;
  /// Whether it treats all elements alike, so that the shapes of its tensors choose no variant.
  bool is_elementwise;
  bool has_backward;
};

/// Those that the patterns name, as "softmax" or "softmax.backward". With no pattern it is the
/// formulas among `loaded`, or with none of those either, all that there are.
std::vector<Sampled> sampled_operators(const std::vector<std::string>& patterns,
                                       const std::optional<std::vector<const Kernel*>>& loaded);

/// The generic launches of calls with each optional tensor present and absent, and with tensors
/// that are whole, weights, or have an entry for each row or group. Throws if it refuses all such
/// calls.
std::vector<Rehearsed> sample_launches(const Sampled& sampled, const BindingOptions& given,
                                       const std::string& target);

}  // namespace kiln::cli
