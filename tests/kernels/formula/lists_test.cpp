// Formulas on lists of tensors. tests/python/test_lists.py compares the optimisers with PyTorch's.
#include <random>

#include "runtime/devices/meta/meta_backend.h"
#include "tests/support/contention.h"

namespace kiln::test {
namespace {

KILN_FORMULA_N(2, glide, Value weight, Value velocity, Value grad, Value rate) {
  const Value next = 0.5 * velocity + grad;
  return {weight - rate * next, next};
}
KILN_ELEMENTWISE(place_in_list, Value x) { return element_index(x); }
KILN_FORMULA(place_and_sum, Value x) { return element_index(x) + cast(kiln::sum(x), i64); }

constexpr double untouched = -1;

/// Views of one buffer, with a gap of at least one element before each.
struct Carved {
  Carved(const std::vector<std::int64_t>& sizes, DType dtype, int gap, int first_value) {
    Values all;
    std::vector<std::int64_t> starts;
    for (const std::int64_t size : sizes) {
      all.insert(all.end(), gap, untouched);
      starts.push_back(std::ssize(all));
      for (std::int64_t i = 0; i < size; ++i) all.push_back(2 * double((first_value + i) % 7));
    }
    all.push_back(untouched);
    buffer = Tensor::from(all, dtype);
    for (std::size_t i = 0; i < sizes.size(); ++i)
      tensors.push_back(buffer.slice(0, starts[i], starts[i] + sizes[i]));
  }

  Tensor buffer = Tensor::empty({0}, f32);
  std::vector<Tensor> tensors;
};

std::vector<std::int64_t> some_sizes(int count) {
  std::vector<std::int64_t> sizes{0, 1, 1023, 1024, 1025, 0, 0, 2048, 4096, 9001, 3};
  for (std::mt19937 generator(3); std::ssize(sizes) < count;) sizes.push_back(generator() % 40);
  sizes.push_back(0);
  return sizes;
}

TensorList filled(const std::vector<Shape>& shapes, double value, DType dtype = f32,
                  Device device = default_device()) {
  std::vector<Tensor> tensors;
  tensors.reserve(shapes.size());
  for (const Shape& shape : shapes) tensors.push_back(Tensor::full(shape, value, dtype, device));
  return TensorList(tensors);
}

Values joined(const TensorList& list) {
  Values all;
  for (const Tensor& tensor : list.tensors()) std::ranges::copy(Values(tensor), back_inserter(all));
  return all;
}

DEVICE_TEST("a formula updates lists of any sizes and alignments in place, and nothing between") {
  const auto sizes = some_sizes(default_device() == Device::interpreter() ? 30 : 2500);
  for (const DType dtype : {bf16, f32}) {
    const Carved weights(sizes, dtype, 1, 0);
    const Carved velocities(sizes, f32, 3, 2);
    const Carved grads(sizes, dtype, 8, 5);
    const TensorList w(weights.tensors);
    const TensorList v(velocities.tensors);
    const TensorList g(grads.tensors);
    const auto whole = [](const TensorList& list) {
      return Tensor::from(joined(list), list[0].dtype());
    };
    const auto [next_w, next_v] = glide(whole(w), whole(v), whole(g), 2);
    glide.into(w, v)(w, v, g, 2);
    CHECK(joined(w) == Values(next_w));
    CHECK(joined(v) == Values(next_v));
    CHECK(std::ranges::count(Values(velocities.buffer), untouched) == 3 * sizes.size() + 1);
  }
}

TEST_CASE("a call on lists is one launch") {
  const std::vector<Shape> shapes(3000, {3, 1000});
  const TensorList x = filled(shapes, 0, f32, Device::meta());
  const std::vector<Rehearsed> launches = rehearse([&] { ops::relu.into(x)(x); });
  CHECK(launches.size() == 1);
}

DEVICE_TEST("a call on lists makes its outputs, takes single values, and has a backward") {
  const std::vector<Shape> shapes{{2, 3}, {}, {0, 4}, {1500}};
  const TensorList x = filled(shapes, 4);
  const auto [weights, velocities] = glide(x, x, x, Tensor::full({1, 1}, 0.5, f32));
  CHECK(joined(weights) == Values(1507, 1));
  CHECK(joined(velocities) == Values(1507, 6));
  for (std::size_t i = 0; i < shapes.size(); ++i) CHECK(weights[i].shape() == shapes[i]);
  CHECK(ops::relu.dtype(f16)(x)[0].dtype() == f16);
  const std::vector<TensorList> gradients = glide.only("grad").backward(x, nullptr, x, x, x, 2);
  CHECK(joined(gradients.at(0)) == Values(1507, -8));
  CHECK(joined(ops::relu(filled({{0}, {0}}, 0))).empty());
}

DEVICE_TEST("a formula that reduces or broadcasts takes lists too") {
  const TensorList x = filled({{2, 4}, {1, 4}, {3, 4}}, 3);
  CHECK(joined(ops::formulas::softmax(x)) == Values(24, 0.25));
  CHECK(joined(ops::bias_relu.into(x)(x, Tensor::full({4}, 2, f32))) == Values(24, 5));
  const TensorList zeros = filled({{2}, {0}, {3}}, 0);
  const Values places{0, 1, 0x2p40, 0x2p40 + 1, 0x2p40 + 2};
  CHECK(joined(place_in_list(zeros)) == places);
  CHECK(joined(place_and_sum(zeros)) == places);
  const auto [elements, scales] = ops::quantise_mx(filled({{2, 32}, {64}}, 3), f4e2m1x2);
  CHECK(joined(ops::dequantise_mx(elements, scales)) == Values(128, 3));
}

DEVICE_TEST("a graph replays a step on lists, and reads its rate again") {
  const std::vector<Shape> shapes{{5}, {3000}};
  const Tensor rate = Tensor::full({}, 1, f32);
  const TensorList weights = filled(shapes, 100);
  const TensorList velocities = filled(shapes, 8);
  const TensorList grads = filled(shapes, 4);
  const Graph graph = Graph::capture([&] {
    glide.into(weights, velocities)(weights, velocities, TensorList(grads.tensors()), rate);
  });
  graph.replay();
  rate.fill(2);
  graph.replay();
  CHECK(joined(weights) == Values(3005, 76));
}

DEVICE_TEST("a list that is made during a capture can be used before the first replay") {
  const Tensor x = Tensor::full({3}, -8, f32);
  std::optional<TensorList> list;
  const Graph graph = Graph::capture([&] {
    list.emplace(std::vector{x});
    ops::leaky_relu.into (*list)(*list, 0.5);
  });
  CHECK(joined(ops::leaky_relu(*list, 0.25)) == Values(3, -2));
  graph.replay();
  CHECK(Values(x) == Values(3, -4));
}

DEVICE_TEST("clipping scales by the norm of all of the tensors together") {
  for (const DType dtype : {bf16, f32, f64}) {
    const TensorList grads = filled({{0}, {3600}, {}, {7, 9}, {6336}}, 2, dtype);
    CHECK(ops::global_norm(grads).item() == 200);
    CHECK(ops::clip_by_global_norm(grads, 500).item() == 200);
    CHECK(joined(grads) == Values(10'000, 2));
    const Graph graph = Graph::capture([&] { ops::clip_by_global_norm(grads, 50); });
    graph.replay();
    CHECK(std::ranges::all_of(joined(grads), [](double x) { return std::abs(x - 0.5) < 1e-7; }));
  }
  CHECK(ops::global_norm(filled({{0}}, 0)).item() == 0);
  CHECK_ERROR(ops::clip_by_global_norm(filled({{1}}, 0), -1), "'max_norm'", "-1");
  const Tensor twice = Tensor::zeros({2}, f32);
  CHECK_ERROR(ops::clip_by_global_norm(TensorList({twice, twice}), 1), "clip_by_global_norm",
              "overlap");
  CHECK_ERROR(ops::global_norm(filled({{1}}, 0, i32)), "'tensors'", "i32");
}

TEST_CASE("an error names the list and the index, and nothing is written") {
  const TensorList a = filled({{2}, {3}, {4}}, 1);
  const TensorList b = filled({{2}, {3}, {4}}, 2);
  const TensorList c = filled({{2}, {3}, {4}}, 3);
  const auto step = glide.into(a, b);
  CHECK_ERROR(step(a, b, filled({{2}, {3}}, 0), 1), "glide", "'grad' has 2 tensors",
              "'weight' has 3");
  CHECK_ERROR(step(a, b, filled({{2}, {3}, {2, 2}}, 0), 1), "tensor 2 of 'grad'", "[2, 2]", "[4]");
  CHECK_ERROR(glide.into(a, filled({{2}, {4}, {3}}, 0))(a, b, c, 1), "tensor 1 of output 1");
  CHECK_ERROR(glide.into(a, a)(a, b, c, 1), "overlap");
  CHECK_ERROR(glide.into(a)(a, b, c, 1), "into");
  CHECK_ERROR(glide.into(a[0], b[0])(a, b, c, 1), "single tensors");
  CHECK_ERROR(step(a[0], b[0], c[0], 1), "lists");
  CHECK_ERROR(step(a, b, c, a[2].select(0, 1)), "tensor 2 of output 0 overlaps 'rate'");
  CHECK_ERROR(ops::leaky_relu(a, b), "'negative_slope' takes no tensor");
  CHECK_ERROR(step(a, b, filled({{2}, {3}, {4}}, 0, f32, Device::meta()), 1), "'grad'", "meta");

  const TensorList twice({a[0], a[0]});
  CHECK_ERROR(ops::relu.into(twice)(twice), "tensor 1 of output 0 overlaps tensor 0 of output 0");
  const TensorList pair({a[0], b[0]});
  CHECK_ERROR(ops::relu.into(TensorList({b[0], a[0]}))(pair), "of output 0 overlaps tensor", "'x'");
  CHECK(joined(a) == Values(9, 1));
  CHECK(joined(b) == Values(9, 2));
}

CONTENTION_TEST("each launch on lists sees the one before, at any alignment") {
  const Tensor all = Tensor::empty({Contention::programs() * 3001}, bf16);
  std::vector<Tensor> parts;
  for (std::int64_t start = 0; start < all.numel(); start += 3001)
    parts.push_back(all.slice(0, start, start + 3001));
  const TensorList weights(parts);
  const TensorList velocities = filled(std::vector<Shape>(parts.size(), {3001}), 2, bf16);
  Contention::check(all, {6}, [&] {
    glide.into(weights, velocities)(weights, velocities, 1, -1);
    glide.into(weights, velocities)(weights, velocities, 1, -2);
  });
  const TensorList ones = filled(std::vector<Shape>(100, {10'000}), 1);
  const Tensor norm = Tensor::empty({}, f32);
  Contention::check(norm, {1000}, [&] { norm.copy_from(ops::global_norm(ones)); });
}

}  // namespace
}  // namespace kiln::test
