// Programs, tiles, memory and casts. docs/language.md has the rules in full.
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

namespace kiln {

inline constexpr std::int64_t max_tile_elements = std::int64_t{1} << 20;

/// This program's position along `axis` (0, 1 or 2) of the grid, as an i64.
Value program_id(int axis, Location at = Location::current());
/// The grid's size along `axis`, as an i64.
Value num_programs(int axis, Location at = Location::current());

/// The i64 tile `start, start + 1, ..., end - 1`. Its length must be a power of two.
Value arange(std::int64_t start, std::int64_t end, Location at = Location::current());
/// A tile of one literal or scalar; with the shape `{}`, a scalar.
Value full(const Shape& shape, const Operand& value, DType dtype,
           Location at = Location::current());
Value zeros(const Shape& shape, DType dtype, Location at = Location::current());
Value zeros_like(const Value& x, Location at = Location::current());

/// Reads what each pointer points to.
Value load(const Value& pointers, Location at = Location::current());
/// Where `mask` is false no memory is touched, and the result is `other`.
Value load(const Value& pointers, const Operand& mask, const Operand& other = 0,
           Location at = Location::current());
/// Writes `value`, cast to the pointers' dtype.
void store(const Value& pointers, const Operand& value, Location at = Location::current());
/// Where `mask` is false no memory is touched.
void store(const Value& pointers, const Operand& value, const Operand& mask,
           Location at = Location::current());

/// How an access uses a GPU's caches. All but `uncached` are hints, which change no result.
enum class Cache : std::uint8_t {
  normal,
  l2_only,    ///< Keep it out of L1.
  streaming,  ///< It is used once, so evict it first.
  uncached,   ///< C's `volatile`: the order `relaxed` at the scope `system`; see <kiln/atomics.h>.
};

Value load(const Value& pointers, const Operand& mask, const Operand& other, Cache cache,
           Location at = Location::current());
void store(const Value& pointers, const Operand& value, const Operand& mask, Cache cache,
           Location at = Location::current());

/// Has a GPU start to bring the line at each address into L2, and does not wait.
void prefetch(const Value& pointers, const Operand& mask = true, Location at = Location::current());

/// A promise about the loads and stores that are traced in its scope: their tiles have one shape,
/// and what one lane writes, no other lane and no other access uses. They then need no barriers.
class DisjointLanes {
 public:
  explicit DisjointLanes(Location at = Location::current());
  ~DisjointLanes();
  DisjointLanes(const DisjointLanes&) = delete;
  DisjointLanes& operator=(const DisjointLanes&) = delete;

 private:
  bool& setting_;
  bool previous_;
};

/// `a` where `condition` is true and `b` elsewhere. Nothing of the other side, NaN included, leaks.
Value where(const Value& condition, const Operand& a, const Operand& b,
            Location at = Location::current());

/// Converts numbers. Floats round to nearest even; fp8 and float-to-integer casts saturate.
Value cast(const Value& x, DType dtype, Location at = Location::current());
/// The same bits as another dtype of the same size.
Value bitcast(const Value& x, DType dtype, Location at = Location::current());
/// The same addresses, pointing to another dtype.
Value pointer_cast(const Value& pointers, DType dtype, Location at = Location::current());

/// Rounds a float to `dtype`, and keeps computing in its own. The gradient passes unchanged. If a
/// formula returns the result, `dtype` is its output's.
Value round_to(const Value& x, DType dtype, Location at = Location::current());
/// For a formula's input, the dtype of its tensor; `x.dtype()` is the one that it is computed in.
/// For a float that the formula has computed, the promoted dtype of its inputs.
DType storage_dtype(const Value& x, Location at = Location::current());
/// `x`, not rounded, but with that `storage_dtype`: for a formula that is given an accumulator in
/// place of a tensor.
Value as_if_stored(const Value& x, DType dtype, Location at = Location::current());

/// Has a GPU's compiler use at most `count` registers a thread, from 24 to 255, so that more
/// programs run at once. What does not fit goes to slower memory.
void limit_registers(int count, Location at = Location::current());

/// Refuses this variant of the kernel with `message` unless `condition`, a fact about its dtypes or
/// constants, holds.
void require(bool condition, std::string_view message, Location at = Location::current());

}  // namespace kiln
