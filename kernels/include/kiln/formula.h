/// @file
/// Formulas, from whose few lines of maths Kiln makes the kernels for any layout, and their
/// backwards.
///
/// docs/formulas.md is the manual.
#pragma once

#include <kiln/kernel.h>
#include <kiln/rows.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// What a formula's body returns: one value, or several in braces.
struct Results : std::vector<Value> {
  ///@{
  /// Takes one value for each output.
  Results(const Value& value) : vector{value} {}
  Results(std::initializer_list<Value> values) : vector(values) {}
  Results(std::vector<Value> values) : vector(std::move(values)) {}
  ///@}
};

/// A formula that has not been traced yet. `define_formula` makes one from a C++ function.
struct FormulaDefinition {
  /// A function that takes one binding and one value for each parameter, as a kernel's body does.
  using Body = std::function<Results(std::span<const Binding>, std::span<const Value>)>;

  std::string name;  ///< The name by which the formula is found.
  /// The parameters. A tensor has the kind `pointer`, but the body is given its elements.
  std::vector<Parameter> parameters;
  int num_outputs;                          ///< How many values the body returns.
  Body body;                                ///< The function that tracing runs.
  Location location = Location::current();  ///< Where the formula is defined.
  /// Whether the body may reduce rows, as that of a `KILN_FORMULA` may.
  bool reduces = false;
  /// Whether the last parameter is `element_index`, which no tensor holds. Only Kiln sets it.
  bool is_indexed = false;

  /// Returns text such as "elu(Value x, Scalar alpha)".
  std::string signature() const;
};

namespace detail {

template <class T>
Parameter formula_parameter_of() {
  if constexpr (is_optional<T>) {
    static_assert(
        std::is_same_v<T, std::optional<Value>> || std::is_same_v<T, std::optional<math::Real>>,
        "only a tensor parameter, a Value or a math::Real, can be optional");
    return {.name = {}, .kind = Parameter::Kind::pointer, .is_optional = true};
  } else if constexpr (std::is_same_v<T, Value> || std::is_same_v<T, math::Real>) {
    return parameter_of<Ptr>();
  } else {
    return parameter_of<T>();
  }
}

inline FormulaDefinition reducing(FormulaDefinition definition, bool reduces = true) {
  definition.reduces = reduces;
  return definition;
}

}  // namespace detail

/// Describes a C++ function as a formula. `declarations` is the text of its parameter list.
template <class... Parameters>
FormulaDefinition define_formula(std::string_view name, std::string_view declarations,
                                 int num_outputs, Results (*function)(Parameters...),
                                 Location at = Location::current()) {
  static_assert((... && !std::is_same_v<std::remove_cvref_t<Parameters>, Ptr>) &&
                    (... && !std::is_same_v<std::remove_cvref_t<Parameters>, PtrList>),
                "a formula takes a tensor as a Value, not as a Ptr");
  std::vector<Parameter> parameters{
      detail::formula_parameter_of<std::remove_cvref_t<Parameters>>()...};
  detail::name_parameters(parameters, declarations);
  auto body = [function](std::span<const Binding> bindings, std::span<const Value> values) {
    return detail::call_traced(function, bindings, values);
  };
  return {std::string(name), std::move(parameters), num_outputs, body, at};
}

/// The options of a formula's call. `FormulaCall` has a setter for each.
struct FormulaOptions {
  std::vector<Tensor> into = {};  ///< The tensors that the results are written to.
  /// The parameters whose gradients a backward computes.
  std::optional<std::vector<std::string>> only = std::nullopt;
  std::optional<DType> dtype = std::nullopt;  ///< The dtype of the results.
  std::optional<Shape> over = std::nullopt;   ///< The dimensions that are reduced.
  std::vector<TensorList> into_lists = {};    ///< The lists that the results are written to.
  std::optional<Tensor>* saved = nullptr;  ///< Where a forward saves reductions for its backward.
};

/// What a framework's automatic mixed precision does to an operator's float tensors.
enum class Autocast : std::uint8_t {
  keep,          ///< It leaves them as they are.
  narrow,        ///< It casts them to its 16-bit dtype.
  widen,         ///< It casts them to f32.
  widen_on_gpu,  ///< It casts them to f32 on a GPU, and leaves them as they are on the CPU.
};

template <int Outputs>
class FormulaOf;
/// A formula with one output.
using Elementwise = FormulaOf<1>;
/// A formula whose number of outputs is known only at run time. A call returns a vector.
using AnyFormula = FormulaOf<0>;

/// A formula and its kernels. It may be called from any thread. `find_formula` finds it until it is
/// destroyed. `KILN_FORMULA` is the usual way to define one.
class Formula {
 public:
  /// Defines a formula. For a derivative, `num_gradients` is the number of leading parameters that
  /// are gradients. Leave `headers` at its default, by which Kiln refuses code that was built for
  /// another version.
  explicit Formula(FormulaDefinition definition, std::size_t num_gradients = 0,
                   const char* headers = KILN_HEADERS) {
    define(std::move(definition), num_gradients, headers);
  }
  /// Declares a formula that `define` completes later.
  constexpr explicit Formula(detail::Declared declared) : declared_(declared.name) {}
  ///@{
  /// A formula is registered by its address until it is destroyed, so it cannot be copied.
  ~Formula();
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;
  ///@}

  /// Returns the formula's name, parameters and body.
  const FormulaDefinition& definition() const;
  /// Returns the name that `find_formula` takes.
  const std::string& name() const { return definition().name; }
  /// Returns the kernel for dense tensors, which has the formula's name.
  const Kernel& kernel() const;

  /// Computes the outputs, on the tensors' device and its current stream.
  std::vector<Tensor> call(std::span<const Argument> arguments,
                           const FormulaOptions& options = {}) const;
  /// Computes the outputs where some arguments are `TensorList`s, and returns a list for each
  /// output.
  std::vector<TensorList> call_on_lists(std::span<const Argument> arguments,
                                        const FormulaOptions& options = {}) const;
  /// Adds the formula's operations to the formula or kernel that is being traced.
  std::vector<Value> trace(std::span<const Operand> arguments) const;

  /// Returns the backward as a formula of its own. That takes the gradient of each output, which
  /// may be absent, and then this formula's arguments. It returns the gradient of each tensor.
  ///
  ///     Tensor second = ops::silu.derivative().backward(grad_grad, grad, x)[1];
  const AnyFormula& derivative() const;
  /// Returns the backward that takes the output in place of the first tensor. Throws if the formula
  /// has none.
  const AnyFormula& derivative_from_output() const;
  /// Returns whether the formula has a `KILN_BACKWARD_FROM_OUTPUT`.
  bool has_derivative_from_output() const;

  /// Returns the default values of the trailing parameters.
  std::span<const Argument> defaults() const;

  /// What an author may add to a formula before its first use. `KILN_ANNOTATE` sets a field.
  struct Annotations {
    /// The default values of the trailing parameters; see `KILN_DEFAULTS`.
    std::vector<Argument> defaults;
    /// A backward that replaces the derived one; see `KILN_BACKWARD`.
    std::optional<FormulaDefinition> backward;
    /// A backward that takes the output; see `KILN_BACKWARD_FROM_OUTPUT`.
    std::optional<FormulaDefinition> backward_from_output;
    /// The name of a tensor parameter that, if it has one dimension, lines up with dimension 1 in
    /// place of the last.
    std::string per_channel;
    /// A function that takes all arguments of a call, and returns what is wrong with them. It
    /// returns an empty string if they are valid.
    using Check = std::function<std::string(std::span<const Argument>)>;
    /// Checks the arguments of a call or of its backward.
    Check check;
    /// Replaces `check` for the backward from the output, if it is set.
    Check check_from_output;
    /// What automatic mixed precision does to the formula's tensors.
    Autocast autocast = Autocast::keep;
    /// The name of a tensor parameter that holds a position in each row, as the target of a loss
    /// does. It tells `kiln check` and `kiln bench` what to pass.
    std::string positions;
    /// The largest magnitude of input that `kiln check` tries, for a formula that is not meant for
    /// larger ones.
    std::optional<double> largest_input;
    /// Whether `kiln check` compares the backward with finite differences. Turn it off for a
    /// backward that is not meant to be the derivative.
    bool finite_differences = true;
  };
  /// Lets `change` edit the annotations. It returns a value so that it can be called at namespace
  /// scope. A mistake is reported at the formula's first call.
  bool annotate(const std::function<void(Annotations&)>& change) const;

  /// The opaque state that the runtime keeps for this object.
  class [[gnu::visibility("hidden")]] State;
  /// Returns the runtime's state, for Kiln's own use. Throws if the formula is not defined yet.
  State& state() const {
    if (state_ == nullptr) [[unlikely]]
      detail::fail_uninitialised(declared_);
    return *state_;
  }

  /// Completes a formula that has only been declared. `KILN_FORMULA` calls it. Throws if the
  /// formula is defined already.
  bool define(FormulaDefinition definition, std::size_t num_gradients = 0,
              const char* headers = KILN_HEADERS) const;

 private:
  mutable State* state_ = nullptr;
  const char* declared_ = nullptr;
};

/// Returns the formula of that name that was defined last. Throws if there is none.
const Formula& find_formula(std::string_view name);
/// Returns every formula that `find_formula` can find, sorted by name.
std::vector<const Formula*> all_formulas();

namespace detail {

template <class T>
concept Traced = std::is_base_of_v<Value, T> ||
                 (is_optional<T> && std::is_base_of_v<Value, typename T::value_type>);

/// What a call on these arguments gives for each output.
template <class... Arguments>
using ResultOf =
    std::conditional_t<(... || std::is_same_v<Arguments, TensorList>), TensorList, Tensor>;

[[noreturn]] void fail_over_in_trace(const Formula& formula);

template <class T>
Operand operand_of(const T& argument) {
  if constexpr (std::is_same_v<T, DType>) {
    return Binding(argument).value();
  } else if constexpr (is_optional<T>) {
    return argument ? Value(*argument) : Value();
  } else if constexpr (std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t>) {
    return Value();
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<std::underlying_type_t<T>>(argument);
  } else {
    return argument;
  }
}

template <int Outputs, class T>
auto as_outputs(std::vector<T> all) {
  if constexpr (Outputs == 0) {
    return all;
  } else if constexpr (Outputs == 1) {
    return T(std::move(all[0]));
  } else {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::array{std::move(all[I])...};
    }(std::make_index_sequence<Outputs>{});
  }
}

}  // namespace detail

/// A formula with options, ready for its arguments. Each setter returns a changed copy, so put
/// options before the call:
///
///     ops::silu.into(y)(x);
///     Tensor grad_up = ops::silu_mul.only("up").backward(grad, gate, up)[0];
template <int Outputs>
class FormulaCall {
 public:
  /// Starts a call with no options. `formula` must outlive it.
  constexpr explicit FormulaCall(const Formula& formula) : formula_(&formula) {}

  /// Calls the formula. Tensors give a `Tensor`, and lists give a `TensorList`. Values give a
  /// `Value`, inside a formula or a kernel. Several outputs come as an array.
  template <class... Arguments>
    requires(... &&
             (detail::Traced<Arguments> || std::is_convertible_v<const Arguments&, Argument>))
  auto operator()(const Arguments&... arguments) const {
    if constexpr ((... || detail::Traced<Arguments>)) {
      if (options_.over) detail::fail_over_in_trace(formula());
      return detail::as_outputs<Outputs>(
          formula().trace(std::array{detail::operand_of(arguments)...}));
    } else {
      return detail::as_outputs<Outputs>(run(formula(), options_, arguments...));
    }
  }

  /// Computes the gradients. It takes the gradient of each output, or `nullptr` for an output that
  /// has none, and then the formula's own arguments. It returns the gradient of each tensor that is
  /// passed, in that tensor's shape and dtype.
  template <class... Arguments>
  std::vector<detail::ResultOf<Arguments...>> backward(const Arguments&... arguments) const;
  /// Computes the gradients from the output, which is passed in place of the first tensor. Use it
  /// after an in-place call.
  template <class... Arguments>
  std::vector<detail::ResultOf<Arguments...>> backward_from_output(
      const Arguments&... arguments) const;

  ///@{
  /// Writes the results to these tensors or lists, one for each result, in place of new ones. They
  /// may be inputs.
  template <std::same_as<Tensor>... Tensors>
  [[nodiscard]] FormulaCall into(const Tensors&... tensors) const {
    return with(&FormulaOptions::into, {tensors...});
  }
  template <std::same_as<TensorList>... Lists>
  [[nodiscard]] FormulaCall into(const TensorList& first, const Lists&... rest) const {
    return with(&FormulaOptions::into_lists, {first, rest...});
  }
  ///@}
  /// Makes a backward compute only the gradients of these parameters, and return them in this
  /// order.
  template <class... Names>
  [[nodiscard]] FormulaCall only(const Names&... names) const {
    return with(&FormulaOptions::only, {std::vector<std::string>{std::string(names)...}});
  }
  ///@{
  /// Reduces these dimensions in place of the last. With no dimensions, it reduces all.
  template <std::integral... Dims>
  [[nodiscard]] FormulaCall over(Dims... dims) const {
    return over(Shape{dims...});
  }
  [[nodiscard]] FormulaCall over(const Shape& dims) const {
    return with(&FormulaOptions::over, {dims});
  }
  ///@}
  /// Sets the dtype of the results.
  [[nodiscard]] FormulaCall dtype(DType dtype) const {
    return with(&FormulaOptions::dtype, {dtype});
  }
  /// Shares row reductions between a forward and its backward. The forward puts into `saved` those
  /// that spare the backward a pass, or leaves it empty if there are none. A backward with the same
  /// arguments then reads them.
  ///
  ///     std::optional<Tensor> saved;
  ///     Tensor y = ops::formulas::softmax.saving(saved)(x);
  ///     Tensor grad_x = ops::formulas::softmax.saving(saved).backward(grad, x)[0];
  [[nodiscard]] FormulaCall saving(std::optional<Tensor>& saved) const {
    return with(&FormulaOptions::saved, &saved);
  }

 private:
  const Formula& formula() const {
    if (formula_ == nullptr) [[unlikely]]
      detail::fail_uninitialised(nullptr);
    return *formula_;
  }

  template <class T>
  FormulaCall with(T FormulaOptions::* option, std::type_identity_t<T> value) const {
    FormulaCall copy = *this;
    copy.options_.*option = std::move(value);
    return copy;
  }

  template <class... Arguments>
  static auto run(const Formula& formula, const FormulaOptions& options,
                  const Arguments&... arguments) {
    using All = std::array<Argument, sizeof...(Arguments)>;
    if constexpr (std::is_same_v<detail::ResultOf<Arguments...>, Tensor>) {
      return formula.call(All{arguments...}, options);
    } else {
      return formula.call_on_lists(All{arguments...}, options);
    }
  }

  const Formula* formula_;
  FormulaOptions options_;
};

/// A formula that can be called as a function. `KILN_FORMULA` defines one.
template <int Outputs>
class FormulaOf : public Formula, public FormulaCall<Outputs> {
 public:
  ///@{
  /// Defines or declares a formula, as the constructors of `Formula` do.
  explicit FormulaOf(FormulaDefinition definition, std::size_t num_gradients = 0)
      : Formula(std::move(definition), num_gradients),
        FormulaCall<Outputs>(static_cast<const Formula&>(*this)) {}
  constexpr explicit FormulaOf(detail::Declared declared)
      : Formula(declared), FormulaCall<Outputs>(static_cast<const Formula&>(*this)) {}
  ///@}
};

template <int Outputs>
template <class... Arguments>
std::vector<detail::ResultOf<Arguments...>> FormulaCall<Outputs>::backward(
    const Arguments&... arguments) const {
  return run(formula().derivative(), options_, arguments...);
}

template <int Outputs>
template <class... Arguments>
std::vector<detail::ResultOf<Arguments...>> FormulaCall<Outputs>::backward_from_output(
    const Arguments&... arguments) const {
  return run(formula().derivative_from_output(), options_, arguments...);
}

}  // namespace kiln
#pragma GCC visibility pop

/// Defines a formula at namespace scope; its body follows in braces. A `Value` parameter is a
/// tensor, and a `std::optional<Value>` is one that may be absent. Other parameters are as in
/// `KILN_KERNEL`.
///
///     KILN_FORMULA(centre, Value x, Scalar gain) { return gain * (x - mean(x)); }
///     Tensor y = centre(x, 1.5);
///     Tensor grad_x = centre.over(0).backward(grad_y, x, 1.5)[0];
///
/// The macro may stand in a header. To compile a formula once for several files, put
/// `extern const kiln::FormulaOf<1> centre;` in the header instead.
#define KILN_FORMULA(name, ...) KILN_FORMULA_N(1, name, __VA_ARGS__)
/// Defines a formula with several outputs, which the body returns in braces.
///
///     KILN_FORMULA_N(2, moments, Value x) { return {mean(x), variance(x)}; }
#define KILN_FORMULA_N(outputs, name, ...) KILN_DEFINE_FORMULA(true, outputs, name, __VA_ARGS__)

/// Defines a formula with no reduction. Unlike a `KILN_FORMULA`, it can also be called in a kernel,
/// or be the epilogue of a matrix product.
///
///     KILN_ELEMENTWISE(swish, Value x, Scalar beta) { return x * sigmoid(beta * x); }
#define KILN_ELEMENTWISE(name, ...) KILN_ELEMENTWISE_N(1, name, __VA_ARGS__)
/// Defines an elementwise formula with several outputs, which the body returns in braces.
///
///     KILN_ELEMENTWISE_N(2, sin_cos, Value x) { return {sin(x), cos(x)}; }
#define KILN_ELEMENTWISE_N(outputs, name, ...) \
  KILN_DEFINE_FORMULA(false, outputs, name, __VA_ARGS__)

/// Implements `KILN_FORMULA_N` and `KILN_ELEMENTWISE_N`. Use those instead.
#define KILN_DEFINE_FORMULA(reduces, outputs, name, ...)                                         \
  static ::kiln::Results name##_kiln_body(__VA_ARGS__);                                          \
  const ::kiln::FormulaOf<outputs> name{::kiln::detail::Declared{#name}};                        \
  [[maybe_unused]] static const bool name##_kiln_defined = name.define(::kiln::detail::reducing( \
      ::kiln::define_formula(#name, #__VA_ARGS__, outputs, &name##_kiln_body), reduces));        \
  static ::kiln::Results name##_kiln_body(__VA_ARGS__)

/// Gives default values to a formula's trailing parameters.
///
///     KILN_DEFAULTS(swish, 1.0);
#define KILN_DEFAULTS(name, ...) KILN_ANNOTATE(name, defaults, {__VA_ARGS__})

/// Replaces the derived backward. The body takes the gradient of each output and then the formula's
/// parameters. It returns the gradient of each tensor, or `Value()` for one that has none.
///
///     KILN_ELEMENTWISE(quantised, Value x) { return round(x); }
///     KILN_BACKWARD(quantised, Value grad, Value x) { return grad; }  // Straight-through.
#define KILN_BACKWARD(name, ...) KILN_ANNOTATE_WITH_BODY(name, backward, __VA_ARGS__)

/// Adds a backward that takes the output in place of the first tensor, which an in-place call
/// overwrites.
///
///     KILN_BACKWARD_FROM_OUTPUT(relu, Value grad, Value y) { return where(y <= 0, 0, grad); }
#define KILN_BACKWARD_FROM_OUTPUT(name, ...) \
  KILN_ANNOTATE_WITH_BODY(name, backward_from_output, __VA_ARGS__)

/// Sets a field of `kiln::Formula::Annotations`.
///
///     KILN_ANNOTATE(prelu, per_channel, "weight");
#define KILN_ANNOTATE(name, field, ...)                    \
  [[maybe_unused]] static const bool name##_kiln_##field = \
      name.annotate([](::kiln::Formula::Annotations& all) { all.field = __VA_ARGS__; })

/// Implements `KILN_BACKWARD` and `KILN_BACKWARD_FROM_OUTPUT`. Use those instead.
#define KILN_ANNOTATE_WITH_BODY(name, field, ...)                                             \
  static ::kiln::Results name##_kiln_##field##_body(__VA_ARGS__);                             \
  KILN_ANNOTATE(name, field,                                                                  \
                ::kiln::define_formula(#name, #__VA_ARGS__, 0, &name##_kiln_##field##_body)); \
  static ::kiln::Results name##_kiln_##field##_body(__VA_ARGS__)
