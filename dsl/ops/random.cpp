#include <kiln/language.h>
#include <kiln/random.h>

#include <numbers>

#include "dsl/ops/real_function.h"

namespace kiln {
namespace {

using Words = std::array<Value, 4>;

/// The low and the high half.
std::array<Value, 2> halves(const Checker& check, const Value& wide) {
  return {check.convert(wide, u32), check.convert(check(Op::shift_right, {wide, 32}), u32)};
}

Value as_u64(const Checker& check, const Operand& integer, std::string_view role) {
  const DType dtype = check.number(integer).dtype;
  if (!dtype.is_integer()) check.fail("the {} must be an integer, not {}", role, dtype);
  return check.convert(check.convert(integer, dtype), u64);
}

Words philox_rounds(const Checker& check, const Operand& seed, Words counter) {
  constexpr std::array<std::uint32_t, 2> multipliers{0xD2511F53, 0xCD9E8D57};
  constexpr std::array<std::uint32_t, 2> key_steps{0x9E3779B9, 0xBB67AE85};
  std::array<Value, 2> key = halves(check, as_u64(check, seed, "seed"));
  const auto product = [&](int side) {
    return halves(check, check(Op::multiply,
                               {check.convert(counter.at(2 * side), u64), multipliers.at(side)}));
  };
  const auto mix = [&](const Value& a, const Value& b, const Value& c) {
    return check(Op::bit_xor, {check(Op::bit_xor, {a, b}), c});
  };
  for (int round = 0; round < 10; ++round) {
    const auto [low0, high0] = product(0);
    const auto [low1, high1] = product(1);
    counter = {mix(high1, counter[1], key[0]), low1, mix(high0, counter[3], key[1]), low0};
    key = {check(Op::add, {key[0], key_steps[0]}), check(Op::add, {key[1], key_steps[1]})};
  }
  return counter;
}

Words at_offsets(const Checker& check, const Operand& seed, const Value& offsets) {
  const auto [low, high] = halves(check, as_u64(check, offsets, "offset"));
  const Value zero = check.constant(0, u32);
  return philox_rounds(check, seed, {low, high, zero, zero});
}

Value to_uniform(const Checker& check, const Value& bits) {
  return check(Op::multiply, {check.convert(check(Op::shift_right, {bits, 8}), f32), 0x1p-24});
}

/// The radius and the angle of Box and Muller's method. The logarithm's operand is never 0, and its
/// 32 bits reach 6.7 deviations.
std::array<Value, 2> to_polar(const Checker& check, const Value& first, const Value& second) {
  const Value positive = check(Op::fma, {check.convert(first, f32), 0x1p-32, 0x1p-33});
  return {check(Op::sqrt, {check(Op::multiply, {check(Op::log, {positive}), -2})}),
          check(Op::multiply, {to_uniform(check, second), 2 * std::numbers::pi})};
}

}  // namespace

Words philox(const Operand& seed, const Words& counter, Location at) {
  const Checker check("philox", at);
  Words words;
  for (std::size_t i = 0; i < words.size(); ++i)
    words.at(i) = check.convert(as_u64(check, counter.at(i), "counter"), u32);
  return philox_rounds(check, seed, words);
}

Words randint4x(const Operand& seed, const Value& offsets, Location at) {
  return at_offsets({"randint4x", at}, seed, offsets);
}

Value randint(const Operand& seed, const Value& offsets, Location at) {
  return at_offsets({"randint", at}, seed, offsets)[0];
}

Value rand(const Operand& seed, const Value& offsets, Location at) {
  const Checker check("rand", at);
  return to_uniform(check, at_offsets(check, seed, offsets)[0]);
}

Value randn(const Operand& seed, const Value& offsets, Location at) {
  const Checker check("randn", at);
  const Words bits = at_offsets(check, seed, offsets);
  const auto [radius, angle] = to_polar(check, bits[0], bits[1]);
  return check(Op::multiply, {radius, check(Op::cos, {angle})});
}

// The compiler finds that four neighbours in one thread have the same words.
Value detail::random_bits(const Operand& seed, const Operand& offsets) {
  const Checker check("a random number", offsets.location);
  const OnUsersLine line(check);
  const Value index = as_u64(check, offsets, "offset");
  const auto [a, b, c, d] = at_offsets(check, seed, index / 4);
  const Value is_even = (index & 1) == 0;
  return where((index & 2) == 0, where(is_even, a, b), where(is_even, c, d));
}

Value detail::rand_like(const Operand& x, const Operand& seed) {
  return to_uniform({"rand_like", seed.location}, math::randint_like(x, seed));
}

// Each pair of words gives two numbers, which are independent.
Value detail::randn_like(const Operand& x, const Operand& seed) {
  const Checker check("randn_like", seed.location);
  const OnUsersLine line(check);
  const Value index = element_index(x);
  const auto [a, b, c, d] = at_offsets(check, seed, index / 4);
  const Value is_first_pair = (index & 2) == 0;
  const auto [radius, angle] =
      to_polar(check, where(is_first_pair, a, c), where(is_first_pair, b, d));
  return radius * where((index & 1) == 0, check(Op::cos, {angle}), check(Op::sin, {angle}));
}

}  // namespace kiln
