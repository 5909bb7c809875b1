/// @file
/// The table of the operations that a trace is made of.
#pragma once

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)
namespace kiln {

/// How an operation's operands decide its type.
enum class TypeRule : std::uint8_t {
  own,  ///< It is not elementwise arithmetic, so the function that traces it has its own checks.
  arithmetic,  ///< It takes integers or floats, and promotes them.
  real,        ///< It takes floats, and converts integers to f32.
  rounding,    ///< It takes floats, and returns an integer as it is.
  bitwise,     ///< It takes integers or booleans, and promotes them.
  shift,       ///< It takes integers, and keeps the left operand's type.
  comparison,  ///< It promotes its operands, and returns a boolean.
  integer,     ///< It takes only integers.
};

/// Calls `X(name, spelling, rule)` for each operation. The arguments are the fields of `OpInfo`.
#define KILN_OPERATIONS(X)                    \
  X(constant, "a constant", own)              \
  X(program_id, "program_id", own)            \
  X(num_programs, "num_programs", own)        \
  X(arange, "arange", own)                    \
  X(broadcast, "a broadcast", own)            \
  X(reshape, "reshape", own)                  \
  X(permute, "permute", own)                  \
  X(exchange, "flip or sort", own)            \
  X(gather, "gather", own)                    \
  X(add_pointer, "pointer arithmetic", own)   \
  X(pointer_cast, "pointer_cast", own)        \
  X(block, "a descriptor", own)               \
  X(load, "load", own)                        \
  X(store, "store", own)                      \
  X(prefetch, "prefetch", own)                \
  X(atomic, "an atomic", own)                 \
  X(list_item, "a PtrList", own)              \
  X(cast, "cast", own)                        \
  X(bitcast, "bitcast", own)                  \
  X(where, "where", own)                      \
  X(lookup, "lookup", own)                    \
  X(inline_ptx, "inline_ptx", own)            \
  X(reduce, "a reduction", own)               \
  X(histogram, "histogram", own)              \
  X(cluster_gather, "a cluster's row", own)   \
  X(dot, "dot", own)                          \
  X(loop, "range", own)                       \
  X(while_loop, "while_loop", own)            \
  X(branch, "if_then", own)                   \
  X(yield, "the end of a region", own)        \
  X(multiple_of, "multiple_of", own)          \
  X(assume, "assume", own)                    \
  X(assertion, "device_assert", own)          \
  X(print, "device_print", own)               \
  X(add, "operator +", arithmetic)            \
  X(subtract, "operator -", arithmetic)       \
  X(multiply, "operator *", arithmetic)       \
  X(divide, "operator /", arithmetic)         \
  X(remainder, "operator %", arithmetic)      \
  X(negate, "unary operator -", arithmetic)   \
  X(abs, "abs", arithmetic)                   \
  X(maximum, "maximum", arithmetic)           \
  X(minimum, "minimum", arithmetic)           \
  X(fmax, "fmax", arithmetic)                 \
  X(fmin, "fmin", arithmetic)                 \
  X(fma, "fma", arithmetic)                   \
  X(bit_and, "operator &", bitwise)           \
  X(bit_or, "operator |", bitwise)            \
  X(bit_xor, "operator ^", bitwise)           \
  X(bit_not, "operator ~", bitwise)           \
  X(popcount, "popcount", integer)            \
  X(countl_zero, "countl_zero", integer)      \
  X(shift_left, "operator <<", shift)         \
  X(shift_right, "operator >>", shift)        \
  X(equal, "operator ==", comparison)         \
  X(not_equal, "operator !=", comparison)     \
  X(less, "operator <", comparison)           \
  X(less_equal, "operator <=", comparison)    \
  X(greater, "operator >", comparison)        \
  X(greater_equal, "operator >=", comparison) \
  X(floor, "floor", rounding)                 \
  X(ceil, "ceil", rounding)                   \
  X(round, "round", rounding)                 \
  X(trunc, "trunc", rounding)                 \
  X(copysign, "copysign", real)               \
  X(sqrt, "sqrt", real)                       \
  X(rsqrt, "rsqrt", real)                     \
  X(exp, "exp", real)                         \
  X(exp2, "exp2", real)                       \
  X(expm1, "expm1", real)                     \
  X(log, "log", real)                         \
  X(log2, "log2", real)                       \
  X(log1p, "log1p", real)                     \
  X(pow, "pow", real)                         \
  X(sin, "sin", real)                         \
  X(cos, "cos", real)                         \
  X(tanh, "tanh", real)                       \
  X(erf, "erf", real)                         \
  X(erfc, "erfc", real)                       \
  X(sigmoid, "sigmoid", real)                 \
  X(atan, "atan", real)                       \
  X(tan, "tan", real)                         \
  X(asin, "asin", real)                       \
  X(acos, "acos", real)                       \
  X(atan2, "atan2", real)                     \
  X(sinh, "sinh", real)                       \
  X(cosh, "cosh", real)                       \
  X(asinh, "asinh", real)                     \
  X(acosh, "acosh", real)                     \
  X(atanh, "atanh", real)                     \
  X(cbrt, "cbrt", real)                       \
  X(log10, "log10", real)                     \
  X(hypot, "hypot", real)                     \
  X(ieee_remainder, "remainder", real)        \
  X(lgamma, "lgamma", real)                   \
  X(tgamma, "tgamma", real)                   \
  X(erfinv, "erfinv", real)                   \
  X(erfcx, "erfcx", real)                     \
  X(normcdf, "ndtr", real)                    \
  X(normcdfinv, "ndtri", real)                \
  X(j0, "bessel_j0", real)                    \
  X(j1, "bessel_j1", real)                    \
  X(y0, "bessel_y0", real)                    \
  X(y1, "bessel_y1", real)                    \
  X(cyl_bessel_i0, "bessel_i0", real)         \
  X(cyl_bessel_i1, "bessel_i1", real)         \
  X(row_sum, "sum", own)                      \
  X(row_mean, "mean", own)                    \
  X(row_variance, "variance", own)            \
  X(row_max, "max", own)                      \
  X(row_min, "min", own)                      \
  X(row_argmax, "argmax", own)                \
  X(row_argmin, "argmin", own)                \
  X(row_logsumexp, "logsumexp", own)          \
  X(row_position, "position", own)            \
  X(row_length, "row_length", own)

/// The operation of a `Node`. There is one enumerator for each row of `KILN_OPERATIONS`.
enum class Op : std::uint8_t {
/// @cond
#define KILN_ENUMERATOR(name, spelling, rule) name,
  KILN_OPERATIONS(KILN_ENUMERATOR)
#undef KILN_ENUMERATOR
  /// @endcond
};

/// A row of `KILN_OPERATIONS`.
struct OpInfo {
  std::string_view name;      ///< The operation's name in a trace.
  std::string_view spelling;  ///< What an error message calls it.
  TypeRule rule;              ///< How its operands decide its type.
};

/// Returns the table's row for `op`.
const OpInfo& info(Op op);

/// Returns whether `op` is a loop or a branch, whose region carries each `Var`.
constexpr bool is_control_flow(Op op) {
  return op == Op::loop || op == Op::while_loop || op == Op::branch;
}

/// Returns whether `op` is a function that MLIR has no operation for. Each but `ieee_remainder` has
/// its name in libdevice.
constexpr bool is_library_call(Op op) { return op >= Op::hypot && op <= Op::cyl_bessel_i1; }

/// Returns whether `op` works on a formula's rows. A schedule replaces such operations, so no
/// device sees them.
constexpr bool is_row_operation(Op op) { return op >= Op::row_sum && op <= Op::row_length; }
/// Returns whether `op` is a row operation that reduces the row.
constexpr bool is_row_reduction(Op op) { return op >= Op::row_sum && op <= Op::row_logsumexp; }

}  // namespace kiln
#pragma GCC visibility pop
