// Random formulas with reductions and groups, on random shapes, dimensions and layouts. Their
// values and two orders of gradients are compared with plain C++ in f64, which shares nothing with
// Kiln.
//
// KILN_TEST_SEED and KILN_TEST_FORMULAS choose other formulas, or more of them.
#include <numeric>

#include "tests/support/dice.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using std::int64_t;

constexpr int num_inputs = 3;
constexpr int num_outputs = 2;

/// A number with its derivatives along two directions, `v` and `w`, and along both.
struct Dual {
  double x = 0, v = 0, w = 0, vw = 0;

  /// `f` of it, given the value and the first two derivatives of `f`.
  Dual through(double f, double slope, double bend) const {
    return {f, slope * v, slope * w, slope * vw + bend * v * w};
  }
  Dual operator+(const Dual& b) const { return {x + b.x, v + b.v, w + b.w, vw + b.vw}; }
  Dual operator-(const Dual& b) const { return *this + b * Dual{-1}; }
  Dual operator*(const Dual& b) const {
    return {x * b.x, v * b.x + x * b.v, w * b.x + x * b.w, vw * b.x + v * b.w + w * b.v + x * b.vw};
  }
  Dual operator/(const Dual& b) const {
    return *this * b.through(1 / b.x, -1 / (b.x * b.x), 2 / (b.x * b.x * b.x));
  }
  Dual exp() const { return through(std::exp(x), std::exp(x), std::exp(x)); }
  Dual log() const { return through(std::log(x), 1 / x, -1 / (x * x)); }
};

enum class Kind : std::uint8_t {
  add,
  multiply,
  quotient,
  tanh,
  log,
  choice,
  ramp,
  // These reduce.
  sum,
  mean,
  variance,
  max,
  min,
  logsumexp,
  argmax,
  argmin,
  softmax,
  pick,
};

struct Step {
  Kind kind;
  int a;
  int b;
  /// 0 for the whole row.
  int64_t group;
};

Value trace(const Step& step, const std::vector<Value>& values, int64_t length) {
  const Value& a = values[step.a];
  const Value& b = values[step.b];
  const auto over = [&](const auto& reduce, const Value& x) {
    return step.group == 0 ? reduce(x) : reduce(x, Groups{step.group});
  };
#define OVER(name, x) over([](auto... arguments) { return name(arguments...); }, x)
  switch (step.kind) {
    case Kind::add: return a + 0.5 * b;
    case Kind::multiply: return a * b;
    case Kind::quotient: return a / (1 + b * b);
    case Kind::tanh: return tanh(a);
    case Kind::log: return log(1 + a * a);
    case Kind::choice: return where(values[1] > 0.25, a, b);
    case Kind::ramp: return a * cast(position(a) + 1, a.dtype()) / row_length(a);
    case Kind::sum:
      return OVER(sum, a) / static_cast<double>(step.group == 0 ? length : step.group);
    case Kind::mean: return OVER(mean, a);
    case Kind::variance: return OVER(variance, a);
    case Kind::max: return OVER(max, a);
    case Kind::min: return OVER(min, a);
    case Kind::logsumexp: return OVER(logsumexp, a);
    case Kind::argmax: return b * cast(OVER(argmax, values[0]) % 3, b.dtype());
    case Kind::argmin: return b * cast(OVER(argmin, values[0]) % 3, b.dtype());
    case Kind::softmax: return exp(a - OVER(max, a)) / OVER(sum, exp(a - OVER(max, a)));
    case Kind::pick: return sum(where(position(a) == argmax(values[0]), a, 0));
  }
#undef OVER
  return a;
}

/// All values have an entry for each element, and each row lies in one piece.
using Duals = std::vector<Dual>;

Duals evaluate(const Step& step, const std::vector<Duals>& values, int64_t length) {
  const Duals& a = values[step.a];
  const Duals& b = values[step.b];
  const int64_t run = step.kind < Kind::sum ? 1 : step.group == 0 ? length : step.group;
  const Dual count{static_cast<double>(run)};
  Duals results(a.size());
  for (int64_t first = 0; first < std::ssize(a); first += run) {
    const auto total = [&](const auto& term) {
      return std::transform_reduce(&a[first], &a[first] + run, Dual{}, std::plus(), term);
    };
    const auto extreme = [&](const Duals& of, double sign) {
      const auto part = std::span(of).subspan(first, run);
      return std::ranges::max_element(part, {}, [&](const Dual& x) { return sign * x.x; }) -
             part.begin();
    };
    const Dual mean = total(std::identity()) / count;
    const Dual variance = total([&](const Dual& x) { return (x - mean) * (x - mean); }) / count;
    const Dual highest = a[first + extreme(a, 1)];
    const Dual lowest = a[first + extreme(a, -1)];
    const Dual exponentials = total([&](const Dual& x) { return (x - highest).exp(); });
    const int64_t index = extreme(values[0], step.kind == Kind::argmin ? -1 : 1);
    for (int64_t i = first; i < first + run; ++i) {
      const double t = std::tanh(a[i].x);
      results[i] = [&] {
        switch (step.kind) {
          case Kind::add: return a[i] + Dual{0.5} * b[i];
          case Kind::multiply: return a[i] * b[i];
          case Kind::quotient: return a[i] / (Dual{1} + b[i] * b[i]);
          case Kind::tanh: return a[i].through(t, 1 - t * t, -2 * t * (1 - t * t));
          case Kind::log: return (Dual{1} + a[i] * a[i]).log();
          case Kind::choice: return values[1][i].x > 0.25 ? a[i] : b[i];
          case Kind::ramp:
            return a[i] * Dual{static_cast<double>(i % length + 1) / static_cast<double>(length)};
          case Kind::variance: return variance;
          case Kind::max: return highest;
          case Kind::min: return lowest;
          case Kind::logsumexp: return highest + exponentials.log();
          case Kind::argmax:
          case Kind::argmin: return b[i] * Dual{static_cast<double>(index % 3)};
          case Kind::softmax: return (a[i] - highest).exp() / exponentials;
          case Kind::pick: return a[first + index];
          default: return mean;
        }
      }();
    }
  }
  return results;
}

class RandomCall {
 public:
  explicit RandomCall(std::uint64_t seed) : dice_(seed), dtype_(dice_.one_in(3) ? f32 : f64) {
    choose_shape();
    std::vector<int64_t> used{0};
    for (int count = 4 + dice_.below(5); std::ssize(steps_) < count;) {
      const auto known = static_cast<int>(num_inputs + steps_.size());
      Step step{static_cast<Kind>(dice_.below(static_cast<int>(Kind::pick) + 1)),
                dice_.one_in(3) ? dice_.below(known) : known - 1, dice_.below(known),
                dice_.pick(groups_)};
      if (steps_.empty()) step = {Kind::softmax, 0, 0, step.group};
      if (step.kind < Kind::sum || step.kind == Kind::pick) step.group = 0;
      // In f32, rounding could make another element the extreme.
      if (dtype_ == f32 && (step.kind == Kind::max || step.kind == Kind::min)) step.a = 0;
      used.push_back(steps_.emplace_back(step).group);
    }
    outputs_ = {static_cast<int>(num_inputs + steps_.size()) - 1,
                dice_.below(num_inputs + std::ssize(steps_))};
    for (int i = 0; i < num_inputs; ++i) {
      Shape input_shape = shape_;
      if (const int64_t group = dice_.pick(used); i != 0 && group != 0)
        input_shape[dims_.back()] /= group;
      for (int dim = 0; i != 0 && dim < input_shape.rank(); ++dim)
        input_shape[dim] = dice_.one_in(3) ? 1 : input_shape[dim];
      inputs_.push_back(random_tensor(input_shape));
    }
  }

  void check() {
    INFO(shape_, " over ", Shape(dims_), " in ", dtype_, ", groups ", Shape(groups_));
    const AnyFormula formula(define());
    const std::vector<Tensor> v = like_each(inputs_);
    const std::vector<Tensor> w = like_each(inputs_);
    const std::vector<Duals> want = reference(v, w);

    const std::vector<Tensor> y = formula.over(dims_)(inputs_[0], inputs_[1], inputs_[2]);
    const std::vector<Tensor> g = like_each(y);
    const std::vector<Tensor> first =
        formula.over(dims_).backward(g[0], g[1], inputs_[0], inputs_[1], inputs_[2]);
    const std::vector<Tensor> second = formula.derivative().over(dims_).backward(
        v[0], v[1], v[2], g[0], g[1], inputs_[0], inputs_[1], inputs_[2]);
    for (int i = 0; i < num_outputs; ++i) {
      INFO("output ", i);
      CHECK(count_wrong(y[i], want[i], &Dual::x) == 0);
      CHECK(count_wrong(second[i], want[i], &Dual::v) == 0);
    }
    check_sum(first, v, g, want, &Dual::v);
    check_sum(first, w, g, want, &Dual::w);
    check_sum(std::span(second).last(num_inputs), w, g, want, &Dual::vw);
  }

 private:
  void choose_shape() {
    std::vector<int64_t> extents(1 + dice_.below(dice_.one_in(8) ? 7 : 4));
    for (int64_t& extent : extents)
      extent = extents.size() > 4 ? 2 + dice_.below(2) : dice_.pick({1, 2, 3, 5, 8, 16});
    if (extents.size() < 4 && dice_.one_in(2))
      extents[dice_.below(std::ssize(extents))] = dice_.pick(
          {72, 257, 1024, extents.size() < 3 ? 14'001 : 99, extents.size() < 3 ? 30'000 : 40});
    while (dims_.empty()) {
      for (int dim = 0; dim < std::ssize(extents); ++dim) {
        if (dice_.one_in(2)) dims_.push_back(dim);
      }
    }
    int64_t& last = extents[dims_.back()];
    while (groups_.size() < 3 && last < 300 && dice_.one_in(2)) {
      const int64_t factor = dice_.pick({2, 3, 4, 8});
      groups_.push_back(std::max<int64_t>(groups_.back(), 1) * factor);
      last *= factor;
    }
    if (groups_.size() > 1 && dice_.one_in(3)) groups_[0] = groups_[1];
    shape_ = extents;
    for (const int64_t dim : dims_) length_ *= extents[dim];
  }

  /// Its dimensions lie in any order, and may have gaps.
  Tensor random_tensor(const Shape& shape) {
    Tensor plain = random_normal(shape, dtype_, static_cast<unsigned>(dice_.bits()), 0.7);
    if (dice_.one_in(2)) return plain;
    const int a = dice_.below(shape.rank());
    const int b = dice_.below(shape.rank());
    Shape padded = plain.transpose(a, b).shape();
    const int64_t last = padded[shape.rank() - 1];
    const int gap = dice_.pick({0, 0, 1, 8});
    padded[shape.rank() - 1] += gap;
    return Tensor::zeros(padded, dtype_).slice(-1, gap, gap + last).transpose(a, b).assign(plain);
  }

  std::vector<Tensor> like_each(const std::vector<Tensor>& tensors) {
    std::vector<Tensor> made;
    made.reserve(tensors.size());
    for (const Tensor& tensor : tensors) made.push_back(random_tensor(tensor.shape()));
    return made;
  }

  FormulaDefinition define() const {
    const auto body = [this](std::span<const Binding>, std::span<const Value> given) -> Results {
      std::vector<Value> values(given.begin(), given.end());
      for (const Step& step : steps_) values.push_back(trace(step, values, length_));
      return {values[outputs_[0]], values[outputs_[1]]};
    };
    constexpr auto tensor = Parameter::Kind::pointer;
    return {.name = "random",
            .parameters = {{"a", tensor}, {"b", tensor}, {"c", tensor}},
            .num_outputs = num_outputs,
            .body = body,
            .reduces = true};
  }

  /// A tensor's entry for each element of the call, in the order of `Duals`.
  Values spread(const Tensor& tensor) const {
    std::vector<int64_t> order;
    for (int dim = 0; dim < shape_.rank(); ++dim) {
      if (std::ranges::count(dims_, dim) == 0) order.push_back(dim);
    }
    order.insert(order.end(), dims_.begin(), dims_.end());
    const Values elements = tensor.permute(order);
    Values all(shape_.numel());
    for (int64_t i = 0; i < shape_.numel(); ++i) {
      int64_t index = 0;
      for (int64_t rest = i, step = 1, place = shape_.rank(); place-- > 0;) {
        const auto dim = static_cast<int>(order[place]);
        index += rest % shape_[dim] / (shape_[dim] / tensor.size(dim)) * step;
        rest /= shape_[dim];
        step *= tensor.size(dim);
      }
      all[i] = elements[index];
    }
    return all;
  }

  std::vector<Duals> reference(const std::vector<Tensor>& v, const std::vector<Tensor>& w) const {
    std::vector<Duals> values(num_inputs);
    for (int input = 0; input < num_inputs; ++input) {
      const std::array parts{spread(inputs_[input]), spread(v[input]), spread(w[input])};
      for (int64_t i = 0; i < shape_.numel(); ++i)
        values[input].push_back({parts[0][i], parts[1][i], parts[2][i]});
    }
    for (const Step& step : steps_) values.push_back(evaluate(step, values, length_));
    return {values[outputs_[0]], values[outputs_[1]]};
  }

  double precision() const { return dtype_ == f64 ? 1e-11 : 1e-4; }

  int count_wrong(const Tensor& got, const Duals& want, double Dual::* part) const {
    int wrong = 0;
    for (std::size_t i = 0; const double value : spread(got)) {
      const double exact = want[i++].*part;
      wrong += std::abs(value - exact) <= precision() * (1 + std::abs(exact)) ? 0 : 1;
    }
    return wrong;
  }

  /// The gradients along `direction` are the derivative of the outputs times their gradients `g`.
  void check_sum(std::span<const Tensor> gradients, const std::vector<Tensor>& direction,
                 const std::vector<Tensor>& g, const std::vector<Duals>& want,
                 double Dual::* part) const {
    double got = 0, exact = 0, squares = 1;
    for (int input = 0; input < num_inputs; ++input) {
      REQUIRE(gradients[input].shape() == inputs_[input].shape());
      const Values factors = direction[input];
      for (std::size_t i = 0; const double gradient : Values(gradients[input])) {
        got += gradient * factors[i++];
        squares += gradient * gradient;
      }
    }
    for (int output = 0; output < num_outputs; ++output) {
      const double share =
          static_cast<double>(g[output].numel()) / static_cast<double>(shape_.numel());
      for (std::size_t i = 0; const double weight : spread(g[output])) {
        exact += share * weight * (want[output][i++].*part);
        squares += share * weight * weight;
      }
    }
    CHECK(std::abs(got - exact) <= precision() * std::sqrt(squares));
  }

  Dice dice_;
  DType dtype_;
  Shape shape_;
  std::vector<int64_t> dims_;
  int64_t length_ = 1;
  std::vector<int64_t> groups_{0};
  std::vector<Step> steps_;
  std::array<int, num_outputs> outputs_{};
  std::vector<Tensor> inputs_;
};

DEVICE_TEST("random formulas that reduce agree with dual numbers") {
  const bool compiles = default_device() != Device::interpreter();
  const std::uint64_t first = setting("KILN_TEST_SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("KILN_TEST_FORMULAS", compiles ? 4 : 60);
       ++seed) {
    INFO("seed ", seed);
    RandomCall(seed).check();
  }
}

}  // namespace
}  // namespace kiln::test
