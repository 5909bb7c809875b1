// A bitonic network on integer keys.
#include <kiln/language.h>

#include "dsl/ops/shapes.h"

namespace kiln {
namespace {

class Sorter {
 public:
  Sorter(const Checker& check, const Value& x, int axis, Sort order)
      : check_(check),
        at_(check.location()),
        type_(check.number(x)),
        axis_(check.axis_of(type_, axis)),
        order_(order),
        positions_(indices_along(check, type_.shape, axis_)),
        keys_(to_keys(x)) {}

  Value values() {
    for_each_step([&](std::int64_t mask, const Value& keeps_lower) {
      const Value other = exchange(check_, keys_, axis_, mask);
      const Value lower = check_(Op::minimum, {keys_, other});
      keys_ = where(keeps_lower, lower, check_(Op::maximum, {keys_, other}), at_);
    });
    const Value keys = in_order(keys_);
    if (!type_.dtype.is_float()) return keys;
    return check_.convert(bitcast(mirror_negatives(keys), float_dtype(), at_), type_.dtype);
  }

  Value indices() {
    Value indices = check_.convert(positions_, i32, type_.shape);
    for_each_step([&](std::int64_t mask, const Value& keeps_lower) {
      const Value key = exchange(check_, keys_, axis_, mask);
      const Value index = exchange(check_, indices, axis_, mask);
      const Value tie = check_(Op::equal, {keys_, key});
      const Value is_earlier = check_(Op::less, {indices, index});
      const Value is_lower = where(tie, is_earlier, check_(Op::less, {keys_, key}), at_);
      const Value keeps = check_(Op::equal, {is_lower, keeps_lower});
      keys_ = where(keeps, keys_, key, at_);
      indices = where(keeps, indices, index, at_);
    });
    return check_.convert(indices, i64);
  }

  /// The first `k` along the axis.
  Value first(const Value& sorted, int k) const {
    const std::int64_t extent = type_.shape[axis_];
    if (k < 1 || k > extent || extent % k != 0)
      check_.fail(
          "k must be a power of two from 1 to {}, not {}; take next_power_of_2(k) and mask the "
          "rest",
          extent, k);
    const Value groups =
        reshape(sorted, splice(check_, type_.shape, axis_, 1, {extent / k, k}), at_);
    return reduce_in_pairs(check_, {groups}, axis_,
                           [](const Tiles& a, const Tiles&) { return a; })[0];
  }

 private:
  /// Two sorted runs are merged by comparing each element with its mirror image, and then with the
  /// neighbours at half that distance, a quarter and so on.
  void for_each_step(const std::function<void(std::int64_t, const Value&)>& step) const {
    for (std::int64_t run = 1; run < type_.shape[axis_]; run *= 2) {
      for (std::int64_t distance = run; distance != 0; distance /= 2) {
        step(distance == run ? 2 * run - 1 : distance,
             check_(Op::equal, {check_(Op::bit_and, {positions_, distance}), 0}));
      }
    }
  }

  DType float_dtype() const { return type_.dtype == f64 ? f64 : f32; }

  Value in_order(const Value& keys) const {
    return order_ == Sort::descending ? check_(Op::bit_not, {keys}) : keys;
  }

  /// Makes the bits of floats count as signed integers do, and back.
  Value mirror_negatives(const Value& bits) const {
    const Value sign = check_(Op::shift_right, {bits, float_dtype().bits() - 1});
    return check_(Op::bit_xor, {bits, check_(Op::bit_and, {sign, highest_key()})});
  }

  std::int64_t highest_key() const { return float_dtype() == f64 ? INT64_MAX : INT32_MAX; }

  Value to_keys(const Value& x) const {
    if (!type_.dtype.is_float()) return in_order(x);
    const Value wide = check_.convert(x, float_dtype());
    const Value bits = mirror_negatives(bitcast(wide, float_dtype() == f64 ? i64 : i32, at_));
    return in_order(where(check_(Op::equal, {wide, wide}), bits, highest_key(), at_));
  }

  Checker check_;
  Location at_;
  ValueType type_;
  int axis_;
  Sort order_;
  Value positions_;
  Value keys_;
};

}  // namespace

Value sort(const Value& x, int axis, Sort order, Location at) {
  return Sorter({"sort", at}, x, axis, order).values();
}

Value argsort(const Value& x, int axis, Sort order, Location at) {
  return Sorter({"argsort", at}, x, axis, order).indices();
}

Value topk(const Value& x, int k, int axis, Location at) {
  Sorter sorter({"topk", at}, x, axis, Sort::descending);
  return sorter.first(sorter.values(), k);
}

Value argtopk(const Value& x, int k, int axis, Location at) {
  Sorter sorter({"argtopk", at}, x, axis, Sort::descending);
  return sorter.first(sorter.indices(), k);
}

}  // namespace kiln
