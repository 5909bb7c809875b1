/// @file
/// Atomic and ordered accesses to memory that other lanes, programs or the host may change at the
/// same time.
///
/// Each atomic operation casts `value` to the pointers' dtype, which must have 16 bits or more, and
/// returns what was in memory before. Where `mask` is false it touches no memory and returns 0.
/// Lanes may share an address.
///
///     atomic_add(counts + bins, 1, offsets < n);
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>

#pragma GCC visibility push(default)
namespace kiln {

/// A memory order, as in C++. It orders the accesses of the whole program, not of one thread.
enum class MemoryOrder : std::uint8_t {
  relaxed,  ///< The access is atomic, but orders no others.
  acquire,  ///< Later accesses stay after this one.
  release,  ///< Earlier accesses stay before this one.
  acq_rel   ///< The access both acquires and releases.
};
/// The accesses with respect to which an operation is atomic.
enum class MemoryScope : std::uint8_t {
  program,  ///< Those of the same program.
  gpu,      ///< Those of all programs on the GPU.
  system    ///< Those of the host and of peer GPUs too.
};

/// The attributes of an `atomic` node in a trace, which are packed into `Node::immediate`.
struct AtomicForm {
  /// The atomic operations.
  enum class Kind : std::uint8_t {
    add,      ///< `atomic_add`.
    min,      ///< `atomic_min`.
    max,      ///< `atomic_max`.
    bit_and,  ///< `atomic_and`.
    bit_or,   ///< `atomic_or`.
    bit_xor,  ///< `atomic_xor`.
    xchg,     ///< `atomic_xchg`.
    cas,      ///< `atomic_cas`.
    load,     ///< A `load` with a memory order.
    store     ///< A `store` with a memory order.
  };

  Kind kind;          ///< The operation.
  MemoryOrder order;  ///< How it orders other accesses.
  MemoryScope scope;  ///< Which accesses it is atomic to.

  /// Encodes the fields as a node's immediate.
  constexpr std::int64_t pack() const {
    return static_cast<int>(kind) | static_cast<int>(order) << 4 | static_cast<int>(scope) << 8;
  }
  /// Decodes the result of `pack`.
  static constexpr AtomicForm unpack(std::int64_t bits) {
    return {static_cast<Kind>(bits & 15), static_cast<MemoryOrder>(bits >> 4 & 15),
            static_cast<MemoryScope>(bits >> 8)};
  }
};

// Declares an atomic operation with the parameters that all of them share.
#define KILN_ATOMIC(name, ...)                                                               \
  Value name(const Value& pointers, __VA_ARGS__, const Operand& mask = true,                 \
             MemoryOrder order = MemoryOrder::acq_rel, MemoryScope scope = MemoryScope::gpu, \
             Location at = Location::current())

/// Adds `value` to memory atomically, and returns the old value. atomics.h has the rules that all
/// atomic operations share.
KILN_ATOMIC(atomic_add, const Operand& value);
///@{
/// Atomically stores the `minimum` or `maximum` of memory and `value`, and returns the old value. A
/// NaN propagates.
KILN_ATOMIC(atomic_min, const Operand& value);
KILN_ATOMIC(atomic_max, const Operand& value);
///@}
///@{
/// Atomically applies a bitwise operation to memory and `value`, and returns the old value.
KILN_ATOMIC(atomic_and, const Operand& value);
KILN_ATOMIC(atomic_or, const Operand& value);
KILN_ATOMIC(atomic_xor, const Operand& value);
///@}
/// Atomically replaces memory with `value`, and returns the old value.
KILN_ATOMIC(atomic_xchg, const Operand& value);
/// Compares and swaps: writes `value` where memory has the bits of `expected`, and returns the old
/// value.
KILN_ATOMIC(atomic_cas, const Operand& expected, const Operand& value);

#undef KILN_ATOMIC

///@{
/// Loads with the order `relaxed` or `acquire`, and reads memory each time that it runs. All
/// threads of the program see the same value, so a loop can wait on a flag:
///
///     while_loop([&] { return load(flag, MemoryOrder::acquire) == 0; }, [] {});
Value load(const Value& pointers, MemoryOrder order, MemoryScope scope = MemoryScope::gpu,
           Location at = Location::current());
Value load(const Value& pointers, const Operand& mask, const Operand& other, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());
///@}

///@{
/// Stores with the order `relaxed` or `release`. A program that acquires a released value sees all
/// that this program wrote before it:
///
///     store(results + offsets, values);
///     store(flag, 1, MemoryOrder::release);
void store(const Value& pointers, const Operand& value, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());
void store(const Value& pointers, const Operand& value, const Operand& mask, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());
///@}

}  // namespace kiln
#pragma GCC visibility pop
