#include <kiln/language.h>
#include <kiln/random.h>

#include <numbers>

#include "dsl/trace/checker.h"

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

Words rounds(const Checker& check, const Operand& seed, Words counter) {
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
  return rounds(check, seed, {low, high, zero, zero});
}

Value to_uniform(const Checker& check, const Value& bits) {
  return check(Op::multiply, {check.convert(check(Op::shift_right, {bits, 8}), f32), 0x1p-24});
}

}  // namespace

Words philox(const Operand& seed, const Words& counter, Location at) {
  const Checker check("philox", at);
  Words words;
  for (std::size_t i = 0; i < words.size(); ++i)
    words.at(i) = check.convert(as_u64(check, counter.at(i), "counter"), u32);
  return rounds(check, seed, words);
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

// Box and Muller's method. The logarithm's operand is never 0, and its 32 bits reach 6.7
// deviations.
Value randn(const Operand& seed, const Value& offsets, Location at) {
  const Checker check("randn", at);
  const Words bits = at_offsets(check, seed, offsets);
  const Value positive = check(Op::fma, {check.convert(bits[0], f32), 0x1p-32, 0x1p-33});
  const Value radius = check(Op::sqrt, {check(Op::multiply, {check(Op::log, {positive}), -2})});
  const Value angle = check(Op::multiply, {to_uniform(check, bits[1]), 2 * std::numbers::pi});
  return check(Op::multiply, {radius, check(Op::cos, {angle})});
}

}  // namespace kiln
