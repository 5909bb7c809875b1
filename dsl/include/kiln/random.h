/// @file
/// Counter-based random numbers from Philox4x32-10 (Salmon et al., 2011).
///
/// Each number depends only on its seed and its offset, which are integers of up to 64 bits. The
/// bits are therefore the same on every device.
///
/// In a formula, the offset is `element_index`. Two calls with one seed give the same numbers, as a
/// forward and its backward need.
#pragma once

#include <kiln/error.h>
#include <kiln/rows.h>
#include <kiln/value.h>

#include <array>

#pragma GCC visibility push(default)
namespace kiln {

/// Returns Philox's four u32 words for a counter of four u32 words. The seed's low half is the
/// first word of the key.
std::array<Value, 4> philox(const Operand& seed, const std::array<Value, 4>& counter,
                            Location at = Location::current());
/// Returns four uniform u32 for the cost of one. It calls `philox` with the offset as the counter's
/// first two words.
std::array<Value, 4> randint4x(const Operand& seed, const Value& offsets,
                               Location at = Location::current());
/// Returns a uniform u32, which is the first result of `randint4x`.
Value randint(const Operand& seed, const Value& offsets, Location at = Location::current());
/// Returns a uniform f32 in [0, 1), which is a multiple of 2^-24.
///
///     auto keep = rand(seed, offsets) >= p;
Value rand(const Operand& seed, const Value& offsets, Location at = Location::current());
/// Returns a standard normal f32.
Value randn(const Operand& seed, const Value& offsets, Location at = Location::current());

namespace detail {
Value random_bits(const Operand& seed, const Operand& offsets);
Value rand_like(const Operand& x, const Operand& seed);
Value randn_like(const Operand& x, const Operand& seed);
Value round_stochastic(const Operand& x, DType dtype, const Value& bits);
/// The same for all of the elements that share `x`.
Value shared_bits(const Operand& x, const Operand& seed);
}  // namespace detail

namespace math {

/// Returns a uniform u32 for each element of a formula. Element `i` gets word `i % 4` of
/// `randint4x(seed, i / 4)`.
template <class = void>
Value randint_like(const Operand& x, const Operand& seed) {
  return detail::random_bits(seed, {detail::element_index(x), seed.location});
}
/// Returns a uniform f32 in [0, 1) for each element of a formula, from the bits of `randint_like`.
///
///     KILN_FORMULA(jitter, Value x, Index seed) { return x + rand_like(x, seed); }
template <class = void>
Value rand_like(const Operand& x, const Operand& seed) {
  return detail::rand_like(x, seed);
}
/// Returns a standard normal f32 for each element of a formula.
template <class = void>
Value randn_like(const Operand& x, const Operand& seed) {
  return detail::randn_like(x, seed);
}

/// Rounds stochastically in a formula. It picks one of the two neighbours of `x` in `dtype`, with
/// probabilities that make the expected value `x`. Otherwise it acts as `round_to`, so the gradient
/// passes unchanged.
template <class = void>
Value round_stochastic(const Operand& x, DType dtype, const Operand& seed) {
  return detail::round_stochastic(x, dtype, detail::shared_bits(x, seed));
}
/// Rounds stochastically in a kernel, where `offsets` number the elements.
template <class = void>
Value round_stochastic(const Operand& x, DType dtype, const Operand& seed, const Operand& offsets) {
  return detail::round_stochastic(x, dtype, detail::random_bits(seed, offsets));
}

}  // namespace math
}  // namespace kiln
#pragma GCC visibility pop
