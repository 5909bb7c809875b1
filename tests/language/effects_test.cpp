// Branches, while loops, atomics, random numbers, lists and the intrinsics.
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <numeric>
#include <set>

#include "tests/support/testing.h"
#include "tools/cli/process.h"

namespace kiln::test {
namespace {

KILN_KERNEL(collatz, Ptr steps, Ptr odd_steps) {
  Var n = program_id(0) + 1;
  Var count = zeros({}, i32);
  Var odd = zeros({256}, i32);
  while_loop([&] { return n != 1; },
             [&] {
               if_then_else(
                   n % 2 == 0, [&] { n /= 2; },
                   [&] {
                     n = 3 * n + 1;
                     for (const Value round : range(0, 2))
                       odd += cast(sum(arange(0, 256) < round), i32);
                   });
               count += 1;
             });
  store(steps + program_id(0), count);
  if_then(count != 0, [&] { store(odd_steps + program_id(0), max(odd)); });
}

DEVICE_TEST("while loops and branches nest") {
  const Tensor steps = Tensor::empty({7}, i32);
  const Tensor odd_steps = Tensor::full({7}, -1, i32);
  collatz[7](steps, odd_steps);
  CHECK(Values(steps) == Values{0, 1, 7, 2, 5, 8, 16});
  CHECK(Values(odd_steps) == Values{-1, 0, 2, 0, 1, 2, 5});
}

KILN_KERNEL(escapes, Ptr y, Index n, int HOW) {
  Value plain = n;
  const Value other = n + 1;
  if (HOW == 0) if_then(n > 0, [&] { plain = n * 2; });
  if (HOW == 1) if_then(n > 0, [&] { plain = other; });
  if (HOW == 2) while_loop([&] { return plain > 0; }, [&] { plain = plain - 1; });
  if (HOW == 3) if_then(arange(0, 2) > 0, [] {});
  if (HOW == 4) {
    std::vector<Var> state{n};
    if_then(n > 0, [&] { state.emplace_back(n); });
  }
  store(y, plain);
}

TEST_CASE("only a Var leaves a branch or a while loop") {
  const Tensor y = Tensor::zeros({}, i64);
  CHECK_ERROR(escapes[1](y, 1, 0), "effects_test.cpp:", "only a Var");
  CHECK_ERROR(escapes[1](y, 1, 1), "effects_test.cpp:", "even if that never runs");
  CHECK_ERROR(escapes[1](y, 1, 2), "the next iteration would not see that");
  CHECK_ERROR(escapes[1](y, 1, 3), "must be a scalar");
  CHECK_ERROR(escapes[1](y, 1, 4), "is destroyed in it");
  static_assert(!std::is_convertible_v<PtrList, Value>);
}

KILN_KERNEL(every_atomic, Ptr x, Index n) {
  const Value values = program_id(0) * 16 + arange(0, 16);
  const Value mask = values < n;
  const Value same = x + values * 0;
  atomic_add(same, 1, mask, MemoryOrder::relaxed);
  atomic_max(same + 1, values, mask, MemoryOrder::release, MemoryScope::system);
  atomic_min(same + 2, 3 - values, mask, MemoryOrder::acquire);
  atomic_xchg(same + 3, 5, mask);
  atomic_cas(same + 4, 0, 9, mask);
  atomic_cas(same + 5, 1, 9, mask);
  if (x.dtype().is_float()) return;
  atomic_or(same + 6, values, mask);
  atomic_xor(same + 7, values, mask);
  atomic_and(same + 8, values | 64, mask);
}

DEVICE_TEST("atomics on every dtype") {
  for (const DType dtype : {i16, i32, i64, u16, u32, u64, f16, bf16, f32, f64}) {
    INFO(dtype);
    const Tensor x = Tensor::from({0, 0, 0, 0, 0, 0, 0, 0, 96}, dtype);
    every_atomic[4](x, 51);
    Values want{51, 50, dtype.is_unsigned_integer() ? 0. : -47., 5, 9, 0, 63, 51, 64};
    if (dtype.is_float()) std::ranges::copy(Values{0, 0, 96}, want.end() - 3);
    CHECK(Values(x) == want);
  }
  CHECK_ERROR(every_atomic[1](Tensor::zeros({9}, i8), 1), "atomic_add", "16 bits or more");
}

/// The program that finishes last adds up what all have stored.
KILN_KERNEL(last_one_sums, Ptr parts, Ptr tickets, Ptr total) {
  store(parts + program_id(0) * 256 + arange(0, 256), program_id(0));
  if_then(atomic_add(tickets, 1) == num_programs(0) - 1, [&] {
    Var sums = zeros({256}, i64);
    for (const Value row : range(0, num_programs(0)))
      sums += load(parts + row * 256 + (255 - arange(0, 256)));
    store(total, sum(sums));
  });
}

DEVICE_TEST("an atomic's result reaches every thread, and orders their accesses") {
  const Tensor total = Tensor::zeros({}, i64);
  last_one_sums[300](Tensor::zeros({300, 256}, i64), Tensor::zeros({}, i32), total);
  CHECK(Values(total) == Values{256 * 299 * 150});
}

KILN_KERNEL(philox_words, Ptr x, Ptr y, Index seed) {
  const auto words = philox(seed, {load(x), load(x + 1), load(x + 2), load(x + 3)});
  for (int i = 0; i < 4; ++i) store(y + i, words.at(i));
}

// From kat_vectors in Random123, by D. E. Shaw Research.
DEVICE_TEST("Philox4x32-10 gives the published answers") {
  using Words = std::vector<std::uint64_t>;
  const auto run = [](const Words& counter, std::uint64_t key) {
    const Tensor y = Tensor::empty({4}, u32);
    philox_words[1](from_bits(counter, u32), y, static_cast<std::int64_t>(key));
    return bits_of(y);
  };
  CHECK(run({0, 0, 0, 0}, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(run(Words(4, 0xffffffff), UINT64_MAX) ==
        Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(run({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

DEVICE_TEST("rand and randn have the moments of their distributions") {
  std::vector<std::int64_t> offsets(1 << 15);
  std::iota(offsets.begin(), offsets.end(), 0);
  const auto moment = [](const Values& values, int power) {
    return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                                 [&](double x) { return std::pow(x, power); }) /
           std::ssize(values);
  };
  const Values uniform =
      apply([](const auto& x) { return rand(7, x[0]); }, {Tensor::from(offsets)}, f32);
  CHECK(uniform[0] >= 0);
  CHECK(std::ranges::max(uniform) < 1);
  CHECK(std::abs(moment(uniform, 1) - 0.5) < 0.006);
  CHECK(std::abs(moment(uniform, 2) - 1.0 / 3) < 0.006);
  const Values normal =
      apply([](const auto& x) { return randn(7, x[0]); }, {Tensor::from(offsets)}, f32);
  CHECK(std::abs(moment(normal, 1)) < 0.02);
  CHECK(std::abs(moment(normal, 2) - 1) < 0.03);
  CHECK(std::abs(moment(normal, 4) - 3) < 0.2);
  const Values far = apply([](const auto& x) { return randint(0, x[0]); },
                           {Tensor::from({0, 1LL << 32}, i64)}, u32);
  CHECK(far[0] == 0x6627e8d5);
  CHECK(far[1] != far[0]);
}

KILN_KERNEL(step_all, PtrList weights, PtrList gradients, Scalar rate) {
  for (const Value index : range(program_id(0), weights.size(), num_programs(0))) {
    for (const Value start : range(0, weights.numel(index), 512)) {
      const Value offsets = start + arange(0, 512);
      const Value mask = offsets < weights.numel(index);
      const Value weight_pointers = weights[index] + offsets;
      store(weight_pointers,
            load(weight_pointers, mask) - rate * load(gradients[index] + offsets, mask), mask);
    }
  }
}

DEVICE_TEST("lists of tensors, aligned or not") {
  for (const int shift : {0, 1}) {
    std::vector<Tensor> weights;
    std::vector<Tensor> gradients;
    for (int i = 0; i < 70; ++i) {
      weights.push_back(Tensor::full({13 * i + 1}, i, f32).slice(0, shift, 13 * i + shift));
      gradients.push_back(Tensor::full({13 * i}, 2, bf16));
    }
    step_all[3](TensorList(weights), TensorList(gradients), 0.25);
    for (int i = 0; i < 70; ++i) CHECK(Values(weights[i]) == Values(13 * i, i - 0.5));
  }
  CHECK_ERROR(TensorList({Tensor::zeros({1}, f32), Tensor::zeros({1}, f16)}), "tensor 1 is f16");
}

TEST_CASE("the interpreter checks the items of a list") {
  const auto list = [](int size) {
    return TensorList({Tensor::zeros({size}, f32, Device::interpreter())});
  };
  CHECK_ERROR(step_all[1](list(5), list(4), 1), "offset 4 is outside 'gradients[...]'");
}

DEVICE_TEST("tables, inline PTX and hints") {
  const Tensor indices = Tensor::from({2, 0, -1, 3, 1}, i8);
  CHECK(Values(apply([](const auto& x) { return lookup({0.5, -1, 8}, bf16, x[0]); }, {indices},
                     f32)) == Values{8, 0.5, 0, 0, -1});
  const auto product = [](const auto& x) {
    const Value wide = cast(x[0], f64);
    return inline_ptx("mul.rn.f64 $0, $1, $2;", {wide, wide + 1}, wide * (wide + 1));
  };
  CHECK(Values(apply(product, {indices}, f32)) == Values{6, 0, -0.0, 12, 2});
  CHECK_ERROR(
      apply([](const auto& x) { return inline_ptx("mov.b32 $0, $1;", {}, cast(x[0], i32)); },
            {indices}, f32),
      "$0 to $0");
}

KILN_KERNEL(promising, Ptr x, Ptr y, Ptr start, Cache cache) {
  const Value first = multiple_of(load(start), 4);
  assume(first >= 0);
  const Value offsets = first + arange(0, 512);
  prefetch(x + offsets);
  store(y + offsets, load(x + offsets, true, 0, cache), true, cache);
}

DEVICE_TEST("cache hints and true promises change no result") {
  const Tensor x = random_normal({516}, f32, 3);
  for (const Cache cache : {Cache::normal, Cache::l2_only, Cache::streaming, Cache::uncached}) {
    const Tensor y = Tensor::zeros({516}, f32);
    promising[1](x, y, Tensor::full({}, 4, i64), cache);
    CHECK(Values(y.slice(0, 4, 516)) == Values(x.slice(0, 4, 516)));
  }
}

TEST_CASE("multiple_of gives vectors, and the interpreter checks promises") {
  const std::string ptx = promising.emit({{f32, f32, i64, 2}, "sm_75"}, Stage::assembly);
  CHECK(ptx.find("ld.global.cs.v4") != std::string::npos);
  const Tensor x = Tensor::zeros({520}, f32, Device::interpreter());
  const auto start = [](int value) { return Tensor::full({}, value, i64, Device::interpreter()); };
  CHECK_ERROR(promising[1](x, x, start(6), Cache::normal),
              "effects_test.cpp:", "6 is not a multiple of 4");
  CHECK_ERROR(promising[1](x, x, start(-4), Cache::normal), "assume in program (0, 0, 0)");
}

KILN_KERNEL(guarded, Ptr x, Ptr y) {
  const Value indices = load(x + arange(0, 4));
  device_assert(indices < 2, "an index is too high", indices != 7);
  store(y + indices, 1, indices != 7);
}

DEVICE_TEST("an assertion that fails ends the launch") {
  const Tensor y = Tensor::zeros({2}, f32);
  guarded[1](Tensor::from({1, 7, 1, 1}, i64), y);
  CHECK(Values(y) == Values{0, 1});
  if (default_device().is_gpu()) return;  // There it would end this process's use of the GPU.
  CHECK_ERROR(guarded[1](Tensor::from({0, 1LL << 40, 0, 0}, i64), y),
              "an index is too high (effects_test.cpp:");
  CHECK(Values(y) == Values{0, 1});
}

KILN_KERNEL(talkative, Index divisor) {
  device_print("100%");
  const Value column = expand_dims(arange(0, 2), 1);
  device_print("at", {column - 1, cast(column, bf16) / divisor});
}

DEVICE_TEST("device_print writes one line for each element") {
  const cli::TemporaryDirectory directory;
  std::fflush(stdout);
  const int saved = dup(STDOUT_FILENO);
  const int file = open((directory / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  dup2(file, STDOUT_FILENO);
  talkative[1](4);
  default_device().synchronize();
  std::fflush(stdout);
  dup2(saved, STDOUT_FILENO);
  close(file);
  close(saved);
  std::multiset<std::string> lines;
  std::ifstream output(directory / "out");
  for (std::string line; std::getline(output, line);) lines.insert(line);
  CHECK(lines == std::multiset<std::string>{"program (0, 0, 0) 100%",
                                            "program (0, 0, 0) [0, 0] at -1 0",
                                            "program (0, 0, 0) [1, 0] at 0 0.25"});
}

}  // namespace
}  // namespace kiln::test
