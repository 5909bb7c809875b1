#include "kernels/schedules/reducing/arrangement.h"

#include <kiln/settings.h>

#include <algorithm>
#include <ranges>

#include "runtime/devices/backend.h"

namespace kiln::reducing {
namespace {

using std::int64_t;

/// A group that is no row by itself has to lie in the registers of one program.
constexpr int64_t max_group_lanes = 1 << 14;

/// Whether a tensor may have an element for each of the call's. It is not asked whether it repeats
/// from row to row, as a batch of one cannot tell, and the answer decides the order of the sums.
bool is_whole(const FormulaLaunch& launch, std::size_t tensor) {
  const auto moves = [&](const Dimension& dim) {
    return dim.size == 1 || dim.strides[tensor] != 0;
  };
  return launch.tensors[tensor] != nullptr && launch.reduced->spans[tensor] == 1 &&
         launch.tensors[tensor]->rank() == launch.reduced->rank &&
         std::ranges::all_of(launch.reduced->columns, moves);
}

/// A whole tensor whose rows are not contiguous, if there is one.
std::optional<std::size_t> tensor_in_columns(const FormulaLaunch& launch) {
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    if (launch.reduced->columns[0].strides[i] != 1 && is_whole(launch, i)) return i;
  }
  return std::nullopt;
}

/// The dimension of a row that is better taken as strands, if there is one.
std::optional<std::size_t> strand_dimension(const FormulaLaunch& launch) {
  const FormulaLaunch::Reduced& reduced = *launch.reduced;
  const Walk& columns = reduced.columns;
  if (columns.size() != 2 || reduced.graph->is_ordered || reduced.graph->depth() == 0)
    return std::nullopt;
  bool sums_runs = false;
  for (std::size_t i = launch.formula.inputs.size(); i < launch.tensors.size(); ++i) {
    if (launch.formula.is_saved_output(i)) break;
    if (launch.tensors[i] != nullptr && reduced.spans[i] != 1) return std::nullopt;
    sums_runs = sums_runs || (launch.summed[i] && columns[0].strides[i] == 0);
  }
  // Short runs that lie far apart are read best beside those of the neighbouring rows.
  const auto is_scattered = [&](std::size_t i) {
    return columns[0].strides[i] == 1 && columns[1].strides[i] > columns[0].size &&
           is_whole(launch, i);
  };
  if (columns[0].size < 64 && columns[1].size >= 512 &&
      std::ranges::any_of(std::views::iota(std::size_t{0}, launch.tensors.size()), is_scattered))
    return 0;
  // The terms of a gradient that is summed along a long run would all go through memory. And a row
  // that no cluster holds takes a launch for each pass anyway.
  const bool is_huge = count_elements(span_of(columns)) > max_held_length;
  if ((sums_runs || is_huge) && columns[0].size >= 256 && columns[1].size <= max_strands) return 1;
  return std::nullopt;
}

}  // namespace

bool has_columns(const FormulaLaunch& launch) { return tensor_in_columns(launch).has_value(); }

// A kernel that is debugged is replayed on the interpreter, which has no clusters.
int max_cluster_size(Device device) {
  return settings().debug.empty() ? Backend::of(device).max_cluster_size() : 1;
}

Arrangement::Arrangement(const FormulaLaunch& launch)
    : launch_(launch),
      graph_(*launch.reduced->graph),
      spans_(launch.reduced->spans),
      rows_(launch.walk),
      columns_(launch.reduced->columns) {
  if (const std::optional<std::size_t> dim = strand_dimension(launch)) {
    take_as_strands(*dim);
  } else if (const std::optional<std::size_t> tensor = tensor_in_columns(launch)) {
    is_columns_ = true;
    const auto stride = [&](const Dimension& dim) { return dim.strides[*tensor]; };
    if (const auto contiguous = std::ranges::find(rows_, 1, stride); contiguous != rows_.end())
      std::rotate(rows_.begin(), contiguous, contiguous + 1);
  }
  num_rows_ = count_elements(span_of(rows_));
  length_ = count_elements(span_of(columns_));
  // A tile of columns takes its rows from the innermost dimension.
  if (strands_ != 1 || (is_columns_ && !is_periodic(rows_[0]))) return;
  for (const Dimension& dim : rows_) period_ *= is_periodic(dim) ? dim.size : 1;
}

Plan Arrangement::plan(int max_cluster_size) const {
  return (is_columns_ ? plan_columns : plan_rows)(describe_row(max_cluster_size), describe_batch());
}

void Arrangement::take_as_strands(std::size_t dim) {
  strands_ = columns_[dim].size;
  rows_ = {columns_[dim]};
  for (const Dimension& outer : launch_.walk) {
    if (outer.size != 1) append(rows_, outer);
  }
  columns_.erase(columns_.begin() + static_cast<std::ptrdiff_t>(dim));
  is_columns_ = dim == 0;
}

Access Arrangement::access_of(std::size_t tensor, Side side) const {
  const Walk& walk = side == along_rows ? rows_ : columns_;
  const int64_t group = graph_.is_per_row(spans_[tensor]) ? 1 : spans_[tensor];
  const auto counts_in = [&](int64_t unit) {
    int64_t inner = 1;
    return std::ranges::all_of(walk, [&](const Dimension& dim) {
      const int64_t entries = std::exchange(inner, inner * dim.size);
      return dim.strides[tensor] ==
             unit * (side == within_row && group != 1 ? entries / group : entries);
    });
  };
  // A single row takes the variant that serves many.
  if (side == along_rows && num_rows_ == 1 &&
      launch_.tensors[tensor]->rank() == launch_.reduced->rank) {
    if (graph_.is_per_row(spans_[tensor])) return Access::flat;
    if (access_of(tensor, within_row) == Access::flat) return Access::whole_rows;
  }
  if (counts_in(0)) return Access::none;
  if (counts_in(1)) return Access::flat;
  if (side == along_rows && counts_in(length_ / group)) return Access::whole_rows;
  const int64_t innermost = walk[0].strides[tensor];
  return innermost == 1 ? Access::unit : innermost == 0 ? Access::repeat : Access::strided;
}

bool Arrangement::may_accumulate(std::size_t tensor) const {
  const auto repeats = [&](const Dimension& dim) {
    return dim.size != 1 && dim.strides[tensor] == 0;
  };
  return launch_.summed[tensor] && spans_[tensor] == 1 && std::ranges::any_of(rows_, repeats);
}

bool Arrangement::is_periodic(const Dimension& dim) const {
  bool any = false;
  for (std::size_t i = 0; i < launch_.tensors.size(); ++i) {
    if (!may_accumulate(i)) continue;
    if (dim.strides[i] != 0) return false;
    any = true;
  }
  return any;
}

Row Arrangement::describe_row(int max_cluster_size) const {
  const int64_t group_lanes = lanes_of_group(graph_.groups);
  if (group_lanes > max_group_lanes) {
    launch_.formula.refuse(
        "",
        "in a formula that also reduces the whole row or uses a position in it, a group has at "
        "most {} elements, not {}",
        max_group_lanes, graph_.groups.back());
  }
  int element_bytes = 8;
  int position_bytes = 0;
  bool is_wide = false;
  int num_whole_outputs = 0;
  bool has_weight = false;
  bool has_odd_runs = false;
  for (std::size_t i = 0; i < launch_.tensors.size(); ++i) {
    if (launch_.tensors[i] == nullptr) continue;
    const DType dtype = launch_.tensors[i]->dtype();
    is_wide = is_wide || dtype == f64;
    if (spans_[i] != 1) continue;
    has_odd_runs = has_odd_runs || (columns_[0].size % vector != 0 && is_whole(launch_, i) &&
                                    access_of(i, within_row) != Access::flat);
    if (i >= launch_.formula.inputs.size()) {
      ++num_whole_outputs;
      has_weight = has_weight || launch_.summed[i];
    } else {
      position_bytes += dtype.size();
      if (dtype != boolean) element_bytes = std::min(element_bytes, dtype.size());
    }
  }
  // Another program could overwrite an element before a pick has read it.
  const bool may_split = !launch_.reduced->in_place || !graph_.has_pick();
  return {
      .length = length_,
      .lanes = graph_.groups.empty() ? length_ : length_ / graph_.groups.back() * group_lanes,
      .group_lanes = group_lanes,
      .element_bytes = element_bytes,
      .position_bytes = position_bytes,
      .words = is_wide ? 2 : 1,
      .num_held = graph_.num_held,
      .strands = strands_,
      .has_dimensions = columns_.size() > graph_.groups.size() + 1,
      .has_odd_runs = has_odd_runs,
      .has_passes = graph_.depth() != 0,
      .has_further_pass = graph_.depth() + (graph_.has_last_pass ? 1 : 0) > 1,
      // In a batch of one, any second gradient may be a weight's.
      .may_accumulate = has_weight || (launch_.formula.num_gradients != 0 && num_whole_outputs > 1),
      .may_split = may_split,
      .max_cluster_size = max_cluster_size,
      .is_on_cpu = launch_.device() == Device::cpu()};
}

Batch Arrangement::describe_batch() const {
  int num_moving_inputs = 0;
  for (std::size_t i = 0; i < launch_.formula.inputs.size(); ++i)
    num_moving_inputs += spans_[i] == 1 && rows_[0].strides[i] != 0 ? 1 : 0;
  return {.rows = num_rows_,
          .adjacent_rows = rows_[0].size,
          .period = period_,
          .num_moving_inputs = num_moving_inputs,
          .num_sums = static_cast<int>(std::ranges::count(launch_.summed, true)),
          .has_contiguous_rows = std::ranges::count(columns_[0].strides, 1) != 0};
}

}  // namespace kiln::reducing
