// Accesses to memory that other lanes, programs or the host may change at the same time.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>

namespace kiln {

/// As in C++, but for the accesses of the whole program, not of one thread.
enum class MemoryOrder : std::uint8_t { relaxed, acquire, release, acq_rel };
/// Whose accesses an atomic is atomic to: the program's, the GPU's, or also the host's and peers'.
enum class MemoryScope : std::uint8_t { program, gpu, system };

/// The immediate of an `atomic` node.
struct AtomicForm {
  enum class Kind : std::uint8_t {
    add,
    min,
    max,
    bit_and,
    bit_or,
    bit_xor,
    xchg,
    cas,
    load,
    store
  };

  Kind kind;
  MemoryOrder order;
  MemoryScope scope;

  constexpr std::int64_t pack() const {
    return static_cast<int>(kind) | static_cast<int>(order) << 4 | static_cast<int>(scope) << 8;
  }
  static constexpr AtomicForm unpack(std::int64_t bits) {
    return {static_cast<Kind>(bits & 15), static_cast<MemoryOrder>(bits >> 4 & 15),
            static_cast<MemoryScope>(bits >> 8)};
  }
};

/// Each casts `value` to the pointers' dtype, of 16 bits or more, and gives what was in memory
/// before. Where `mask` is false it touches no memory and gives 0. Lanes may share an address.
#define KILN_ATOMIC(name, ...)                                                               \
  Value name(const Value& pointers, __VA_ARGS__, const Operand& mask = true,                 \
             MemoryOrder order = MemoryOrder::acq_rel, MemoryScope scope = MemoryScope::gpu, \
             Location at = Location::current())

KILN_ATOMIC(atomic_add, const Operand& value);
/// As `minimum` and `maximum`: a NaN stays.
KILN_ATOMIC(atomic_min, const Operand& value);
KILN_ATOMIC(atomic_max, const Operand& value);
KILN_ATOMIC(atomic_and, const Operand& value);
KILN_ATOMIC(atomic_or, const Operand& value);
KILN_ATOMIC(atomic_xor, const Operand& value);
KILN_ATOMIC(atomic_xchg, const Operand& value);
/// Writes `value` where memory has the bits of `expected`.
KILN_ATOMIC(atomic_cas, const Operand& expected, const Operand& value);

#undef KILN_ATOMIC

/// A load that really reads memory each time that it runs, with the order `relaxed` or `acquire`.
/// All of the program sees the same value, so a loop can wait on a flag:
///
///     while_loop([&] { return load(flag, MemoryOrder::acquire) == 0; }, [] {});
Value load(const Value& pointers, MemoryOrder order, MemoryScope scope = MemoryScope::gpu,
           Location at = Location::current());
Value load(const Value& pointers, const Operand& mask, const Operand& other, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());

/// A store with the order `relaxed` or `release`. A program that acquires a released value sees
/// all that this program wrote before it:
///
///     store(results + offsets, values);
///     store(flag, 1, MemoryOrder::release);
void store(const Value& pointers, const Operand& value, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());
void store(const Value& pointers, const Operand& value, const Operand& mask, MemoryOrder order,
           MemoryScope scope = MemoryScope::gpu, Location at = Location::current());

}  // namespace kiln
