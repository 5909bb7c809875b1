#include "runtime/devices/interpreter/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "dsl/format.h"
#include "dsl/host_maths.h"

namespace kiln::interpreter {
namespace {

/// Applies C++ functions to lanes, as `T`: `float`, `double`, or a 64-bit integer that stands for a
/// narrower one.
template <class T>
class Mapper {
 public:
  Mapper(DType dtype, std::span<const Lanes> operands, std::span<Lane> result)
      : unused_bits_(dtype == boolean ? 63 : 64 - dtype.bits()),
        operands_(operands),
        result_(result) {}

  template <class Function>
  void operator()(Function function) const {
    const auto at = [&](std::size_t operand, std::size_t i) { return read(operands_[operand][i]); };
    for (std::size_t i = 0; i < result_.size(); ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        result_[i] = write(function(at(0, i)));
      } else if constexpr (std::is_invocable_v<Function, T, T>) {
        result_[i] = write(function(at(0, i), at(1, i)));
      } else {
        result_[i] = write(function(at(0, i), at(1, i), at(2, i)));
      }
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

  T read(Lane lane) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(lane << unused_bits_) >> unused_bits_;
    } else {
      return std::bit_cast<T>(static_cast<Bits>(lane));
    }
  }

  static Lane write(bool truth) { return truth ? 1 : 0; }

  template <class Result>
  Lane write(Result value) const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<Lane>(value) << unused_bits_ >> unused_bits_;
    } else {
      return std::bit_cast<Bits>(static_cast<T>(value));
    }
  }

  const int unused_bits_;
  const std::span<const Lanes> operands_;
  const std::span<Lane> result_;
};

template <class T>
void compare(Op op, const Mapper<T>& map) {
  switch (op) {
    case Op::equal: return map(std::equal_to<T>());
    case Op::not_equal: return map(std::not_equal_to<T>());
    case Op::less: return map(std::less<T>());
    case Op::less_equal: return map(std::less_equal<T>());
    case Op::greater: return map(std::greater<T>());
    case Op::greater_equal: return map(std::greater_equal<T>());
    default: fail<InternalError>("the interpreter has no rule for {}", info(op).name);
  }
}

/// What wraps is computed as `Lane`, where C++ defines it.
template <class T>
void on_integers(Op op, Lane width, const Mapper<T>& map) {
  const auto is_minus_one = [](T x) { return std::cmp_equal(x, -1); };
  switch (op) {
    case Op::add: return map([](Lane a, Lane b) { return a + b; });
    case Op::subtract: return map([](Lane a, Lane b) { return a - b; });
    case Op::multiply: return map([](Lane a, Lane b) { return a * b; });
    case Op::fma: return map([](Lane a, Lane b, Lane c) { return a * b + c; });
    case Op::negate: return map([](Lane x) { return -x; });
    case Op::abs: return map([](T x) { return x > 0 ? Lane(x) : -Lane(x); });
    case Op::divide:
      return map([&](T a, T b) { return b == 0 ? 0 : is_minus_one(b) ? -Lane(a) : Lane(a / b); });
    case Op::remainder:
      return map([&](T a, T b) { return b == 0 ? a : is_minus_one(b) ? 0 : a % b; });
    case Op::maximum:
    case Op::fmax: return map([](T a, T b) { return std::max(a, b); });
    case Op::minimum:
    case Op::fmin: return map([](T a, T b) { return std::min(a, b); });
    case Op::bit_and: return map(std::bit_and<Lane>());
    case Op::bit_or: return map(std::bit_or<Lane>());
    case Op::bit_xor: return map(std::bit_xor<Lane>());
    case Op::bit_not: return map(std::bit_not<Lane>());
    case Op::popcount: return map([=](Lane x) { return std::popcount(x << (64 - width)); });
    case Op::countl_zero:
      return map(
          [=](Lane x) { return std::min<Lane>(std::countl_zero(x << (64 - width)), width); });
    case Op::shift_left:
      return map([=](Lane x, Lane count) { return count < width ? x << count : 0; });
    case Op::shift_right:
      return map([=](T x, Lane count) { return count < width ? x >> count : x >> 63 >> 1; });
    default: return compare(op, map);
  }
}

/// With -0 below +0, and false if either is NaN.
bool precedes(double a, double b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

double sigmoid(double x) {
  const long double small = std::exp(-std::abs(static_cast<long double>(x)));
  return static_cast<double>((x < 0 ? small : 1) / (1 + small));
}

/// Maths functions are computed as `double` and then rounded.
template <class T>
void on_floats(Op op, const Mapper<T>& map) {
  using std::isnan;
  switch (op) {
    case Op::add: return map(std::plus<T>());
    case Op::subtract: return map(std::minus<T>());
    case Op::multiply: return map(std::multiplies<T>());
    case Op::divide: return map(std::divides<T>());
    case Op::negate: return map(std::negate<T>());
    case Op::remainder: return map([](T a, T b) { return std::fmod(a, b); });
    case Op::fma: return map([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::abs: return map([](T x) { return std::abs(x); });
    case Op::maximum: return map([](T a, T b) { return isnan(b) || precedes(a, b) ? b : a; });
    case Op::minimum: return map([](T a, T b) { return isnan(b) || precedes(b, a) ? b : a; });
    case Op::fmax: return map([](T a, T b) { return isnan(a) || precedes(a, b) ? b : a; });
    case Op::fmin: return map([](T a, T b) { return isnan(a) || precedes(b, a) ? b : a; });
    case Op::floor: return map([](T x) { return std::floor(x); });
    case Op::ceil: return map([](T x) { return std::ceil(x); });
    case Op::round: return map([](T x) { return std::nearbyint(x); });
    case Op::trunc: return map([](T x) { return std::trunc(x); });
    case Op::copysign: return map([](T a, T b) { return std::copysign(a, b); });
    case Op::sqrt: return map([](T x) { return std::sqrt(x); });
    case Op::rsqrt: return map([](double x) { return 1 / std::sqrt(x); });
    case Op::pow: return map([](double a, double b) { return std::pow(a, b); });
    case Op::atan2: return map([](double a, double b) { return std::atan2(a, b); });
    case Op::hypot: return map([](double a, double b) { return std::hypot(a, b); });
    case Op::ieee_remainder: return map([](T a, T b) { return std::remainder(a, b); });
    case Op::sigmoid:
      return map([](double x) { return sizeof(T) == 4 ? 1 / (1 + std::exp(-x)) : sigmoid(x); });
    default:
      if (info(op).rule == TypeRule::comparison) return compare(op, map);
      return map(host_function(op));
  }
}

}  // namespace

void evaluate(Op op, DType dtype, std::span<const Lanes> operands, std::span<Lane> result) {
  if (dtype == f32) return on_floats(op, Mapper<float>(dtype, operands, result));
  if (dtype == f64) return on_floats(op, Mapper<double>(dtype, operands, result));
  if (dtype.is_signed_integer()) {
    return on_integers(op, dtype.bits(), Mapper<std::int64_t>(dtype, operands, result));
  }
  on_integers(op, dtype.bits(), Mapper<std::uint64_t>(dtype, operands, result));
}

}  // namespace kiln::interpreter
