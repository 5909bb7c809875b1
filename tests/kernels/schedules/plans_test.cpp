// Each way of sharing out a row, forced on small inputs, beside one program that holds all of it.
#include "kernels/schedules/reducing/plan.h"
#include "tests/support/products.h"

namespace kiln::test {
namespace {

using reducing::Plan;
using reducing::Sharing;

KILN_FORMULA_N(7, summary, Value x) {
  const Value centred = x - mean(x);
  return {variance(x),       min(x),           argmax(x),       logsumexp(x),
          sum(abs(centred)), centred / max(x), max(cast(x, i8))};
}
KILN_FORMULA(grouped, Value x) { return x * max(x, Groups{4}) - mean(x); }

/// In one order, for `x` and `grad` of [rows, length].
std::vector<Tensor> results_of(const Tensor& x, const Tensor& grad) {
  const Tensor weight = random_normal({x.size(1)}, x.dtype(), 3);
  const Tensor target = Tensor::from({0, x.size(1) - 1, 7, -100, x.size(1) / 2}, i64);
  const auto summed = summary(x);
  std::vector<Tensor> all(summed.begin(), summed.end());
  const ops::NormGradients norm =
      ops::layer_norm_backward(grad, x, {.weight = weight, .bias = weight});
  all.insert(all.end(), {norm.x, *norm.weight, *norm.bias, ops::softmax(x),
                         ops::cross_entropy(x, target, -100, ops::Reduction::none)});
  if (x.size(1) % 4 == 0) all.push_back(grouped(x));
  return all;
}

std::vector<Plan> plans(Sharing sharing, int rows) {
  const int capacity = sharing == Sharing::none ? 1 : 16;
  return {{{.rows = rows,
            .block = 128,
            .chunks = sharing == Sharing::none ? 6 : 2,
            .shifts = true,
            .sharing = sharing,
            .capacity = capacity},
           1},
          {{.rows = rows,
            .block = 64,
            .chunks = 2,
            .whole = -1,
            .sharing = sharing,
            .capacity = capacity},
           2,
           sharing == Sharing::none ? 1 : 7}};  // The last is empty.
}

void check_plans(Sharing sharing, const std::vector<std::pair<int, bool>>& cases) {
  for (const auto [length, is_transposed] : cases) {
    const auto make = [&](unsigned seed) {
      return is_transposed ? random_normal({length, 5}, f32, seed).transpose(0, 1)
                           : random_normal({5, length}, f32, seed);
    };
    const Tensor x = make(1);
    const Tensor grad = make(2);
    std::vector<Tensor> want;
    {
      const reducing::ForcedPlan simplest({{.block = 1024}, 8});
      want = results_of(x, grad);
    }
    for (const Plan& plan : plans(sharing, is_transposed ? 4 : 1)) {
      INFO(length, is_transposed ? " in columns" : "", plan.tiles.streams() ? ", streamed" : "");
      const reducing::ForcedPlan forced(plan);
      for (std::size_t i = 0; const Tensor& got : results_of(x, grad)) {
        INFO("result ", i);
        check_close(got, want[i++], 1e-5);
      }
    }
  }
}

DEVICE_TEST("one program holds or streams a row") { check_plans(Sharing::none, {{701, false}}); }

DEVICE_TEST("parts of a row are combined between launches") {
  check_plans(Sharing::launches, {{701, false}, {520, true}});
}

DEVICE_TEST("a launch that only combines the parts gives the same bits") {
  for (const bool is_transposed : {false, true}) {
    const Tensor x = is_transposed ? random_normal({520, 5}, f32, 1).transpose(0, 1)
                                   : random_normal({5, 520}, f32, 1);
    for (Plan plan : plans(Sharing::launches, is_transposed ? 4 : 1)) {
      const auto run = [&](bool combines_apart) {
        plan.combines_apart = combines_apart;
        const reducing::ForcedPlan forced(plan);
        return results_of(x, x);
      };
      const std::vector<Tensor> want = run(false);
      for (std::size_t i = 0; const Tensor& got : run(true))
        CHECK(Values(got) == Values(want[i++]));
    }
  }
}

void check_strands(int channels) {
  const auto channels_last = [](const Tensor& x) {
    return x.transpose(1, 2).clone().transpose(1, 2);
  };
  const Tensor x = random_normal({2, channels, 1100}, f32, 1);
  const Tensor grad = random_normal(x.shape(), f32, 2);
  const ops::Norm norm{random_normal({channels}, f32, 3), random_normal({channels}, f32, 4), 1e-5};

  // The same as a norm of plain rows, with a weight for each element.
  const auto as_rows = [](const Tensor& t) { return t.reshape({2, 2, -1}); };
  const auto spread = [&](const Tensor& t) {
    return t.reshape({channels, 1}).broadcast_to({channels, 1100}).clone().reshape({2, -1});
  };
  const Tensor weight = spread(*norm.weight);
  const Tensor bias = spread(*norm.bias);
  const Tensor y = ops::formulas::layer_norm(as_rows(x), weight, bias);
  const auto want = ops::formulas::layer_norm.backward(as_rows(grad), as_rows(x), weight, bias);

  check_close(ops::group_norm(channels_last(x), 2, norm), y, 1e-5);
  for (const ops::NormGradients& got :
       {ops::group_norm_backward(grad, x, 2, norm),
        ops::group_norm_backward(channels_last(grad), channels_last(x), 2, norm)}) {
    check_close(got.x, want[0], 1e-5);
    check_close(*got.weight, ops::sum(want[1].reshape({channels, -1}), 1), 1e-4);
    check_close(*got.bias, ops::sum(want[2].reshape({channels, -1}), 1), 1e-4);
  }
}

DEVICE_TEST("the channels of a group are strands, where that suits their layout") {
  check_strands(6);
  check_strands(18);  // A separate launch combines so many states.
}

GPU_TEST("parts of a row are combined in a cluster") {
  if (default_device().target() != "sm_90") return;
  check_plans(Sharing::cluster, {{701, false}, {520, false}, {520, true}});
}

}  // namespace
}  // namespace kiln::test
