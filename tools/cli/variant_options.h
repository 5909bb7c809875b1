// The options that choose variants of a kernel.
#pragma once

#include <kiln/kernel.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/cache/named_values.h"

namespace kiln::cli {

/// The values that `--dtype` and `-D` give to parameters.
class BindingOptions {
 public:
  /// Each option is a list such as "f16,bf16", "x=f16,bf16" or "x=f16,y=f32". Dtypes without a name
  /// are for all pointers that are not named.
  BindingOptions(const std::vector<std::string>& dtypes, const std::vector<std::string>& constants);

  /// Throws if a name is that of no parameter of any of the kernels, nor among the `decisions`
  /// of cases or the `parameters` of operators.
  void check_names(const std::vector<const Kernel*>& kernels,
                   const std::set<std::string>& decisions = {},
                   const std::set<std::string>& parameters = {}) const;

  /// Every combination of the values, with f32 for a pointer that has none and the preset's for a
  /// constant. Throws if a constant is left without.
  std::vector<std::vector<Binding>> combinations(const KernelDefinition& kernel,
                                                 const Config& preset = {}) const;

  /// Tells whether each named parameter has one of its values, and some pointer has one of
  /// the dtypes without a name.
  bool match(const std::string& kernel, const NamedValues& dtypes,
             const NamedValues& constants) const;

  /// Returns the values as limits for a case's decisions.
  std::map<std::string, std::vector<std::string>> limits() const;

 private:
  struct Choice {
    std::string name;
    std::vector<std::string> values;
  };

  void read(const std::string& option, bool is_dtype);
  const Choice* find(const std::string& name) const;
  std::vector<Binding> choices(const KernelDefinition& kernel, const Parameter& parameter,
                               DType common, const Config& preset) const;

  std::vector<DType> common_dtypes_;
  std::vector<Choice> named_;
};

/// Whether text from the command line stands for a value as Kiln spells it.
bool means(const std::string& given, const std::string& stored);

/// Returns `canonical_target(name)`, and throws a usage error if that is not an architecture.
std::string parse_architecture(const std::string& name);
/// Each name may be a list, with commas, semicolons or spaces.
std::vector<std::string> parse_architectures(const std::vector<std::string>& names);

}  // namespace kiln::cli
