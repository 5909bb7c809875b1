/// @file
/// Defining, finding and launching block kernels.
#pragma once

#include <kiln/config.h>
#include <kiln/definition.h>
#include <kiln/launch.h>
#include <kiln/variant.h>
#include <kiln/version.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

struct Trace;

namespace detail {

/// The name of a kernel or a formula at namespace scope. The object holds it from the start of the
/// program, so that an error can name one that is used before its initialiser has run.
struct Declared {
  const char* name;
};

/// `name` is null if it is not known.
[[noreturn]] void fail_uninitialised(const char* name);

}  // namespace detail

/// A kernel and its compiled variants. It may be launched from any thread. `find_kernel` finds it
/// until it is destroyed. `KILN_KERNEL` is the usual way to define one.
class Kernel {
 public:
  /// Defines a kernel. Leave `headers` at its default, by which Kiln refuses code that was built
  /// for another version.
  explicit Kernel(KernelDefinition definition, const char* headers = KILN_HEADERS) {
    define(std::move(definition), headers);
  }
  /// Declares a kernel that `define` completes later.
  constexpr explicit Kernel(detail::Declared declared) : declared_(declared.name) {}
  ///@{
  /// A kernel is registered by its address until it is destroyed, so it cannot be copied.
  ~Kernel();
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ///@}

  /// Returns the kernel's name, parameters and body.
  const KernelDefinition& definition() const;
  /// Returns the name that `find_kernel` takes.
  const std::string& name() const { return definition().name; }

  /// Launches the kernel as `kernel[grid](arguments...)` does, for callers that know the parameters
  /// only at run time.
  void launch(const Grid& grid, std::span<const Argument> arguments,
              const LaunchOptions& options = {}) const;

  /// Returns the trace for `bindings`, which has one for each parameter. Include trace.h to read
  /// it.
  const Trace& trace(std::span<const Binding> bindings) const;
  /// Returns the text of a variant at one stage of compilation. It needs no GPU and uses no cache.
  std::string emit(const Variant& variant, Stage stage) const;
  /// Compiles a variant into the caches ahead of its first launch. It needs no GPU.
  void compile(const Variant& variant) const;

  /// Declares that the kernel is launched with these constants. `kiln cache warm` builds the
  /// presets when it is given no constants. Throws if the kernel has no such constants. See also
  /// `Preset`.
  void add_preset(const Config& config) const;
  /// Returns the configurations that `add_preset` was given.
  std::vector<Config> presets() const;

  /// The opaque state that the runtime keeps for this object.
  class [[gnu::visibility("hidden")]] State;
  /// Returns the runtime's state, for Kiln's own use. Throws if the kernel is not defined yet.
  State& state() const {
    if (state_ == nullptr) [[unlikely]]
      detail::fail_uninitialised(declared_);
    return *state_;
  }

  /// Completes a kernel that has only been declared, and returns true. `KILN_KERNEL` calls it.
  /// Throws `KernelError` if the kernel is defined already.
  bool define(KernelDefinition definition, const char* headers = KILN_HEADERS) const;

 private:
  mutable State* state_ = nullptr;
  const char* declared_ = nullptr;
};

/// Calls `Kernel::add_preset` from namespace scope.
///
///     const Preset preset(twice, {{"BLOCK_SIZE", 1024}});
struct Preset {
  /// Adds `config` to the presets of `kernel`.
  Preset(const Kernel& kernel, const Config& config) { kernel.add_preset(config); }
};

/// Returns the kernel of that name that was defined last, so a loaded file's names shadow the
/// library's. Throws if there is none.
const Kernel& find_kernel(std::string_view name);
/// Returns every kernel that `find_kernel` can find, sorted by name.
std::vector<const Kernel*> all_kernels();

/// A kernel with its grid, ready for options and arguments.
template <class... Parameters>
class [[nodiscard]] Launcher : public LaunchBuilder<Launcher<Parameters...>> {
 public:
  /// Binds `grid` to `kernel`, which must outlive the launcher.
  Launcher(const Kernel& kernel, const Grid& grid) : kernel_(&kernel), grid_(grid) {}

  /// Launches the kernel with one argument for each parameter.
  void operator()(detail::ArgumentFor<Parameters>... arguments) const {
    kernel_->launch(grid_, std::array<Argument, sizeof...(Parameters)>{arguments...},
                    this->options_);
  }

 private:
  const Kernel* kernel_;
  Grid grid_;
};

/// A kernel whose argument types the C++ compiler checks. `KILN_KERNEL` defines one.
template <class... Parameters>
class KernelOf : public Kernel {
 public:
  /// Defines a kernel from a function, as `define_kernel` does.
  KernelOf(std::string_view name, std::string_view declarations, void (*body)(Parameters...),
           Location at = Location::current())
      : Kernel(define_kernel(name, declarations, body, at)) {}
  /// Declares a kernel that `define` completes later. The function only gives the parameter types.
  constexpr KernelOf(detail::Declared declared, void (*)(Parameters...)) : Kernel(declared) {}

  /// Sets the grid of a launch, as in `kernel[grid](arguments...)`.
  Launcher<std::remove_cvref_t<Parameters>...> operator[](const Grid& grid) const {
    return {*this, grid};
  }
};

}  // namespace kiln
#pragma GCC visibility pop

/// Defines a kernel at namespace scope; its body follows in braces. A `Ptr`, `Index` or `Scalar`
/// parameter is given at run time, and one of a plain C++ type is a compile-time constant.
///
///     KILN_KERNEL(twice, Ptr x, Index n, int BLOCK_SIZE) {
///       auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
///       store(x + offsets, 2 * load(x + offsets, offsets < n), offsets < n);
///     }
///     twice[cdiv(n, 1024)](x, n, 1024);
///
/// The object has internal linkage, so the macro may stand in a header.
#define KILN_KERNEL(name, ...)                                                            \
  static void name##_kiln_body(__VA_ARGS__);                                              \
  static const ::kiln::KernelOf name{::kiln::detail::Declared{#name}, &name##_kiln_body}; \
  [[maybe_unused]] static const bool name##_kiln_defined =                                \
      name.define(::kiln::define_kernel(#name, #__VA_ARGS__, &name##_kiln_body));         \
  static void name##_kiln_body(__VA_ARGS__)
