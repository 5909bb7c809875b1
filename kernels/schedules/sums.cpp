#include "kernels/schedules/sums.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include <algorithm>
#include <bit>
#include <list>
#include <numeric>
#include <ranges>

#include "kernels/schedules/strided.h"
#include "kernels/schedules/tiled.h"
#include "runtime/launch/attempt.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

// The dot keeps it out of lists of formulas.
const FormulaOf<1> sum_of_partials(detail::reducing(
    define_formula("kiln.sum", "Value x", 1, +[](Value x) -> Results { return sum(x); })));

/// How many rows a lane has to add up for the loop to pay.
constexpr int64_t min_iterations = 8;

/// How many of the `rows`, each of `period` elements, the kernel works on side by side. Three
/// programs for each of 128 multiprocessors fill a large GPU in one wave, and leave 3 MB of partial
/// sums. The number is fixed so that the order of the sum does not depend on the device.
int64_t choose_parallel_rows(int64_t rows, int64_t period, Device device) {
  int64_t lanes = int64_t{3} * 128 * formula_block_size;
  // A tile has no vectors for rows this short, so the loop takes them even if they fill no wave.
  if (period < 16) lanes = std::clamp(rows * period / min_iterations, lanes / 16, lanes);
  if (device == Device::cpu())
    lanes = std::max<int64_t>(slices_for_cpu(rows) * period, period < 16 ? lanes / 16 : 0);
  const int64_t multiple = 16 / std::gcd<int64_t>(period, 16);
  const int64_t parallel = std::max<int64_t>(lanes / period / multiple, 1) * multiple;
  return parallel <= rows / 2 ? parallel : rows;
}

/// Each tile adds up what it can, and leaves one partial sum for it.
void run_in_tiles(FormulaLaunch launch, const Tiling& tiling) {
  const FormulaLaunch given = launch;
  std::list<Tensor> partials;
  Few<std::vector<Extent>> extents(launch.tensors.size());
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    if (!launch.summed[i]) continue;
    int64_t count = 1;
    for (std::size_t dim = 0; dim < launch.walk.size(); ++dim) {
      const int64_t stride = std::exchange(launch.walk[dim].strides[i], count);
      count *= extents[i]
                   .emplace_back(Extent{
                       cdiv(launch.walk[dim].size, stride == 0 ? tiling.extent(dim) : 1), stride})
                   .size;
    }
    launch.tensors[i] = &partials.emplace_back(make_partial_sums(count, *given.tensors[i]));
  }
  tiling.run(launch, given.walk);
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    if (launch.summed[i]) finish_sums(*launch.tensors[i], extents[i], *given.tensors[i]);
  }
}

/// Each summed output gets partial sums for `rows` rows, which have the first `num_inner`
/// dimensions.
void run_with_partials(const FormulaLaunch& given, std::size_t num_inner, int64_t rows,
                       void (FormulaLaunch::*run)() const) {
  const std::span<const Dimension> inner = span_of(given.walk).first(num_inner);
  const int64_t count = rows * count_elements(inner);
  FormulaLaunch launch = given;
  if (count != count_elements(span_of(given.walk))) {
    launch.step = count;
    launch.period = count_elements(inner);
  }
  std::list<Tensor> partials;
  for (std::size_t i = 0; i < given.tensors.size(); ++i) {
    if (!launch.summed[i]) continue;
    launch.tensors[i] = &partials.emplace_back(make_partial_sums(count, *given.tensors[i]));
    int64_t stride = 1;
    for (Dimension& dim : launch.walk) dim.strides[i] = std::exchange(stride, stride * dim.size);
  }
  (launch.*run)();

  for (std::size_t i = 0; i < given.tensors.size(); ++i) {
    if (!launch.summed[i]) continue;
    std::vector<Extent> extents;
    extents.reserve(num_inner + 1);
    for (const Dimension& dim : inner) extents.push_back({dim.size, dim.strides[i]});
    extents.push_back({rows, 0});
    finish_sums(*launch.tensors[i], extents, *given.tensors[i]);
  }
}

void run_specialised(const FormulaLaunch& launch) {
  const Walk& walk = launch.walk;
  const auto all_sum = [&](const Dimension& dim) {
    for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
      if (launch.summed[i] && dim.strides[i] != 0) return false;
    }
    return true;
  };
  std::size_t num_inner = walk.size();
  while (num_inner > 0 && all_sum(walk[num_inner - 1])) --num_inner;
  const int64_t period = count_elements(span_of(walk).first(num_inner));
  const int64_t rows = count_elements(span_of(walk).subspan(num_inner));
  const bool fits = std::ssize(walk) <= max_strided_rank(launch.formula);
  const int64_t parallel_rows = fits ? choose_parallel_rows(rows, period, launch.device()) : rows;
  // The loop over rows is the faster way, if it adds up enough of them.
  const bool loops = rows >= min_iterations * parallel_rows && !Tiling::for_transposed(launch);
  if (const std::optional<Tiling> tiling = loops ? std::nullopt : Tiling::for_sums(launch))
    return run_in_tiles(launch, *tiling);
  run_with_partials(launch, num_inner, parallel_rows, &FormulaLaunch::run_specialised);
}

}  // namespace

std::int64_t slices_for_cpu(std::int64_t rows) {
  return static_cast<int64_t>(std::bit_floor<std::uint64_t>(std::clamp<int64_t>(rows / 16, 1, 64)));
}

Tensor make_partial_sums(std::int64_t count, const Tensor& gradient) {
  return Tensor::empty({count}, gradient.dtype() == f64 ? f64 : f32, gradient.device());
}

void finish_sums(const Tensor& partial, std::span<const Extent> extents, const Tensor& gradient) {
  // Outermost first, after a dimension that is there in case nothing else is to be summed.
  std::vector<int64_t> shape{1};
  std::vector<int64_t> kept{1};
  std::vector<int64_t> strides{0};
  std::vector<int64_t> summed{0};
  for (const auto [size, stride] : extents | std::views::reverse) {
    if (size == 1) continue;
    if (stride == 0 && strides.back() == 0) {
      shape.back() *= size;
      continue;
    }
    if (stride == 0) summed.push_back(std::ssize(shape));
    shape.push_back(size);
    kept.push_back(stride == 0 ? 1 : size);
    strides.push_back(stride);
  }
  sum_of_partials.over(summed)
      .dtype(gradient.dtype())
      .into(TensorAccess::view(gradient, 0, kept, strides))(partial.reshape(shape));
}

void run_with_sums(const FormulaLaunch& launch) {
  launch_or_fall_back(
      [&] { run_specialised(launch); },
      [&] { run_with_partials(launch, launch.walk.size(), 1, &FormulaLaunch::run_generic); });
}

}  // namespace kiln
