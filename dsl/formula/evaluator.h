// Traces a `FormulaGraph` into a kernel, for the rows that a program has in hand.
//
// Its tiles have the axes [rows, elements], or with groups [rows, groups, elements of a group], and
// one more axis for each further size of group. A value has the extent 1 wherever it does not vary,
// so it is computed only as often as it does.
#pragma once

#include <functional>
#include <unordered_map>

#include "dsl/formula/reducer.h"

namespace kiln {

/// Which operations are approximated unless the formula forbids it.
enum class Approximation : std::uint8_t {
  none,
  exponentials,  ///< Within a row: `exp`, `exp2`, `sigmoid` and `rsqrt`, which err by a few ULP.
  quotients,     ///< Those, and also `/` and `sqrt`.
  all,
};

/// A stretch of the rows that a kernel works on at once.
struct Chunk {
  struct Places {
    /// These are positions in the row. A group has the position of its first element.
    Value positions;
    /// Whether each lies within the row.
    Operand mask;
  };

  Shape shape;
  /// The first entry is for elements, and one follows for each size of group.
  std::vector<Places> places;
  /// The position of its first element.
  Operand first = 0;
  /// If it has no groups, how far each element lies after that one.
  Value lanes = {};
  /// In a generic variant, how many stretches it lies after the first chunk.
  Value skip = {};
  /// False for the lanes that pad a group to a power of two.
  Operand in_group = true;
  /// The kernel's value for each of the graph's that has been computed.
  std::unordered_map<ValueId, ValueId> values = {};
};

class Evaluator {
 public:
  /// Loads an input for a chunk. If `chunk` is null, it loads one value for each row.
  using Load = std::function<Value(std::size_t input, const Chunk* chunk)>;

  /// `parameters` has the kernel's value for each of the formula's scalars, by position.
  Evaluator(const FormulaGraph& graph, std::span<const Value> parameters, const Value& length,
            Approximation approximation, Load load);

  /// Computes the values for each row that a pass needs.
  void prepare(int pass);
  /// Makes the loads that `compute` would, and nothing else.
  void load(int pass, Chunk& chunk);
  void compute(int pass, Chunk& chunk);
  /// A value that has been computed. `chunk` may be null for one that varies only per row.
  Value value(ValueId id, const Chunk* chunk) const;

  /// Returns a job for each of a pass's reductions, with the states of the elements of these
  /// chunks.
  std::vector<Reducer::Job> jobs(int pass, std::span<Chunk> chunks);
  /// Returns the same jobs with no states.
  std::vector<Reducer::Job> empty_jobs(int pass) const;
  /// Ends a pass, with the state of whole rows for each of its reductions.
  void finish(int pass, std::span<const Tiles> states);

 private:
  using Vertex = FormulaGraph::Vertex;

  bool approximates(Op op, std::int64_t span) const;
  Reducer reducer_for(const Reduction& reduction) const;
  Tiles elements_of(const Reduction& reduction, const Chunk& chunk) const;
  void compute(ValueId id, Chunk* chunk);
  Value compare_position(const Vertex& vertex, const Chunk* chunk) const;
  void copy_node(const Vertex& vertex, Chunk* chunk);
  void reduce_groups(const Reduction& reduction, Chunk& chunk);
  Value pick(const Vertex& vertex);
  void set_results(const Reduction& reduction, const Tiles& state, const Value& count,
                   Chunk* chunk);
  void set(ValueId id, const Value& value, Chunk* chunk);

  const FormulaGraph& graph_;
  Tracer& tracer_;
  Value length_;
  Approximation approximation_;
  Load load_;
  /// This is like `Chunk::values`, for the values that do not vary within a row.
  std::unordered_map<ValueId, ValueId> values_;
};

}  // namespace kiln
