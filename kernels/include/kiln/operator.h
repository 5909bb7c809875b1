/// @file
/// Operators, which tell a framework such as PyTorch how to call and differentiate a function on
/// tensors.
///
/// Every formula is an operator. Use an `Operator` to describe a function that needs launch code of
/// its own.
#pragma once

#include <kiln/formula.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// A call of an operator, or of one of its backwards.
///
/// The backward of a function takes the gradient of each output and then that function's arguments.
/// It has an output for each tensor among those arguments. A backward has a backward in turn.
struct OperatorCall {
  /// The arguments, which for a backward start with the gradients.
  std::span<const Argument> arguments = {};
  /// The order of the derivative: 0 for the operator, 1 for its backward and 2 for the backward of
  /// that.
  int order = 0;
  /// A bit for each output. The call returns the outputs whose bits are set, except for the
  /// gradients of absent tensors.
  std::uint64_t wanted = ~std::uint64_t{0};
  /// Whether the result overwrites the first argument.
  bool in_place = false;
  /// If this is not null, the operator may put a new tensor there. The framework keeps that tensor,
  /// and gives it to the first backward in the same way. A backward must also work without it.
  std::optional<Tensor>* saved = nullptr;

  /// Returns whether the bit for `output` is set in `wanted`.
  bool wants(std::size_t output) const { return ((wanted >> output) & 1) != 0; }
};

/// The description of a function on tensors, for a framework. `RegisteredOperator` makes it known.
struct Operator {
  /// A function that runs a call. It must return tensors just as `Tensor::empty` and the other
  /// factories made them, not views of those.
  using Run = std::function<std::vector<Tensor>(const OperatorCall&)>;

  /// The operator's name in the framework.
  std::string name;
  /// The parameters. An optional one that is not a tensor is given NaN where Python has None.
  std::vector<Parameter> parameters;
  /// The default values of the trailing parameters.
  std::vector<Argument> defaults = {};
  /// The number of tensors that the operator returns.
  int num_outputs = 1;
  /// Runs the operator and its backwards.
  Run run = nullptr;

  /// Names the dimensions of a call's tensors, as einsum does. Adding a bias is "ab,b->ab".
  ///
  /// - Dimensions with the same letter have the same size.
  /// - A call can be sharded along a lower-case letter. An output that lacks the letter is then the
  ///   sum of its parts.
  /// - "2c" is twice the size of "c", and "." has the size 1.
  std::function<std::string(std::span<const Argument>)> subscripts = nullptr;

  /// Whether the operator supports `OperatorCall::in_place`.
  bool has_in_place = false;
  /// What automatic mixed precision does to the operator's tensors.
  Autocast autocast = Autocast::keep;
  /// An optional form of `run` for calls in which each `Scalar` is a tensor with no dimensions.
  Run run_with_tensor_scalars = nullptr;

  /// How the Python function takes a parameter, where that differs from the operator's form.
  enum class Role : std::uint8_t {
    seed,  ///< An i64 tensor. Python may give an int, and it is drawn at random if it is left out.
    /// A number of trailing dimensions of the first tensor. Python gives their shape.
    trailing_shape,
    optional,  ///< A `Scalar` that is NaN for None.
    /// An integer that names one dimension. If it has the bit `several_dimensions`, its low bits
    /// stand for the dimensions from `-Shape::max_rank` on. If none of those is set, it means all
    /// dimensions.
    dimensions,
  };
  /// The parameters that have a role, by name.
  std::vector<std::pair<std::string, Role>> roles = {};

  /// If this is set, a backward may be given absent gradients. It returns a bit for each output of
  /// that call that the other gradients reach. The remaining outputs are zeros, which a framework
  /// may drop.
  std::function<std::uint64_t(const OperatorCall&)> reached = nullptr;
  /// If this is set, it lists the outputs of a backward that only copy another tensor. A framework
  /// may use that tensor in the output's place if their shapes and dtypes match. Each pair has the
  /// output's index and then the tensor's, which counts the given gradients first and the outputs
  /// after them.
  std::function<std::vector<std::pair<int, int>>(const OperatorCall&)> copies = nullptr;
  /// If this is set, it returns a bit for each of the operator's tensors whose elements a first
  /// backward reads for the wanted outputs. Any other may be replaced by a tensor of its shape and
  /// dtype.
  std::function<std::uint64_t(const OperatorCall&)> reads = nullptr;
};

/// The bit that marks an argument with the role `Operator::Role::dimensions` as a set of
/// dimensions.
inline constexpr std::int64_t several_dimensions = std::int64_t{1} << 32;

/// Describes a formula as an operator. A `KILN_FORMULA` gets one more parameter, `dim`.
Operator as_operator(const Formula& formula);

/// Registers an operator. Define it at namespace scope:
///
///     const RegisteredOperator registered([] {
///       return Operator{.name = "my_operator", .parameters = my_parameters, .run = my_run};
///     });
class RegisteredOperator {
 public:
  /// Takes a function that describes the operator. It is first called after `main` has started, so
  /// it may use the formulas of other files.
  explicit RegisteredOperator(std::function<Operator()> describe);
  ///@{
  /// `registered_operators` lists the operator until this object is destroyed. It cannot be copied.
  ~RegisteredOperator();
  RegisteredOperator(const RegisteredOperator&) = delete;
  RegisteredOperator& operator=(const RegisteredOperator&) = delete;
  ///@}

  /// Calls the function that describes the operator.
  Operator describe() const { return describe_(); }

 private:
  std::function<Operator()> describe_;
};

/// Returns the operators that are not formulas, in the order of their definition.
std::vector<const RegisteredOperator*> registered_operators();

/// Returns the subscripts of an elementwise call whose tensors have these shapes, aligned at their
/// last dimensions. There is one string for each tensor, and then one for the broadcast shape.
std::vector<std::string> broadcast_subscripts(std::span<const Shape> shapes);

}  // namespace kiln
#pragma GCC visibility pop
