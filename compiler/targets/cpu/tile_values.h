// Builds the value of a tile at a place, from the buffers of the tiles that it depends on. All
// that lies between is computed on demand, once for each place, which is what fuses a chain.
#pragma once

#include <map>
#include "compiler/analysis/axis_analysis.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/cpu/cpu_machine.h"

namespace mlir::kiln::cpu {

class TileValues {
 public:
  /// `program` points to the `HostProgram`.
  TileValues(Expr program, const CpuMachine& machine, const AxisAnalysis& axes)
      : emit(program.emitter()), machine(machine), axes(axes), program_(program) {}

  /// The result has the lanes of `place`.
  Expr get(Value tile, const Place& place = {});
  /// This is `get` for a mask or a value that may be null.
  Value getIfAny(Value tile, const Place& place) { return tile ? get(tile, place) : Value(); }
  /// The result of an operation, even if that has a buffer.
  Expr compute(Operation* op, const Place& place = {});
  /// Returns a pointer to the first lane of each contiguous run. If the runs are short, it returns
  /// one to each lane.
  SmallVector<Expr> addressesOf(Value pointers, const Place& place);
  Expr programId(unsigned axis) const;

  /// The bits of a tile's index that its value does not depend on.
  unsigned constantBits(Value tile);
  /// How many of the first bases are known to count up through consecutive values.
  size_t countingBases(Value tile, ArrayRef<unsigned> bases) const;

  /// In its scope, code is built for one iteration of the outer loop.
  class Row {
   public:
    Row(TileValues& values, Value counter) : values_(values) { values.counters.outer = counter; }
    ~Row() { values_.rowValues_.clear(); }
    Row(const Row&) = delete;
    Row& operator=(const Row&) = delete;

   private:
    TileValues& values_;
  };

  /// In its scope, code is built for one iteration of an inner loop. What is the same in all of
  /// them goes before `hoistTo`, unless that is null.
  class Iteration {
   public:
    Iteration(TileValues& values, Value counter, Operation* hoistTo);
    ~Iteration() { values_.iteration_ = nullptr; }
    Iteration(const Iteration&) = delete;
    Iteration& operator=(const Iteration&) = delete;

    void assume(Value mask, const Place& place, bool isTrue);

   private:
    friend class TileValues;
    TileValues& values_;
    Operation* hoistTo_;
    std::map<std::pair<const void*, Place>, Value> known_;
  };

  Emitter& emit;
  const CpuMachine& machine;
  const AxisAnalysis& axes;
  Counters counters;
  /// These hold the tiles that have one element, and the tiles that are whole in memory.
  DenseMap<Value, Value> singles;
  std::map<const void*, Buffer> buffers;

  const Buffer* bufferOf(Value tile) const;

 private:
  /// `place` has no constant bits.
  Expr getCompact(Value tile, const Place& place);
  Expr build(Value tile, const Place& place);
  /// One axis of the array at that offset in `HostProgram`.
  Expr gridField(size_t offset, unsigned axis) const;
  Expr constant(arith::ConstantOp op);
  Expr load(LoadOp op, const Place& place);
  Expr load(Value pointers, Value mask, Value other, const Place& place);
  Expr exchange(ExchangeOp op, const Place& place);
  Expr gather(GatherOp op, const Place& place);
  Expr indices(const Place& place);
  std::optional<Expr> decidedByMask(Operation* op, const Place& place);

  Expr program_;
  DenseMap<Value, unsigned> constantBits_;
  std::map<std::pair<const void*, Place>, Value> rowValues_;
  Iteration* iteration_ = nullptr;
};

/// The lanes of `x`, which may be null, that belong to one of several addresses.
Value pieceOf(Emitter& emit, Value x, size_t piece, size_t count);

}  // namespace mlir::kiln::cpu
