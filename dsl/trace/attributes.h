// The typed attributes of a trace's nodes.
//
// An operation has at most one. It is stored in `Node::immediate`, which is a released name and a
// part of the trace's text, but Kiln itself reads and writes that field only through this header.
#pragma once

#include <kiln/atomics.h>
#include <kiln/dot.h>
#include <kiln/language.h>
#include <kiln/trace.h>

#include <concepts>
#include <cstdint>

namespace kiln::attribute {

template <Op... ops>
constexpr bool is_one_of(Op op) {
  return ((op == ops) || ...);
}

/// A value of type `T` that the operations of `belongs` have.
template <class T, bool (*belongs)(Op)>
struct Typed {
  T value;
  static constexpr auto belongs_to = belongs;
};

/// A constant's bit pattern.
using Bits = Typed<std::int64_t, is_one_of<Op::constant>>;
/// An axis of the grid or of a tile.
using Axis = Typed<int, is_one_of<Op::program_id, Op::num_programs, Op::reduce, Op::gather>>;
using Start = Typed<std::int64_t, is_one_of<Op::arange>>;
using Divisor = Typed<std::int64_t, is_one_of<Op::multiple_of>>;
/// The source of each dimension, in four bits each. `permuted_dimension` reads it.
using Permutation = Typed<std::int64_t, is_one_of<Op::permute>>;
/// The number that is xored with an element's row-major index to find its source.
using ExchangeMask = Typed<std::int64_t, is_one_of<Op::exchange>>;
using CacheHint = Typed<Cache, is_one_of<Op::load, Op::store>>;
using Atomic = Typed<AtomicForm, is_one_of<Op::atomic>>;
using DotPrecision = Typed<Precision, is_one_of<Op::dot>>;
/// The depth of a loop's pipeline, or 0 if the compiler chooses it.
using NumStages = Typed<int, is_one_of<Op::loop>>;
/// The number of neighbours in a row that share the result.
using Span = Typed<std::int64_t, is_row_operation>;
/// Whether it is a bound of a `clamp`, whose gradient differs at a tie.
using InClamp = Typed<bool, is_one_of<Op::maximum, Op::minimum>>;
/// Whether the product must not be fused into a sum.
using Unfused = Typed<bool, is_one_of<Op::multiply>>;

[[noreturn, gnu::cold]] inline void fail_on_missing(Op op) {
  throw InternalError(std::string(info(op).spelling) + " has no such attribute");
}

/// Any of the attributes above, or none.
class Any {
 public:
  Any() = default;
  template <class T, bool (*belongs)(Op)>
  Any(Typed<T, belongs> attribute) : belongs_to_(belongs) {
    if constexpr (std::same_as<T, AtomicForm>)
      bits_ = attribute.value.pack();
    else
      bits_ = static_cast<std::int64_t>(attribute.value);
  }

  friend void set(Node& node, Any attribute);

 private:
  bool (*belongs_to_)(Op) = nullptr;
  std::int64_t bits_ = 0;
};

/// Throws if the node's operation has no such attribute.
inline void set(Node& node, Any attribute) {
  if (attribute.belongs_to_ != nullptr && !attribute.belongs_to_(node.op)) fail_on_missing(node.op);
  node.immediate = attribute.bits_;
}

/// Throws if the node's operation has no such attribute.
template <class Attribute>
auto get(const Node& node) {
  if (!Attribute::belongs_to(node.op)) fail_on_missing(node.op);
  if constexpr (std::same_as<Attribute, Atomic>)
    return AtomicForm::unpack(node.immediate);
  else
    return static_cast<decltype(Attribute::value)>(node.immediate);
}

/// The attribute as a number, for keys and text. It is 0 if the node has none.
inline std::int64_t encoded(const Node& node) { return node.immediate; }
inline void copy(const Node& from, Node& to) { to.immediate = from.immediate; }

}  // namespace kiln::attribute
