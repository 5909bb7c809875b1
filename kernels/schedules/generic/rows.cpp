// From a call that reduces to the launches of its generic kernel.
#include "kernels/schedules/generic/rows.h"

#include <kiln/cache.h>

#include <algorithm>
#include <numeric>

#include "kernels/schedules/generic/twins.h"
#include "kernels/schedules/reducing/staging.h"
#include "kernels/schedules/reducing/states.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::generic {
namespace {

using reducing::Sharing;
using std::int64_t;

int bits_for(int64_t count) { return std::countr_zero<std::uint64_t>(next_power_of_2(count)); }

int64_t packed(Field field, int64_t value) { return value << 8 * static_cast<int>(field); }

class RowsLaunch : reducing::Staging {
 public:
  explicit RowsLaunch(const FormulaLaunch& launch)
      : Staging(launch),
        max_cluster_size_(reducing::max_cluster_size(launch.device())),
        row_(describe_row(max_cluster_size_)),
        plan_(plan(max_cluster_size_)) {
    block_.levels = levels();
    if (!plan_.tiles.is_ordered)
      plan_.tiles.block = std::min(plan_.tiles.block, reducing::cpu_lanes);
  }

  void run() && {
    if (length_ >= max_numbered) throw CacheMiss("the rows are too long for a generic variant");
    const bool was_columns = is_columns_;
    is_columns_ = is_columns_ && stays_in_columns();
    const bool is_narrow = !plan_.tiles.shifts && !was_columns && fits_scalars();
    const Geometry tight = geometry(is_columns_ ? Form::columns : Form::aligned);
    const bool is_scalar = is_columns_ || is_narrow || plan_.tiles.block < tight.lanes;
    block_.slices =
        plan_.slices == 0 ? 0 : choose_slices(is_scalar ? geometry(Form::scalar) : tight);
    redirect_sums(block_.slices, std::nullopt);
    const Geometry shifted = geometry(Form::shifted);
    make_reachable(is_scalar ? geometry(Form::scalar) : shifted);
    launch_passes((is_columns_ || !is_scalar) && is_aligned_for(tight) ? tight
                  : is_scalar || plan_.tiles.block < shifted.lanes     ? geometry(Form::scalar)
                                                                       : shifted);
    finish();
  }

 private:
  Geometry geometry(Form form) const { return {form, row_.element_bytes, graph_.groups}; }
  bool has_strides(std::size_t tensor) const {
    return tensors_[tensor] != nullptr && uses_[tensor] != Use::accumulated;
  }
  bool is_index(std::size_t tensor) const { return launch_.formula.is_index(tensor); }

  int64_t slots_of_part(const Geometry& tiling) const {
    return cdiv(plan_.tiles.block, tiling.width());
  }

  bool fits_scalars() const {
    const Geometry scalar = geometry(Form::scalar);
    return plan_.tiles.block <= scalar.slots * scalar.width();
  }

  /// Whether all tensors are best reached across the rows. If not, they are copied into rows.
  bool stays_in_columns() const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (block_.level_of(i) == 0 && !launch_.summed[i] && !is_index(i) && rows_[0].strides[i] > 1)
        return false;
    }
    return plan_.slices == 0 && fits_scalars();
  }

  /// One wave, as each slot group has partial sums of its own.
  int64_t choose_slices(const Geometry& tiling) const {
    const int64_t slots = slots_of_part(tiling) * plan_.parts;
    const int64_t num_slot_groups = reducing::multiprocessors * tiling.slots / slots;
    return std::clamp<int64_t>(num_slot_groups / (num_rows_ / period_), 1, period_);
  }

  /// From one entry of a row to the next; nothing if that is not the same for all.
  std::optional<int64_t> stride_within(std::size_t tensor) const {
    std::optional<int64_t> stride;
    for (int64_t inner = 1; const Dimension& dim : columns_) {
      const int64_t entries = std::exchange(inner, inner * dim.size) / spans_[tensor];
      if (entries == 0 || dim.size <= 1) continue;
      if (!stride) stride = dim.strides[tensor];
      if (dim.strides[tensor] != *stride * entries) return std::nullopt;
    }
    return stride.value_or(1);
  }

  bool is_reachable(std::size_t tensor, const Geometry& tiling) const {
    const std::optional<int64_t> stride = stride_within(tensor);
    if (!stride || *stride == 1) return stride.has_value();
    if (*stride >= max_numbered / tensors_[tensor]->dtype().size()) return false;
    if (tiling.takes_vectors(block_.level_of(tensor), is_index(tensor))) return false;
    return is_columns_ || block_.level_of(tensor) != 0 || *stride == 0 || is_index(tensor);
  }

  void make_reachable(const Geometry& tiling) {
    const auto stand_in_where = [&](const auto& is_wanted, bool repeats) {
      for (std::size_t i = 0; i < tensors_.size(); ++i) {
        if (has_strides(i) && !is_index(i) && is_wanted(i)) stand_in_for(i, repeats);
      }
      merge_dimensions();
    };
    const auto fits = [&] {
      return std::ssize(rows_) <= max_row_rank(launch_.formula) && has_narrow_strides(rows_);
    };
    stand_in_where([&](std::size_t i) { return !is_reachable(i, tiling); }, /*repeats=*/true);
    const auto moves = [&](std::size_t i) {
      return std::ranges::any_of(rows_, [&](const Dimension& dim) { return dim.strides[i] != 0; });
    };
    if (!fits()) stand_in_where(moves, /*repeats=*/false);
    // Only `element_index` can stand in the way now, as it has no memory to copy.
    if (!fits() || (launch_.formula.definition.is_indexed &&
                    !is_reachable(launch_.formula.inputs.size() - 1, tiling)))
      throw CacheMiss("a generic variant cannot compute element indices in this layout");
  }

  bool is_aligned_for(const Geometry& tiling) const {
    bool aligned = length_ % tiling.length_multiple() == 0 && rows_[0].size % tiling.across == 0 &&
                   (tiling.form != Form::columns || graph_.traced.groups.empty());
    for (std::size_t i = 0; aligned && i < tensors_.size(); ++i) {
      if (!has_strides(i) || !tiling.takes_vectors(block_.level_of(i), is_index(i))) continue;
      const Tensor& tensor = *tensors_[i];
      const int64_t inner = *stride_within(i);
      int64_t all = static_cast<int64_t>(address_of(tensor)) / tensor.dtype().size();
      if (tiling.form == Form::columns) all |= inner;
      for (const Dimension& dim : span_of(rows_).subspan(tiling.form == Form::columns ? 1 : 0))
        all |= dim.strides[i];
      aligned = (tiling.form == Form::columns ? rows_[0].strides[i] : inner) == 1 &&
                all % tiling.multiple(block_.level_of(i), tensor.dtype()) == 0;
    }
    return aligned;
  }

  void describe_layouts(const Geometry& tiling) {
    block_.sizes.fill(1);
    block_.strides.resize(tensors_.size());
    for (std::size_t dim = 0; dim < rows_.size(); ++dim) {
      if (dim < block_.sizes.size())
        block_.sizes[dim] = rows_[dim].size / (dim == 0 ? tiling.across : 1);
      for (std::size_t i = 0; i < tensors_.size(); ++i)
        block_.strides[i][dim + 1] = rows_[dim].strides[i];
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      block_.strides[i][0] = has_strides(i) ? *stride_within(i) : 1;
      if (uses_[i] == Use::accumulated) block_.strides[i][1] = length_;
    }
  }

  /// A run is one turn of a part. But if the turns of a plan that does not stream are single
  /// chunks, they are evenly spaced, and a batch takes several.
  void describe_runs(const Geometry& tiling) {
    const reducing::TilePlan& tiles = plan_.tiles;
    const int64_t stretches = tiles.block / tiling.lanes;
    const int64_t chunks = tiles.streams() || plan_.parts != 1 ? tiles.chunks_per_turn() : 1;
    const bool is_even = !tiles.streams() && chunks == 1;
    block_.stretches = cdiv(length_, tiling.tile.stretch());
    block_.turn = chunks * stretches;
    block_.step = is_even ? plan_.parts * stretches : stretches;
    block_.run_step = is_even ? tiling.batch * block_.step : plan_.parts * block_.turn;
    fields_ =
        packed(Field::ways, std::min<int64_t>(stretches, tiling.ways)) |
        packed(Field::batch, is_even ? tiling.batch : std::min<int64_t>(chunks, tiling.batch)) |
        packed(Field::run_bits, bits_for(cdiv(chunks, tiling.batch))) |
        packed(Field::streams, tiles.streams() ? 1 : 0);
  }

  void launch_passes(const Geometry& tiling) {
    describe_layouts(tiling);
    describe_runs(tiling);
    block_.length = length_;
    block_.period = period_;
    block_.parts = plan_.parts;
    block_.strands = strands_;
    block_.approximation = launch_.reduced->approximation;
    block_.uses = uses_;
    const bool is_split = plan_.tiles.sharing == Sharing::launches;
    const int depth = graph_.depth();
    const Tensor states =
        reducing::allocate_states(graph_, is_split ? num_rows_ * plan_.parts : 0, launch_.device());
    block_.states = &states;

    const int64_t rows =
        block_.slices != 0 ? num_rows_ / period_ * block_.slices : num_rows_ / tiling.across;
    const int64_t slots = slots_of_part(tiling);
    if (!is_split) return launch(tiling, 0, rows, rows, slots, plan_.parts);
    for (int pass = 0; pass < depth; ++pass) {
      launch(tiling, pass + 1, rows, rows * plan_.parts, slots, 1);
      launch(geometry(Form::states), pass + 1, num_rows_, num_rows_ / strands_,
             plan_.parts * strands_, 1);
    }
    launch(tiling, depth + 1, rows, graph_.has_last_pass ? rows * plan_.parts : rows, slots, 1);
  }

  /// A slot group has `slots` for each of its `parts`.
  void launch(const Geometry& tiling, int number, int64_t rows, int64_t num_slot_groups,
              int64_t slots, int64_t parts) {
    const int all_bits = bits_for(tiling.slots);
    const int member_bits = std::min(bits_for(slots * parts), all_bits);
    const int low = is_columns_ && tiling.form != Form::states ? all_bits - member_bits : 0;
    block_.fields = fields_ | packed(Field::low, low) | packed(Field::high, low + member_bits) |
                    packed(Field::part_bits, bits_for(slots)) | packed(Field::launch, number);
    block_.form = tiling.form;
    block_.has_clusters = max_cluster_size_ > 1 && has_clusters(tiling.form);
    block_.rows = rows;
    block_.num_slot_groups = num_slot_groups;
    launch_generic(
        launch_, generic_rows_schedule, span_of(tensors_), block_,
        Grid(cdiv(num_slot_groups, tiling.slots >> member_bits), cdiv(slots * parts, tiling.slots)),
        row_warps);
  }

  int max_cluster_size_;
  reducing::Row row_;
  reducing::Plan plan_;
  RowsBlock<OnHost> block_;
  /// Those that are the same in each launch.
  int64_t fields_ = 0;
};

void launch_rows(const FormulaLaunch& launch) {
  // Slot groups are numbered in 32 bits, and a row may have one for each 64 of its elements.
  const int64_t rows = count_elements(span_of(launch.walk));
  if (rows == 1 ||
      rows * cdiv(count_elements(span_of(launch.reduced->columns)) + 1, 64) < max_numbered)
    return RowsLaunch(launch).run();
  if (std::ranges::count(launch.summed, true) != 0)
    throw CacheMiss("there are too many rows for a generic variant to sum a gradient over");
  launch.run_generic_in_halves();
}

KernelDefinition define_rows(Formula::State& formula) {
  if (max_row_rank(formula) < 1)
    formula.fail("its {} inputs and outputs are too many for a generic variant",
                 num_tensors(formula));
  return define_scheduled(formula, generic_rows_schedule, &trace_rows);
}

int widest_access(int element_bytes) { return std::min<int>(reducing::vector, 16 / element_bytes); }

/// The lanes of one thread.
int thread_lanes(Form form, int element_bytes) {
  return form <= Form::shifted ? widest_access(element_bytes) : 1;
}

}  // namespace

Geometry::Geometry(Form form, int element_bytes, std::span<const int64_t> groups)
    : form(form),
      across(form == Form::columns ? widest_access(element_bytes) : 1),
      lanes(std::max(thread_lanes(form, element_bytes) * (form == Form::shifted ? 32 : 1),
                     static_cast<int>(reducing::lanes_of_group(groups)))),
      ways(form == Form::scalar && groups.empty() ? 4 : 1),
      slots(std::max(32 * row_warps * thread_lanes(form, element_bytes) / lanes, 1)),
      batch(form == Form::scalar || form == Form::shifted ? 2 : 4),
      tile(slots * across, lanes, groups) {
  if (form != Form::states) return;
  lanes = 1;
  slots = reducing::max_parts;
  tile = {slots, lanes, {}};
}

bool Geometry::takes_vectors(std::size_t level, bool is_index) const {
  if (form == Form::columns) return level == 0 && !is_index;
  return form <= (is_index ? Form::aligned : Form::shifted) &&
         (level == 0 || tile.can_flatten(level));
}

int64_t Geometry::multiple(std::size_t level, DType dtype) const {
  if (form == Form::columns) return std::min(across, 16 / dtype.size());
  return std::clamp<int64_t>(length_multiple() / tile.span_at(level), 1,
                             dtype == i64 ? 4 : 16 / dtype.size());
}

int64_t Geometry::length_multiple() const {
  return form == Form::aligned ? std::gcd<int64_t>(tile.stretch(), 16) : 1;
}

int max_row_rank(const Formula::State& formula) {
  const std::size_t tensors = num_tensors(formula);
  const auto fixed = static_cast<int>(tensors + formula.others.size() + 18 +
                                      2 * num_constants_per_tensor(formula));
  return std::clamp<int>((max_parameters - fixed) / static_cast<int>(tensors) - 1, 0,
                         RowsBlock<OnHost>::max_rank);
}

}  // namespace kiln::generic

namespace kiln {

constinit const Schedule generic_rows_schedule{"generic_rows",
                                               [](const FormulaLaunch& launch) {
                                                 return launch.reduced &&
                                                        generic::max_row_rank(launch.formula) >= 1;
                                               },
                                               &generic::define_rows, &generic::launch_rows};

}  // namespace kiln
