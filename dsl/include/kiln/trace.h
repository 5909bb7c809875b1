/// @file
/// The form of a traced kernel: a small SSA representation with nested regions.
///
/// A trace is explicit. Every promotion is a `cast` node and every broadcast a `broadcast` node, so
/// the operands of an elementwise node have one type. Floats narrower than f32 are only moved,
/// selected and cast. Arithmetic on them has been widened already.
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

#pragma GCC visibility push(default)
namespace kiln {

/// Identifies an SSA value by its index in `Trace::types`.
using ValueId = std::uint32_t;

/// The type of a value in a trace.
struct ValueType {
  DType dtype;           ///< The element type, or the type that a pointer points to.
  Shape shape = {};      ///< The tile's shape, which is empty for a scalar.
  bool pointer = false;  ///< Whether the elements are pointers.

  /// Returns text such as "f32", "i64[1024]" or "bf16*[1024]".
  std::string to_string() const;

  /// Compares all fields.
  friend bool operator==(const ValueType&, const ValueType&) = default;
};

struct Node;

/// A sequence of nodes. A nested region sees the values of the regions around it.
struct Region {
  std::vector<ValueId> arguments;  ///< The values that the region is given.
  std::vector<Node> nodes;         ///< Its operations, in program order.
};

/// One operation in a trace.
struct Node {
  Op op;  ///< What the node does.
  /// The values that the node uses.
  ///
  /// - `load` takes pointers, and optionally a mask and a fallback.
  /// - `store` takes pointers, a value and optionally a mask.
  /// - `atomic` takes pointers, a value, a mask and, for `cas`, the expected value. An ordered load
  ///   or store is an `atomic` too.
  /// - `loop` takes a trip count and the initial loop-carried values. Its region is given the
  ///   iteration's number and the carried values, and ends with a `yield` of the next ones.
  /// - `branch` is like `loop`, with a condition in place of the count.
  /// - `while_loop` is like `branch`, and also yields its next condition, last.
  /// - `reduce` takes n tiles. Its region is given the n scalars of an earlier element and the n of
  ///   a later one, and yields their combination.
  /// - `inline_ptx` takes its equivalent and then its inputs.
  /// - `block` returns its first operand, the pointers of a descriptor's load. The other operands
  ///   are the descriptor's base, extents and strides, and the load's offsets.
  std::vector<ValueId> operands;
  std::vector<ValueId> results;  ///< The values that the node defines.
  /// An attribute whose meaning depends on the operation.
  ///
  /// | operation | meaning |
  /// | --- | --- |
  /// | `constant` | its bits |
  /// | one that has an axis | the axis |
  /// | `arange` | the start |
  /// | `multiple_of` | the divisor |
  /// | `load`, `store` | the `Cache` |
  /// | `dot` | the `Precision` |
  /// | `loop` | the number of stages |
  /// | `atomic` | a packed `AtomicForm` |
  /// | `permute` | the source of each dimension, in four bits each |
  /// | `exchange` | what is xored with an element's row-major index to find its source |
  /// | `maximum`, `minimum` | 1 in a `clamp`, whose gradient differs at a tie |
  /// | a row reduction | the span of its result |
  /// | `multiply` | 1 if it must not be fused into a multiply-add |
  std::int64_t immediate = 0;
  ///@{
  /// `fast` asks for the fast approximation of a maths function, and `exact` forbids it. With
  /// neither, the compiler uses it where the difference cannot be seen.
  bool fast = false;
  bool exact = false;
  ///@}
  /// Whether a load or a store was traced in the scope of a `DisjointLanes`, or whether a loop's
  /// iterations are independent.
  bool disjoint = false;
  std::vector<Region> regions;  ///< The bodies of a loop, a branch or a reduction.
  std::string text;             ///< A message, PTX, or the bytes of a table.
  Location location;            ///< The user's line that traced the node.
};

/// Returns the source of dimension `dim` in a `permute` node.
inline int permuted_dimension(const Node& node, int dim) {
  return static_cast<int>((node.immediate >> (4 * dim)) & 15);
}

/// A set of parameters, by position in the kernel's parameter list.
using ParameterSet = std::bitset<max_parameters>;

/// The operations that a kernel's body records for one set of bindings.
struct Trace {
  /// An argument of `body`. Constants and absent pointers have no argument.
  struct Argument {
    std::string name;  ///< The parameter's name.
    int position;      ///< Its position in the kernel's parameter list.
  };

  std::string name;                 ///< The kernel's name.
  Location location;                ///< Where the kernel is defined.
  std::vector<Argument> arguments;  ///< The parameter behind each argument of `body`.
  std::vector<ValueType> types;     ///< The type of each value, by `ValueId`.
  Region body;                      ///< The outermost region.
  /// The count that `limit_registers` was given, or 0 for no limit.
  int max_registers = 0;
  /// Whether reductions combine neighbours pairwise, so that their bits do not depend on which
  /// thread holds an element. Only Kiln's schedules set this and the next two flags; see
  /// dsl/ops/scheduling.h.
  bool orders_reductions = false;
  /// Whether contiguous accesses stay vectorised at any alignment.
  bool shifts_vectors = false;
  /// Whether the kernel has one variant for all arguments.
  bool assumes_nothing = false;

  /// Returns the trace as text. Two traces mean the same if their texts without locations are
  /// equal.
  std::string to_string(bool with_locations = false) const;

  ///@{
  /// Returns the pointers that the kernel may read through, or may write through.
  ParameterSet read() const;
  ParameterSet written() const;
  ///@}
  /// Returns the `Index` parameters that the kernel multiplies into an address.
  ParameterSet strides() const;
  /// The parameters that are used unchanged in a descriptor that a loop loads from.
  struct Described {
    ParameterSet bases;    ///< Those that are base pointers.
    ParameterSet extents;  ///< Those that are extents.
    ParameterSet strides;  ///< Those that are strides.
  };
  /// Finds the parameters of the descriptors that loops load from.
  Described described() const;
  /// Returns the number of elements in the largest tile.
  std::int64_t largest_tile() const;
};

/// Runs the kernel's body with one binding for each parameter, and records its operations. Throws
/// `KernelError` for a mistake in the body.
Trace trace_kernel(const KernelDefinition& definition, std::span<const Binding> bindings);

}  // namespace kiln
#pragma GCC visibility pop
