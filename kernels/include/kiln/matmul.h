// Matrix products, with any formula as their epilogue. docs/matmul.md is the manual.
#pragma once

#include <kiln/dot.h>
#include <kiln/formula.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace kiln::ops {

/// `matmul` or `linear`, with its options.
///
///     Tensor c = ops::matmul(a, b);
///     Tensor y = ops::linear(x, weight, ops::bias_gelu, bias);
class Product {
 public:
  /// With `is_linear`, the second operand is a weight of [N, K].
  explicit constexpr Product(bool is_linear) : is_linear_(is_linear) {}

  /// Batch dimensions broadcast, and a vector loses its dimension, as in PyTorch.
  Tensor operator()(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias = {}) const;

  /// The formula's first argument is the product, before it is rounded. Its other tensors must
  /// broadcast to that.
  template <int Outputs, class... Arguments>
  auto operator()(const Tensor& a, const Tensor& b, const FormulaOf<Outputs>& epilogue,
                  const Arguments&... arguments) const {
    return detail::as_outputs<Outputs>(
        call(a, b, epilogue, std::array<Argument, sizeof...(Arguments)>{arguments...}));
  }

  /// The gradients of `a`, `b` and then each further tensor.
  std::vector<Tensor> backward(const Tensor& grad, const Tensor& a, const Tensor& b,
                               const std::optional<Tensor>& bias = {}) const;
  /// `grads` has one for each output.
  template <class... Arguments>
  std::vector<Tensor> backward(const std::vector<Tensor>& grads, const Tensor& a, const Tensor& b,
                               const Formula& epilogue, const Arguments&... arguments) const {
    return call_backward(grads, a, b, epilogue,
                         std::array<Argument, sizeof...(Arguments)>{arguments...});
  }

  /// Writes to these tensors, one for each result. They may be the epilogue's, but not `a` or `b`.
  template <std::same_as<Tensor>... Tensors>
  [[nodiscard]] Product into(const Tensors&... tensors) const {
    Product copy = *this;
    copy.options_.into = {tensors...};
    return copy;
  }
  /// The dtype of the results.
  [[nodiscard]] Product dtype(DType dtype) const;
  [[nodiscard]] Product precision(Precision precision) const;

  /// The same for callers that know the formula only at run time.
  std::vector<Tensor> call(const Tensor& a, const Tensor& b, const Formula& epilogue,
                           std::span<const Argument> arguments) const;
  /// `wanted` has a bit for each gradient that is to be given.
  std::vector<Tensor> call_backward(std::span<const Tensor> grads, const Tensor& a, const Tensor& b,
                                    const Formula& epilogue, std::span<const Argument> arguments,
                                    std::uint64_t wanted = ~std::uint64_t{0}) const;
  /// The same where some of the gradients may be absent.
  std::vector<Tensor> call_partial_backward(std::span<const Argument> grads, const Tensor& a,
                                            const Tensor& b, const Formula& epilogue,
                                            std::span<const Argument> arguments,
                                            std::uint64_t wanted) const;

  bool is_linear() const { return is_linear_; }
  const char* name() const { return is_linear_ ? "linear" : "matmul"; }

 private:
  bool is_linear_;
  Precision precision_ = Precision::ieee;
  FormulaOptions options_;
};

extern const Product matmul;  ///< a · b
extern const Product linear;  ///< x · weightᵀ

}  // namespace kiln::ops
