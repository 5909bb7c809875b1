// A kernel's memory cache, in two levels: dtypes and constants give a trace, and the trace says
// what to test in the other arguments; that, the device and the options then give the code.
#pragma once

#include <kiln/kernel.h>
#include <kiln/settings.h>
#include <kiln/trace.h>

#include "dsl/private_api.h"
#include "runtime/devices/backend.h"
#include "runtime/launch/call.h"
#include "runtime/launch/variant_guard.h"
#include "runtime/support/once_map.h"
#include "runtime/support/process.h"

namespace kiln {

/// What tells the executables of one trace apart.
struct ExecutableKey {
  Device device;
  int num_warps;
  VariantGuard::Choice choice;
  bool fuse_multiply_add;
  bool line_info;

  friend bool operator==(const ExecutableKey&, const ExecutableKey&) = default;
};

struct Specialization {
  explicit Specialization(Trace traced);

  std::shared_ptr<const Trace> trace;
  VariantGuard guard;
  ParameterSet written;
  Trace::Described described;
  int default_num_warps;
  OnceMap<ExecutableKey, std::shared_ptr<const Executable>, 1> executables;
  /// The settings under which a variant could be neither found nor compiled.
  OnceMap<ExecutableKey, std::unique_ptr<std::atomic<const Settings*>>, 1> missed;
};

/// The other devices run a trace as it is.
inline bool compiles_for(Device device) {
  return device != Device::interpreter() && device != Device::meta();
}

inline bool defers_compiles(Device device) {
  return settings().compile_in_background && compiles_for(device);
}

class Kernel::State {
 public:
  explicit State(KernelDefinition definition) : definition(std::move(definition)) {}

  /// Takes `Binding::value()` of each parameter.
  KILN_PRIVATE_API Specialization& specialize(std::span<const std::int64_t> bindings);
  KILN_PRIVATE_API Specialization& specialize(std::span<const Binding> bindings);

  /// Checks the variant, and fills in what it leaves open.
  KILN_PRIVATE_API Recipe recipe(Variant variant, Location at);
  /// Returns a recipe for each index form that the variant leaves open.
  KILN_PRIVATE_API std::vector<Recipe> recipes(Variant variant, Location at);

  /// The code for a launch, which is loaded or compiled if this is the first such. A process that
  /// may not compile takes a variant that assumes less, if it has one.
  const std::shared_ptr<const Executable>& executable(const Call& call, Device device,
                                                      const LaunchOptions& options);
  /// This is like `executable`, but leaves compiles to the background if the settings say so. It
  /// returns null if the launch is to be skipped; see `Attempt`.
  const std::shared_ptr<const Executable>* code_for_launch(const Call& call, Device device,
                                                           const LaunchOptions& options);
  /// Makes a variant ready for its launches, if this process can. Its target is the device's.
  void preload(const Variant& variant, Device device);

  /// Throws unless each item is "num_warps" or a constant, with a value that it can take.
  void check(const Config& config, Location at) const;

  const KernelDefinition definition;
  Mutex presets_mutex;
  std::vector<Config> presets;

 private:
  OnceMap<std::vector<std::int64_t>, std::unique_ptr<Specialization>, 64> specializations_;
};

}  // namespace kiln
