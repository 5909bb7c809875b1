/// @file
/// Matrix products of tiles.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>

#pragma GCC visibility push(default)
namespace kiln {

/// The precision in which `dot` multiplies f32 operands.
enum class Precision : std::uint8_t {
  ieee,  ///< Every bit of each operand is used.
  tf32,  ///< Tensor cores may ignore the last 13 bits of each operand.
};

/// Returns the dtype in which `dot` accumulates products of `operands`. It is f32 for floats and
/// i32 for integers, or f64 and i64 for the dtypes that need them.
DType accumulator_dtype(DType operands);

/// Returns `accumulator + a · b`, where `a` is [M, K], `b` is [K, N] and the accumulator is [M, N].
/// `a` and `b` are promoted to one dtype, whose `accumulator_dtype` the accumulator must have.
///
/// Tensor cores take f16, bf16, fp8, i8 and TF32 tiles of at least [16, 32 bytes] · [32 bytes, 8].
///
///     Var accumulator = zeros({128, 128}, f32);
///     for (Value start : range(0, k, 64))
///       accumulator = dot(left.load({row, start}), right.load({start, column}), accumulator);
Value dot(const Value& a, const Value& b, const Value& accumulator,
          Precision precision = Precision::ieee, Location at = Location::current());
/// Returns `a · b` in the `accumulator_dtype` of the operands.
Value dot(const Value& a, const Value& b, Precision precision = Precision::ieee,
          Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop
