// From a call that reduces to the launches of its kernel.
#include <kiln/cache.h>

#include <algorithm>

#include "kernels/schedules/reducing/staging.h"
#include "kernels/schedules/reducing/states.h"

namespace kiln {
namespace reducing {
namespace {

using std::int64_t;

class ReducingLaunch : Staging {
 public:
  ReducingLaunch(const FormulaLaunch& launch, const Schedule& schedule, int max_cluster_size)
      : Staging(launch), schedule_(schedule), plan_(plan(max_cluster_size)) {
    block_.rows = num_rows_;
    block_.length = length_;
    block_.strands = strands_;
    block_.period = period_;
    block_.approximation = launch.reduced->approximation;
    block_.levels = levels();
  }

  bool uses_clusters() const { return plan_.tiles.sharing == Sharing::cluster; }

  void run() && {
    block_.plan = plan_.tiles;
    if (plan_.combines_apart) block_.plan.capacity = 1;
    block_.slices = plan_.slices;
    block_.parts = plan_.parts;
    redirect_sums(plan_.slices, plan_.parts);
    block_.uses = uses_;
    if (launch_.device() == Device::cpu()) spell_out_weights();
    if (!describe_layouts()) make_dense();
    launch_passes();
    finish();
  }

 private:
  /// False if the sizes and strides do not fit into the kernel's parameters.
  bool describe_layouts() {
    for (const Side side : {along_rows, within_row}) {
      const Walk& walk = side == along_rows ? rows_ : columns_;
      Block<OnHost>::Layout& layout = block_.sides[side] = {};
      layout.strides.resize(tensors_.size());
      for (std::size_t i = 0; i < tensors_.size(); ++i) {
        layout.access.push_back(tensors_[i] == nullptr || block_.uses[i] >= Use::accumulated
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
      if (block_.uses[i] < Use::accumulated)
        block_.uses[i] = has_vectors(i) ? Use::aligned : Use::plain;
    }
    if (block_.sides[along_rows].rank == 0 && block_.sides[within_row].rank == 0) return true;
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

  /// A CPU gathers slowly. So if a weight changes within vectors, as a channel's does in an image
  /// of an odd size, it is first repeated to the length of a row.
  void spell_out_weights() {
    if (is_columns_ || columns_.size() == 1 || !graph_.groups.empty() ||
        columns_[0].size % vector == 0)
      return;
    for (std::size_t i = 0; i < launch_.formula.inputs.size(); ++i) {
      if (tensors_[i] != nullptr && !launch_.formula.is_index(i) &&
          access_of(i, within_row) >= Access::unit)
        stand_in_for(i, /*repeats=*/true);
    }
    merge_dimensions();
  }

  /// Has dense tensors stand in for those that need sizes and strides.
  void make_dense() {
    is_columns_ = false;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i] == nullptr || block_.uses[i] >= Use::accumulated ||
          launch_.formula.is_index(i) ||
          (access_of(i, along_rows) < Access::unit && access_of(i, within_row) < Access::unit))
        continue;
      stand_in_for(i, /*repeats=*/false);
    }
    merge_dimensions();
    if (describe_layouts()) return;
    if (launch_.formula.definition.is_indexed)
      launch_.formula.refuse(
          "", "its element indices cannot be computed in this layout; make the tensors contiguous");
    launch_.formula.fail("its {} inputs and outputs are too many for its groups", tensors_.size());
  }

  void launch_passes() {
    const TilePlan& tiles = block_.plan;
    std::optional<Tensor> states;
    if (tiles.sharing == Sharing::launches && graph_.depth() != 0) {
      states = allocate_states(graph_, block_.rows * block_.parts, launch_.device());
      block_.states = &*states;
    }
    for (block_.pass = states ? 0 : graph_.depth(); block_.pass <= graph_.depth(); ++block_.pass) {
      const bool is_last = block_.pass == graph_.depth();
      const int64_t programs = is_last && block_.slices != 0
                                   ? block_.rows / block_.period * block_.slices
                                   : cdiv(block_.rows, tiles.rows);
      const bool only_finishes = states && is_last && !graph_.has_last_pass;
      const Grid grid = block_.has_parts_in_sequence(graph_)
                            ? Grid(programs * plan_.parts)
                            : Grid(programs, only_finishes ? 1 : plan_.parts);
      launch_scheduled(launch_, schedule_, span_of(tensors_), block_, grid, plan_.num_warps);
      if (plan_.combines_apart && !is_last) launch_combining();
    }
  }

  void launch_combining() const {
    Block<OnHost> block = block_;
    block.plan = {.rows = std::max(512 / plan_.tiles.capacity, 1),
                  .sharing = Sharing::combining,
                  .capacity = plan_.tiles.capacity,
                  .is_ordered = plan_.tiles.is_ordered};
    launch_scheduled(launch_, schedule_, span_of(tensors_), block,
                     cdiv(num_rows_ / strands_, block.plan.rows), /*num_warps=*/4);
  }

  const Schedule& schedule_;
  Plan plan_;
  Block<OnHost> block_;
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
  ReducingLaunch planned(given, schedule, max_cluster_size(given.device()));
  const bool uses_clusters = planned.uses_clusters();
  try {
    std::move(planned).run();
  } catch (const CacheMiss&) {
    // The cache may have been warmed from a run on a device with none.
    if (!uses_clusters) throw;
    ReducingLaunch(given, schedule, 1).run();
  }
}

}  // namespace

int num_slots(const Formula::State& formula) {
  const std::size_t fixed =
      num_tensors(formula) + formula.others.size() + 23 + 4 * num_constants_per_tensor(formula);
  return std::min(max_parameters - static_cast<int>(fixed), max_slots);
}

}  // namespace reducing

constinit const Schedule columns_schedule{
    "columns",
    [](const FormulaLaunch& launch) { return launch.reduced && reducing::has_columns(launch); },
    &reducing::define<columns_schedule>, &reducing::launch<columns_schedule>};

constinit const Schedule rows_schedule{
    "rows", [](const FormulaLaunch& launch) { return launch.reduced.has_value(); },
    &reducing::define<rows_schedule>, &reducing::launch<rows_schedule>};

}  // namespace kiln
