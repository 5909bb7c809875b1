// For code that ends a kernel of its own with any formula, as `ops::matmul` does. The kernel calls
// `Formula::trace`; this is the host's side.
#pragma once

#include <kiln/formula.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// What a call of a formula would work on.
struct FormulaPlan {
  /// With the defaults.
  std::vector<Argument> arguments;
  /// A view of each tensor among them, in the shape of the outputs.
  std::vector<Tensor> inputs;
  std::vector<DType> output_dtypes;
};

/// Checks all that `Formula::call` would, but allocates and launches nothing.
FormulaPlan plan_call(const Formula& formula, std::span<const Argument> arguments,
                      const FormulaOptions& options = {});

/// One more kernel for every formula. Each is made on first use, lives as long as its formula, and
/// is found as `<formula>.<suffix>`. Define it at namespace scope.
class Fusion {
 public:
  /// Derive from it to keep more beside the kernel.
  struct Fused {
    explicit Fused(KernelDefinition definition) : kernel(std::move(definition)) {}
    virtual ~Fused() = default;

    Kernel kernel;
  };
  using Make = std::function<std::unique_ptr<Fused>(const Formula&)>;

  Fusion(std::string suffix, Make make);
  ~Fusion();
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;

  const std::string& suffix() const { return suffix_; }
  const Fused& with(const Formula& formula) const;

 private:
  std::string suffix_;
  Make make_;
};

}  // namespace kiln
