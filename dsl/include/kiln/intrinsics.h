/// @file
/// Printing, assertions, compiler hints, lookup tables and inline PTX.
#pragma once

#include <kiln/error.h>
#include <kiln/number.h>
#include <kiln/value.h>

#include <cstdint>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

///@{
/// Prints a line to standard output for each element. A line has the program, the element's index,
/// `prefix` and the values, which broadcast together. Lines come in any order.
///
///     device_print("loaded", {offsets, values});
void device_print(std::string_view prefix, const std::vector<Value>& values = {},
                  Location at = Location::current());
inline void device_print(std::string_view prefix, const Value& value,
                         Location at = Location::current()) {
  device_print(prefix, std::vector{value}, at);
}
///@}

/// Ends the launch with an error if `condition` is false anywhere that `mask` is true.
///
///     device_assert(ids < rows, "an id is out of range", offsets < n);
void device_assert(const Value& condition, std::string_view message, const Operand& mask = true,
                   Location at = Location::current());

/// Returns `x`, and promises the compiler that each integer, or each address in bytes, is a
/// multiple of `divisor`. The interpreter checks the promise. On other devices a false one is
/// undefined behaviour.
///
///     auto start = multiple_of(load(starts + program_id(0)), 16);
Value multiple_of(const Value& x, std::int64_t divisor, Location at = Location::current());
/// Promises the compiler that `condition` is true everywhere. The interpreter checks the promise.
/// On other devices a false one is undefined behaviour.
void assume(const Value& condition, Location at = Location::current());

/// Returns `table[indices]` from a table that is compiled into the kernel. An index outside the
/// table gives 0.
///
///     auto decoded = lookup({0.0, 0.5, 1.0, 1.5}, f32, codes);
Value lookup(const std::vector<Number>& table, DType dtype, const Value& indices,
             Location at = Location::current());

/// Runs PTX on each element. `$0` is the result, and `$1` onwards are the inputs, in registers of
/// 16, 32 or 64 bits. The code may use all of PTX 8.3 that the GPU has. It must have no side
/// effects, and must not read memory that the kernel writes.
///
/// `equivalent` is the same computation in Kiln's language. It gives the result's type and
/// gradient, and replaces the PTX on other devices.
///
///     auto y = inline_ptx("tanh.approx.f32 $0, $1;", {x}, tanh(x));
Value inline_ptx(std::string_view ptx, const std::vector<Value>& inputs, const Value& equivalent,
                 Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop
