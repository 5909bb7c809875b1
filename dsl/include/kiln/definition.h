/// @file
/// The definition of a kernel before it is traced: its name, its parameters and its body.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// The most parameters that a kernel may have.
inline constexpr int max_parameters = 64;

/// A parameter of a kernel, a formula or an operator.
struct Parameter {
  /// What a parameter takes. The first three are run-time arguments, and the rest are compile-time
  /// constants.
  enum class Kind : std::uint8_t {
    pointer,  ///< A `Ptr`, a `PtrList` or a formula's tensor.
    index,    ///< An `Index`.
    scalar,   ///< A `Scalar`.
    integer,  ///< An integer or an enum.
    boolean,  ///< A `bool`.
    dtype,    ///< A `DType`.
  };

  std::string name;  ///< The name in the C++ parameter list.
  Kind kind;         ///< What it takes.
  ///@{
  /// The range of an integer constant's C++ type.
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  ///@}
  /// The names of the values from 0 to 15, if the type is an enum with a fixed underlying type.
  std::vector<std::pair<std::int64_t, std::string>> choices = {};
  /// Whether a pointer is a `PtrList`.
  bool is_list = false;
  /// Whether a formula's tensor may be absent.
  bool is_optional = false;

  /// Returns whether the parameter is a compile-time constant.
  bool is_constant() const { return kind >= Kind::integer; }
};

/// What a trace is told about one parameter: a pointer's dtype or absence, or a constant's value.
class Binding {
 public:
  /// Makes the empty binding, which an `Index` or a `Scalar` has.
  constexpr Binding() = default;
  /// Binds a pointer's dtype, or a `DType` constant.
  constexpr Binding(DType dtype) : value_(static_cast<std::int64_t>(dtype.code())) {}
  /// Binds an integer, bool or enum constant.
  constexpr Binding(std::int64_t constant) : value_(constant) {}
  /// Returns the binding of an absent pointer.
  static constexpr Binding absent() { return {-1}; }

  /// Returns the constant, or the code of the dtype.
  constexpr std::int64_t value() const { return value_; }
  /// Returns the dtype, if the binding was made from one.
  constexpr DType dtype() const { return DType(static_cast<DType::Code>(value_)); }

  /// Compares the bound values.
  friend constexpr bool operator==(Binding, Binding) = default;

 private:
  std::int64_t value_ = 0;
};

/// Formats a binding, as in "bf16", "none", "1024" or "true". The text is empty for an `Index` or a
/// `Scalar`.
std::string to_string(const Parameter& parameter, Binding binding);

/// Parses the text that `to_string` returns. Throws if `text` is not a value that the parameter can
/// take.
Binding parse_binding(const Parameter& parameter, std::string_view text);

/// A kernel that has not been traced yet. `define_kernel` makes one from a C++ function.
struct KernelDefinition {
  /// A function that takes one binding and one value for each parameter. A constant's value is
  /// undefined.
  using Body = std::function<void(std::span<const Binding>, std::span<const Value>)>;

  std::string name;                   ///< The name by which the kernel is found.
  std::vector<Parameter> parameters;  ///< The parameters, in the order of a launch's arguments.
  Body body;                          ///< The function that tracing runs.
  Location location = Location::current();  ///< Where the kernel is defined.

  /// Returns text such as "relu(Ptr x, Index n, int BLOCK_SIZE)".
  std::string signature() const;
  /// Formats bindings, as in "x=bf16, BLOCK_SIZE=1024".
  std::string describe(std::span<const Binding> bindings) const;
};

namespace detail {

/// A text in which the compiler spells `value`.
template <auto value>
const char* spell() {
  return __PRETTY_FUNCTION__;
}

/// Takes the `spell`ing of each of an enum's values from 0 on.
void name_choices(Parameter& parameter, std::initializer_list<const char*> spellings);

template <class T>
Parameter parameter_of() {
  using Kind = Parameter::Kind;
  if constexpr (std::is_same_v<T, Ptr>) {
    return {{}, Kind::pointer};
  } else if constexpr (std::is_same_v<T, PtrList>) {
    return {.name = {}, .kind = Kind::pointer, .is_list = true};
  } else if constexpr (std::is_same_v<T, Index>) {
    return {{}, Kind::index};
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return {{}, Kind::scalar};
  } else if constexpr (std::is_same_v<T, DType>) {
    return {{}, Kind::dtype};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {{}, Kind::boolean};
  } else if constexpr (std::is_enum_v<T>) {
    Parameter parameter = parameter_of<std::underlying_type_t<T>>();
    if constexpr (requires { T{15}; }) {
      [&]<int... I>(std::integer_sequence<int, I...>) {
        name_choices(parameter, {spell<T{I}>()...});
      }(std::make_integer_sequence<int, 16>{});
    }
    return parameter;
  } else {
    static_assert(std::is_integral_v<T>,
                  "a kernel parameter is a Ptr, Index or Scalar (given at run time), or an "
                  "integer, bool, enum or DType (a compile-time constant); use Scalar for a float");
    using Limits = std::numeric_limits<std::conditional_t<sizeof(T) == 8, std::int64_t, T>>;
    return {{}, Kind::integer, std::is_signed_v<T> ? Limits::min() : 0, Limits::max()};
  }
}

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
T traced_argument(Binding binding, const Value& value) {
  if constexpr (std::is_base_of_v<Value, T> || std::is_same_v<T, PtrList>) {
    return T(value);
  } else if constexpr (is_optional<T>) {
    return value.defined() ? T(value) : T();
  } else if constexpr (std::is_same_v<T, DType>) {
    return binding.dtype();
  } else {
    return static_cast<T>(binding.value());
  }
}

template <class Result, class... Parameters>
Result call_traced(Result (*function)(Parameters...),
                   [[maybe_unused]] std::span<const Binding> bindings,
                   [[maybe_unused]] std::span<const Value> values) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return function(traced_argument<std::remove_cvref_t<Parameters>>(bindings[I], values[I])...);
  }(std::index_sequence_for<Parameters...>{});
}

/// Takes the names from `declarations`, the text of a C++ parameter list.
void name_parameters(std::vector<Parameter>& parameters, std::string_view declarations);

}  // namespace detail

/// Describes a C++ function as a kernel. `declarations` is the text of its parameter list.
///
///     void clear(Ptr x) { store(x + program_id(0), 0); }
///     const Kernel kernel(define_kernel("clear", "Ptr x", &clear));
template <class... Parameters>
KernelDefinition define_kernel(std::string_view name, std::string_view declarations,
                               void (*function)(Parameters...), Location at = Location::current()) {
  static_assert(sizeof...(Parameters) <= max_parameters, "a kernel has at most 64 parameters");
  std::vector<Parameter> parameters{detail::parameter_of<std::remove_cvref_t<Parameters>>()...};
  detail::name_parameters(parameters, declarations);
  auto body = [function](std::span<const Binding> bindings, std::span<const Value> values) {
    detail::call_traced(function, bindings, values);
  };
  return {std::string(name), std::move(parameters), body, at};
}

}  // namespace kiln
#pragma GCC visibility pop
