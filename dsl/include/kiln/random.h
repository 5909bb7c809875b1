// Random numbers by Philox4x32-10 (Salmon et al., 2011). Each depends only on its seed and its
// offset, which are integers of up to 64 bits, so the bits are the same on every device.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <array>

namespace kiln {

/// The four u32 for a counter of four u32. The seed's low half is the first word of the key.
std::array<Value, 4> philox(const Operand& seed, const std::array<Value, 4>& counter,
                            Location at = Location::current());
/// `philox` with the offset as the counter's first two words: four numbers for the cost of one.
std::array<Value, 4> randint4x(const Operand& seed, const Value& offsets,
                               Location at = Location::current());
/// A uniform u32: the first of those four.
Value randint(const Operand& seed, const Value& offsets, Location at = Location::current());
/// A uniform f32 from 0 to below 1: a multiple of 2^-24.
Value rand(const Operand& seed, const Value& offsets, Location at = Location::current());
/// A standard normal f32.
Value randn(const Operand& seed, const Value& offsets, Location at = Location::current());

}  // namespace kiln
