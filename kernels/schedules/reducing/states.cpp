#include "kernels/schedules/reducing/states.h"

namespace kiln::reducing {
namespace {

/// The number of tiles in the states of the first `count` reductions.
std::int64_t count_tiles(const FormulaGraph& graph, std::size_t count) {
  std::int64_t tiles = 0;
  for (const Reduction& reduction : std::span(graph.reductions).first(count))
    tiles += Reducer::num_tiles(reduction.kind);
  return tiles;
}

}  // namespace

Tensor allocate_states(const FormulaGraph& graph, std::int64_t count, Device device) {
  return Tensor::empty({count_tiles(graph, graph.reductions.size()), count}, u64, device);
}

Value state_memory(const FormulaGraph& graph, const Value& states, const Value& count,
                   std::size_t reduction, std::size_t tile, DType dtype) {
  return pointer_cast(
      states + count * (count_tiles(graph, reduction) + static_cast<std::int64_t>(tile)), dtype);
}

Value StateMemory::states_per_part() const { return bitcast(tiler_.num_rows, i64); }

Value StateMemory::states_of(int pass, std::size_t job, std::size_t tile, DType dtype) const {
  return state_memory(graph_, block_.states, states_per_part() * tiler_.parts,
                      graph_.passes[pass].reductions[job], tile, dtype);
}

void StateMemory::store(int pass, const Rows& rows, std::span<const Job> jobs) const {
  const std::vector<Tiles> states = Reducer::combine(jobs, 1, Value());
  for (std::size_t job = 0; job < states.size(); ++job) {
    for (std::size_t i = 0; const Value& tile : states[job])
      store_where(states_of(pass, job, i++, tile.dtype()) +
                      (program_id(1) * states_per_part() + rows.numbers),
                  tile, rows.live);
  }
}

std::vector<Job> StateMemory::load(int pass, const Rows& rows, std::vector<Job> jobs) const {
  // They are loaded with the rows along the lanes, so that few of them have to be shuffled.
  const Value within = expand_dims(arange(0, block_.plan.capacity), 1);
  const Value numbers = reshape(rows.numbers, {1, block_.plan.rows});
  const Value places = within / block_.strands * states_per_part() + within % block_.strands +
                       numbers / block_.strands * block_.strands;
  const Value is_stored = (within < block_.strands * tiler_.parts) & (numbers < tiler_.num_rows);
  Shape shape = tiler_.ones();
  shape[0] = block_.plan.rows;
  shape[1] = block_.plan.capacity;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    Tiles state = jobs[job].reducer.empty({});
    for (std::size_t i = 0; i < state.size(); ++i) {
      const Value pointers = states_of(pass, job, i, state[i].dtype()) + places;
      state[i] = reshape(permute(kiln::load(pointers, is_stored, state[i]), {1, 0}), shape);
    }
    jobs[job].states = std::vector(1, state);
  }
  return jobs;
}

void StateMemory::store_combined(int pass, const Rows& rows,
                                 const std::vector<Tiles>& states) const {
  const Value strand = expand_dims(arange(0, block_.plan.capacity), 0);
  const Value numbers = reshape(rows.numbers, {block_.plan.rows, 1});
  for (std::size_t job = 0; job < states.size(); ++job) {
    for (std::size_t i = 0; const Value& tile : states[job])
      store_where(states_of(pass, job, i++, tile.dtype()) + (numbers + strand),
                  reshape(tile, {-1, 1}), (strand < block_.strands) & (numbers < tiler_.num_rows));
  }
}

std::vector<Tiles> StateMemory::load_combined(int pass, const Rows& rows,
                                              std::span<const Job> jobs) const {
  std::vector<Tiles> states;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    Tiles& state = states.emplace_back(jobs[job].reducer.empty({}));
    for (std::size_t i = 0; i < state.size(); ++i)
      state[i] = kiln::load(states_of(pass, job, i, state[i].dtype()) + rows.numbers, rows.live);
  }
  return states;
}

}  // namespace kiln::reducing
