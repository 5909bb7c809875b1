// Printing, asserting, promises to the compiler, tables and inline PTX.
#pragma once

#include <kiln/error.h>
#include <kiln/number.h>
#include <kiln/value.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln {

/// Writes a line to standard output for each element: the program, the element's index, `prefix`
/// and the values, which broadcast together. Lines come in any order.
void device_print(std::string_view prefix, const std::vector<Value>& values = {},
                  Location at = Location::current());
inline void device_print(std::string_view prefix, const Value& value,
                         Location at = Location::current()) {
  device_print(prefix, std::vector{value}, at);
}

/// Ends the launch with an error if `condition` is false anywhere that `mask` is true.
void device_assert(const Value& condition, std::string_view message, const Operand& mask = true,
                   Location at = Location::current());

/// `x`, with the promise that each integer, or each address in bytes, is a multiple of `divisor`.
/// The interpreter checks both promises; elsewhere a false one has any result.
Value multiple_of(const Value& x, std::int64_t divisor, Location at = Location::current());
/// Promises that `condition` is true everywhere.
void assume(const Value& condition, Location at = Location::current());

/// `table[indices]`, from a table that is compiled into the kernel; 0 outside it.
Value lookup(const std::vector<Number>& table, DType dtype, const Value& indices,
             Location at = Location::current());

/// Runs PTX on each element: `$0` is the result, and `$1` and so on are the inputs, in registers of
/// 16, 32 or 64 bits. It must have no side effects, and must not read memory that the kernel
/// writes. It may use all of PTX 8.3 that the GPU has. `equivalent` is the same in the language: it
/// gives the result's type and gradient, and stands in for the PTX on other devices.
///
///     inline_ptx("tanh.approx.f32 $0, $1;", {x}, tanh(x))
Value inline_ptx(std::string_view ptx, const std::vector<Value>& inputs, const Value& equivalent,
                 Location at = Location::current());

}  // namespace kiln
