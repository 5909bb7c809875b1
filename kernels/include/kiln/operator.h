// Operators: what a framework such as PyTorch must know to take a function on tensors as its own.
// Every formula is one. Describe others, whose launches take code of their own, with an `Operator`.
#pragma once

#include <kiln/formula.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// A call of an operator, or of a backward.
///
/// The backward of a function takes the gradient of each output and then that function's arguments,
/// and has an output for each tensor among those arguments. A backward has a backward in turn.
struct OperatorCall {
  std::span<const Argument> arguments = {};
  /// 0 for the operator itself, 1 for its backward, 2 for the backward of that.
  int order = 0;
  /// A bit for each output. The results are those whose bits are set, but for the gradients of
  /// absent tensors.
  std::uint64_t wanted = ~std::uint64_t{0};
  /// Whether the result goes into the first argument.
  bool in_place = false;
  /// If it is not null, the operator may put a new tensor there, which the framework then keeps and
  /// gives to the first backward in the same way. A backward must work without it too.
  std::optional<Tensor>* saved = nullptr;

  bool wants(std::size_t output) const { return ((wanted >> output) & 1) != 0; }
};

struct Operator {
  /// Returns tensors just as `Tensor::empty` and its kin made them, not views of those.
  using Run = std::function<std::vector<Tensor>(const OperatorCall&)>;

  std::string name;
  /// One that is optional and no tensor is given NaN where Python has None.
  std::vector<Parameter> parameters;
  /// The values of the last parameters.
  std::vector<Argument> defaults = {};
  int num_outputs = 1;
  Run run = nullptr;

  /// Names the dimensions of a call's tensors, as einsum does: "ab,b->ab" for adding a bias.
  /// Dimensions of one letter have one size. If the letter is in lower case, the call can be split
  /// along it, and the parts of an output that lacks the letter add up to that output. "2c" is
  /// twice the size of "c", and "." has the size 1.
  std::function<std::string(std::span<const Argument>)> subscripts = nullptr;

  bool has_in_place = false;
  Autocast autocast = Autocast::keep;
  /// If it is set: `run`, for calls in which each `Scalar` is a tensor with no dimensions.
  Run run_with_tensor_scalars = nullptr;

  /// Parameters that Python's function takes in another form than the operator does.
  enum class Role : std::uint8_t {
    seed,  ///< An i64 tensor. It may be given as an int, and is drawn at random if left out.
    trailing_shape,  ///< A number of the first tensor's last dimensions, given as their shape.
    optional,        ///< A `Scalar` that is NaN for None.
    /// An integer that is one dimension. With the bit `several_dimensions`, its low bits stand for
    /// the dimensions from `-Shape::max_rank` on; if none of them is set, it means all.
    dimensions,
  };
  std::vector<std::pair<std::string, Role>> roles = {};

  /// If it is set, a backward may be given absent gradients. It then has a bit for each output of
  /// that call that the other gradients reach. The rest are zeros, and a framework may drop them.
  std::function<std::uint64_t(const OperatorCall&)> reached = nullptr;
  /// If it is set: the outputs of a backward that only repeat another tensor, if that has their
  /// shape and dtype, so that a framework may use it in their place. Each pair is an output and
  /// that tensor's place among the given gradients, which are followed by the outputs.
  std::function<std::vector<std::pair<int, int>>(const OperatorCall&)> copies = nullptr;
  /// If it is set: a bit for each of the operator's tensors whose elements a first backward reads
  /// for the outputs that it wants. For any other, a tensor of its shape and dtype may stand in.
  std::function<std::uint64_t(const OperatorCall&)> reads = nullptr;
};

inline constexpr std::int64_t several_dimensions = std::int64_t{1} << 32;

/// A `KILN_FORMULA` gets one more parameter, `dim`.
Operator as_operator(const Formula& formula);

/// Adds an operator to `registered_operators` until it is destroyed. Define it at namespace scope.
class RegisteredOperator {
 public:
  /// `describe` is first called after `main` has started, so it may use other files' formulas.
  explicit RegisteredOperator(std::function<Operator()> describe);
  ~RegisteredOperator();
  RegisteredOperator(const RegisteredOperator&) = delete;
  RegisteredOperator& operator=(const RegisteredOperator&) = delete;

  Operator describe() const { return describe_(); }

 private:
  std::function<Operator()> describe_;
};

/// The operators that are not formulas, in the order of their definition.
std::vector<const RegisteredOperator*> registered_operators();

/// The subscripts of an elementwise call, whose tensors have these shapes and line up at their last
/// dimensions: one string for each, and then one for the broadcast shape.
std::vector<std::string> broadcast_subscripts(std::span<const Shape> shapes);

}  // namespace kiln
