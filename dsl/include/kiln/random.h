// Random numbers by Philox4x32-10 (Salmon et al., 2011). Each depends only on its seed and its
// offset, which are integers of up to 64 bits, so the bits are the same on every device.
#pragma once

#include <kiln/error.h>
#include <kiln/rows.h>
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

namespace detail {
Value random_bits(const Operand& seed, const Operand& offsets);
Value rand_like(const Operand& x, const Operand& seed);
Value randn_like(const Operand& x, const Operand& seed);
Value round_stochastic(const Operand& x, DType dtype, const Value& bits);
/// The same for all of the elements that share `x`.
Value shared_bits(const Operand& x, const Operand& seed);
}  // namespace detail

// In a formula, each element's number depends only on the seed and on `element_index`. So two
// calls with one seed give the same numbers, as a forward and its backward need.
namespace math {

/// A uniform u32: word `i % 4` of `randint4x(seed, i / 4)` for element `i`.
template <class = void>
Value randint_like(const Operand& x, const Operand& seed) {
  return detail::random_bits(seed, {detail::element_index(x), seed.location});
}
/// As `rand`, from those bits.
template <class = void>
Value rand_like(const Operand& x, const Operand& seed) {
  return detail::rand_like(x, seed);
}
/// A standard normal f32.
template <class = void>
Value randn_like(const Operand& x, const Operand& seed) {
  return detail::randn_like(x, seed);
}

/// As `round_to`, but it takes each of the two neighbours of `x` with such a probability that their
/// mean is `x`. The gradient passes unchanged.
template <class = void>
Value round_stochastic(const Operand& x, DType dtype, const Operand& seed) {
  return detail::round_stochastic(x, dtype, detail::shared_bits(x, seed));
}
/// The same in a kernel, where `offsets` number the elements.
template <class = void>
Value round_stochastic(const Operand& x, DType dtype, const Operand& seed, const Operand& offsets) {
  return detail::round_stochastic(x, dtype, detail::random_bits(seed, offsets));
}

}  // namespace math
}  // namespace kiln
