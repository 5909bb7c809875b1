#include "kernels/formula/call_shape.h"

#include <algorithm>

namespace kiln {

using std::int64_t;

namespace {

bool broadcasts_to(const Tensor& tensor, int first_dim, const Shape& whole) {
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape()[dim] != 1 && tensor.shape()[dim] != whole[first_dim + dim]) return false;
  }
  return true;
}

}  // namespace

CallShape::CallShape(const Formula::State& formula, std::span<const Argument> arguments,
                     const std::optional<Shape>& over, const Formula::State::Summary& summary)
    : formula_(formula), groups_(summary.groups), packed_inputs_(summary.packed_inputs) {
  int rank = 0;
  for (const int position : formula.inputs) {
    const Tensor* tensor = arguments[position].tensor;
    if (tensor != nullptr && inputs.size() >= formula.num_gradients &&
        !formula.is_one_channel(inputs.size(), tensor->shape()))
      rank = std::max(rank, tensor->rank());
    inputs.push_back({tensor});
  }
  std::array<int64_t, Shape::max_rank> ones;
  ones.fill(1);
  shape = std::span<const int64_t>(ones.data(), rank);
  choose_reduced(over);
  // The gradients come last, as they have to fit the shape that the rest make.
  for (std::size_t i = formula.num_gradients; i < inputs.size(); ++i) place(i);
  for (std::size_t i = 0; i < formula.num_gradients; ++i) place(i);
  if (summary.reduces) choose_spans();
}

void CallShape::choose_reduced(const std::optional<Shape>& over) {
  if (over && !formula_.definition.reduces)
    formula_.refuse("over",
                    "over() chooses the dimensions of a KILN_FORMULA, but this is elementwise");
  // As in PyTorch, a tensor with no dimensions has the dimension 0.
  const int rank = std::max(shape.rank(), 1);
  if (!over || over->rank() == 0) {
    reduced_ = over ? (1U << rank) - 1 : 1U << (rank - 1);
    return;
  }
  for (const int64_t dim : *over) {
    if (dim < -rank || dim >= rank)
      formula_.refuse(
          "dim", "there is no dimension {}, as the tensors have {}; 'dim' must be from {} to {}",
          dim, shape.rank(), -rank, rank - 1);
    const int wrapped_dim = static_cast<int>(dim + rank) % rank;
    if (is_reduced(wrapped_dim))
      formula_.refuse("dim", "'dim' names dimension {} twice", wrapped_dim);
    reduced_ |= 1U << wrapped_dim;
  }
}

void CallShape::refuse_shape(std::size_t index, std::string_view relation) const {
  formula_.refuse_input(
      index,
      {fmt::format(" has the shape {}, which does not broadcast {} {}{}",
                   inputs[index].tensor->shape().to_string(),
                   index < formula_.num_gradients ? "to the output's" : relation, shape.to_string(),
                   groups_.empty() ? "" : ", nor has an entry for each group")});
}

void CallShape::place(std::size_t index) {
  if (inputs[index].tensor == nullptr) return;
  const Shape& input_shape = inputs[index].tensor->shape();
  if (formula_.is_one_channel(index, input_shape)) return;
  const bool per_channel =
      formula_.per_channel[index] && input_shape.rank() == 1 && shape.rank() > 1;
  const bool widens = index >= formula_.num_gradients && !per_channel;
  const int first = inputs[index].first_dim = per_channel ? 1 : shape.rank() - input_shape.rank();
  bool fits = first >= 0;
  // A formula that unpacks has two elements for each entry of a packed tensor.
  const int doubled =
      is_packed(index) && widens ? static_cast<int>(std::bit_width(reduced_)) - 1 : -1;
  Shape merged = shape;
  for (int dim = 0; fits && dim < input_shape.rank(); ++dim) {
    int64_t& extent = merged[first + dim];
    const int64_t size = first + dim == doubled ? 2 * input_shape[dim] : input_shape[dim];
    // Which tensors have an entry for each group is known only once all have been seen.
    // They have all dimensions, so that a weight of the wrong length is not taken for one.
    const bool may_count_groups =
        !groups_.empty() && (first == 0 || is_packed(index)) && is_reduced(first + dim);
    if (widens && (extent == 1 || (may_count_groups && size > std::max<int64_t>(extent, 1))))
      extent = size;
    fits = size == 1 || size == extent || may_count_groups;
  }
  if (!fits) refuse_shape(index, per_channel ? "along dimension 1 of" : "with");
  shape = merged;
}

Shape CallShape::shape_of(int64_t span) const {
  Shape result = shape;
  int64_t rest = span;
  for (int dim = shape.rank(); rest != 1 && dim-- > 0;) {
    if (!is_reduced(dim)) continue;
    if (span == row_span) {
      result[dim] = 1;
    } else if (shape[dim] % rest == 0) {
      result[dim] /= std::exchange(rest, 1);
    } else if (rest % shape[dim] == 0) {
      rest /= std::exchange(result[dim], 1);
    } else {
      break;
    }
  }
  if (span == row_span || rest == 1) return result;

  std::vector<int64_t> row;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (is_reduced(dim)) row.push_back(shape[dim]);
  }
  const int64_t length = Shape(row).numel();
  if (length % span != 0)
    formula_.refuse("", "the group size {} does not divide the row's length, {}, in the shape {}",
                    span, length, shape.to_string());
  formula_.refuse(
      "", "groups of {} do not line up with the reduced dimensions {}; reshape those into one",
      span, Shape(row).to_string());
}

void CallShape::choose_spans() {
  Few<int64_t> candidates{row_span};
  candidates.insert(candidates.end(), groups_.rbegin(), groups_.rend());
  candidates.push_back(1);
  Few<Shape> shapes;
  for (const int64_t span : candidates) shapes.push_back(shape_of(span));
  for (const auto& [tensor, first_dim] : inputs) {
    // Beyond the first backward, gradients are among the other inputs too.
    const bool is_gradient = spans.size() < formula_.num_gradients ||
                             (formula_.num_gradients != 0 && formula_.forward == nullptr);
    // Rows of one element take the variants that serve longer ones. An integer may be a position.
    if (shapes.front() == shape && groups_.empty() && !is_gradient && tensor != nullptr &&
        tensor->rank() != 0 && !tensor->dtype().is_integer()) {
      spans.push_back(1);
      continue;
    }
    const auto found = std::ranges::find_if(shapes, [&](const Shape& whole) {
      return tensor == nullptr || broadcasts_to(*tensor, first_dim, whole);
    });
    const bool counts_groups = found != shapes.begin() && found < shapes.end() - 1;
    if (found == shapes.end() || (counts_groups && first_dim != 0 && !is_packed(spans.size()) &&
                                  !broadcasts_to(*tensor, first_dim, shape)))
      refuse_shape(spans.size(), "with");
    spans.push_back(candidates[found - shapes.begin()]);
  }
}

void CallShape::plan_rows(const FormulaGraph& graph, const Order& order,
                          std::span<const Placed> all, std::span<const int64_t> all_spans,
                          Walk& rows, Walk& columns) const {
  // Each dimension is split where a group ends. `inner` and `outer` are the spans around one part.
  const auto add_parts = [&](Walk& walk, const Order& dims, int64_t inner, int64_t outer) {
    const Shape from = shape_of(inner);
    const Shape to = outer == constant_span ? from : shape_of(outer);
    const std::size_t first = walk.size();
    for (const int dim : dims) {
      if (from[dim] == 0 && to[dim] == 0) continue;
      Dimension part{outer == constant_span ? from[dim] : from[dim] / to[dim], {}};
      if (part.size == 1) continue;
      for (std::size_t i = 0; i < all.size(); ++i) {
        const int64_t stride = all_spans[i] > inner && is_reduced(dim) ? 0 : all[i].stride(dim);
        const bool is_coarser = stride != 0 && from[dim] != 0 && all_spans[i] != inner;
        part.strides.push_back(
            is_coarser ? stride * (all[i].tensor->shape()[dim - all[i].first_dim] / from[dim])
                       : stride);
      }
      append(walk, std::move(part), /*may_merge=*/walk.size() > first);
    }
  };
  const Order row_major = order_of(shape, {});
  int64_t inner = 1;
  for (const int64_t outer : graph.groups)
    add_parts(columns, row_major, std::exchange(inner, outer), outer);
  add_parts(columns, graph.is_ordered ? row_major : order, inner, graph.row);
  add_parts(rows, order, graph.row, constant_span);
  for (Walk* walk : {&rows, &columns}) {
    if (walk->empty()) walk->push_back({1, Few<int64_t>(all.size(), 0)});
  }
}

}  // namespace kiln
