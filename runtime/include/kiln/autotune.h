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

namespace kiln {

/// A kernel with candidate constants and warp counts. The first launch for a device, dtypes and
/// range of sizes times them all, on copies of what the kernel writes, and the fastest is kept on
/// disk. Launches leave out the constants that the candidates set:
///
///     const Autotuned tuned(twice, Config::all({{"BLOCK_SIZE", {256, 1024, 4096}}}));
///     auto grid = [&](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); };
///     tuned[grid](x, n);
class Autotuned {
 public:
  using GridFunction = std::function<Grid(const Config&)>;

  /// The first candidate that fits the device is the default, for when nothing can be timed.
  /// `sizes` names the `Index` and `Ptr` parameters whose values or element counts, rounded up to
  /// powers of two, are tuned apart. Without it they are every `Index`, or failing that every
  /// `Ptr`.
  Autotuned(const Kernel& kernel, std::vector<Config> candidates,
            const std::vector<std::string>& sizes = {}, Location at = Location::current());
  ~Autotuned();
  Autotuned(const Autotuned&) = delete;
  Autotuned& operator=(const Autotuned&) = delete;

  /// Returns the candidate that ran.
  const Config& launch(const GridFunction& grid, std::span<const Argument> arguments,
                       const LaunchOptions& options = {}) const;

  /// An autotuned kernel with its grid, ready for options and arguments.
  template <class Function>
  class [[nodiscard]] Launcher : public LaunchBuilder<Launcher<Function>> {
   public:
    Launcher(const Autotuned& tuned, Function grid) : tuned_(&tuned), grid_(std::move(grid)) {}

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

  /// `grid` takes a `Config` and returns a `Grid` or a number. C++ reads `[[` as an attribute, so
  /// give a lambda a name, or parentheses (which nvcc drops).
  template <std::invocable<const Config&> Function>
  Launcher<Function> operator[](Function grid) const {
    return {*this, std::move(grid)};
  }
  auto operator[](const Grid& grid) const {
    return operator[]([grid](const Config&) { return grid; });
  }

 private:
  /// Errors in a launch with a plain number for its grid name the line of the candidates.
  Grid located(std::int64_t size) const { return {size, 1, 1, location_}; }
  static Grid located(const Grid& grid) { return grid; }

  class State;
  State* state_;
  Location location_;
};

}  // namespace kiln
