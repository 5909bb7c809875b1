#include "kernels/schedules/sums.h"

#include <kiln/language.h>
#include <kiln/loop.h>
#include <kiln/maths.h>

#include <algorithm>
#include <list>
#include <numeric>

#include "kernels/schedules/strided.h"
#include "kernels/schedules/tiled.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

constexpr int column_block_size = 128;
constexpr int column_chunk = 32;
constexpr int row_block_size = 1024;
constexpr int row_chunk = 16 * row_block_size;

/// Sums chunks of the middle dimension: from [any, length, inner] to [any, chunks, inner].
void trace_sum_columns(Ptr x, Ptr y, Index n, Index length, Index inner, Index chunks) {
  auto offsets = program_id(0) * column_block_size + arange(0, column_block_size);
  auto row = offsets / inner;
  auto first = row % chunks * column_chunk;
  auto pointers = x + (row / chunks * length + first) * inner + offsets % inner;
  std::vector<Value> terms;
  terms.reserve(column_chunk);
  for (int i = 0; i < column_chunk; ++i)
    terms.push_back(load(pointers + i * inner, (offsets < n) & (first + i < length)));
  for (int half = column_chunk / 2; half != 0; half /= 2) {
    for (int i = 0; i < half; ++i) terms[i] += terms[i + half];
  }
  store(y + offsets, terms[0], offsets < n);
}

/// The same where `inner` is 1, with a program for each chunk.
void trace_sum_rows(Ptr x, Ptr y, Index length, Index chunks) {
  auto first = program_id(0) % chunks * row_chunk;
  auto row = x + program_id(0) / chunks * length;
  Var total = zeros({row_block_size}, x.dtype());
  for (const Value start : range(first, minimum(first + row_chunk, length), 4 * row_block_size)) {
    std::array<Value, 4> terms;
    for (int i = 0; i < 4; ++i) {
      auto columns = start + i * row_block_size + arange(0, row_block_size);
      terms[i] = load(row + columns, columns < length);
    }
    total += (terms[0] + terms[1]) + (terms[2] + terms[3]);
  }
  store(y + program_id(0), sum(total, 0));
}

// The dot keeps these out of lists of kernels.
const KernelOf sum_columns("kiln.sum_columns",
                           "Ptr x, Ptr y, Index n, Index length, Index inner, Index chunks",
                           &trace_sum_columns);
const KernelOf sum_rows("kiln.sum_rows", "Ptr x, Ptr y, Index length, Index chunks",
                        &trace_sum_rows);

/// A dimension of the partial sums, which are dense. Its stride is that of the gradient.
struct Extent {
  int64_t size;
  int64_t stride;

  bool is_summed() const { return stride == 0 && size > 1; }
};

/// Drops what has become 1, and merges neighbours that are both summed.
void simplify(std::vector<Extent>& extents) {
  std::erase_if(extents, [](const Extent& extent) { return extent.size == 1; });
  for (std::size_t i = extents.size(); i-- > 1;) {
    if (!extents[i].is_summed() || !extents[i - 1].is_summed()) continue;
    extents[i - 1].size *= extents[i].size;
    extents.erase(extents.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

bool has_dense_strides(std::span<const Extent> extents) {
  int64_t expected = 1;
  return std::ranges::all_of(extents, [&](const Extent& extent) {
    return extent.stride == std::exchange(expected, expected * extent.size);
  });
}

/// `extents` are innermost first.
void finish_sums(Tensor partial, std::vector<Extent> extents, const Tensor& gradient) {
  for (simplify(extents); std::ranges::any_of(extents, &Extent::is_summed);) {
    int64_t inner = 1;
    auto summed = extents.begin();
    for (; !summed->is_summed(); ++summed) inner *= summed->size;
    const int64_t length = summed->size;
    const bool by_rows = inner == 1 && length > 4 * column_chunk;
    const int64_t chunks = summed->size = cdiv(length, by_rows ? row_chunk : column_chunk);
    const int64_t n = partial.numel() / length * chunks;
    simplify(extents);

    const bool is_last = has_dense_strides(extents);
    const Tensor next = is_last ? gradient : Tensor::empty({n}, partial.dtype(), partial.device());
    if (by_rows) {
      sum_rows[n](partial, next, length, chunks);
    } else {
      sum_columns[cdiv(n, column_block_size)](partial, next, n, length, inner, chunks);
    }
    if (is_last) return;
    partial = next;
  }

  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (const Extent& extent : extents) {
    shape.insert(shape.begin(), extent.size);
    strides.insert(strides.begin(), extent.stride);
  }
  TensorAccess::view(gradient, 0, shape, strides).assign(partial.reshape(shape));
}

/// How many of the `rows`, each of `period` elements, the kernel works on side by side. Three
/// programs for each of 128 multiprocessors fill a large GPU in one wave, and leave 3 MB of partial
/// sums. The number is fixed so that the order of the sum does not depend on the device.
int64_t choose_parallel_rows(int64_t rows, int64_t period) {
  const int64_t lanes = int64_t{3} * 128 * formula_block_size;
  const int64_t multiple = 16 / std::gcd<int64_t>(period, 16);
  const int64_t parallel = std::max<int64_t>(lanes / period / multiple, 1) * multiple;
  return parallel <= rows / 2 ? parallel : rows;
}

Tensor make_partial_sums(std::int64_t count, const Tensor& gradient) {
  return Tensor::empty({count}, gradient.dtype() == f64 ? f64 : f32, gradient.device());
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

}  // namespace

void run_with_sums(FormulaLaunch launch) {
  const Few<const Tensor*> gradients = launch.tensors;
  const Walk walk = launch.walk;
  const auto all_sum = [&](const Dimension& dim) {
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (launch.summed[i] && dim.strides[i] != 0) return false;
    }
    return true;
  };
  std::size_t num_inner = walk.size();
  while (num_inner > 0 && all_sum(walk[num_inner - 1])) --num_inner;
  const int64_t period = count_elements(span_of(walk).first(num_inner));
  const int64_t rows = count_elements(span_of(walk).subspan(num_inner));
  const bool fits = std::ssize(walk) <= max_strided_rank(launch.formula);
  const int64_t parallel_rows = fits ? choose_parallel_rows(rows, period) : rows;
  // The loop over rows is the faster way, if it adds up enough of them.
  const bool loops = rows >= 8 * parallel_rows && !Tiling::for_transposed(launch);
  if (const std::optional<Tiling> tiling = loops ? std::nullopt : Tiling::for_sums(launch))
    return run_in_tiles(std::move(launch), *tiling);
  if (parallel_rows != rows) launch.step = parallel_rows * period;

  std::list<Tensor> partials;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!launch.summed[i]) continue;
    launch.tensors[i] =
        &partials.emplace_back(make_partial_sums(parallel_rows * period, *gradients[i]));
    int64_t stride = 1;
    for (Dimension& dim : launch.walk) dim.strides[i] = std::exchange(stride, stride * dim.size);
  }
  launch.run();

  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!launch.summed[i]) continue;
    std::vector<Extent> extents;
    extents.reserve(num_inner + 1);
    for (std::size_t dim = 0; dim < num_inner; ++dim)
      extents.push_back({walk[dim].size, walk[dim].strides[i]});
    extents.push_back({parallel_rows, 0});
    finish_sums(*launch.tensors[i], extents, *gradients[i]);
  }
}

}  // namespace kiln
