// The passes that the generic reducing kernel makes over its rows.
#include <kiln/intrinsics.h>

#include "dsl/formula/carried.h"
#include "dsl/ops/scheduling.h"
#include "kernels/schedules/generic/slot_groups.h"
#include "kernels/schedules/reducing/outputs.h"
#include "kernels/schedules/reducing/states.h"

namespace kiln::generic {
namespace {

using reducing::store_where;
using Fold = Reducer::Fold;
using Job = Reducer::Job;

int element_bytes_of(const KernelArguments& arguments, const RowsBlock<InTrace>& block) {
  int bytes = 8;
  for (std::size_t i = 0; i < arguments.formula.inputs.size(); ++i) {
    const Value& origin = arguments.origin(i);
    if (origin.defined() && block.levels[i] == Level{1} && origin.dtype() != boolean)
      bytes = std::min(bytes, origin.dtype().size());
  }
  return bytes;
}

std::vector<Op> ops_of(std::span<const Fold> folds) {
  std::vector<Op> ops(folds.size());
  std::ranges::transform(folds, ops.begin(), &Fold::op);
  return ops;
}

class RowsKernel {
 public:
  RowsKernel(const KernelArguments& arguments, const RowsBlock<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        graph_(reducing::graph_of(arguments, block.levels)),
        geometry_(block.form, element_bytes_of(arguments, block), graph_.groups),
        slot_groups_(block, geometry_),
        launch_(slot_groups_.field(Field::launch)),
        parameters_(arguments.formula_arguments().second),
        row_shape_(slot_groups_.member.shape()),
        chunk_shape_(geometry_.tile.make_chunk(0, geometry_.tile.starts(), true).shape) {}

  void trace() {
    assume_nothing();
    order_reductions();
    if (block_.form == Form::states) return combine_states();
    // Partial sums are loaded again, and a pick reads what another lane may write.
    if (block_.form == Form::shifted && !accumulates()) shift_vectors();
    std::optional<DisjointLanes> disjoint;
    if (!graph_.has_pick()) disjoint.emplace();
    if (!accumulates()) {
      // Two programs then fit on a multiprocessor.
      limit_registers(64);
      return trace_passes({arguments_, block_, geometry_, slot_groups_, {}}, {});
    }
    for (const Value skipped : range(0, block_.period, block_.slices))
      trace_passes({arguments_, block_, geometry_, slot_groups_, skipped}, skipped != 0);
  }

 private:
  using Visit = std::function<void(Chunk&, int way)>;

  /// `has_begun` says whether the slot groups have already stored partial sums.
  void trace_passes(const SlotGroupRows& rows, const Value& has_begun) const {
    Evaluator evaluator(graph_, parameters_, rows.length * block_.strands, block_.approximation,
                        [&](std::size_t input, const Chunk* chunk) {
                          Operand filler = 0;
                          filler.literal = graph_.fillers[input];
                          return rows.read(input, chunk, filler);
                        });
    for (int pass = 0; pass < graph_.depth(); ++pass) {
      evaluator.prepare(pass);
      evaluator.finish(pass, states_after(evaluator, rows, pass));
    }
    evaluator.prepare(graph_.depth());
    if_then(makes(graph_.depth()), [&] {
      if (graph_.has_last_pass) {
        for_each_chunk(evaluator, rows, graph_.depth(), {}, [&](Chunk& chunk, int) {
          evaluator.compute(graph_.depth(), chunk);
          write_outputs(evaluator, rows, &chunk, true, has_begun);
        });
      }
      write_outputs(evaluator, rows, nullptr,
                    (slot_groups_.member == 0) & (rows.part == 0) &
                        (rows.numbers % narrow(block_.strands) == 0),
                    has_begun);
    });
  }

  bool accumulates() const { return std::ranges::count(block_.uses, Use::accumulated) != 0; }
  Value makes(int pass) const { return (launch_ == 0) | (launch_ == pass + 1); }

  /// Loops over the chunks of the run that starts at `run`, or if that is undefined over all. It
  /// loads a batch at once, but computes only the chunks that there are.
  void for_each_chunk(Evaluator& evaluator, const SlotGroupRows& rows, int pass, const Value& run,
                      const Visit& visit) const {
    const Value run_mask = (1 << slot_groups_.field(Field::run_bits)) - 1;
    const Value span = geometry_.batch * narrow(block_.step);
    const Value end =
        run.defined() ? minimum(run + narrow(block_.run_step), rows.stretches) : rows.stretches;
    Var start = run.defined() ? run : zeros({}, u32);
    Var batch = zeros({}, u32);
    while_loop([&] { return start < end; },
               [&] {
                 visit_batch(evaluator, rows, pass, start, visit);
                 batch += 1;
                 start += where((batch & run_mask) == 0, narrow(block_.run_step) - run_mask * span,
                                span);
               });
  }

  void visit_batch(Evaluator& evaluator, const SlotGroupRows& rows, int pass, const Value& start,
                   const Visit& visit) const {
    std::vector<Chunk> chunks;
    for (int index = 0; index < geometry_.batch; ++index) {
      for (int way = 0; way < geometry_.ways; ++way)
        evaluator.load(pass, chunks.emplace_back(rows.chunk_at(start, index, way)));
    }
    for (int index = 0; index < geometry_.batch; ++index) {
      const auto visit_ways = [&] {
        for (int way = 0; way < geometry_.ways; ++way) {
          // The values that a branch computes must not outlive it.
          Chunk chunk = chunks[index * geometry_.ways + way];
          visit(chunk, way);
        }
      };
      index == 0 ? visit_ways() : if_then(rows.has_chunk(start, index), visit_ways);
    }
  }

  /// The state of each of a pass's reductions: from this launch, or from an earlier one.
  std::vector<Tiles> states_after(Evaluator& evaluator, const SlotGroupRows& rows, int pass) const {
    const std::vector<Job> jobs = evaluator.empty_jobs(pass);
    std::deque<Carried> carried;
    for (const Job& job : jobs) carried.emplace_back(job.reducer.empty(row_shape_));
    const auto reduce_by = [&](const Reducer::FoldAll& fold_all) {
      for (std::size_t job = 0;
           const Tiles& state : Reducer::combine(jobs, {rows.length, launch_ != 0}, fold_all))
        carried[job++].set(state);
    };
    const auto hold = [&] {
      reduce_by(
          [&](std::span<const Fold> folds) { return fold_chunks(evaluator, rows, pass, folds); });
    };
    const auto stream = [&] {
      const std::vector<Tiles> lanes = stream_lanes(evaluator, rows, pass);
      reduce_by([&](std::span<const Fold> folds) {
        std::vector<Tiles> terms(geometry_.ways);
        for (std::size_t way = 0; way < terms.size(); ++way) {
          // Added to the identity, a product is rounded, and not fused into the sum of two ways.
          for (const Fold& fold : folds)
            terms[way].push_back(
                fold.add(fold.identity(chunk_shape_), lanes[way * jobs.size() + fold.job]));
        }
        return combine_lanes(terms, folds);
      });
    };
    // A state of one tile is folded in the same way whether or not the plan streams.
    const bool may_stream =
        std::ranges::any_of(carried, [](const Carried& state) { return state.get().size() > 1; });
    if_then(makes(pass), [&] {
      may_stream ? if_then_else(slot_groups_.field(Field::streams) != 0, stream, hold) : hold();
    });
    std::vector<Tiles> states = Carried::get_all(carried);
    const Value num_rows = accumulates() ? block_.rows / block_.slices * block_.period
                                         : block_.rows * geometry_.across;
    if_then(launch_ == pass + 1, [&] {
      for_each_tile(pass, states, num_rows, [&](const Value& pointers, Value& tile) {
        store(pointers + (cast(rows.part, i64) * num_rows + cast(rows.numbers, i64)), tile,
              rows.live & (slot_groups_.member == 0));
      });
    });
    for_each_tile(pass, states, num_rows, [&](const Value& pointers, Value& tile) {
      tile = load(pointers + cast(rows.numbers, i64), rows.live & (launch_ > pass + 1), tile);
    });
    return states;
  }

  /// Visits each tile of a pass's states, with the start of its memory.
  void for_each_tile(int pass, std::vector<Tiles>& states, const Value& num_rows,
                     const std::function<void(const Value&, Value&)>& visit) const {
    for (std::size_t job = 0; job < states.size(); ++job) {
      for (std::size_t i = 0; Value& tile : states[job]) {
        visit(reducing::state_memory(graph_, block_.states, num_rows * block_.parts,
                                     graph_.passes[pass].reductions[job], i++, tile.dtype()),
              tile);
      }
    }
  }

  /// From a tile for each way and fold to the totals of each slot group.
  Tiles combine_lanes(std::vector<Tiles> ways, std::span<const Fold> folds) const {
    const std::vector<Op> ops = ops_of(folds);
    for (std::size_t apart = 1; apart < ways.size(); apart *= 2) {
      for (std::size_t way = 0; way < ways.size(); way += 2 * apart)
        ways[way] = Reducer::combine_pairwise(ways[way], ways[way + apart], ops);
    }
    return slot_groups_.combine(Reducer::reduce_lanes(ways[0], ops, 1), ops);
  }

  /// Folds all of a lane's elements in turn, as a plan that holds its rows does.
  Tiles fold_chunks(Evaluator& evaluator, const SlotGroupRows& rows, int pass,
                    std::span<const Fold> folds) const {
    Tiles identities;
    for (const Fold& fold : folds) identities.push_back(fold.identity(chunk_shape_));
    std::deque<Carried> lanes;
    for (int way = 0; way < geometry_.ways; ++way) lanes.emplace_back(identities);
    for_each_chunk(evaluator, rows, pass, {}, [&](Chunk& chunk, int way) {
      const std::vector<Job> jobs = evaluator.jobs(pass, {&chunk, 1});
      Tiles next = lanes[way].get();
      for (std::size_t i = 0; i < folds.size(); ++i)
        next[i] = folds[i].add(next[i], jobs[folds[i].job].states[0]);
      lanes[way].set(next);
    });
    return combine_lanes(Carried::get_all(lanes), folds);
  }

  /// Brings each lane's states up to date after each run, as a plan that streams does. Gives those
  /// of all jobs, for one way after another.
  std::vector<Tiles> stream_lanes(Evaluator& evaluator, const SlotGroupRows& rows, int pass) const {
    std::deque<Carried> states;
    for (int way = 0; way < geometry_.ways; ++way) {
      for (const Job& job : evaluator.empty_jobs(pass))
        states.emplace_back(job.reducer.empty(chunk_shape_));
    }
    Var run = zeros({}, u32);
    while_loop([&] { return run < rows.stretches; },
               [&] {
                 std::vector<Reducer::Sweep> sweeps;
                 for (int way = 0; way < geometry_.ways; ++way) {
                   Chunk first = rows.chunk_at(run, 0, way);
                   for (const auto& [reducer, elements] : evaluator.jobs(pass, {&first, 1}))
                     sweeps.push_back(
                         reducer.update(states[sweeps.size()].get(), elements[0], /*loops=*/true));
                 }
                 while (!std::ranges::all_of(sweeps, &Reducer::Sweep::is_done))
                   sweep_run(evaluator, rows, pass, run, sweeps);
                 for (std::size_t i = 0; i < sweeps.size(); ++i) states[i].set(sweeps[i].total);
                 run += narrow(block_.run_step);
               });
    return Carried::get_all(states);
  }

  /// Makes all sweeps that are not done in one loop, and replaces them with their successors.
  void sweep_run(Evaluator& evaluator, const SlotGroupRows& rows, int pass, const Value& run,
                 std::vector<Reducer::Sweep>& sweeps) const {
    std::deque<Carried> totals;
    for (const Reducer::Sweep& sweep : sweeps) totals.emplace_back(sweep.total);
    for_each_chunk(evaluator, rows, pass, run, [&](Chunk& chunk, int way) {
      const std::vector<Job> jobs = evaluator.jobs(pass, {&chunk, 1});
      for (std::size_t job = 0, i = way * jobs.size(); job < jobs.size(); ++job, ++i) {
        if (!sweeps[i].is_done())
          totals[i].set(sweeps[i].add(totals[i].get(), jobs[job].states[0]));
      }
    });
    for (std::size_t i = 0; i < sweeps.size(); ++i) {
      if (!sweeps[i].is_done()) sweeps[i] = sweeps[i].after(totals[i].get());
    }
  }

  /// Makes the stores and the assertions of a chunk, or with none those of the rows.
  void write_outputs(const Evaluator& evaluator, const SlotGroupRows& rows, const Chunk* chunk,
                     const Operand& mask, const Value& has_begun) const {
    reducing::check_assertions(graph_, evaluator, reducing::both(rows.live, mask), chunk);
    const std::size_t num_inputs = arguments_.formula.inputs.size();
    for (std::size_t i = num_inputs; i < block_.uses.size(); ++i) {
      if (!arguments_.tensor(i).present() ||
          graph_.is_per_row(graph_.traced.outputs[i - num_inputs].span) != (chunk == nullptr))
        continue;
      Value value = reducing::output_value(arguments_, graph_, evaluator, i, chunk);
      if (block_.uses[i] == Use::accumulated) {
        value =
            cast(value, arguments_.tensor(i).dtype()) + where(has_begun, rows.read(i, chunk, 0), 0);
      }
      rows.write(i, chunk, value, mask);
    }
  }

  /// A slot group has a slot for each part of each strand, and leaves the row's state in each first
  /// part.
  void combine_states() const {
    const Evaluator evaluator(graph_, parameters_, block_.length, block_.approximation, nullptr);
    const Value member = cast(slot_groups_.member, i64);
    const Value places = member / block_.strands * block_.rows + member % block_.strands +
                         cast(slot_groups_.number, i64) * block_.strands;
    const Value live = cast(slot_groups_.number, i64) < block_.num_slot_groups;
    for (int pass = 0; pass < graph_.depth(); ++pass) {
      if_then(launch_ == pass + 1, [&] {
        const std::vector<Job> jobs = evaluator.empty_jobs(pass);
        std::vector<Tiles> states;
        states.reserve(jobs.size());
        for (const Job& job : jobs) states.push_back(job.reducer.empty({}));
        for_each_tile(pass, states, block_.rows, [&](const Value& pointers, Value& tile) {
          tile = load(pointers + places, live & (member < block_.strands * block_.parts), tile);
        });
        const auto fold_all = [&](std::span<const Fold> folds) {
          Tiles terms;
          for (const Fold& fold : folds) terms.push_back(fold.add({}, states[fold.job]));
          return slot_groups_.combine(terms, ops_of(folds));
        };
        states = Reducer::combine(jobs, {block_.length * block_.strands}, fold_all);
        for_each_tile(pass, states, block_.rows, [&](const Value& pointers, Value& tile) {
          store_where(pointers + places, tile, live & (member < block_.strands));
        });
      });
    }
  }

  const KernelArguments& arguments_;
  const RowsBlock<InTrace>& block_;
  const FormulaGraph& graph_;
  Geometry geometry_;
  SlotGroups slot_groups_;
  /// See `Field::launch`.
  Value launch_;
  std::vector<Value> parameters_;
  Shape row_shape_;
  Shape chunk_shape_;
};

}  // namespace

void trace_rows(const KernelArguments& arguments, const RowsBlock<InTrace>& block) {
  require(block.form >= Form::aligned && block.form <= Form::states,
          "FORM has a value that no call of the formula uses");
  RowsKernel(arguments, block).trace();
}

}  // namespace kiln::generic
