/// @file
/// The host's side of fusing any formula into a kernel as its epilogue, as `ops::matmul` does.
///
/// The kernel itself calls `Formula::trace`.
#pragma once

#include <kiln/formula.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// The arguments, inputs and output dtypes of a formula's call.
struct FormulaPlan {
  /// The arguments, with the defaults filled in.
  std::vector<Argument> arguments;
  /// A view of each tensor argument, broadcast to the shape of the outputs.
  std::vector<Tensor> inputs;
  /// The dtype of each output.
  std::vector<DType> output_dtypes;
};

/// Plans a call. It makes every check that `Formula::call` makes, but allocates and launches
/// nothing.
FormulaPlan plan_call(const Formula& formula, std::span<const Argument> arguments,
                      const FormulaOptions& options = {});

/// A family of kernels with one for every formula. Each is made on first use, lasts as long as its
/// formula, and is found by the name `<formula>.<suffix>`. Define a fusion at namespace scope:
///
///     const Fusion pooled("pooled", [](const Formula& epilogue) {
///       return std::make_unique<Fusion::Fused>(my_kernel_definition(epilogue));
///     });
class Fusion {
 public:
  /// The kernel for one formula. Derive from it to keep more data with the kernel.
  struct Fused {
    /// Defines the kernel.
    explicit Fused(KernelDefinition definition) : kernel(std::move(definition)) {}
    /// Allows destruction through a pointer to this base.
    virtual ~Fused() = default;

    Kernel kernel;  ///< The kernel that has the formula fused into it.
  };
  /// A function that makes the kernel for a formula.
  using Make = std::function<std::unique_ptr<Fused>(const Formula&)>;

  ///@{
  /// The fusion is registered under `suffix` from construction to destruction. It cannot be copied.
  Fusion(std::string suffix, Make make);
  ~Fusion();
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;
  ///@}

  /// Returns the last part of the kernels' names.
  const std::string& suffix() const { return suffix_; }
  /// Returns the kernel for `formula`, and makes it on first use.
  const Fused& with(const Formula& formula) const;

 private:
  std::string suffix_;
  Make make_;
};

}  // namespace kiln
#pragma GCC visibility pop
