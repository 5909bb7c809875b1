// A generic variant gives the bits of the specialised one, in any plan and layout.
#include <set>

#include "kernels/schedules/reducing/plan.h"
#include "runtime/devices/meta/meta_backend.h"
#include "tests/support/products.h"

namespace kiln::test {
namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensor&;

KILN_FORMULA(mixture, Value x, Value weight) {
  const Value y = x * 0.3 + weight;
  return exp(y - logsumexp(y)) / sqrt(variance(y * x) + 1);
}

KILN_FORMULA_N(4, awkward, Value x, Value weight) {
  const Value product = x * weight;
  return {sum(product * x + 1) + sum(product) * mean(x * x), argmax(product),
          round_to(log(abs(product)) * variance(product), bf16),
          x * max(x * 0.3, Groups{3}) - min(x)};
}

KILN_FORMULA(noisy_softmax, Value x) {
  const Value y = x + rand(7, element_index(x));
  return exp(y - logsumexp(y));
}

struct Subject {
  std::string name;
  /// What the length of a row must be a multiple of.
  int multiple;
  Tensors (*run)(In x, In grad, In weight);
};

const std::vector<Subject>& subjects() {
  static const std::vector<Subject> all{
      {"softmax", 1, [](In x, In, In) { return Tensors{ops::softmax(x)}; }},
      {"mixture", 1, [](In x, In, In weight) { return Tensors{mixture(x, weight)}; }},
      {"layer_norm backward", 1,
       [](In x, In grad, In weight) {
         return Tensors{ops::layer_norm_backward(grad, x, {.weight = weight, .bias = weight}).x};
       }},
      {"awkward", 3,
       [](In x, In, In weight) { return awkward.call(std::array<Argument, 2>{x, weight}); }},
      {"cross_entropy", 1,
       [](In x, In, In) {
         return Tensors{ops::cross_entropy(x, Tensor::full({x.size(0)}, 0, i64, x.device()), -100,
                                           ops::Reduction::none)};
       }},
      {"rms_norm", 1,
       [](In x, In, In weight) { return Tensors{ops::rms_norm(x, {.weight = weight})}; }},
      {"sum", 1, [](In x, In, In) { return Tensors{ops::formulas::sum.dtype(f32)(x)}; }},
      {"quantise_mx", 32,
       [](In x, In, In) {
         return find_formula("quantise_mx").call(std::array<Argument, 2>{x, f4e2m1x2});
       }},
      {"variance", 1, [](In x, In, In) { return Tensors{ops::formulas::variance.dtype(f32)(x)}; }},
      {"softmax backward", 1,
       [](In x, In grad, In) { return Tensors{ops::softmax_backward(grad, x)}; }},
      {"noisy_softmax", 1, [](In x, In, In) { return Tensors{noisy_softmax(x)}; }},
      {"bias_gelu", 1, [](In x, In, In weight) { return Tensors{ops::bias_gelu(x, weight)}; }},
      {"silu_mul", 1, [](In x, In grad, In) { return Tensors{ops::silu_mul(x, grad.clone())}; }}};
  return all;
}

void check_same_bits(const std::function<Tensors()>& run) {
  const Tensors specialised = run();
  const ScopedSettings generic([](Settings& changed) { changed.specialise = false; });
  for (std::size_t i = 0; const Tensor& got : run()) {
    INFO("result ", i);
    CHECK(bool(bits_of(got) == bits_of(specialised[i++])));
  }
}

enum class Layout : std::uint8_t { dense, offset, transposed, every_other };

struct Rows {
  DType dtype;
  int rows;
  int length;
  Layout layout = Layout::dense;

  Tensor make(unsigned seed) const {
    switch (layout) {
      case Layout::offset:
        return random_normal({rows, length + 3}, dtype, seed).slice(1, 3, length + 3);
      case Layout::transposed: return random_normal({length, rows}, dtype, seed).transpose(0, 1);
      case Layout::every_other:
        return random_normal({rows, 2 * length}, dtype, seed).slice(1, 0, 2 * length, 2);
      default: return random_normal({rows, length}, dtype, seed);
    }
  }
};

/// The host compiles slowly, so each case there takes a few subjects in turn.
void check_rows(const std::vector<Rows>& cases) {
  const std::size_t count =
      default_device() == Device::cpu() || default_device() == Device::emulator()
          ? setting("KILN_TEST_SUBJECTS", 3)
          : subjects().size();
  for (std::size_t turn = 0; const Rows& batch : cases) {
    const Tensor x = batch.make(1);
    const Tensor grad = batch.make(2);
    const Tensor weight = random_normal({batch.length}, batch.dtype, 3);
    for (std::size_t i = 0; i < count; ++i) {
      const Subject& subject = subjects()[turn++ % subjects().size()];
      INFO(subject.name, " of ", batch.rows, " x ", batch.length, " ", batch.dtype, ", layout ",
           int(batch.layout));
      if (batch.length % subject.multiple == 0)
        check_same_bits([&] { return subject.run(x, grad, weight); });
    }
  }
}

DEVICE_TEST("generic variants give the bits of specialised ones") {
  check_rows({{f32, 70, 21},
              {bf16, 9, 1344},
              {bf16, 2, 300'002},
              {f32, 3, 8202},
              {bf16, 5, 96, Layout::offset},
              {bf16, 64, 96, Layout::transposed},
              {f32, 37, 300, Layout::transposed},
              {f16, 4, 1},
              {f64, 3, 192, Layout::every_other}});
}

DEVICE_TEST("generic variants follow a plan that streams, or has a launch for each pass") {
  using reducing::Sharing;
  for (const reducing::Plan& plan :
       {reducing::Plan{{.block = 64, .chunks = 4, .whole = -1, .shifts = true}, 2},
        {{.block = 128, .chunks = 2, .shifts = true, .sharing = Sharing::launches, .capacity = 16},
         1},
        {{.block = 32, .chunks = 2, .whole = -1, .sharing = Sharing::launches, .capacity = 16},
         1,
         7}}) {
    const reducing::ForcedPlan forced(plan);
    check_rows({{f32, 5, 672}, {f32, 8, 399, Layout::transposed}});
  }
}

DEVICE_TEST("generic variants take strands, many dimensions and empty rows") {
  const Tensor images = random_normal({2, 1100, 6}, f32, 1).transpose(1, 2);
  const ops::Norm norm{random_normal({6}, f32, 3), random_normal({6}, f32, 4), 1e-5};
  check_same_bits([&] { return Tensors{ops::group_norm(images, 2, norm)}; });
  check_same_bits([&] { return Tensors{ops::group_norm(images.clone(), 2, norm)}; });
  // So many states are combined by a separate launch in the specialised variant too.
  const Tensor deep = random_normal({2, 1100, 18}, f32, 1).transpose(1, 2);
  check_same_bits([&] { return Tensors{ops::group_norm(deep, 2)}; });
  const Tensor sparse = random_normal({3, 3, 3, 3, 3, 9}, f32, 1)
                            .slice(1, 0, 2)
                            .slice(2, 0, 2)
                            .slice(3, 0, 2)
                            .slice(4, 0, 2)
                            .slice(5, 0, 8);
  check_same_bits([&] { return Tensors{ops::softmax(sparse), ops::relu(sparse)}; });
  check_same_bits([&] { return Tensors{ops::sum(Tensor::zeros({3, 0}, f32), 1)}; });
}

DEVICE_TEST("generic variants sum the gradient of a weight, and multiply matrices") {
  const Tensor x = random_normal({301, 1100}, f32, 1);
  const Tensor grad = random_normal(x.shape(), f32, 2);
  const Tensor weight = random_normal({1100}, f32, 3);
  const auto run = [&] {
    const ops::NormGradients norm =
        ops::layer_norm_backward(grad, x, {.weight = weight, .bias = weight});
    const Tensor part = x.slice(0, 0, 70).slice(1, 1, 40);
    return Tensors{*norm.weight, *norm.bias, ops::bias_relu.backward(grad, x, weight)[1],
                   ops::linear(part, part, weight.slice(0, 0, 70)),
                   ops::matmul(part.transpose(0, 1), part)};
  };
  const Tensors want = run();
  const ScopedSettings generic([](Settings& changed) { changed.specialise = false; });
  for (std::size_t i = 0; const Tensor& got : run()) check_close(got, want[i++], 1e-4);
}

DEVICE_TEST("generic variants keep the states of each row where a slot group sums over several") {
  // So many parts leave room for only two slot groups.
  const reducing::ForcedPlan forced(
      {{.block = 2048, .whole = -1, .sharing = reducing::Sharing::launches, .capacity = 64},
       16,
       64});
  const Tensor x = random_normal({3, 12}, f32, 1);
  const Tensor grad = random_normal(x.shape(), f32, 2);
  const Tensor weight = random_normal({12}, f32, 3);
  check_same_bits([&] { return Tensors{ops::rms_norm_backward(grad, x, {.weight = weight}).x}; });
}

GPU_TEST("generic variants give those bits for long rows and in large batches") {
  check_rows({{f16, 3000, 100},
              {f32, 3, 50'257},
              {bf16, 5, 50'257},
              {bf16, 3, 128'256},
              {bf16, 300, 32'768},
              {f32, 2, 300'000},
              {bf16, 2, 300'002},
              {f16, 3, 2'614'724},
              {bf16, 64, 20'001, Layout::transposed},
              {bf16, 3, 262'140, Layout::offset}});
}

TEST_CASE("five generic variants at most serve contiguous rows of all lengths") {
  const ScopedSettings generic([](Settings& changed) { changed.specialise = false; });
  for (const std::string name : {"softmax", "rms_norm", "cross_entropy", "layer_norm backward"}) {
    std::set<std::tuple<const Trace*, Alignment, IndexForm>> variants;
    const auto run = std::ranges::find(subjects(), name, &Subject::name)->run;
    // In a batch of one, a weight's gradient is no sum.
    const int fewest_rows = name.ends_with("backward") ? 2 : 1;
    const auto all_lengths = [&] {
      for (std::int64_t length = 1; length < 1 << 27; length += length / 50 + 1) {
        const Tensor x = Tensor::empty({fewest_rows + length % 7, length}, bf16, Device::meta());
        run(x, x, x.select(0, 0));
      }
    };
    for (const auto& [kernel, variant, definition, trace, programs] :
         rehearse(all_lengths, "sm_90")) {
      if (!kernel.starts_with("kiln."))
        variants.emplace(trace.get(), variant.alignment, *variant.indices);
    }
    INFO(name);
    CHECK(variants.size() >= 3);
    CHECK(variants.size() <= 5);
  }
}

}  // namespace
}  // namespace kiln::test
