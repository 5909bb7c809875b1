/// @file
/// The values that a kernel computes with, and their operators.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/number.h>
#include <kiln/operations.h>
#include <kiln/shape.h>

#include <cstdint>
#include <initializer_list>
#include <type_traits>

#pragma GCC visibility push(default)
/// Kiln's language and runtime.
namespace kiln {

struct Operand;
class [[gnu::visibility("hidden")]] Tracer;

namespace detail {
struct Watch;
}

/// Functions that a call on a `Value` finds with no prefix, by argument-dependent lookup. Your own
/// function of the same name is preferred to them.
namespace math {
/// A base of `Value`, through which argument-dependent lookup finds this namespace's functions.
struct Found {};
}  // namespace math

/// A scalar or a tile, of numbers or of pointers, in the kernel that is being traced. Its dtype and
/// shape are known while tracing, but its contents only when the kernel runs. C++ therefore cannot
/// branch on one: use `where`.
///
///     Value offsets = program_id(0) * 1024 + arange(0, 1024);
///     Value values = load(x + offsets, offsets < n);
///     Value positive = where(values > 0, values, 0);
class Value : math::Found {
 public:
  /// Makes an undefined value, to be assigned later.
  Value();
  ///@{
  /// A `Value` is a handle, so copying or destroying one adds nothing to the kernel.
  Value(const Value& other);
  ~Value() {
    if (watch_ != nullptr) end_watch();
  }
  ///@}
  /// Refers to another value. Throws `KernelError` if that value would have to leave a loop's
  /// iteration or a branch, which needs a `Var`.
  Value& operator=(const Value& other);

  /// Returns the element type, or the type that a pointer points to.
  DType dtype(Location at = Location::current()) const;
  /// Returns the tile's shape, which is empty for a scalar.
  Shape shape(Location at = Location::current()) const;
  /// Returns whether the elements are pointers.
  bool is_pointer(Location at = Location::current()) const;
  /// Returns false for a value that was never assigned, and for an absent tensor.
  bool defined() const { return trace_ != 0; }

 private:
  friend class Tracer;

  void end_watch();

  std::uint32_t trace_ = 0;  ///< Which trace the value belongs to; 0 for none.
  std::uint32_t id_ = 0;
  /// How many loops and branches are around this C++ object.
  std::uint32_t depth_ = 0;
  bool is_variable_ = false;
  /// Set once a loop or a branch has read or written this C++ object.
  mutable detail::Watch* watch_ = nullptr;
};

/// A pointer or a tile of pointers. As a parameter, it takes its dtype from the tensor that is
/// passed.
class Ptr : public Value {
 public:
  /// Makes an absent pointer.
  Ptr() = default;
  /// Converts a value, which must be a pointer or absent.
  Ptr(const Value& value, Location at = Location::current());

  /// Returns false if the launch passed `nullptr`. This is known while tracing, so `if` can test
  /// it.
  ///
  ///     if (bias.present()) y += load(bias + offsets);
  bool present() const { return defined(); }
};

/// A parameter that takes a `TensorList`, which has any number of tensors of one dtype.
///
///     auto index = program_id(0);
///     auto values = load(tensors[index] + offsets, offsets < tensors.numel(index));
class PtrList {
 public:
  /// Wraps the pointer to a `TensorList::table`.
  explicit PtrList(const Ptr& table) : table_(table) {}

  /// Returns the number of tensors, as an i64.
  Value size(Location at = Location::current()) const;
  /// Returns a pointer to a tensor's first element. `index` is an integer scalar below `size()`.
  Ptr operator[](const Operand& index) const;
  /// Returns the number of elements in tensor `index`.
  Value numel(const Operand& index) const;

 private:
  Ptr table_;
};

/// An i64 scalar. As a parameter, it is a size, a stride or an offset that is given at run time.
class Index : public Value {
 public:
  /// Converts a value, which must be an i64 scalar.
  Index(const Value& value, Location at = Location::current());
};

/// A real scalar. As a parameter, it is given at run time. It is then weakly typed, as a literal
/// is: it stays a double until it meets the type in which an operation is computed.
class Scalar : public Value {
 public:
  /// Converts a value, which must be a float scalar.
  Scalar(const Value& value, Location at = Location::current());
};

namespace math {

/// A float, to which an integer or a boolean converts in the dtype that floats are computed in. A
/// formula that takes `math::Real x` in place of `Value x` neither wraps nor truncates as integer
/// arithmetic does.
///
///     KILN_ELEMENTWISE(halve, math::Real x) { return x / 2; }  // The integer 3 gives 1.5.
class Real : public Value {
 public:
  /// Converts an integer or a boolean to a float, and keeps a float as it is.
  Real(const Value& value, Location at = Location::current());
};

}  // namespace math

/// A value or a literal, with the line that uses it. Both convert to it implicitly.
struct Operand {
  ///@{
  /// Wraps a value or a literal, and records the caller's line.
  Operand(const Value& value, Location at = Location::current()) : value(value), location(at) {}
  template <Numeric T>
  Operand(T literal, Location at = Location::current())
      : literal(literal), is_literal(true), location(at) {}
  ///@}

  Value value;              ///< The value, which is undefined for a literal.
  Number literal = 0;       ///< The literal, if `is_literal` is set.
  bool is_literal = false;  ///< Whether the operand is a C++ number.
  Location location;        ///< The line that errors name.
};

/// Values and literals, of which at least one is a value. A call on plain numbers therefore stays
/// host code.
template <class... Ts>
concept Operands =
    (... && (std::is_base_of_v<Value, Ts> || Numeric<Ts>)) && (... || std::is_base_of_v<Value, Ts>);

namespace detail {
/// Checks, promotes and broadcasts the operands of an elementwise operation, and traces it.
Value elementwise(Op op, std::initializer_list<Operand> operands, Location at);
}  // namespace detail

#define KILN_BINARY_OPERATOR(symbol, op)                             \
  inline Value operator symbol(const Operand& a, const Operand& b) { \
    return detail::elementwise(Op::op, {a, b}, b.location);          \
  }
#define KILN_ASSIGNING_OPERATOR(symbol, op) \
  KILN_BINARY_OPERATOR(symbol, op)          \
  inline Value& operator symbol## = (Value & a, const Operand& b) { return a = a symbol b; }

///@{
/// Adds or subtracts elementwise, or moves a pointer by a number of elements.
KILN_ASSIGNING_OPERATOR(+, add)
KILN_ASSIGNING_OPERATOR(-, subtract)
///@}
///@{
/// Multiplies, divides or takes the remainder, elementwise. On integers, division truncates as in
/// C++.
KILN_ASSIGNING_OPERATOR(*, multiply)
KILN_ASSIGNING_OPERATOR(/, divide)
KILN_ASSIGNING_OPERATOR(%, remainder)
///@}
///@{
/// Applies a bitwise operation to integers, or a logical one to booleans.
KILN_ASSIGNING_OPERATOR(&, bit_and)
KILN_ASSIGNING_OPERATOR(|, bit_or)
KILN_ASSIGNING_OPERATOR(^, bit_xor)
///@}
///@{
/// Shifts integers, and keeps the dtype of `a`. A count that is negative, or not below the width,
/// shifts all bits out.
KILN_ASSIGNING_OPERATOR(<<, shift_left)
KILN_ASSIGNING_OPERATOR(>>, shift_right)
///@}
///@{
/// Compares elementwise, and returns booleans.
KILN_BINARY_OPERATOR(==, equal)
KILN_BINARY_OPERATOR(!=, not_equal)
KILN_BINARY_OPERATOR(<, less)
KILN_BINARY_OPERATOR(<=, less_equal)
KILN_BINARY_OPERATOR(>, greater)
KILN_BINARY_OPERATOR(>=, greater_equal)
///@}

#undef KILN_ASSIGNING_OPERATOR
#undef KILN_BINARY_OPERATOR

/// Returns `x` unchanged.
inline Value operator+(const Value& x) { return x; }
/// Negates each element.
inline Value operator-(const Operand& x) {
  return detail::elementwise(Op::negate, {x}, x.location);
}
/// Inverts the bits of an integer, or negates a boolean.
inline Value operator~(const Operand& x) {
  return detail::elementwise(Op::bit_not, {x}, x.location);
}
/// Returns true where `x` is zero.
inline Value operator!(const Operand& x) {
  return detail::elementwise(Op::equal, {x, false}, x.location);
}

///@{
/// These are deleted because they could not short-circuit. Use `&` and `|`.
Value operator&&(const Operand&, const Operand&) = delete;
Value operator||(const Operand&, const Operand&) = delete;
///@}

}  // namespace kiln
#pragma GCC visibility pop
