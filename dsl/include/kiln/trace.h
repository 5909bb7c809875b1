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
};

struct Node;

/// A sequence of nodes. A nested one sees the values of the regions around it.
struct Region {
  std::vector<ValueId> arguments;
  std::vector<Node> nodes;
};

struct Node {
  Op op;
  /// `load` takes a pointer and optionally a mask and a fallback; `store` takes a pointer, a value
  /// and optionally a mask. `loop` takes a count and the first values of what it carries; its
  /// region is given the round's number and those values, and ends by `yield`ing the next ones.
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  /// A constant's bits, the axis of `program_id` and `num_programs`, or the start of `arange`.
  /// It is 1 in the `maximum` and `minimum` of a `clamp`, whose gradient differs at a tie.
  std::int64_t immediate = 0;
  /// Whether the cheaper form of a maths function may be used.
  bool fast = false;
  /// For a load or a store, see `DisjointLanes`.
  bool disjoint = false;
  std::vector<Region> regions;
  Location location;
};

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

  /// The trace as text. Two traces mean the same if their texts without locations are equal.
  std::string to_string(bool with_locations = false) const;

  /// The pointers that the kernel may read through, and those that it may write through.
  ParameterSet read() const;
  ParameterSet written() const;
  /// The `Index` parameters that the kernel multiplies into an address.
  ParameterSet strides() const;
  /// The number of elements in the largest tile.
  std::int64_t largest_tile() const;
};

/// Runs the kernel's body once, with one binding a parameter, and records what it does.
Trace trace_kernel(const KernelDefinition& definition, std::span<const Binding> bindings);

}  // namespace kiln
