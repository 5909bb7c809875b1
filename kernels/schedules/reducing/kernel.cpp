// The passes that a reducing kernel makes over its rows.
#include <kiln/intrinsics.h>
#include <kiln/loop.h>

#include <deque>

#include "dsl/trace/checker.h"
#include "kernels/schedules/reducing/tiles.h"

namespace kiln::reducing {
namespace {

using Job = Reducer::Job;

const FormulaGraph& graph_of(const KernelArguments& arguments, const Block<InTrace>& block) {
  Formula::State& formula = arguments.formula;
  const std::vector<std::int64_t> bindings = arguments.own_bindings();
  const Formula::State::Summary& summary = formula.summary(bindings);
  require(summary.reduces, "this formula does not reduce");
  std::vector<std::int64_t> spans{1};
  spans.insert(spans.end(), summary.groups.begin(), summary.groups.end());
  spans.push_back(row_span);

  std::vector<std::int64_t> input_spans;
  std::uint64_t wanted = 0;
  for (std::size_t i = 0; i < num_tensors(formula); ++i) {
    const auto level = static_cast<std::size_t>(block.levels[i]);
    require(level >= 1 && level <= spans.size(), "LEVEL is not one that a call makes");
    if (i < formula.inputs.size()) {
      input_spans.push_back(spans[level - 1]);
    } else if (arguments.tensor(i).present()) {
      wanted |= std::uint64_t{1} << (i - formula.inputs.size());
    }
  }
  return formula.graph(bindings, input_spans, wanted);
}

void store_where(const Value& pointers, const Value& value, const Operand& mask) {
  const Shape shape = Checker("store", Location::current())
                          .common_shape(std::array<Operand, 3>{pointers, value, mask});
  const Value all = broadcast_to(pointers, shape);
  mask.is_literal ? store(all, value) : store(all, value, mask);
}

class ReducingKernel {
 public:
  ReducingKernel(const KernelArguments& arguments, const Block<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        plan_(block.plan),
        graph_(graph_of(arguments, block)),
        tiler_(arguments, block, graph_),
        parameters_(arguments.own().second),
        num_inputs_(arguments.formula.inputs.size()) {
    require(
        plan_.parts >= 1 && block.pass >= 0 && block.pass <= graph_.depth() && plan_.chunks >= 1,
        "PARTS, PASS or CHUNKS is not one that a call makes");
  }

  void trace() {
    if (plan_.registers != 0) limit_registers(plan_.registers);
    std::optional<DisjointLanes> disjoint;
    if (has_disjoint_lanes()) disjoint.emplace();
    if (std::ranges::count(block_.uses, Use::accumulated) != 0) return trace_slice();

    Value program = program_id(0);
    if (plan_.parts != 1 && (block_.pass < graph_.depth() || graph_.has_last_pass)) {
      part_ = program % plan_.parts;
      program = program / plan_.parts;
    }
    trace_rows(tiler_.rows_at(0, program * plan_.rows, tiler_.num_rows));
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
    return std::ranges::count(graph_.reductions, Reduction::Kind::pick, &Reduction::kind) == 0 &&
           (std::ranges::count(within, Access::strided) == 0 ||
            std::ranges::none_of(within, is_contiguous) ||
            std::ranges::none_of(block_.sides[along_rows].access, is_contiguous));
  }

  /// Takes one tile of rows after another, and sums the accumulated outputs over them.
  void trace_slice() {
    const Value period =
        block_.sides[along_rows].is_aligned ? multiple_of(block_.period, vector) : block_.period;
    const Value base = program_id(0) / block_.slices * period;
    const Value start = program_id(0) % block_.slices * plan_.rows;
    const Value step = block_.slices * plan_.rows;
    const std::vector<Chunk> chunks = tiler_.chunks_at(tiler_.rows_at(base, start, period), 0);
    for (std::size_t i = 0; !plan_.streams() && i < block_.uses.size(); ++i) {
      for (const Chunk& chunk :
           block_.uses[i] == Use::accumulated ? std::span(chunks) : std::span<const Chunk>())
        sums_.emplace_back(zeros(chunk.shape, arguments_.tensor(i).dtype()));
    }
    for (const Value first : range(start, period, step)) {
      // The sums take the registers that more programs would need to keep memory busy.
      Rows ahead = tiler_.rows_at(base, first + step, period);
      ahead.live = both(ahead.live, first + step < period);
      if (!plan_.streams()) tiler_.prefetch_rows(ahead, 0);
      trace_rows(tiler_.rows_at(base, first, period), first != start, &ahead);
    }
    Tiles totals;
    for (const Var& terms : sums_) totals.push_back(sum_of_rows(terms));
    store_sums(chunks, totals);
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
      return mask.is_literal ? load(pointers) : load(pointers, mask, filler);
    };
    Evaluator evaluator(graph_, parameters_, tiler_.length, block_.approximation, load_input);
    std::vector<Chunk> held = tiler_.chunks_at(rows, 0);
    for (int pass = 0; pass < graph_.depth(); ++pass) {
      evaluator.prepare(pass);
      if (!plan_.streams()) {
        evaluator.finish(pass, evaluator.jobs(pass, held));
      } else if (plan_.parts == 1) {
        evaluator.finish(pass, stream(evaluator, pass, rows, held[0].shape));
      } else if (pass < block_.pass) {
        evaluator.finish(pass, load_states(evaluator, pass, rows));
      } else {
        return store_states(pass, rows, stream(evaluator, pass, rows, held[0].shape));
      }
    }
    evaluator.prepare(graph_.depth());
    const Iteration write = [&](std::span<Chunk> chunks) {
      // No load moves ahead of a store, so all come first.
      for (Chunk& chunk : chunks) evaluator.compute(graph_.depth(), chunk);
      const Tiles sums = accumulate(evaluator, rows, chunks, has_begun);
      for (const Chunk& chunk : chunks) write_outputs(evaluator, rows, &chunk);
      store_sums(chunks, sums);
    };
    if (graph_.has_last_pass)
      plan_.streams() ? for_each_iteration(rows, write, ahead) : write(held);
    write_outputs(evaluator,
                  {rows.numbers, part_.defined() ? both(rows.live, part_ == 0) : rows.live},
                  nullptr);
  }

  void for_each_iteration(const Rows& rows, const Iteration& iteration,
                          const Rows* ahead = nullptr) const {
    Value begin = zeros({}, i64);
    Value end = tiler_.end();
    if (part_.defined()) {
      const std::int64_t all = tiler_.step() * plan_.parts;
      const Value share = (end + (all - 1)) / all * tiler_.step();
      begin = part_ * share;
      end = minimum(end, begin + share);
    }
    for (const Value position : range(begin, end, tiler_.step())) {
      if (ahead != nullptr) tiler_.prefetch_rows(*ahead, position);
      std::vector<Chunk> chunks = tiler_.chunks_at(rows, position);
      iteration(chunks);
    }
  }

  /// The state of each lane after a loop over the row, or over this program's part of it.
  std::vector<Job> stream(Evaluator& evaluator, int pass, const Rows& rows,
                          const Shape& shape) const {
    std::vector<Job> jobs = evaluator.jobs(pass, {});
    std::vector<std::deque<Var>> states(jobs.size());
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      for (const Value& tile : jobs[i].reducer.empty(shape)) states[i].emplace_back(tile);
    }
    for_each_iteration(rows, [&](std::span<Chunk> chunks) {
      for (std::size_t i = 0; const auto& [reducer, elements] : evaluator.jobs(pass, chunks)) {
        std::deque<Var>& state = states[i++];
        const Tiles next = reducer.accumulate({state.begin(), state.end()}, elements);
        for (std::size_t tile = 0; tile < next.size(); ++tile) state[tile] = next[tile];
      }
    });
    for (std::size_t i = 0; i < jobs.size(); ++i)
      jobs[i].states.emplace_back(states[i].begin(), states[i].end());
    return jobs;
  }

  Value state_pointers(int pass, std::size_t job, std::size_t tile, DType dtype, const Rows& rows,
                       const Value& parts) const {
    const std::size_t slot = graph_.passes[pass].reductions[job] * Reducer::max_tiles + tile;
    const Value start =
        block_.states + tiler_.num_rows * (static_cast<std::int64_t>(slot) * plan_.parts);
    return pointer_cast(start, dtype) + (rows.numbers * plan_.parts + parts);
  }

  void store_states(int pass, const Rows& rows, std::span<const Job> jobs) const {
    const std::vector<Tiles> states = Reducer::combine(jobs, 1, Value());
    for (std::size_t job = 0; job < states.size(); ++job) {
      for (std::size_t i = 0; const Value& tile : states[job])
        store_where(state_pointers(pass, job, i++, tile.dtype(), rows, part_), tile, rows.live);
    }
  }

  std::vector<Job> load_states(Evaluator& evaluator, int pass, const Rows& rows) const {
    std::vector<Job> jobs = evaluator.jobs(pass, {});
    const Value parts = tiler_.count_along(1, plan_.parts);
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      Tiles& state = jobs[job].states.emplace_back(jobs[job].reducer.empty({}));
      for (std::size_t i = 0; i < state.size(); ++i)
        state[i] = load(state_pointers(pass, job, i, state[i].dtype(), rows, parts), rows.live);
    }
    return jobs;
  }

  /// The store would round a second time to no effect.
  Value output(const Evaluator& evaluator, std::size_t tensor, const Chunk* chunk) const {
    const TracedFormula::Output& own = graph_.traced.outputs[tensor - num_inputs_];
    return evaluator.value(
        own.dtype == arguments_.tensor(tensor).dtype() ? own.unrounded : own.value, chunk);
  }

  /// Makes the stores and the assertions of a chunk, or with none those of the rows.
  void write_outputs(const Evaluator& evaluator, const Rows& rows, const Chunk* chunk) const {
    for (const Node* assertion : graph_.assertions) {
      const ValueId holds = assertion->operands[0];
      if (graph_.is_per_row(graph_[holds].span) != (chunk == nullptr)) continue;
      const Operand counts = chunk != nullptr ? both(rows.live, chunk->places[0].mask) : rows.live;
      const Value passes =
          evaluator.value(holds, chunk) | (counts.is_literal ? Operand(false) : !counts);
      Tracer::current(assertion->location)
          .emit_effect(Op::assertion, {&passes, 1}, assertion->location)
          .text = assertion->text;
    }
    for (std::size_t i = num_inputs_; i < block_.uses.size(); ++i) {
      if (!arguments_.tensor(i).present() || block_.uses[i] == Use::accumulated ||
          graph_.is_per_row(graph_.traced.outputs[i - num_inputs_].span) != (chunk == nullptr))
        continue;
      const auto [pointers, mask] = tiler_.reach(i, rows, chunk);
      store_where(pointers, output(evaluator, i, chunk), mask);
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
        if (plan_.streams()) {
          sums.push_back(load(partial_sums(i, chunk), chunk.places[0].mask & has_begun) +
                         sum_of_rows(terms));
        } else {
          sums_[next++] += terms;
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

  const KernelArguments& arguments_;
  const Block<InTrace>& block_;
  const TilePlan& plan_;
  const FormulaGraph& graph_;
  Tiler tiler_;
  std::vector<Value> parameters_;
  std::size_t num_inputs_;
  /// Undefined if the program has whole rows.
  Value part_;
  /// For each accumulated output and chunk, if the rows are in registers.
  std::deque<Var> sums_;
};

}  // namespace

void trace_kernel(const KernelArguments& arguments, const Block<InTrace>& block) {
  ReducingKernel(arguments, block).trace();
}

}  // namespace kiln::reducing
