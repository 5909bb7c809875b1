// Functions that take a float apart, or tell what kind of float it is.
#include <kiln/language.h>
#include <kiln/maths.h>

#include <cmath>

#include "dsl/ops/float_fields.h"
#include "dsl/ops/real_function.h"
#include "dsl/unsigned_dtype.h"

namespace kiln {
namespace {

Frexp take_apart(const Value& x) {
  const FloatFields fields(x.dtype());
  const Value is_small = abs(x) < fields.least_normal();
  const Value bits = bitcast(where(is_small, x * 0x1p64, x), fields.integer);
  const Value exponent =
      (cast(bits >> fields.mantissa_bits, i32) & (2 * fields.bias + 1)) - (fields.bias - 1);
  const Value mantissa =
      bitcast(bits - (cast(exponent, fields.integer) << fields.mantissa_bits), x.dtype());
  const Value is_ordinary = (x != 0) & isfinite(x);
  return {where(is_ordinary, mantissa, x),
          where(is_ordinary, where(is_small, exponent - 64, exponent), 0)};
}

/// Traces `test` on the operand as an f32 or an f64, in which it is of the same kind.
Value classify(std::string_view name, const Operand& x,
               const std::function<Value(const Value&, DType)>& test) {
  const Checker check(name, x.location);
  const OnUsersLine line(check);
  const DType dtype = check.number(x).dtype;
  const Value wide = check.copy(check.convert(x, dtype == f64 ? f64 : f32));
  const DType stored = x.is_literal ? dtype : storage_dtype(x.value);
  return test(wide, stored.is_float() ? stored : wide.dtype());
}

}  // namespace

Value detail::isnan(const Operand& x) {
  return classify("isnan", x, [](const Value& wide, DType) { return wide != wide; });
}

Value detail::isinf(const Operand& x) {
  return classify("isinf", x, [](const Value& wide, DType) { return abs(wide) == HUGE_VAL; });
}

Value detail::isfinite(const Operand& x) {
  return classify("isfinite", x, [](const Value& wide, DType) { return abs(wide) < HUGE_VAL; });
}

Value detail::isnormal(const Operand& x) {
  return classify("isnormal", x, [](const Value& wide, DType original_dtype) {
    return isfinite(wide) & (abs(wide) >= FloatFields(original_dtype).least_normal());
  });
}

Value detail::fpclassify(const Operand& x) {
  return classify("fpclassify", x, [](const Value& wide, DType original_dtype) {
    const Value finite = where(
        wide == 0, FP_ZERO,
        where(abs(wide) < FloatFields(original_dtype).least_normal(), FP_SUBNORMAL, FP_NORMAL));
    return cast(where(isnan(wide), FP_NAN, where(isinf(wide), FP_INFINITE, finite)), i32);
  });
}

Value detail::signbit(const Operand& x) {
  const Checker check("signbit", x.location);
  const OnUsersLine line(check);
  const DType dtype = check.number(x).dtype;
  if (!dtype.is_float()) return x < 0;
  // A cast need not keep the sign of a NaN.
  return bitcast(check.convert(x, dtype), unsigned_dtype(dtype.size())) >> (dtype.bits() - 1) != 0;
}

Value detail::nextafter(const Operand& a, const Operand& b) {
  const RealFunction f("nextafter", {a, b});
  // A formula computes in f32, but the neighbours are those of the dtype in memory.
  const DType stored = a.is_literal ? f.dtype() : storage_dtype(a.value);
  const DType dtype = stored.is_float() ? stored : f.dtype();
  const Value from = f.check().convert(f.check().convert(f[0], dtype), f[0].dtype());
  const Value& toward = f[1];
  const Value bits = bitcast(f.check().convert(abs(from), dtype), unsigned_dtype(dtype.size()));
  const Value outward = (from == 0) | ((from < toward) == (from > 0));
  const Value magnitude =
      f.check().convert(bitcast(where(outward, bits + 1, bits - 1), dtype), from.dtype());
  const Value next = copysign(magnitude, where(from == 0, toward, from));
  return f.finish(
      where(isnan(from) | isnan(toward), from + toward, where(from == toward, toward, next)),
      [](const Value& gradient, const Value&) {
        return std::vector{gradient, full({}, 0, gradient.dtype())};
      });
}

Value detail::ldexp(const Operand& a, const Operand& b) {
  const Checker check("ldexp", b.location);
  const OnUsersLine line(check);
  const DType dtype = check.number(b).dtype;
  if (!dtype.is_integer()) check.fail("the exponent must be an integer, not {}; use exp2", dtype);
  // Any float is 0 or infinite beyond this.
  constexpr int far = 4096;
  const Value wide = check.convert(b, dtype.size() < 4 ? i32 : dtype);
  const Value power =
      cast(minimum(wide.dtype().is_signed_integer() ? maximum(wide, -far) : wide, far), i32);

  const RealFunction f("ldexp", {a});
  const FloatFields fields(f[0].dtype());
  const auto [mantissa, exponent] = take_apart(f[0]);
  // The first product is exact, so only the second rounds.
  const Value total =
      clamp(exponent + power, -fields.bias - fields.mantissa_bits - 2, fields.bias + 2);
  return f.finish(
      mantissa * fields.power_of_two(total >> 1) * fields.power_of_two(total - (total >> 1)),
      [power](const Value& gradient, const Value&) { return std::vector{ldexp(gradient, power)}; });
}

Frexp detail::frexp(const Operand& x) {
  const RealFunction f("frexp", {x});
  const Value mantissa =
      f.finish(take_apart(f[0]).mantissa, [x = f[0]](const Value& gradient, const Value&) {
        return std::vector{ldexp(gradient, -take_apart(x).exponent)};
      });
  return {mantissa, take_apart(f[0]).exponent};
}

Value detail::logb(const Operand& x) {
  const RealFunction f("logb", {x});
  const Value exponent = f.check().convert(take_apart(f[0]).exponent - 1, f[0].dtype());
  return f.finish(where(f[0] == 0, -HUGE_VAL, where(isfinite(f[0]), exponent, abs(f[0]))));
}

Modf detail::modf(const Operand& x) {
  const RealFunction f("modf", {x});
  const Value fraction =
      f.finish(copysign(where(isinf(f[0]), 0, f[0] - trunc(f[0])), f[0]),
               [](const Value& gradient, const Value&) { return std::vector{gradient}; });
  return {fraction, f.finish(trunc(f[0]))};
}

}  // namespace kiln
