// What C++ does while tracing that a loop or a branch would not do when it runs.
#include <kiln/trace.h>

#include <deque>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Body = std::function<void(const Ptr& x, const Ptr& y)>;

/// Runs the body on x = [1, 3, 6, 10], and gives y.
Values run(const Body& body) {
  const Kernel kernel({"carrying",
                       {{"x", Parameter::Kind::pointer}, {"y", Parameter::Kind::pointer}},
                       [&](auto, std::span<const Value> values) { body(values[0], values[1]); }});
  const Tensor x = Tensor::from({1, 3, 6, 10}, f32);
  const Tensor y = Tensor::zeros({4}, f32);
  kernel.launch(1, std::array<Argument, 2>{x, y});
  return y;
}

template <class State>
void differences(const Ptr& x, const Ptr& y) {
  State current = zeros({}, f32);
  for (const Value i : range(0, 4)) {
    const Value previous = current;
    current = load(x + i);
    store(y + i, current - previous);
  }
}

DEVICE_TEST("a loop cannot carry a plain Value by copying it first") {
  CHECK(run(differences<Var>) == Values{1, 2, 3, 4});
  CHECK_ERROR(run(differences<Value>), "cpp_state_test.cpp:", "declare it as a Var");
}

DEVICE_TEST("a loop cannot carry a Value in a container") {
  const auto sliding = [](const Ptr& x, const Ptr& y) {
    std::deque<Value> window{zeros({}, f32)};
    for (const Value i : range(0, 4)) {
      window.push_back(load(x + i));
      store(y + i, window.back() - window.front());
      window.pop_front();
    }
  };
  const auto lazy = [](const Ptr& x, const Ptr& y) {
    std::optional<Value> previous;
    for (const Value i : range(0, 4)) {
      store(y + i, previous ? load(x + i) - *previous : load(x + i));
      previous.emplace(load(x + i));
    }
  };
  const auto swapping = [](const Ptr& x, const Ptr& y) {
    std::deque<Var> now{load(x)};
    std::deque<Var> next{load(x + 1)};
    for (const Value i : range(0, 4)) {
      store(y + i, now[0]);
      std::swap(now, next);
    }
  };
  for (const Body& body : std::vector<Body>{sliding, lazy, swapping})
    CHECK_ERROR(run(body), "cpp_state_test.cpp:", "Var");
}

DEVICE_TEST("a branch leaves nothing behind in a container") {
  const auto after_branch =
      [](const std::function<void(std::vector<Value>&, std::deque<Var>&, const Value&)>& change) {
        return run([&](const Ptr& x, const Ptr& y) {
          const Value other = load(x + 3);
          std::vector<Value> values{load(x)};
          values.reserve(4);
          std::deque<Var> variables{load(x + 1), load(x + 2)};
          if_then(other < 0, [&] { change(values, variables, other); });
          store(y, values.back());
          store(y + 1, variables.back());
        });
      };
  CHECK(after_branch([](auto&, auto& variables, auto&) {
          std::swap(variables[0], variables[1]);
        }) == Values{1, 6, 0, 0});
  CHECK_ERROR(after_branch([](auto& values, auto&, auto& other) { values.push_back(other); }),
              "only a Var");
  CHECK_ERROR(
      after_branch([](auto&, auto& variables, auto& other) { variables.emplace_back(other); }),
      "only a Var");

  const auto swapping = [](const Ptr& x, const Ptr& y) {
    std::deque<Var> a{load(x)};
    std::deque<Var> b{load(x + 1)};
    if_then(a[0] < 0, [&] { std::swap(a, b); });
    store(y, a[0]);
  };
  CHECK_ERROR(run(swapping), "an earlier loop or branch changes", "Var");
}

TEST_CASE("the interpreter finds a flag, a counter or a pointer that a loop changes") {
  const auto flagged = [](const Ptr& x, const Ptr& y) {
    bool first = true;
    for (const Value i : range(0, 4))
      store(y + i, std::exchange(first, false) ? load(x) : load(x + i) * 2);
  };
  const auto counting = [](const Ptr& x, const Ptr& y) {
    int next = 0;
    while_loop([&] { return load(y + 3) == 0; }, [&] { store(y + next++, load(x)); });
  };
  const auto pointing = [](const Ptr& x, const Ptr& y) {
    Var a = load(x);
    Var b = load(x + 1);
    Var* now = &a;
    for (const Value i : range(0, 4)) store(y + i, *std::exchange(now, now == &a ? &b : &a));
  };
  const ScopedSettings scope([](Settings& changed) { changed.device = Device::interpreter(); });
  for (const Body& body : std::vector<Body>{flagged, counting, pointing})
    CHECK_ERROR(run(body), "cpp_state_test.cpp:", "changes C++ state");
}

DEVICE_TEST("scratch objects from outside a loop, and containers of Vars, work") {
  const auto body = [](const Ptr& x, const Ptr& y) {
    const Value half = where(load(x) > 0, 0.5, 0.0);
    Value scratch = zeros({}, f32);
    std::vector<Value> terms;
    std::deque<Var> last{zeros({}, f32), zeros({}, f32)};
    for (const Value i : range(0, 4)) {
      scratch = zeros_like(scratch);
      terms.assign({load(x + i) * half, scratch, last[1]});
      if_then(i != 2, [&] { store(y + i, terms[0] + terms[1] + terms[2]); });
      std::swap(last[0], last[1]);
      last[0] = terms[0];
    }
  };
  CHECK(run(body) == Values{0.5, 1.5, 0, 6.5});
}

DEVICE_TEST("a vector may grow in a body, if nothing that it gains is used outside") {
  const auto growing = [](const Ptr& x, const Ptr& y) {
    std::vector<Value> terms{load(x)};
    for (const Value i : range(0, 3)) {
      terms.push_back(load(x + i + 1));
      store(y + i, terms[0] + terms[1]);
      terms.pop_back();
    }
    store(y + 3, terms[0]);
  };
  CHECK(run(growing) == Values{4, 7, 11, 1});
  const auto collecting = [](const Ptr& x, const Ptr& y) {
    std::vector<Value> loaded;
    for (int j = 0; j < 3; ++j) {
      if_then(load(x) > 0, [&] {
        loaded.push_back(load(x + j));
        store(y + j, loaded[j]);
      });
    }
  };
  CHECK(run(collecting) == Values{1, 3, 6, 0});
  const auto rotating = [](const Ptr& x, const Ptr& y) {
    std::deque<Value> ring{load(x), load(x + 1)};
    for (const Value i : range(0, 4)) {
      store(y + i, ring.front());
      ring.push_back(ring.front());
      ring.pop_front();
    }
  };
  CHECK_ERROR(run(rotating), "cpp_state_test.cpp:", "Var");
}

COMPILED_TEST("a loop may remember a value that no iteration changes") {
  const auto remembering = [](const Ptr& x, const Ptr& y) {
    std::optional<Value> second;
    for (const Value i : range(0, 4)) {
      if (!second) second = load(x + 1);
      store(y + i, load(x + i) + *second);
    }
  };
  CHECK(run(remembering) == Values{4, 6, 9, 13});
}

COMPILED_TEST("a generator may keep state of its own across bodies") {
  const auto numbering = [](const Ptr& x, const Ptr& y) {
    const std::deque<Var> values{load(x), load(x + 1)};
    int column = 0;
    for (const Var& value : values) if_then(value > 0, [&] { store(y + column++, value); });
  };
  CHECK(run(numbering) == Values{1, 3, 0, 0});
}

KILN_KERNEL(many_branches, Ptr x, int COUNT) {
  std::deque<Var> variables;
  for (int i = 0; i < COUNT; ++i) variables.emplace_back(load(x + i));
  for (int i = 0; i < COUNT; ++i)
    if_then(variables[(i + 1) % COUNT] > 0, [&] { variables[i] += 1; });
  for (int i = 0; i < COUNT; ++i) store(x + i, variables[i]);
}

TEST_CASE("a branch carries only the Vars that it assigns") {
  const Trace& trace = many_branches.trace(std::vector<Binding>{i32, 1500});
  CHECK(trace.types.size() < 1500 * 30);
  const Tensor x = Tensor::from({0, 2, 0, 0}, i32, Device::cpu());
  many_branches[1](x, 4);
  CHECK(Values(x) == Values{1, 2, 0, 1});
}

extern const Elementwise endless;
KILN_ELEMENTWISE(endless, Value x) { return endless(x + 1); }

extern const Elementwise power;
KILN_ELEMENTWISE(power, Value x, int n) { return n == 1 ? x : x * power(x, n - 1); }

extern const Elementwise on_tensors;
KILN_ELEMENTWISE(on_tensors, Value x) {
  on_tensors(Tensor::zeros({1}, f32, Device::interpreter()));
  return x;
}

TEST_CASE("a formula that calls itself without end is an error") {
  const Tensor x = Tensor::from({-1}, f32, Device::interpreter());
  CHECK_ERROR(endless(x), "the formula 'endless'", "calls itself");
  CHECK_ERROR(on_tensors(x), "calls that same formula");
  CHECK(Values(power(x, 101)) == Values{-1});
}

extern const Elementwise later;
void launch_later();
const Message too_early([] { later(Tensor::zeros({1}, f32, Device::interpreter())); });
const Message launched_too_early(launch_later);
KILN_ELEMENTWISE(later, Value x) { return x; }
KILN_KERNEL(later_kernel, Ptr x) { store(x, 1); }
void launch_later() { later_kernel[1](Tensor::zeros({1}, f32, Device::interpreter())); }

TEST_CASE("a formula or a kernel that is used before its initialiser is named") {
  CHECK(too_early == std::vector<std::string>{"'later' is used before its initialiser"});
  CHECK(launched_too_early == std::vector<std::string>{"'later_kernel' is used before"});
}

KILN_KERNEL(first_of_each, PtrList sources, Ptr y, Index shift) {
  store(y + program_id(0), load(sources[program_id(0) + shift]));
}

TEST_CASE("an index outside a list is an error that names the list") {
  for (const Device device : {Device::cpu(), Device::interpreter()}) {
    const TensorList list({Tensor::full({1}, 5, f32, device), Tensor::full({3}, 7, f32, device)});
    const Tensor y = Tensor::zeros({3}, f32, device);
    first_of_each[2](list, y, 0);
    CHECK(Values(y) == Values{5, 7, 0});
    for (const std::int64_t shift : {std::int64_t{1}, std::int64_t{-1}, INT64_MIN})
      CHECK_ERROR(first_of_each[2](list, y, shift), "the list 'sources' has no tensor",
                  "cpp_state_test.cpp:");
  }
}

}  // namespace
}  // namespace kiln::test
