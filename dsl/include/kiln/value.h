// The values that a kernel computes with, and their operators.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/number.h>
#include <kiln/operations.h>
#include <kiln/shape.h>

#include <cstdint>
#include <initializer_list>
#include <type_traits>

namespace kiln {

struct Operand;

namespace detail {
struct Watch;
}

namespace math {
/// As a base of `Value`, it has argument-dependent look-up find this namespace's functions.
struct Found {};
}  // namespace math

/// A scalar or a tile, of numbers or of pointers, in the kernel that is being traced. Its dtype and
/// shape are known while tracing; its contents only when the kernel runs. So C++ cannot branch on
/// one: use `where`.
class Value : math::Found {
 public:
  /// An undefined value, to be assigned later.
  Value();
  Value(const Value& other);
  ~Value() {
    if (watch_ != nullptr) end_watch();
  }
  /// Throws if the new value would have to leave a loop's iteration or a branch: that takes a
  /// `Var`.
  Value& operator=(const Value& other);

  /// The element type; for a pointer, the type that it points to.
  DType dtype(Location at = Location::current()) const;
  Shape shape(Location at = Location::current()) const;
  bool is_pointer(Location at = Location::current()) const;
  /// False for a value that was never assigned, and for an absent tensor.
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

/// A pointer or a tile of pointers. As a parameter it takes its dtype from the tensor passed.
class Ptr : public Value {
 public:
  /// An absent pointer.
  Ptr() = default;
  Ptr(const Value& value, Location at = Location::current());

  /// False if the launch passed `nullptr`. It is known while tracing, so `if` can test it.
  bool present() const { return defined(); }
};

/// A parameter that takes a `TensorList`: any number of tensors of one dtype.
class PtrList {
 public:
  explicit PtrList(const Ptr& table) : table_(table) {}

  /// How many tensors there are, as an i64.
  Value size(Location at = Location::current()) const;
  /// The first element of a tensor, and how many it has. `index` is an integer scalar below `size`.
  Ptr operator[](const Operand& index) const;
  Value numel(const Operand& index) const;

 private:
  Ptr table_;
};

/// An i64 scalar. As a parameter it is given at run time: a size, a stride or an offset.
class Index : public Value {
 public:
  Index(const Value& value, Location at = Location::current());
};

/// A real scalar. As a parameter it is given at run time, and is weak like a literal: it stays
/// a double until it meets the type in which an operation is computed.
class Scalar : public Value {
 public:
  Scalar(const Value& value, Location at = Location::current());
};

namespace math {

/// A float. An integer or a boolean converts to the dtype that floats are computed in, so a formula
/// that takes `math::Real x` in place of `Value x` neither wraps nor divides as integers do.
class Real : public Value {
 public:
  Real(const Value& value, Location at = Location::current());
};

}  // namespace math

/// A value or a literal, with the line that uses it.
struct Operand {
  Operand(const Value& value, Location at = Location::current()) : value(value), location(at) {}
  template <Numeric T>
  Operand(T literal, Location at = Location::current())
      : literal(literal), is_literal(true), location(at) {}

  Value value;
  Number literal = 0;
  bool is_literal = false;
  Location location;
};

/// Values and literals with at least one value among them, so that a call on plain numbers stays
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

// `+` and `-` also move a pointer by a number of elements. On integers `/` and `%` are C++'s.
KILN_ASSIGNING_OPERATOR(+, add)
KILN_ASSIGNING_OPERATOR(-, subtract)
KILN_ASSIGNING_OPERATOR(*, multiply)
KILN_ASSIGNING_OPERATOR(/, divide)
KILN_ASSIGNING_OPERATOR(%, remainder)
KILN_ASSIGNING_OPERATOR(&, bit_and)
KILN_ASSIGNING_OPERATOR(|, bit_or)
KILN_ASSIGNING_OPERATOR(^, bit_xor)
KILN_ASSIGNING_OPERATOR(<<, shift_left)
KILN_ASSIGNING_OPERATOR(>>, shift_right)
KILN_BINARY_OPERATOR(==, equal)
KILN_BINARY_OPERATOR(!=, not_equal)
KILN_BINARY_OPERATOR(<, less)
KILN_BINARY_OPERATOR(<=, less_equal)
KILN_BINARY_OPERATOR(>, greater)
KILN_BINARY_OPERATOR(>=, greater_equal)

#undef KILN_ASSIGNING_OPERATOR
#undef KILN_BINARY_OPERATOR

inline Value operator+(const Value& x) { return x; }
inline Value operator-(const Operand& x) {
  return detail::elementwise(Op::negate, {x}, x.location);
}
inline Value operator~(const Operand& x) {
  return detail::elementwise(Op::bit_not, {x}, x.location);
}
/// True where `x` is zero.
inline Value operator!(const Operand& x) {
  return detail::elementwise(Op::equal, {x, false}, x.location);
}

// `&&` and `||` would promise to skip their right side. Use `&` and `|`.
Value operator&&(const Operand&, const Operand&) = delete;
Value operator||(const Operand&, const Operand&) = delete;

}  // namespace kiln
