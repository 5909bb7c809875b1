#include "tests/compiler/random_program.h"

#include "tests/compiler/random_tiles.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

constexpr std::size_t num_inputs = 3;
constexpr std::size_t num_tensors = 5;
constexpr int max_steps = 17;

RandomProgram::Plan make_plan(std::uint64_t seed) {
  Dice dice(seed);
  RandomProgram::Plan plan{seed,
                           dice.pick({1, 16, 64, 128, 256, 256, 512, 1024}),
                           dice.pick({1, 1, 2, 4}),
                           1 + dice.below(3),
                           0,
                           dice.pick({0, 1, 3, 16, 32, -16}),
                           dice.pick({0.1, -3.0, 1e10, 0.0}),
                           {},
                           {}};
  plan.n = dice.one_in(3) ? plan.size() : dice.below(plan.size() + 1);
  const bool aligned = !dice.one_in(4);
  for (std::size_t i = 0; i < num_tensors; ++i) {
    plan.dtypes.push_back(dice.pick(all_dtypes));
    plan.offsets.push_back(aligned ? 0 : dice.below(4));
  }
  plan.has_shapes = seed % 2 == 1;
  if (plan.has_shapes) plan.num_warps = dice.pick({1, 2, 4, 4, 8, 16});
  return plan;
}

/// Traces the body. Each draw is a statement of its own, as C++ leaves the order of operands open.
class Author {
 public:
  Author(const RandomProgram::Plan& plan, std::span<const Value> parameters)
      : plan_(plan),
        dice_(~plan.seed),
        tensors_(parameters.first(num_tensors)),
        n_(parameters[num_tensors]),
        stride_(parameters[num_tensors + 1]),
        lanes_(arange(0, plan.block_size)),
        start_(program_id(0) * plan.block_size),
        offsets_(start_ + lanes_),
        pool_{offsets_, parameters[num_tensors + 2], program_id(0)} {}

  void write() {
    for (int i = 0; i < 3; ++i) pool_.push_back(load_input());
    for (int steps = 4 + dice_.below(max_steps - 3); steps > 0; --steps) {
      skips_ = (plan_.skipped >> steps & 1) != 0;
      attempt([&] { step(); });
    }
    skips_ = false;
    for (std::size_t i = num_inputs; i < num_tensors; ++i)
      attempt([&] { store_output(tensors_[i]); });
  }

 private:
  static void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error&) {
      return;  // The types did not suit the operation.
    }
  }

  void step() {
    const int choice = dice_.below(plan_.has_shapes ? 20 : 12);
    const Value output = tensors_[num_inputs + dice_.below(num_tensors - num_inputs)];
    if (choice == 0) return store_output(output);
    const Value result = choice == 1    ? masked_load(output, own_offsets())
                         : choice == 2  ? load_input()
                         : choice >= 12 ? reshuffle()
                                        : compute();
    pool_.push_back(skips_ ? zeros_like(result) : result);
  }

  /// A tile that has been through other shapes, or through a loop or a branch.
  Value reshuffle() {
    const Value x = broadcast_to(any(), {plan_.block_size});
    const Value other = broadcast_to(dice_.one_in(2) ? load_input() : any(), {plan_.block_size});
    const Value output = tensors_[num_inputs + dice_.below(num_tensors - num_inputs)];
    return RandomTiles(dice_, tensors_[dice_.below(num_inputs)] + start_, output + start_)
        .apply(x, other);
  }

  /// Mostly a recent one, so that chains form.
  Value any() {
    return dice_.one_in(3) ? dice_.pick(pool_) : pool_[pool_.size() - 1 - dice_.below(3)];
  }

  Operand any_or_literal() {
    if (!dice_.one_in(4)) return any();
    return dice_.one_in(3) ? Operand(dice_.pick({0.0, -0.0, 0.3, -2.5, inf}))
                           : Operand(dice_.pick({0, 1, -1, 2, 7, 64}));
  }

  static Value nonzero(const Value& x) { return cast(x, boolean); }

  Value compute() {
    const Value a = any();
    const Operand b = any_or_literal();
    const Value c = any();
    const DType dtype = dice_.pick(all_dtypes);
    const Location here = Location::current();
    switch (dice_.below(12)) {
      case 0: return cast(a, dtype);
      case 1: return where(nonzero(c), a, b);
      case 2: return detail::elementwise(Op::fma, {a, b, c}, here);
      case 3: return dice_.pick({detail::floor_div, detail::floor_mod, detail::cdiv})(a, b, here);
      case 4: {
        // The bits of a NaN are not specified.
        const Value wide = a.dtype().is_fp8() ? cast(a, f32) : a;
        return bitcast(cast(where(wide == wide, wide, false), a.dtype()), dtype);
      }
      case 5:
        return detail::elementwise(dice_.pick({Op::negate, Op::abs, Op::bit_not, Op::floor,
                                               Op::ceil, Op::round, Op::sqrt}),
                                   {a}, here);
      default: {
        const Op op = dice_.pick({Op::add, Op::add, Op::subtract, Op::multiply, Op::divide,
                                  Op::remainder, Op::maximum, Op::minimum, Op::fmax, Op::fmin,
                                  Op::bit_and, Op::bit_or, Op::bit_xor, Op::shift_left,
                                  Op::shift_right, Op::equal, Op::less, Op::greater_equal});
        return dice_.one_in(2) ? detail::elementwise(op, {a, b}, here)
                               : detail::elementwise(op, {b, a}, here);
      }
    }
  }

  /// Index arithmetic of the kinds that the axis analysis has rules for, and their near misses.
  Value index(int depth) {
    if (depth == 0) return dice_.pick({offsets_, offsets_, offsets_, lanes_, start_, arange(3, 4)});
    const Value x = index(depth - 1);
    const int k = dice_.pick({1, 2, 3, 4, 8, 16, 24, 64});
    switch (dice_.below(14)) {
      case 0: return x + k;
      case 1: return x - k;
      case 2: return x * k;
      case 3: return x / k;
      case 4: return x % k;
      case 5: return (x - 128) % k + 128;
      case 6: return (x - 128) / k + 128;
      case 7: return n_ - x;
      case 8: return x + program_id(0) * stride_;
      case 9: return cast(cast(x + 120, dice_.pick({i8, u8, i16, i32})), i64);
      case 10: return dice_.one_in(2) ? x << k % 5 : x >> k % 5;
      case 11: return where(mask(), x, offsets_);
      case 12: return x + n_;
      default: return x + index(depth - 1);
    }
  }

  Value mask() {
    const Value x = index(dice_.below(2));
    const Operand bound = dice_.one_in(2) ? Operand(n_) : Operand(dice_.pick({0, 5, 16, 40, 128}));
    const Op op = dice_.pick(
        {Op::less, Op::less, Op::less_equal, Op::greater, Op::greater_equal, Op::not_equal});
    switch (dice_.below(6)) {
      case 0: return nonzero(any());
      case 1: return detail::elementwise(op, {bound, x}, Location::current());
      case 2: return detail::elementwise(op, {x, bound}, Location::current()) & (offsets_ < n_);
      case 3: return detail::elementwise(op, {x, bound}, Location::current());
      default: return offsets_ < n_;
    }
  }

  Value masked_load(const Value& tensor, const Value& offsets) {
    Value live = (offsets >= 0) & (offsets < plan_.size());
    if (dice_.one_in(2)) live &= mask();
    const Operand other = dice_.one_in(3) ? Operand(any()) : Operand(dice_.below(2));
    return load(tensor + offsets, live, other);
  }

  Value load_input() {
    const Value tensor = tensors_[dice_.below(num_inputs)];
    if (dice_.one_in(8)) return load(tensor + offsets_);
    return masked_load(tensor,
                       dice_.one_in(8) ? cast(cast(any(), u8), i64) : index(dice_.below(4)));
  }

  /// The program's own block, in some order: reading it back in another order needs a barrier.
  Value own_offsets() {
    const int size = plan_.block_size;
    const int k = dice_.below(size);
    return start_ + dice_.pick({lanes_, lanes_, lanes_, size - 1 - lanes_, lanes_ ^ k,
                                (lanes_ + k / 8 * 8) % size, lanes_ * (k | 1) % size});
  }

  void store_output(const Value& tensor) {
    const Value pointers = tensor + own_offsets();
    const Value value = any();
    const std::optional<Value> live = dice_.one_in(4) ? std::nullopt : std::optional(mask());
    if (!skips_) live ? store(pointers, value, *live) : store(pointers, value);
  }

  const RandomProgram::Plan& plan_;
  Dice dice_;
  std::span<const Value> tensors_;
  Value n_, stride_, lanes_, start_, offsets_;
  std::vector<Value> pool_;
  bool skips_ = false;
};

KernelDefinition define(const RandomProgram::Plan& plan) {
  using Kind = Parameter::Kind;
  std::vector<Parameter> parameters;
  for (const char* name : {"a", "b", "c", "y", "z"}) parameters.push_back({name, Kind::pointer});
  parameters.insert(parameters.end(),
                    {{"n", Kind::index}, {"stride", Kind::index}, {"scalar", Kind::scalar}});
  return {"random_program", parameters,
          [&plan](std::span<const Binding>, std::span<const Value> values) {
            const FastMath exact(false);
            Author(plan, values).write();
          }};
}

std::uint64_t random_element(Dice& dice, DType dtype) {
  if (dtype == boolean) return dice.below(2);
  if (dice.one_in(4)) return dice.bits();
  if (dice.one_in(8)) return Number(dice.pick({0.0, -0.0, inf, -inf, nan, 1.0})).encode(dtype);
  return dtype.is_float() ? Number((dice.below(2001) - 1000) / 37.0).encode(dtype)
                          : dice.below(41) - 8;
}

}  // namespace

RandomProgram::RandomProgram(std::uint64_t seed) : RandomProgram(make_plan(seed)) {}
RandomProgram::RandomProgram(Plan plan) : plan_(std::move(plan)), kernel_(define(plan_)) {}

RandomProgram::Plan RandomProgram::shrunk(
    const std::function<bool(const RandomProgram&)>& fails) const {
  std::vector<std::function<void(Plan&)>> changes{
      [](Plan& plan) { plan.programs = 1; },
      [](Plan& plan) { plan.num_warps = (plan.num_warps + 1) / 2; },
      [](Plan& plan) { plan.block_size = (plan.block_size + 1) / 2; },
      [](Plan& plan) { std::ranges::fill(plan.offsets, 0); }};
  for (int step = 1; step <= max_steps; ++step)
    changes.emplace_back([step](Plan& plan) { plan.skipped |= 1U << step; });
  Plan least = plan_;
  for (bool progress = true; std::exchange(progress, false);) {
    for (const auto& change : changes) {
      Plan plan = least;
      change(plan);
      plan.n = std::min(plan.n, plan.size());
      if (plan == least || !fails(RandomProgram(plan))) continue;
      least = plan;
      progress = true;
    }
  }
  return least;
}

std::vector<std::vector<std::uint64_t>> RandomProgram::run(Device device) const {
  constexpr int margin = 16;
  Dice dice(plan_.seed + 1);
  std::vector<Tensor> buffers;
  std::vector<Tensor> views;
  for (std::size_t i = 0; i < num_tensors; ++i) {
    std::vector<std::uint64_t> bits(plan_.size() + 2L * margin);
    for (std::uint64_t& element : bits) element = random_element(dice, plan_.dtypes[i]);
    buffers.push_back(from_bits(bits, plan_.dtypes[i], device));
    const int start = margin + plan_.offsets[i];
    views.push_back(buffers.back().slice(0, start, start + plan_.size()));
  }
  std::vector<Argument> arguments(views.begin(), views.end());
  arguments.insert(arguments.end(), {plan_.n, plan_.stride, plan_.scalar});
  kernel_.launch(plan_.programs, arguments,
                 {std::nullopt, plan_.num_warps, std::nullopt, /*fuse_multiply_add=*/false});

  std::vector<std::vector<std::uint64_t>> outputs;
  for (const Tensor& buffer : std::span(buffers).subspan(num_inputs)) {
    for (std::uint64_t& bits : outputs.emplace_back(bits_of(buffer))) {
      if (std::isnan(Number::decode(bits, buffer.dtype()).to_double())) bits = UINT64_MAX;
    }
  }
  return outputs;
}

std::string RandomProgram::emit(const std::string& target, Stage stage) const {
  std::vector<Binding> bindings(plan_.dtypes.begin(), plan_.dtypes.end());
  bindings.resize(kernel_.definition().parameters.size());
  return kernel_.emit({bindings, target, Alignment::full, plan_.num_warps}, stage);
}

std::string RandomProgram::describe() const {
  return fmt::format(
      "seed {}: {} programs of {} warps, n = {}, stride = {}, scalar = {}, offsets {}, skipped "
      "steps {:#x}\n{}",
      plan_.seed, plan_.programs, plan_.num_warps, plan_.n, plan_.stride, plan_.scalar,
      plan_.offsets, plan_.skipped, emit("sm_80", Stage::mlir));
}

}  // namespace kiln::test
