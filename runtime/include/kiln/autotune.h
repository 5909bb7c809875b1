/// @file
/// Autotuning, which times a kernel's candidate configurations and keeps the fastest.
#pragma once

#include <kiln/config.h>
#include <kiln/kernel.h>

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// A kernel with candidate constants and warp counts. The first launch for a device, dtypes and
/// range of sizes times all candidates, on copies of the tensors that the kernel writes. The choice
/// is cached on disk. A launch leaves out the constants that the candidates set:
///
///     const Autotuned tuned(twice, Config::all({{"BLOCK_SIZE", {256, 1024, 4096}}}));
///     auto grid = [&](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); };
///     tuned[grid](x, n);
class Autotuned {
 public:
  /// A function that returns the grid for a candidate.
  using GridFunction = std::function<Grid(const Config&)>;

  /// Takes the candidates for `kernel`. The first that fits the device is the default, which runs
  /// when nothing can be timed.
  ///
  /// `sizes` names the `Index` and `Ptr` parameters that form the tuning key. Their values or
  /// element counts are rounded up to powers of two. By default the key has every `Index`, or every
  /// `Ptr` if there is no `Index`.
  Autotuned(const Kernel& kernel, std::vector<Config> candidates,
            const std::vector<std::string>& sizes = {}, Location at = Location::current());
  ///@{
  /// An autotuned kernel owns its tuning state, and cannot be copied.
  ~Autotuned();
  Autotuned(const Autotuned&) = delete;
  Autotuned& operator=(const Autotuned&) = delete;
  ///@}

  /// Launches the fastest candidate, after tuning if that is needed. Returns the candidate that
  /// ran.
  const Config& launch(const GridFunction& grid, std::span<const Argument> arguments,
                       const LaunchOptions& options = {}) const;

  /// An autotuned kernel with its grid, ready for options and arguments.
  template <class Function>
  class [[nodiscard]] Launcher : public LaunchBuilder<Launcher<Function>> {
   public:
    /// Binds `grid` to `tuned`, which must outlive the launcher.
    Launcher(const Autotuned& tuned, Function grid) : tuned_(&tuned), grid_(std::move(grid)) {}

    /// Launches the kernel, and returns the candidate that ran.
    template <std::convertible_to<Argument>... Arguments>
    const Config& operator()(const Arguments&... arguments) const {
      const auto grid = [this](const Config& config) { return tuned_->located(grid_(config)); };
      return tuned_->launch(
          grid, std::array<Argument, sizeof...(Arguments)>{Argument(arguments)...}, this->options_);
    }

   private:
    const Autotuned* tuned_;
    Function grid_;
  };

  /// Sets a grid that depends on the candidate. `grid` takes a `Config` and returns a `Grid` or a
  /// number. C++ reads `[[` as an attribute, so give a lambda a name. Parentheses work too, but
  /// nvcc drops them.
  template <std::invocable<const Config&> Function>
  Launcher<Function> operator[](Function grid) const {
    return {*this, std::move(grid)};
  }
  /// Sets one grid for all candidates.
  auto operator[](const Grid& grid) const {
    return operator[]([grid](const Config&) { return grid; });
  }

 private:
  /// Errors in a launch with a plain number for its grid name the line of the candidates.
  Grid located(std::int64_t size) const { return {size, 1, 1, location_}; }
  static Grid located(const Grid& grid) { return grid; }

  class [[gnu::visibility("hidden")]] State;
  State* state_;
  Location location_;
};

}  // namespace kiln
#pragma GCC visibility pop
