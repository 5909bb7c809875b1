// The passes that a reducing kernel makes over its rows.
#include <kiln/intrinsics.h>
#include <kiln/loop.h>

#include <deque>

#include "dsl/formula/carried.h"
#include "dsl/ops/scheduling.h"
#include "kernels/schedules/reducing/outputs.h"
#include "kernels/schedules/reducing/states.h"

namespace kiln::reducing {
namespace {

class ReducingKernel {
 public:
  ReducingKernel(const KernelArguments& arguments, const Block<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        plan_(block.plan),
        graph_(graph_of(arguments, block.levels)),
        tiler_(arguments, block, graph_),
        memory_(block, graph_, tiler_),
        parameters_(arguments.formula_arguments().second),
        num_inputs_(arguments.formula.inputs.size()) {
    require(plan_.capacity >= 1 && block.pass >= 0 && block.pass <= graph_.depth() &&
                plan_.chunks >= 1 && plan_.multiple >= 1 && plan_.multiple <= vector,
            "CAPACITY, PASS, CHUNKS or MULTIPLE has a value that no call of the formula uses");
  }

  void trace() {
    if (plan_.registers != 0) limit_registers(plan_.registers);
    const bool accumulates = block_.accumulates(graph_.depth());
    if (plan_.is_ordered) order_reductions();
    if (plan_.sharing == Sharing::combining) return trace_combining();
    // The partial sums of streamed rows are loaded again.
    if (plan_.shifts && !(accumulates && plan_.streams())) shift_vectors();
    std::optional<DisjointLanes> disjoint;
    if (has_disjoint_lanes()) disjoint.emplace();
    accumulates ? trace_slice()
                : trace_rows(tiler_.rows_at(0, tiler_.program * plan_.rows, tiler_.num_rows));
  }

 private:
  using Iteration = std::function<void(std::span<Chunk>)>;

  /// A call refuses outputs that overlap in part. But a pick reads what another lane may write, and
  /// tensors that are transposed against each other need lanes of their own.
  bool has_disjoint_lanes() const {
    const Few<Access>& within = block_.sides[within_row].access;
    const auto is_contiguous = [](Access access) {
      return access == Access::flat || access == Access::unit;
    };
    return !graph_.has_pick() &&
           (std::ranges::count(within, Access::strided) == 0 ||
            std::ranges::none_of(within, is_contiguous) ||
            std::ranges::none_of(block_.sides[along_rows].access, is_contiguous));
  }

  /// Each row of the tile is a row of the call, and is numbered by its first strand.
  void trace_combining() const {
    require(block_.pass < graph_.depth(), "PASS has a value that no call of the formula uses");
    const Value length = tiler_.length * block_.strands;
    const Evaluator evaluator(graph_, parameters_, length, block_.approximation, nullptr);
    const Rows rows{
        (program_id(0) * plan_.rows + tiler_.count_along(0, plan_.rows)) * block_.strands, true};
    const std::vector<Job> stored =
        memory_.load(block_.pass, rows, evaluator.empty_jobs(block_.pass));
    memory_.store_combined(block_.pass, rows, Reducer::combine(stored, 1, length));
  }

  /// Takes one tile of rows after another, and sums the accumulated outputs over them.
  void trace_slice() {
    const Value period =
        block_.sides[along_rows].is_aligned ? multiple_of(block_.period, vector) : block_.period;
    const Value base = program_id(0) / block_.slices * period;
    const Value start = program_id(0) % block_.slices * plan_.rows;
    const Value step = block_.slices * plan_.rows;
    const std::vector<Chunk> chunks = tiler_.chunks_at(tiler_.first());
    if (plan_.holds()) accumulators_ = zeros_for(Use::accumulated, chunks);
    for (const Value first : range(start, period, step)) {
      // The accumulators take the registers that more programs would need to keep memory busy.
      Rows ahead = tiler_.rows_at(base, first + step, period);
      ahead.live = both(ahead.live, first + step < period);
      if (!plan_.streams()) tiler_.prefetch_rows(ahead, tiler_.first());
      trace_rows(tiler_.rows_at(base, first, period), first != start, &ahead);
    }
    Tiles totals;
    for (const Var& terms : accumulators_) totals.push_back(sum_of_rows(terms));
    store_sums(chunks, totals);
  }

  /// One for each chunk of each output of that use.
  std::deque<Var> zeros_for(Use use, std::span<const Chunk> chunks) const {
    std::deque<Var> all;
    for (std::size_t i = num_inputs_; i < block_.uses.size(); ++i) {
      for (const Chunk& chunk : block_.uses[i] == use ? chunks : chunks.first(0))
        all.emplace_back(zeros(chunk.shape, arguments_.tensor(i).dtype()));
    }
    return all;
  }

  Value partial_sums(std::size_t tensor, const Chunk& chunk) const {
    return arguments_.tensor(tensor) + program_id(0) * tiler_.length + chunk.places[0].positions;
  }
  static Value sum_of_rows(const Value& terms) { return expand_dims(sum(terms, 0), 0); }

  /// `has_begun` says whether the program has already stored partial sums, and `ahead` are the rows
  /// that it takes next.
  void trace_rows(const Rows& rows, const Value& has_begun = {}, const Rows* ahead = nullptr) {
    const auto load_input = [&](std::size_t input, const Chunk* chunk) {
      const auto [pointers, mask] = tiler_.reach(input, rows, chunk);
      Operand filler = 0;
      filler.literal = graph_.fillers[input];
      const Value loaded =
          tiler_.from_memory(input, chunk, arguments_.read(input, pointers, mask, filler));
      // A product is not fused into a sum across a broadcast, and a batch of one would have none.
      Shape shape = loaded.shape().rank() == 0 ? tiler_.ones() : loaded.shape();
      shape[0] = plan_.rows;
      return broadcast_to(loaded, shape);
    };
    const Value length =
        plan_.sharing == Sharing::launches ? tiler_.length * block_.strands : tiler_.length;
    Evaluator evaluator(graph_, parameters_, length, block_.approximation, load_input);
    std::vector<Chunk> held = tiler_.chunks_at(tiler_.first());
    const Chunk like = held[0];
    // They are then in flight while the row's own values are loaded and computed.
    if (plan_.holds() && graph_.depth() == 0) {
      for (Chunk& chunk : held) evaluator.load(0, chunk);
    }
    for (int pass = 0; pass < graph_.depth(); ++pass) {
      evaluator.prepare(pass);
      if (plan_.sharing == Sharing::launches && pass < block_.pass) {
        const std::vector<Job> jobs = evaluator.empty_jobs(pass);
        evaluator.finish(pass, plan_.capacity == 1
                                   ? memory_.load_combined(pass, rows, jobs)
                                   : Reducer::combine(memory_.load(pass, rows, jobs), 1, length));
        continue;
      }
      const std::vector<Job> jobs =
          plan_.streams() ? stream(evaluator, pass, like.shape) : evaluator.jobs(pass, held);
      if (plan_.sharing == Sharing::launches) return memory_.store(pass, rows, jobs);
      const Value cluster = plan_.sharing == Sharing::cluster ? tiler_.parts : Value();
      evaluator.finish(pass, Reducer::combine(jobs, 1, length, cluster));
    }
    evaluator.prepare(graph_.depth());
    std::deque<Var> strand_accumulators = zeros_for(Use::reduced, {&like, 1});
    const Iteration write = [&](std::span<Chunk> chunks) {
      // No load moves ahead of a store, so all come first.
      for (Chunk& chunk : chunks) evaluator.compute(graph_.depth(), chunk);
      const Tiles sums = accumulate(evaluator, rows, chunks, has_begun);
      for (const Chunk& chunk : chunks) write_outputs(evaluator, rows, &chunk);
      store_sums(chunks, sums);
      add_within_strands(evaluator, chunks, strand_accumulators);
    };
    if (graph_.has_last_pass) plan_.holds() ? write(held) : for_each_iteration(write, ahead);
    store_strand_sums(rows, strand_accumulators);
    Operand is_first = plan_.sharing == Sharing::none ? Operand(true) : tiler_.part == 0;
    if (plan_.sharing == Sharing::launches)
      is_first = is_first & (rows.numbers % block_.strands == 0);
    write_outputs(evaluator, {rows.numbers, both(rows.live, is_first)}, nullptr);
  }

  void for_each_iteration(const Iteration& iteration, const Rows* ahead = nullptr) const {
    for (const Value position : range(tiler_.first(), tiler_.length, tiler_.step())) {
      if (ahead != nullptr) tiler_.prefetch_rows(*ahead, position);
      std::vector<Chunk> chunks = tiler_.chunks_at(position);
      iteration(chunks);
    }
  }

  /// The state of each lane after a loop over the row, or over this program's part of it.
  std::vector<Job> stream(Evaluator& evaluator, int pass, const Shape& shape) const {
    std::vector<Job> jobs = evaluator.empty_jobs(pass);
    std::deque<Carried> states;
    for (const Job& job : jobs) states.emplace_back(job.reducer.empty(shape));
    const auto add = [&](const Value& position, bool is_inside) {
      std::vector<Chunk> chunks = tiler_.chunks_at(position, is_inside);
      for (std::size_t i = 0; const auto& [reducer, elements] : evaluator.jobs(pass, chunks)) {
        Carried& state = states[i++];
        state.set(reducer.accumulate(state.get(), elements));
      }
    };
    // With nothing to store, masks would take much of the time. Only the last turn has them.
    const Value last = tiler_.length / tiler_.turn() * tiler_.turn();
    for (const Value position : range(tiler_.first(), last, tiler_.step()))
      add(position, /*is_inside=*/true);
    if_then((last < tiler_.length) & (last % tiler_.step() == tiler_.first()),
            [&] { add(last, /*is_inside=*/false); });
    for (std::size_t i = 0; i < jobs.size(); ++i) jobs[i].states = std::vector(1, states[i].get());
    return jobs;
  }

  Value output(const Evaluator& evaluator, std::size_t tensor, const Chunk* chunk) const {
    return output_value(arguments_, graph_, evaluator, tensor, chunk);
  }

  /// Makes the stores and the assertions of a chunk, or with none those of the rows.
  void write_outputs(const Evaluator& evaluator, const Rows& rows, const Chunk* chunk) const {
    check_assertions(graph_, evaluator, rows.live, chunk);
    for (std::size_t i = num_inputs_; i < block_.uses.size(); ++i) {
      if (!arguments_.tensor(i).present() || block_.uses[i] >= Use::accumulated ||
          graph_.is_per_row(graph_.traced.outputs[i - num_inputs_].span) != (chunk == nullptr))
        continue;
      const auto [pointers, mask] = tiler_.reach(i, rows, chunk);
      store_where(pointers, tiler_.to_memory(i, chunk, output(evaluator, i, chunk)), mask);
    }
  }

  /// For streamed rows, gives the partial sums that are to be stored.
  Tiles accumulate(const Evaluator& evaluator, const Rows& rows, std::span<const Chunk> chunks,
                   const Value& has_begun) {
    Tiles sums;
    for (std::size_t i = num_inputs_, next = 0; i < block_.uses.size(); ++i) {
      if (block_.uses[i] != Use::accumulated) continue;
      for (const Chunk& chunk : chunks) {
        Value terms = broadcast_to(cast(output(evaluator, i, &chunk), arguments_.tensor(i).dtype()),
                                   chunk.shape);
        if (!rows.live.is_literal) terms = where(rows.live.value, terms, 0);
        if (!plan_.holds()) {
          sums.push_back(load(partial_sums(i, chunk), chunk.places[0].mask & has_begun) +
                         sum_of_rows(terms));
        } else if (const Operand& mask = chunk.places[0].mask;
                   plan_.is_ordered || mask.is_literal) {
          accumulators_[next++] += terms;
        } else {
          // The `cpu` device then skips the lanes past the row's end.
          Var& total = accumulators_[next++];
          total = where(mask.value, total + terms, total);
        }
      }
    }
    return sums;
  }

  /// `sums` has a tile for each accumulated output and chunk, or is empty.
  void store_sums(std::span<const Chunk> chunks, const Tiles& sums) const {
    for (std::size_t i = num_inputs_, next = 0; next < sums.size(); ++i) {
      if (block_.uses[i] != Use::accumulated) continue;
      for (const Chunk& chunk : chunks)
        store_where(partial_sums(i, chunk), sums[next++], chunk.places[0].mask);
    }
  }

  void add_within_strands(const Evaluator& evaluator, std::span<const Chunk> chunks,
                          std::deque<Var>& accumulators) const {
    for (std::size_t i = num_inputs_, next = 0; next < accumulators.size(); ++i) {
      if (block_.uses[i] != Use::reduced) continue;
      Var& total = accumulators[next++];
      for (const Chunk& chunk : chunks) {
        const Value terms = cast(output(evaluator, i, &chunk), total.dtype());
        const Operand& mask = chunk.places[0].mask;
        total += mask.is_literal ? terms : where(mask.value, terms, 0);
      }
    }
  }

  void store_strand_sums(const Rows& rows, const std::deque<Var>& accumulators) const {
    for (std::size_t i = num_inputs_, next = 0; next < accumulators.size(); ++i) {
      if (block_.uses[i] == Use::reduced)
        store_where(arguments_.tensor(i) + (rows.numbers * tiler_.parts + tiler_.part),
                    expand_dims(sum(accumulators[next++], 1), 1), rows.live);
    }
  }

  const KernelArguments& arguments_;
  const Block<InTrace>& block_;
  const TilePlan& plan_;
  const FormulaGraph& graph_;
  Tiler tiler_;
  StateMemory memory_;
  std::vector<Value> parameters_;
  std::size_t num_inputs_;
  /// For each accumulated output and chunk, if the rows are in registers.
  std::deque<Var> accumulators_;
};

}  // namespace

void trace_kernel(const KernelArguments& arguments, const Block<InTrace>& block) {
  ReducingKernel(arguments, block).trace();
}

}  // namespace kiln::reducing
