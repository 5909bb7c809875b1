// Where the `cpu` device's fused loops could differ from one operation on whole tiles after
// another.
#include "kernels/formula/arguments.h"
#include "tests/support/child.h"

namespace kiln::test {
namespace {

/// Runs a body on one program, with two tensors that may be the same, here and on the interpreter.
void check_body(const std::function<void(const Ptr& x, const Ptr& y, const Value& n)>& body,
                const std::vector<std::int64_t>& sizes = {0}) {
  const Kernel kernel(
      KernelDefinition{"swept", parameters_of<Ptr, Ptr, Index>("Ptr x, Ptr y, Index n"),
                       [&](std::span<const Binding>, std::span<const Value> values) {
                         body(values[0], values[1], values[2]);
                       }});
  for (const std::int64_t n : sizes) {
    for (const bool in_place : {false, true}) {
      const auto run = [&](Device device) {
        const Tensor x = Tensor::arange(2100, i32, device);
        const Tensor y = in_place ? x : Tensor::zeros({2100}, i32, device);
        kernel.launch(1, std::array<Argument, 3>{x, y, n});
        return y.to_vector<int>();
      };
      INFO("n = ", n, std::string(in_place ? ", in place" : ""));
      const std::vector<int> got = run(default_device());
      CHECK(got == run(Device::interpreter()));
    }
  }
}

const std::vector<std::int64_t> edges{INT64_MIN, -1,  0,    1,    15,   16,       17,
                                      48,        511, 1023, 1024, 1025, INT64_MAX};

COMPILED_TEST("a tile is loaded whole before a store overwrites it") {
  check_body([](const Ptr& x, const Ptr& y, const Value&) {
    const Value lanes = arange(0, 1024);
    store(y + lanes + 20, load(x + lanes));
  });
  check_body([](const Ptr& x, const Ptr& y, const Value&) {
    const Value lanes = arange(0, 1024);
    const Value old = load(x + lanes);
    store(y + lanes, old + 1);
    store(y + lanes + 40, old * sum(old, 0));
    store(y + lanes + 1000, load(x + lanes) - old);
  });
  check_body(
      [](const Ptr& x, const Ptr& y, const Value& n) {
        const Value lanes = arange(0, 256);
        const Value old = load(x + lanes);
        for (const Value i : range(0, n)) store(y + lanes + i, old + load(x + lanes / 64));
        store(y + lanes + 512, old);
      },
      {0, 3});
}

COMPILED_TEST("a loop replaces its tiles all at once") {
  check_body(
      [](const Ptr& x, const Ptr& y, const Value& n) {
        const Value places = reshape(arange(0, 1024), {32, 32});
        Var a = load(x + places);
        Var b = a * 3;
        Var counts = zeros({32, 32}, i32);
        Var rows = zeros({32}, i32);
        for (const Value i : range(0, n)) {
          const Value next = trans(a) + b + expand_dims(rows, 0) + counts;
          b = a;
          rows += cast(sum(flip(a, 1), 0), i32);
          counts += cast(i, i32) + 1;
          a = next;
        }
        store(y + places, a - b + counts);
      },
      {0, 1, 4});
}

COMPILED_TEST("a mask may end, begin or wrap anywhere in a row") {
  using Mask = Value (*)(const Value& lanes, const Value& n);
  for (const Mask mask_of : std::vector<Mask>{
           [](const Value& lanes, const Value& n) { return lanes < n; },
           [](const Value& lanes, const Value& n) { return n >= lanes; },
           [](const Value& lanes, const Value& n) { return (lanes > n) & (lanes <= 700); },
           [](const Value& lanes, const Value& n) { return cast(lanes - n, u32) < 600; },
           [](const Value& lanes, const Value& n) { return lanes + n + (INT64_MAX - 600) < 0; },
           [](const Value& lanes, const Value& n) { return (lanes / 4 < n) & (n != 17); }}) {
    check_body(
        [&](const Ptr& x, const Ptr& y, const Value& n) {
          const Value lanes = arange(0, 1024);
          const Value mask = mask_of(lanes, n);
          const Value loaded = load(x + lanes, mask, 5);
          store(y + lanes, loaded + sum(loaded, 0) + sum(loaded * lanes, 0) + argmin(loaded, 0),
                mask);
          store(y + 2000, max(loaded, 0, mask) + sum(loaded, 0, mask));
        },
        edges);
  }
  check_body(
      [](const Ptr& x, const Ptr& y, const Value& n) {
        const Value rows = expand_dims(arange(0, 256), 1);
        const Value columns = expand_dims(arange(0, 4), 0);
        const Value mask = (rows < n) & (columns <= n % 5);
        const Value loaded = load(x + rows * 5 + columns, mask, 1);
        store(y + rows * 5 + columns,
              loaded + expand_dims(sum(loaded, 0), 0) * expand_dims(cast(sum(loaded, 1), i8), 1),
              mask);
      },
      edges);
}

COMPILED_TEST("a costly tile may be used in a branch first, and at the end of a long chain") {
  check_body(
      [](const Ptr& x, const Ptr& y, const Value& n) {
        const Value places = expand_dims(arange(0, 64), 0);
        const Value costly = expand_dims(1000 / (load(x + arange(0, 64)) + 1), 0);
        if_then(n > 0, [&] { store(y + 1000 + places, costly); });
        store(y + 100 + places, costly - max(costly));
      },
      {0, 1});
  check_body([](const Ptr& x, const Ptr& y, const Value&) {
    Value chain = load(x + arange(0, 32));
    for (int i = 0; i < 5000; ++i) chain = (chain * 3) ^ i;
    store(y + arange(0, 32), chain);
  });
}

DEVICE_TEST("masked-off products add +0, and results at the ends of the range are kept") {
  const auto of = [](const auto& function, const std::vector<double>& values) {
    return Values(apply([&](const std::vector<Value>& x) { return function(x[0]); },
                        {Tensor::from(values, f64)}, f64));
  };
  CHECK(
      of([](const Value& x) { return x + sum(x * x, 0, arange(0, x.shape()[0]) < program_id(1)); },
         {-0.0}) == Values{0.0});
  if (default_device().is_gpu()) return;
  constexpr double largest = std::numeric_limits<double>::max();
  constexpr double least = std::numeric_limits<double>::denorm_min();
  CHECK(of([](const Value& x) { return pow(x, x / x); }, {largest}) == Values{largest});
  CHECK(of([](const Value& x) { return asinh(tan(log1p(x))); }, {-least}) == Values{-least});
}

COMPILED_TEST("a failed assertion keeps its program from going on") {
  if (default_device().is_gpu()) return;
  CHECK_ERROR(check_body(
                  [](const Ptr& x, const Ptr& y, const Value& n) {
                    const Value lanes = arange(0, 64) * n;
                    device_assert(lanes < 2100, "too far");
                    store(y + lanes, load(x + lanes));
                  },
                  {std::int64_t{1} << 40}),
              "too far");
}

TEST_CASE("the sum of a huge tile on cpu is as accurate as a short one") {
  const Kernel kernel(KernelDefinition{"huge", parameters_of<Ptr>("Ptr x"),
                                       [](std::span<const Binding>, std::span<const Value> values) {
                                         store(values[0],
                                               sum(load(values[0] + arange(0, 1 << 20)), 0));
                                       }});
  const Tensor x = Tensor::full({1 << 20}, 0.1, f32, Device::cpu());
  kernel.launch(1, std::array<Argument, 1>{x});
  CHECK(x.to_vector<float>()[0] == doctest::Approx(0.1 * (1 << 20)).epsilon(2e-6));
}

TEST_CASE("code for another level of the processor is a miss") {
  if (Device::cpu().target() == "x86-64" || !Device::cpu().target().starts_with("x86")) return;
  const Children children;
  CHECK_HAS(children.run({"launch"}, {"KILN_DEVICE=cpu", "KILN_CPU_TARGET=x86-64"}),
            "right compiles=1");
  CHECK_HAS(children.run({"launch"}, {"KILN_DEVICE=cpu"}), "right compiles=1");
  CHECK_HAS(children.run({"launch"}, {"KILN_DEVICE=cpu", "KILN_CPU_TARGET= X86-64"}),
            "right compiles=0");
  CHECK_HAS(children.run({}, {"KILN_CPU_TARGET=avx"}), "write one of x86-64, x86-64-v3");
}

}  // namespace
}  // namespace kiln::test
