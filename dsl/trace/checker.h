#pragma once

#include <kiln/trace.h>
#include <kiln/value.h>

#include <initializer_list>
#include <span>
#include <string_view>

#include "dsl/trace/tracer.h"

namespace kiln {

/// The type rules that operations share: promotion, conversion and broadcasting. One is made for
/// each operation that the user writes, and blames that operation and its line for an error.
class Checker {
 public:
  struct Promoted {
    DType dtype;
    bool weak;             ///< Whether every operand was weak.
    bool unasked = false;  ///< See `Tracer::is_unasked`.
  };

  Checker(std::string_view operation, Location at)
      : tracer_(Tracer::current(at)), operation_(operation), at_(at) {}

  Tracer& tracer() const { return tracer_; }

  /// A literal counts as a scalar of `Number::dtype()`.
  ValueType type_of(const Operand& operand) const;
  bool is_weak(const Operand& operand) const;

  /// The operand's type, if it is of the kind that the function's name says.
  ValueType number(const Operand& operand) const;
  ValueType pointer(const Operand& operand) const;
  void expect_boolean(const Operand& operand, std::string_view role) const;
  /// Throws if the dtype is only for storage.
  void expect_computable(DType dtype) const;

  /// Throws unless a tile can have this shape.
  void expect_tile_shape(const Shape& shape) const;
  /// `axis` of a value of that type, counted from the start.
  int axis_of(const ValueType& type, int axis) const;
  /// The operand as `dtype` in `shape`, which it must broadcast to.
  Value fit(const Operand& operand, std::string_view role, DType dtype, const Shape& shape) const;
  Value fit_mask(const Operand& mask, const Shape& shape) const;
  /// An integer scalar, as an i64.
  Value index(const Operand& operand, std::string_view role) const;

  Promoted promote(std::span<const Operand> operands) const;
  /// The dtype in which an operation of that rule takes them. Throws if it takes none.
  Promoted promote(std::span<const Operand> operands, TypeRule rule) const;
  /// Returns the type of a float that is computed from integers.
  Promoted default_float() const;
  /// Gives a float result the weakness of its operands.
  Value weakened(const Value& result, const Promoted& promoted) const;
  Shape common_shape(std::span<const Operand> operands) const;

  Value constant(Number literal, DType dtype) const;
  /// The operand as `dtype`, in its own shape.
  Value convert(const Operand& operand, DType dtype) const;
  Value broadcast(const Value& value, const Shape& shape) const;
  Value convert(const Operand& operand, DType dtype, const Shape& shape) const {
    return broadcast(convert(operand, dtype), shape);
  }

  /// Returns a new value with the same numbers, of which the tracer knows nothing else.
  Value copy(const Value& value) const { return emit(Op::cast, {value}, type_of(value)); }

  Value emit(Op op, std::initializer_list<Value> operands, const ValueType& result,
             attribute::Any attribute = {}) const {
    return tracer_.emit(op, operands, result, at_, attribute);
  }

  /// An elementwise operation, on the user's line.
  Value operator()(Op op, std::initializer_list<Operand> operands) const {
    return detail::elementwise(op, operands, at_);
  }
  Location location() const { return at_; }
  Node& last_node() const { return tracer_.scope().region.nodes.back(); }

  template <class... Arguments>
  [[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) const {
    tracer_.fail(at_, "{}: {}", operation_,
                 fmt::format(message, std::forward<Arguments>(arguments)...));
  }

 private:
  /// Traces a cast to or from an encoded dtype as arithmetic, so that no device has to know it.
  Value convert_encoded(const Value& value, DType dtype) const;

  Tracer& tracer_;
  std::string_view operation_;
  Location at_;
};

/// The dtype in which arithmetic on `dtype` is carried out.
constexpr DType compute_dtype(DType dtype) { return dtype == f16 || dtype == bf16 ? f32 : dtype; }

}  // namespace kiln
