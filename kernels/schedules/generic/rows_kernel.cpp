// The passes that the generic reducing kernel makes over its rows.
#include <kiln/intrinsics.h>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/generic/teams.h"
#include "kernels/schedules/reducing/outputs.h"
#include "kernels/schedules/reducing/states.h"

namespace kiln::generic {
namespace {

using reducing::store_where;
using Fold = Reducer::Fold;
using Job = Reducer::Job;

int knob(const char* name, int otherwise) {
  const char* text = getenv(name);
  return text ? atoi(text) : otherwise;
}  // TEMP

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
        teams_(block, geometry_),
        launch_(teams_.field(Field::launch)),
        parameters_(arguments.own().second),
        row_shape_(teams_.member.shape()),
        chunk_shape_(geometry_.tile.make_chunk(0, geometry_.tile.starts(), true).shape) {}

  void trace() {
    assume_nothing();
    order_reductions();
    if (block_.form == Form::states) return combine_states();
    const bool accumulates = std::ranges::count(block_.uses, Use::accumulated) != 0;
    // Partial sums are loaded again, and a pick reads what another lane may write.
    if (block_.form == Form::shifted && !accumulates) shift_vectors();
    std::optional<DisjointLanes> disjoint;
    if (!graph_.has_pick()) disjoint.emplace();
    if (!accumulates) {
      limit_registers(block_.form == Form::columns ? knob("K_CREGS", 64) : knob("K_REGS", 64));
      return trace_passes({arguments_, block_, geometry_, teams_, {}}, {});
    }
    for (const Value skipped : range(0, block_.period, block_.slices))
      trace_passes({arguments_, block_, geometry_, teams_, skipped}, skipped != 0);
  }

 private:
  using Visit = std::function<void(Chunk&)>;

  /// `has_begun` says whether the teams have already stored partial sums.
  void trace_passes(const TeamRows& rows, const Value& has_begun) const {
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
        for_each_chunk(evaluator, rows, graph_.depth(), 0, block_.batches, [&](Chunk& chunk) {
          evaluator.compute(graph_.depth(), chunk);
          write_outputs(evaluator, rows, &chunk, true, has_begun);
        });
      }
      write_outputs(
          evaluator, rows, nullptr,
          (teams_.member == 0) & (rows.part == 0) & (rows.numbers % cast(block_.strands, u32) == 0),
          has_begun);
    });
  }

  Value makes(int pass) const { return (launch_ == 0) | (launch_ == pass + 1); }

  /// Loads all chunks of a batch at once, but computes only those that there are.
  void for_each_chunk(Evaluator& evaluator, const TeamRows& rows, int pass, const Operand& first,
                      const Operand& end, const Visit& visit) const {
    const int together = block_.form == Form::scalar ? knob("K_TS", 4) : knob("K_T", 1);
    for (const Value batch : range(first, end)) {
      const Value start = rows.start_of(batch);
      std::vector<Chunk> chunks = rows.chunks_at(start, geometry_.batch);
      for (Chunk& chunk : chunks) evaluator.load(pass, chunk);
      for (int i = 0; i < geometry_.batch; i += together) {
        const auto some = [&] {
          // The values that a branch computes must not outlive it.
          for (Chunk chunk : std::span(chunks).subspan(i, together)) visit(chunk);
        };
        i == 0 ? some() : if_then(rows.has_chunk(start, i), some);
      }
    }
  }

  /// The state of each of a pass's reductions: from this launch, or from an earlier one.
  std::vector<Tiles> states_after(Evaluator& evaluator, const TeamRows& rows, int pass) const {
    const std::vector<Job> jobs = evaluator.empty_jobs(pass);
    std::deque<Carried> carried;
    for (const Job& job : jobs) carried.emplace_back(job.reducer.empty(row_shape_));
    if_then(makes(pass), [&] {
      for (std::size_t job = 0; const Tiles& state : reduce(evaluator, rows, pass, jobs))
        carried[job++].set(state);
    });
    std::vector<Tiles> states;
    for (const Carried& state : carried) states.push_back(state.get());
    const Value num_rows = block_.rows * geometry_.across;
    if_then(launch_ == pass + 1, [&] {
      for_each_tile(pass, states, num_rows, [&](const Value& pointers, Value& tile) {
        store(pointers + (cast(rows.part, i64) * num_rows + cast(rows.numbers, i64)), tile,
              rows.live & (teams_.member == 0));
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
        visit(reducing::state_memory(block_.states, num_rows * block_.parts,
                                     graph_.passes[pass].reductions[job], i++, tile.dtype()),
              tile);
      }
    }
  }

  std::vector<Tiles> reduce(Evaluator& evaluator, const TeamRows& rows, int pass,
                            const std::vector<Job>& jobs) const {
    // A state of one tile is folded in the same way whether or not the plan streams.
    const bool may_stream =
        std::ranges::any_of(jobs, [](const Job& job) { return job.reducer.empty({}).size() > 1; });
    const Value streams = teams_.field(Field::streams) != 0;
    std::deque<Carried> streamed;
    for (const Job& job : jobs) streamed.emplace_back(job.reducer.empty(chunk_shape_));
    if (may_stream) if_then(streams, [&] { stream(evaluator, rows, pass, jobs, streamed); });

    const auto fold_all = [&](std::span<const Fold> folds) {
      Tiles tiles;
      for (const Fold& fold : folds) tiles.push_back(fold.identity(chunk_shape_));
      Carried lanes(tiles);
      const auto add = [&](const auto& state_of) {
        Tiles next = lanes.get();
        for (std::size_t i = 0; i < folds.size(); ++i)
          next[i] = folds[i].add(next[i], state_of(folds[i].job));
        lanes.set(next);
      };
      const auto add_chunks = [&] {
        for_each_chunk(evaluator, rows, pass, 0, block_.batches, [&](Chunk& chunk) {
          const std::vector<Job> own = evaluator.jobs(pass, {&chunk, 1});
          add([&](std::size_t job) { return own[job].states.front(); });
        });
      };
      const auto add_streamed = [&] { add([&](std::size_t job) { return streamed[job].get(); }); };
      may_stream ? if_then_else(streams, add_streamed, add_chunks) : add_chunks();
      const std::vector<Op> ops = ops_of(folds);
      return teams_.combine(Reducer::reduce_lanes(lanes.get(), ops, 1), ops);
    };
    return Reducer::combine(jobs, {rows.length, launch_ != 0}, fold_all);
  }

  /// Brings each lane's state up to date after each run, as a plan that streams does.
  void stream(Evaluator& evaluator, const TeamRows& rows, int pass, const std::vector<Job>& jobs,
              std::deque<Carried>& states) const {
    const Value bits = cast(teams_.field(Field::run_bits), i64);
    for (const Value run : range(0, block_.batches >> bits)) {
      for (std::size_t job = 0; job < jobs.size(); ++job) {
        const auto elements_of = [&](Chunk& chunk) {
          return evaluator.jobs(pass, {&chunk, 1})[job].states.front();
        };
        const States elements(
            [&] { return elements_of(rows.chunks_at(rows.start_of(run << bits), 1)[0]); },
            [&](const States::Visit& visit) {
              for_each_chunk(evaluator, rows, pass, run << bits, (run + 1) << bits,
                             [&](Chunk& chunk) { visit(elements_of(chunk)); });
            });
        states[job].set(jobs[job].reducer.accumulate(states[job].get(), elements));
      }
    }
  }

  /// Makes the stores and the assertions of a chunk, or with none those of the rows.
  void write_outputs(const Evaluator& evaluator, const TeamRows& rows, const Chunk* chunk,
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

  /// A team has a slot for each part of each strand, and leaves the row's state in each first part.
  void combine_states() const {
    const Evaluator evaluator(graph_, parameters_, block_.length, block_.approximation, nullptr);
    const Value member = cast(teams_.member, i64);
    const Value places = member / block_.strands * block_.rows + member % block_.strands +
                         cast(teams_.team, i64) * block_.strands;
    const Value live = cast(teams_.team, i64) < block_.teams;
    for (int pass = 0; pass < graph_.depth(); ++pass) {
      if_then(launch_ == pass + 1, [&] {
        const std::vector<Job> jobs = evaluator.empty_jobs(pass);
        std::vector<Tiles> states;
        for (const Job& job : jobs) states.push_back(job.reducer.empty({}));
        for_each_tile(pass, states, block_.rows, [&](const Value& pointers, Value& tile) {
          tile = load(pointers + places, live & (member < block_.strands * block_.parts), tile);
        });
        const auto fold_all = [&](std::span<const Fold> folds) {
          Tiles terms;
          for (const Fold& fold : folds) terms.push_back(fold.add({}, states[fold.job]));
          return teams_.combine(terms, ops_of(folds));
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
  Teams teams_;
  /// See `Field::launch`.
  Value launch_;
  std::vector<Value> parameters_;
  Shape row_shape_;
  Shape chunk_shape_;
};

}  // namespace

void trace_rows(const KernelArguments& arguments, const RowsBlock<InTrace>& block) {
  require(block.form >= Form::aligned && block.form <= Form::states,
          "FORM is not one that a call makes");
  RowsKernel(arguments, block).trace();
}

}  // namespace kiln::generic
