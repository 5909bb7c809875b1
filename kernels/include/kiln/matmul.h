/// @file
/// Matrix products, with any elementwise formula as their epilogue.
///
/// docs/matmul.md is the manual.
#pragma once

#include <kiln/dot.h>
#include <kiln/formula.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln::ops {

/// The type of `matmul` and `linear`, which holds their options. Each setter returns a changed
/// copy.
///
///     Tensor c = ops::matmul.dtype(f32)(a, b);
///     Tensor y = ops::linear(x, weight, ops::bias_gelu, bias);
class Product {
 public:
  /// Makes a product with no options. With `is_linear`, the second operand is a weight of shape [N,
  /// K].
  explicit constexpr Product(bool is_linear) : is_linear_(is_linear) {}

  /// Multiplies `a` by `b`, and adds `bias` if it is given. As in PyTorch, batch dimensions
  /// broadcast, and a vector loses its dimension.
  Tensor operator()(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias = {}) const;

  /// Multiplies `a` by `b`, and applies `epilogue`. The formula's first argument is the product
  /// before it is rounded, and `arguments` are the rest. Their tensors must broadcast to the
  /// product.
  template <int Outputs, class... Arguments>
  auto operator()(const Tensor& a, const Tensor& b, const FormulaOf<Outputs>& epilogue,
                  const Arguments&... arguments) const {
    return detail::as_outputs<Outputs>(
        call(a, b, epilogue, std::array<Argument, sizeof...(Arguments)>{arguments...}));
  }

  /// Returns the gradients of `a`, of `b`, and of `bias` if it is given.
  std::vector<Tensor> backward(const Tensor& grad, const Tensor& a, const Tensor& b,
                               const std::optional<Tensor>& bias = {}) const;
  /// Returns the gradients of `a`, `b` and each further tensor of the epilogue. `grads` has one
  /// gradient for each output.
  template <class... Arguments>
  std::vector<Tensor> backward(const std::vector<Tensor>& grads, const Tensor& a, const Tensor& b,
                               const Formula& epilogue, const Arguments&... arguments) const {
    return call_backward(grads, a, b, epilogue,
                         std::array<Argument, sizeof...(Arguments)>{arguments...});
  }

  /// Writes to these tensors, one for each result. They may be the epilogue's inputs, but not `a`
  /// or `b`.
  template <std::same_as<Tensor>... Tensors>
  [[nodiscard]] Product into(const Tensors&... tensors) const {
    Product copy = *this;
    copy.options_.into = {tensors...};
    return copy;
  }
  /// Sets the dtype of the results.
  [[nodiscard]] Product dtype(DType dtype) const;
  /// Sets the precision for f32 operands. `Precision::tf32` lets them use tensor cores.
  [[nodiscard]] Product precision(Precision precision) const;

  /// Computes the product with an epilogue that is known only at run time.
  std::vector<Tensor> call(const Tensor& a, const Tensor& b, const Formula& epilogue,
                           std::span<const Argument> arguments) const;
  /// Computes the gradients for an epilogue that is known only at run time. `wanted` has a bit for
  /// each gradient to return.
  std::vector<Tensor> call_backward(std::span<const Tensor> grads, const Tensor& a, const Tensor& b,
                                    const Formula& epilogue, std::span<const Argument> arguments,
                                    std::uint64_t wanted = ~std::uint64_t{0}) const;
  /// Acts as `call_backward`, but some of `grads` may be absent.
  std::vector<Tensor> call_partial_backward(std::span<const Argument> grads, const Tensor& a,
                                            const Tensor& b, const Formula& epilogue,
                                            std::span<const Argument> arguments,
                                            std::uint64_t wanted) const;

  /// Returns whether the second operand is a weight of shape [N, K].
  bool is_linear() const { return is_linear_; }
  /// Returns "linear" or "matmul".
  const char* name() const { return is_linear_ ? "linear" : "matmul"; }

 private:
  bool is_linear_;
  Precision precision_ = Precision::ieee;
  FormulaOptions options_;
};

/// Computes `a · b`, as `torch.matmul` does.
extern const Product matmul;
/// Computes `x · weightᵀ`, as `torch.nn.functional.linear` does.
extern const Product linear;

}  // namespace kiln::ops
#pragma GCC visibility pop
