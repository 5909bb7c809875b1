/// @file
/// The core of the block language: program ids, tiles, loads, stores and casts.
///
/// docs/language.md has the rules in full.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/reductions.h>
#include <kiln/rows.h>
#include <kiln/shape.h>
#include <kiln/tiles.h>
#include <kiln/value.h>

#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)
namespace kiln {

/// The most elements that a tile may have.
inline constexpr std::int64_t max_tile_elements = std::int64_t{1} << 20;

/// Returns this program's index along `axis` (0, 1 or 2) of the grid, as an i64.
Value program_id(int axis, Location at = Location::current());
/// Returns the grid's size along `axis`, as an i64.
Value num_programs(int axis, Location at = Location::current());

/// Returns the i64 tile `start, start + 1, ..., end - 1`. Its length must be a power of two.
Value arange(std::int64_t start, std::int64_t end, Location at = Location::current());
/// Returns a tile that is filled with a literal or a scalar. The shape `{}` gives a scalar.
Value full(const Shape& shape, const Operand& value, DType dtype,
           Location at = Location::current());
/// Returns a tile of zeros.
Value zeros(const Shape& shape, DType dtype, Location at = Location::current());
/// Returns zeros with the shape and dtype of `x`.
Value zeros_like(const Value& x, Location at = Location::current());

/// Reads the element that each pointer points to.
Value load(const Value& pointers, Location at = Location::current());
/// Reads where `mask` is true. Elsewhere it touches no memory, and the result is `other`.
///
///     auto values = load(x + offsets, offsets < n);
Value load(const Value& pointers, const Operand& mask, const Operand& other = 0,
           Location at = Location::current());
/// Writes `value`, cast to the pointers' dtype.
void store(const Value& pointers, const Operand& value, Location at = Location::current());
/// Writes `value` where `mask` is true. Elsewhere it touches no memory.
void store(const Value& pointers, const Operand& value, const Operand& mask,
           Location at = Location::current());

/// How an access uses a GPU's caches. All but `uncached` are hints, which change no result.
enum class Cache : std::uint8_t {
  normal,     ///< The GPU's default policy applies.
  l2_only,    ///< The data is kept out of L1.
  streaming,  ///< The data is used once, so it is evicted first.
  /// The access is like C's `volatile`: it has the order `relaxed` and the scope `system`. See
  /// atomics.h.
  uncached,
};

///@{
/// Makes a masked access with a cache policy.
Value load(const Value& pointers, const Operand& mask, const Operand& other, Cache cache,
           Location at = Location::current());
void store(const Value& pointers, const Operand& value, const Operand& mask, Cache cache,
           Location at = Location::current());
///@}

/// Starts to bring the cache line at each address into a GPU's L2, and does not wait.
void prefetch(const Value& pointers, const Operand& mask = true, Location at = Location::current());

/// A promise about the loads and stores that are traced in its scope, which then need no barriers.
/// Their tiles must have one shape. No other lane and no other access may use what one lane writes.
///
///     const DisjointLanes disjoint;
///     store(x + offsets, 2 * load(x + offsets));
class DisjointLanes {
 public:
  ///@{
  /// The promise holds from construction to destruction. The guard cannot be copied.
  explicit DisjointLanes(Location at = Location::current());
  ~DisjointLanes();
  DisjointLanes(const DisjointLanes&) = delete;
  DisjointLanes& operator=(const DisjointLanes&) = delete;
  ///@}

 private:
  bool& setting_;
  bool previous_;
};

/// Selects `a` where `condition` is true, and `b` elsewhere. The side that is not selected has no
/// effect on the result, even if it is NaN.
Value where(const Value& condition, const Operand& a, const Operand& b,
            Location at = Location::current());

/// Converts numbers to `dtype`. Floats round to nearest even. Casts to fp8, and from floats to
/// integers, saturate.
Value cast(const Value& x, DType dtype, Location at = Location::current());
/// Reinterprets the bits of `x` as another dtype of the same size.
Value bitcast(const Value& x, DType dtype, Location at = Location::current());
/// Returns the same addresses as pointers to another dtype.
Value pointer_cast(const Value& pointers, DType dtype, Location at = Location::current());

/// Rounds a float to the precision of `dtype`, but keeps the dtype that it is computed in. The
/// gradient passes unchanged. If a formula returns the result, that output has `dtype`.
///
///     return round_to(x * scale, f32);  // The output is f32 for any input.
Value round_to(const Value& x, DType dtype, Location at = Location::current());
/// Returns the dtype in memory of a formula's input, whereas `x.dtype()` is the one that it is
/// computed in. For a float that the formula has computed, it returns the promoted dtype of the
/// inputs.
DType storage_dtype(const Value& x, Location at = Location::current());
/// Returns `x` unrounded, but with `dtype` as its `storage_dtype`. Use it to give a formula an
/// accumulator in place of a tensor.
Value as_if_stored(const Value& x, DType dtype, Location at = Location::current());

/// Limits each GPU thread to `count` registers, from 24 to 255, to raise occupancy. Values that do
/// not fit spill to slower memory.
void limit_registers(int count, Location at = Location::current());

/// Throws a `KernelError` with `message` while tracing, unless `condition` holds. Use it to refuse
/// dtypes or constants.
///
///     require(x.dtype().is_float(), "x must be a float tensor");
void require(bool condition, std::string_view message, Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop
