// A traced kernel: a small SSA form with nested regions.
//
// A trace is explicit. Every promotion is a `cast` node and every broadcast a `broadcast` node, so
// the operands of an elementwise node have one type. Floats narrower than f32 are only moved,
// selected and cast; arithmetic on them has been widened already.
#pragma once

#include <kiln/definition.h>
#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/operations.h>
#include <kiln/shape.h>

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// An index into `Trace::types`.
using ValueId = std::uint32_t;

struct ValueType {
  DType dtype;  ///< For a pointer, the dtype that it points to.
  Shape shape = {};
  bool pointer = false;

  /// For example "f32", "i64[1024]" or "bf16*[1024]".
  std::string to_string() const;

  friend bool operator==(const ValueType&, const ValueType&) = default;
};

struct Node;

/// A sequence of nodes. A nested one sees the values of the regions around it.
struct Region {
  std::vector<ValueId> arguments;
  std::vector<Node> nodes;
};

struct Node {
  Op op;
  /// `load` takes pointers and optionally a mask and a fallback; `store` takes pointers, a value
  /// and optionally a mask; `atomic`, which an ordered load or store is too, takes pointers, a
  /// value, a mask and for `cas` what is expected.
  ///
  /// `loop` takes a count and the first values of what it carries; its region is given the
  /// iteration's number and those values, and ends by `yield`ing the next ones. `branch` is the
  /// same with a condition for the count. So is `while_loop`, which also yields its next condition,
  /// last.
  ///
  /// `reduce` takes n tiles. Its region is given the n scalars of an earlier element and the n of a
  /// later one, and yields their combination. `inline_ptx` takes its equivalent and then its
  /// inputs.
  ///
  /// `block` gives its first operand, the pointers of a descriptor's load. The rest are the
  /// descriptor's base, extents and strides, and the load's offsets.
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  /// A constant's bits, an axis, the start of `arange`, the divisor of `multiple_of`, the `Cache`
  /// of an access, the `Precision` of a `dot`, the stages of a loop or a packed `AtomicForm`. For
  /// `permute`, the source of each dimension, in four bits. For `exchange`, what is xored with an
  /// element's row-major index to find its source. It is 1 in the `maximum` and `minimum` of a
  /// `clamp`, whose gradient differs at a tie. For a row's reduction, the span of its result. It
  /// is 1 in a `multiply` that must not be fused into a sum.
  std::int64_t immediate = 0;
  /// Whether the fast approximation of a maths function is asked for, or is forbidden. With
  /// neither, the compiler takes it where the difference cannot be seen.
  bool fast = false;
  bool exact = false;
  /// For a load or a store, see `DisjointLanes`. For a loop, whether its iterations are
  /// independent.
  bool disjoint = false;
  std::vector<Region> regions;
  /// A message, PTX, or the bytes of a table.
  std::string text;
  Location location;
};

/// The source of dimension `dim` in a `permute` node.
inline int permuted_dimension(const Node& node, int dim) {
  return static_cast<int>((node.immediate >> (4 * dim)) & 15);
}

/// A set of parameters, by position in the kernel's parameter list.
using ParameterSet = std::bitset<max_parameters>;

struct Trace {
  /// An argument of `body`. Constants and absent pointers have none.
  struct Argument {
    std::string name;
    int position;  ///< In the kernel's parameter list.
  };

  std::string name;
  Location location;
  std::vector<Argument> arguments;
  std::vector<ValueType> types;
  Region body;
  /// See `limit_registers`; 0 for no limit.
  int max_registers = 0;
  /// See dsl/ops/scheduling.h.
  bool orders_reductions = false;
  bool shifts_vectors = false;
  bool assumes_nothing = false;

  /// The trace as text. Two traces mean the same if their texts without locations are equal.
  std::string to_string(bool with_locations = false) const;

  /// The pointers that the kernel may read through, and those that it may write through.
  ParameterSet read() const;
  ParameterSet written() const;
  /// The `Index` parameters that the kernel multiplies into an address.
  ParameterSet strides() const;
  /// The parameters that are, unchanged, a part of a descriptor which a loop loads from.
  struct Described {
    ParameterSet bases;
    ParameterSet extents;
    ParameterSet strides;
  };
  Described described() const;
  /// The number of elements in the largest tile.
  std::int64_t largest_tile() const;
};

/// Runs the kernel's body, with one binding a parameter, and records what it does.
Trace trace_kernel(const KernelDefinition& definition, std::span<const Binding> bindings);

}  // namespace kiln
