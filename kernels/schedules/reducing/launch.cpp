// From a call that reduces to the launches of its kernel.
#include <algorithm>
#include <list>

#include "kernels/schedules/reducing/plan.h"
#include "kernels/schedules/sums.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace reducing {
namespace {

using std::int64_t;

/// A group that is no row by itself has to lie in the registers of one program.
constexpr int64_t max_group_lanes = 1 << 14;

bool is_whole(const FormulaLaunch& launch, std::size_t tensor) {
  const auto moves = [&](const Dimension& dim) {
    return dim.size == 1 || dim.strides[tensor] != 0;
  };
  return launch.tensors[tensor] != nullptr && launch.reduced->spans[tensor] == 1 &&
         std::ranges::all_of(launch.walk, moves) &&
         std::ranges::all_of(launch.reduced->columns, moves);
}

/// The dimension of the rows along which a whole tensor is contiguous, if there is one.
std::optional<std::size_t> contiguous_across_rows(const FormulaLaunch& launch) {
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    for (std::size_t dim = 0; dim < launch.walk.size(); ++dim) {
      if (launch.walk[dim].strides[i] == 1 && launch.reduced->columns[0].strides[i] != 1 &&
          is_whole(launch, i))
        return dim;
    }
  }
  return std::nullopt;
}

class ReducingLaunch {
 public:
  ReducingLaunch(const FormulaLaunch& launch, const Schedule& schedule)
      : launch_(launch),
        schedule_(schedule),
        is_columns_(&schedule == &columns_schedule),
        graph_(*launch.reduced->graph),
        spans_(launch.reduced->spans),
        tensors_(launch.tensors),
        rows_(launch.walk),
        columns_(launch.reduced->columns) {
    block_.rows = count_elements(span_of(rows_));
    block_.length = count_elements(span_of(columns_));
    block_.approximation = launch.reduced->approximation;
    block_.uses.resize(tensors_.size(), Use::plain);
    if (is_columns_) {
      const auto contiguous =
          rows_.begin() + static_cast<std::ptrdiff_t>(*contiguous_across_rows(launch));
      std::rotate(rows_.begin(), contiguous, contiguous + 1);
    }
  }

  void run() && {
    const Plan plan = (is_columns_ ? plan_columns : plan_rows)(describe_work());
    block_.plan = plan.tiles;
    block_.slices = plan.slices;
    // The rows that add to one sum come in sequence.
    for (auto next = rows_.begin(), dim = next; plan.slices != 0 && dim != rows_.end(); ++dim) {
      if (is_periodic(*dim)) std::rotate(next++, dim, dim + 1);
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (launch_.summed[i]) redirect_to_partial_sums(i);
    }
    if (!describe_layouts()) make_dense();
    launch_passes(plan.num_warps);
    for (const auto& [output, dense] : copied_outputs_) output.assign(dense);
    for (const auto& [partial, extents, result] : partials_) finish_sums(partial, extents, *result);
  }

 private:
  struct Partial {
    Tensor sums;
    std::vector<Extent> extents;
    const Tensor* result;
  };

  Access access_of(std::size_t tensor, Side side) const {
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
    if (side == along_rows && block_.rows == 1 && access_of(tensor, within_row) == Access::flat)
      return Access::whole_rows;
    if (counts_in(0)) return Access::none;
    if (counts_in(1)) return Access::flat;
    if (side == along_rows && counts_in(block_.length / group)) return Access::whole_rows;
    const int64_t innermost = walk[0].strides[tensor];
    return innermost == 1 ? Access::unit : innermost == 0 ? Access::repeat : Access::strided;
  }

  bool may_accumulate(std::size_t tensor) const {
    const auto repeats = [&](const Dimension& dim) {
      return dim.size != 1 && dim.strides[tensor] == 0;
    };
    return launch_.summed[tensor] && spans_[tensor] == 1 && std::ranges::any_of(rows_, repeats);
  }

  /// Whether all outputs that may be accumulated are summed along a dimension of the rows.
  bool is_periodic(const Dimension& dim) const {
    bool any = false;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (!may_accumulate(i)) continue;
      if (dim.strides[i] != 0) return false;
      any = true;
    }
    return any;
  }

  Work describe_work() {
    block_.period = 1;
    // A tile of columns takes its rows from the innermost dimension.
    for (const Dimension& dim : rows_) {
      if (is_periodic(dim) && (!is_columns_ || is_periodic(rows_[0]))) block_.period *= dim.size;
    }
    std::optional<std::size_t> leader;
    bool is_wide = false;
    int num_moving_inputs = 0;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (!leader && is_whole(launch_, i)) leader = i;
      if (i < launch_.formula.inputs.size() && spans_[i] == 1 && rows_[0].strides[i] != 0)
        ++num_moving_inputs;
      is_wide = is_wide || (tensors_[i] != nullptr && tensors_[i]->dtype() == f64);
    }
    const int64_t group_lanes = lanes_of_group(graph_.groups);
    if (group_lanes > max_group_lanes) {
      launch_.formula.refuse("",
                             "beside a reduction or a position in the whole row, a group has at "
                             "most {} elements, not {}",
                             max_group_lanes, graph_.groups.back());
    }
    return {.rows = block_.rows,
            .lanes = graph_.groups.empty() ? block_.length
                                           : block_.length / graph_.groups.back() * group_lanes,
            .group_lanes = group_lanes,
            .length = block_.length,
            .adjacent_rows = rows_[0].size,
            .period = block_.period,
            .element_bytes = leader ? tensors_[*leader]->dtype().size() : 4,
            .words = is_wide ? 2 : 1,
            .num_held = graph_.num_held,
            .num_moving_inputs = num_moving_inputs,
            .has_passes = graph_.depth() != 0,
            .is_dense = leader && access_of(*leader, within_row) == Access::flat &&
                        access_of(*leader, along_rows) == Access::whole_rows,
            .has_contiguous_rows = std::ranges::count(columns_[0].strides, 1) != 0,
            // Another program could overwrite an element before a pick has read it.
            .may_split = !launch_.reduced->in_place};
  }

  /// The dimensions along which a tensor has entries, in the order in which the kernel moves.
  Few<Dimension*> dimensions_of(std::size_t tensor) {
    Few<Dimension*> dims;
    for (int64_t inner = 1; Dimension& dim : columns_) {
      if (std::exchange(inner, inner * dim.size) >= spans_[tensor]) dims.push_back(&dim);
    }
    auto place = is_columns_ ? dims.begin() : dims.end();
    for (Dimension& dim : rows_) place = dims.insert(place, &dim) + 1;
    return dims;
  }

  void redirect_to_partial_sums(std::size_t tensor) {
    std::vector<Extent> extents;
    if (block_.slices != 0 && may_accumulate(tensor)) {
      block_.uses[tensor] = Use::accumulated;
      for (const Dimension& dim : columns_) extents.push_back({dim.size, dim.strides[tensor]});
      extents.push_back({block_.slices, 0});
      for (int64_t inner = 1; const Dimension& dim : rows_) {
        if (std::exchange(inner, inner * dim.size) >= block_.period)
          extents.push_back({dim.size, dim.strides[tensor]});
      }
    } else {
      int64_t stride = 1;
      for (Dimension* dim : dimensions_of(tensor)) {
        extents.push_back({dim->size, std::exchange(dim->strides[tensor], stride)});
        stride *= dim->size;
      }
    }
    int64_t count = 1;
    for (const Extent& extent : extents) count *= extent.size;
    const Tensor* result = tensors_[tensor];
    tensors_[tensor] =
        &partials_.emplace_back(make_partial_sums(count, *result), std::move(extents), result).sums;
  }

  /// False if the sizes and strides do not fit into the kernel's parameters.
  bool describe_layouts() {
    const std::vector<int64_t>& groups = graph_.traced.groups;
    block_.levels.clear();
    for (const int64_t span : spans_) {
      block_.levels.push_back(static_cast<Level>(
          span == 1 ? 1 : 2 + (std::ranges::lower_bound(groups, span) - groups.begin())));
    }
    for (const Side side : {along_rows, within_row}) {
      const Walk& walk = side == along_rows ? rows_ : columns_;
      Block<OnHost>::Layout& layout = block_.sides[side] = {};
      layout.strides.resize(tensors_.size());
      for (std::size_t i = 0; i < tensors_.size(); ++i) {
        layout.access.push_back(tensors_[i] == nullptr || block_.uses[i] == Use::accumulated
                                    ? Access::none
                                    : access_of(i, side));
        if (layout.access[i] < Access::unit) continue;
        layout.rank = static_cast<int>(walk.size());
        if (layout.rank > max_walk_rank) return false;
        for (int dim = 0; dim < layout.rank; ++dim) {
          layout.sizes[dim] = walk[dim].size;
          layout.strides[i][dim] = walk[dim].strides[i];
        }
      }
      layout.is_aligned =
          (side == along_rows ? is_columns_ : layout.rank > 1) && walk[0].size % vector == 0;
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (block_.uses[i] != Use::accumulated)
        block_.uses[i] = has_vectors(i) ? Use::aligned : Use::plain;
    }
    int used = 0;
    block_.for_each_slot([&](int64_t) { ++used; });
    return used <= num_slots(launch_.formula);
  }

  /// Whether it is contiguous along one innermost dimension, and aligned along all the others.
  bool has_vectors(std::size_t tensor) const {
    const Dimension& contiguous =
        is_columns_ && rows_[0].strides[tensor] == 1 ? rows_[0] : columns_[0];
    const auto is_aligned = [&](const Dimension& dim) {
      return &dim == &contiguous || dim.strides[tensor] % vector == 0;
    };
    const auto passes_aligned = [&](Side side, const Walk& walk) {
      return block_.sides[side].access[tensor] < Access::unit ||
             std::ranges::all_of(walk, is_aligned);
    };
    return tensors_[tensor] != nullptr && contiguous.strides[tensor] == 1 &&
           passes_aligned(along_rows, rows_) && passes_aligned(within_row, columns_) &&
           std::max(block_.sides[along_rows].access[tensor],
                    block_.sides[within_row].access[tensor]) >= Access::unit;
  }

  /// Has dense tensors stand in for those that need sizes and strides.
  void make_dense() {
    is_columns_ = false;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i] == nullptr || block_.uses[i] == Use::accumulated ||
          (access_of(i, along_rows) < Access::unit && access_of(i, within_row) < Access::unit))
        continue;
      std::vector<int64_t> shape;
      std::vector<int64_t> strides;
      int64_t count = 1;
      for (Dimension* dim : dimensions_of(i)) {
        shape.insert(shape.begin(), dim->size);
        strides.insert(strides.begin(), std::exchange(dim->strides[i], count));
        count *= dim->size;
      }
      const Tensor view = TensorAccess::view(*tensors_[i], 0, shape, strides);
      const Tensor& dense = copies_.emplace_back(Tensor::empty_like(view));
      tensors_[i] = &dense;
      if (i < launch_.formula.inputs.size()) {
        dense.assign(view);
      } else {
        copied_outputs_.emplace_back(view, dense);
      }
    }
    for (Walk* walk : {&rows_, &columns_}) {
      Walk merged;
      for (Dimension& dim : *walk) {
        for (std::size_t i = 0; i < tensors_.size(); ++i) {
          if (block_.uses[i] == Use::accumulated) dim.strides[i] = 0;
        }
        append(merged, dim);
      }
      *walk = merged;
    }
    if (!describe_layouts())
      launch_.formula.fail("its {} inputs and outputs are too many for its groups",
                           tensors_.size());
  }

  void launch_passes(int num_warps) {
    const TilePlan& tiles = block_.plan;
    const int64_t programs = block_.slices != 0 ? block_.rows / block_.period * block_.slices
                                                : cdiv(block_.rows, tiles.rows);
    std::optional<Tensor> states;
    if (tiles.parts != 1 && graph_.depth() != 0) {
      const Tensor& any = **std::ranges::find_if(tensors_, std::identity());
      states =
          Tensor::empty({graph_.reductions.size(), Reducer::max_tiles, block_.rows, tiles.parts},
                        u64, any.device());
      block_.states = &*states;
    }
    for (block_.pass = states ? 0 : graph_.depth(); block_.pass <= graph_.depth(); ++block_.pass) {
      const bool has_parts = block_.pass < graph_.depth() || graph_.has_last_pass;
      launch_scheduled(launch_, schedule_, span_of(tensors_), block_,
                       programs * (has_parts ? tiles.parts : 1), num_warps);
    }
  }

  const FormulaLaunch& launch_;
  const Schedule& schedule_;
  bool is_columns_;
  const FormulaGraph& graph_;
  const Few<int64_t>& spans_;
  Few<const Tensor*> tensors_;
  Walk rows_;
  Walk columns_;
  Block<OnHost> block_;
  std::list<Partial> partials_;
  std::list<Tensor> copies_;
  std::list<std::pair<Tensor, Tensor>> copied_outputs_;
};

template <const Schedule& schedule>
KernelDefinition define(Formula::State& formula) {
  if (num_slots(formula) < 0)
    formula.fail("its {} inputs and outputs are too many for a formula that reduces",
                 num_tensors(formula));
  return define_scheduled(formula, schedule, &trace_kernel);
}

template <const Schedule& schedule>
void launch(const FormulaLaunch& given) {
  given.formula.kernel(schedule);  // Throws if there can be none.
  ReducingLaunch(given, schedule).run();
}

}  // namespace

int num_slots(const Formula::State& formula) {
  const std::size_t fixed =
      num_tensors(formula) + formula.others.size() + 18 + 4 * num_constants_per_tensor(formula);
  return std::min(max_parameters - static_cast<int>(fixed), 16);
}

}  // namespace reducing

constinit const Schedule columns_schedule{
    "columns",
    [](const FormulaLaunch& launch) {
      return launch.reduced && reducing::contiguous_across_rows(launch);
    },
    &reducing::define<columns_schedule>, &reducing::launch<columns_schedule>};

constinit const Schedule rows_schedule{
    "rows", [](const FormulaLaunch& launch) { return launch.reduced.has_value(); },
    &reducing::define<rows_schedule>, &reducing::launch<rows_schedule>};

}  // namespace kiln
