// Formulas: a few lines of maths give the kernels for any layout, and their backwards.
// docs/formulas.md is the manual.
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

namespace kiln {

/// What a formula's body returns: a value, or several in braces.
struct Results : std::vector<Value> {
  Results(const Value& value) : vector{value} {}
  Results(std::initializer_list<Value> values) : vector(values) {}
  Results(std::vector<Value> values) : vector(std::move(values)) {}
};

struct FormulaDefinition {
  /// Takes one binding and one value a parameter, as a kernel's body does.
  using Body = std::function<Results(std::span<const Binding>, std::span<const Value>)>;

  std::string name;
  /// A tensor is of the kind `pointer`, but the body is given its elements.
  std::vector<Parameter> parameters;
  int num_outputs;
  Body body;
  Location location = Location::current();
  /// Whether the body may reduce rows, as that of a `KILN_FORMULA` may.
  bool reduces = false;
  /// Whether the last parameter is `element_index`, which no tensor holds. Only Kiln sets it.
  bool is_indexed = false;

  /// For example "elu(Value x, Scalar alpha)".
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

/// See the setters of `FormulaCall`.
struct FormulaOptions {
  std::vector<Tensor> into = {};
  std::optional<std::vector<std::string>> only = std::nullopt;
  std::optional<DType> dtype = std::nullopt;
  std::optional<Shape> over = std::nullopt;
  std::vector<TensorList> into_lists = {};
  std::optional<Tensor>* saved = nullptr;
};

/// What a framework's automatic mixed precision does to an operator's float tensors.
enum class Autocast : std::uint8_t {
  keep,
  narrow,        ///< Casts them to its 16-bit dtype.
  widen,         ///< Casts them to f32.
  widen_on_gpu,  ///< The same, but keeps them on the CPU.
};

template <int Outputs>
class FormulaOf;
/// A formula with one output.
using Elementwise = FormulaOf<1>;
/// A formula whose outputs are counted only at run time, and so come as a vector.
using AnyFormula = FormulaOf<0>;

/// A formula and its kernels. It may be called from any thread. Until it is destroyed, it can be
/// found by name.
class Formula {
 public:
  /// `num_gradients` is for derivatives: how many of the first parameters are gradients.
  explicit Formula(FormulaDefinition definition, std::size_t num_gradients = 0,
                   const char* headers = KILN_HEADERS) {
    define(std::move(definition), num_gradients, headers);
  }
  constexpr explicit Formula(detail::Declared declared) : declared_(declared.name) {}
  ~Formula();
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  const FormulaDefinition& definition() const;
  const std::string& name() const { return definition().name; }
  /// The kernel for dense tensors, which has the formula's name.
  const Kernel& kernel() const;

  /// Computes the outputs, on the tensors' device and its current stream.
  std::vector<Tensor> call(std::span<const Argument> arguments,
                           const FormulaOptions& options = {}) const;
  /// The same with a `TensorList` for some of the tensors. It gives a list for each output.
  std::vector<TensorList> call_on_lists(std::span<const Argument> arguments,
                                        const FormulaOptions& options = {}) const;
  /// Adds the formula's operations to the formula or kernel that is being traced.
  std::vector<Value> trace(std::span<const Operand> arguments) const;

  /// The backward as a formula of its own. It takes the gradient of each output and then this
  /// formula's arguments, and gives the gradient of each tensor. A gradient may be absent.
  const AnyFormula& derivative() const;
  /// The same with the output in place of the first tensor. Throws if the author gave none.
  const AnyFormula& derivative_from_output() const;
  bool has_derivative_from_output() const;

  /// The values of the last parameters, for calls that leave them out.
  std::span<const Argument> defaults() const;

  /// What an author may add to a formula before its first use. The macros below set these.
  struct Annotations {
    std::vector<Argument> defaults;
    std::optional<FormulaDefinition> backward;
    std::optional<FormulaDefinition> backward_from_output;
    /// A tensor parameter that lines up with dimension 1, not the last, if it has one dimension.
    std::string per_channel;
    /// Given every argument of a call, says what is wrong with them; empty if nothing.
    using Check = std::function<std::string(std::span<const Argument>)>;
    Check check;
    Check check_from_output;
    Autocast autocast = Autocast::keep;
    /// A tensor parameter that holds a position in each row, as the target of a loss does. It tells
    /// `kiln check` and `kiln bench` what to pass.
    std::string positions;
    /// `kiln check` tries no input of a larger magnitude, for a formula that is not meant for them.
    std::optional<double> largest_input;
    /// False if the backward is not meant to be the derivative, so that `kiln check` leaves that
    /// out.
    bool finite_differences = true;
  };
  bool annotate(const std::function<void(Annotations&)>& change) const;

  /// The runtime's side of a formula.
  class State;
  State& state() const {
    if (state_ == nullptr) [[unlikely]]
      detail::fail_uninitialised(declared_);
    return *state_;
  }

  /// Completes a formula that has only been declared. `KILN_FORMULA` calls it.
  bool define(FormulaDefinition definition, std::size_t num_gradients = 0,
              const char* headers = KILN_HEADERS) const;

 private:
  mutable State* state_ = nullptr;
  const char* declared_ = nullptr;
};

/// The formula of that name that was defined last. Throws if there is none.
const Formula& find_formula(std::string_view name);
/// Each formula that `find_formula` can find, by name.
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

/// A formula with options, ready for its arguments.
template <int Outputs>
class FormulaCall {
 public:
  constexpr explicit FormulaCall(const Formula& formula) : formula_(&formula) {}

  /// On tensors, computes a tensor; on lists, a list; and on values, inside a formula or a kernel,
  /// a value. Several outputs come as an array.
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

  /// Takes the gradient of each output, then the formula's own arguments. Gives the gradient of
  /// each tensor that is passed, in that tensor's shape and dtype. An output that has no gradient
  /// takes `nullptr`.
  template <class... Arguments>
  std::vector<detail::ResultOf<Arguments...>> backward(const Arguments&... arguments) const;
  /// The same with the output in place of the first tensor, as is needed after a call in place.
  template <class... Arguments>
  std::vector<detail::ResultOf<Arguments...>> backward_from_output(
      const Arguments&... arguments) const;

  /// Writes to these tensors, one for each result, rather than to new ones. They may be inputs.
  template <std::same_as<Tensor>... Tensors>
  [[nodiscard]] FormulaCall into(const Tensors&... tensors) const {
    return with(&FormulaOptions::into, {tensors...});
  }
  template <std::same_as<TensorList>... Lists>
  [[nodiscard]] FormulaCall into(const TensorList& first, const Lists&... rest) const {
    return with(&FormulaOptions::into_lists, {first, rest...});
  }
  /// Has a backward compute the gradients of these parameters alone, and give them in this order.
  template <class... Names>
  [[nodiscard]] FormulaCall only(const Names&... names) const {
    return with(&FormulaOptions::only, {std::vector<std::string>{std::string(names)...}});
  }
  /// The dimensions that are reduced, in place of the last. With none, all are.
  template <std::integral... Dims>
  [[nodiscard]] FormulaCall over(Dims... dims) const {
    return over(Shape{dims...});
  }
  [[nodiscard]] FormulaCall over(const Shape& dims) const {
    return with(&FormulaOptions::over, {dims});
  }
  /// The dtype of the results.
  [[nodiscard]] FormulaCall dtype(DType dtype) const {
    return with(&FormulaOptions::dtype, {dtype});
  }
  /// A forward puts into `saved` the reductions of its rows that spare its backward a pass, or
  /// nothing if there are none. A backward with the same arguments then reads them from there.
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
  explicit FormulaOf(FormulaDefinition definition, std::size_t num_gradients = 0)
      : Formula(std::move(definition), num_gradients),
        FormulaCall<Outputs>(static_cast<const Formula&>(*this)) {}
  constexpr explicit FormulaOf(detail::Declared declared)
      : Formula(declared), FormulaCall<Outputs>(static_cast<const Formula&>(*this)) {}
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

/// Defines a formula at namespace scope; its body follows in braces. A `Value` parameter is a
/// tensor, and a `std::optional<Value>` one that may be absent; the others are as in `KILN_KERNEL`.
///
///     KILN_FORMULA(centre, Value x, Scalar gain) { return gain * (x - mean(x)); }
///     Tensor y = centre(x, 1.5);
///     Tensor grad_x = centre.over(0).backward(grad_y, x, 1.5)[0];
///
/// The macro may stand in a header. To define a formula once for several files, declare it there as
/// `extern const kiln::FormulaOf<1> centre;` instead.
#define KILN_FORMULA(name, ...) KILN_FORMULA_N(1, name, __VA_ARGS__)
/// The same with several outputs, which the body returns in braces.
#define KILN_FORMULA_N(outputs, name, ...) KILN_DEFINE_FORMULA(true, outputs, name, __VA_ARGS__)

/// The same for a formula with no reduction. It can also be called in a kernel, or be the epilogue
/// of a product.
#define KILN_ELEMENTWISE(name, ...) KILN_ELEMENTWISE_N(1, name, __VA_ARGS__)
#define KILN_ELEMENTWISE_N(outputs, name, ...) \
  KILN_DEFINE_FORMULA(false, outputs, name, __VA_ARGS__)

#define KILN_DEFINE_FORMULA(reduces, outputs, name, ...)                                         \
  static ::kiln::Results name##_kiln_body(__VA_ARGS__);                                          \
  const ::kiln::FormulaOf<outputs> name{::kiln::detail::Declared{#name}};                        \
  [[maybe_unused]] static const bool name##_kiln_defined = name.define(::kiln::detail::reducing( \
      ::kiln::define_formula(#name, #__VA_ARGS__, outputs, &name##_kiln_body), reduces));        \
  static ::kiln::Results name##_kiln_body(__VA_ARGS__)

/// Gives a formula's last parameters default values: `KILN_DEFAULTS(swish, 1.0);`
#define KILN_DEFAULTS(name, ...) KILN_ANNOTATE(name, defaults, {__VA_ARGS__})

/// Replaces the derived backward. The body takes the gradient of each output and then the formula's
/// parameters, and returns the gradient of each tensor, or `Value()` for one that has none.
#define KILN_BACKWARD(name, ...) KILN_ANNOTATE_WITH_BODY(name, backward, __VA_ARGS__)

/// Adds a backward that is given the output in place of the first tensor.
#define KILN_BACKWARD_FROM_OUTPUT(name, ...) \
  KILN_ANNOTATE_WITH_BODY(name, backward_from_output, __VA_ARGS__)

/// Sets one of `Formula::Annotations`.
#define KILN_ANNOTATE(name, field, ...)                    \
  [[maybe_unused]] static const bool name##_kiln_##field = \
      name.annotate([](::kiln::Formula::Annotations& all) { all.field = __VA_ARGS__; })

#define KILN_ANNOTATE_WITH_BODY(name, field, ...)                                             \
  static ::kiln::Results name##_kiln_##field##_body(__VA_ARGS__);                             \
  KILN_ANNOTATE(name, field,                                                                  \
                ::kiln::define_formula(#name, #__VA_ARGS__, 0, &name##_kiln_##field##_body)); \
  static ::kiln::Results name##_kiln_##field##_body(__VA_ARGS__)
