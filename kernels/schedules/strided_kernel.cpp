#include <kiln/loop.h>
#include <kiln/maths.h>

#include <algorithm>

#include "dsl/ops/scheduling.h"
#include "dsl/unsigned_dtype.h"
#include "kernels/schedules/strided.h"

namespace kiln {
namespace {

/// How many iterations of the loop are loaded together, to keep enough bytes in flight.
constexpr int iterations_at_once = 2;

class StridedKernel {
 public:
  StridedKernel(const KernelArguments& arguments, const StridedBlock<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        num_inputs_(arguments.formula.inputs.size()),
        index_type_(block.wide ? i64 : u32) {
    require(
        block.rank >= 1 && block.rank <= max_strided_rank(arguments.formula) && block.vector >= 1,
        "RANK or VECTOR has a value that no call of the formula uses");
  }

  void trace() {
    const FastMath fast(block_.fast);
    const DisjointLanes disjoint;  // A call refuses outputs that overlap in part.
    // Wider elements are as fast one by one.
    if (block_.vector == 8) shift_vectors();
    lanes_ = program_id(0) * formula_block_size + arange(0, formula_block_size);
    if (block_.invariant != 0 || std::ranges::count(block_.access, Access::summed) != 0)
      return trace_loop();
    const Tile tile = locate(0, true);
    write(tile, arguments_.evaluate(read(tile)));
  }

 private:
  /// Innermost first.
  using Coordinates = std::vector<Value>;

  /// The elements that the lanes work on.
  struct Tile {
    Value elements;
    Value mask;
    /// For dense tensors.
    Value dense_mask;
    /// The innermost one counts vectors.
    Coordinates coordinates;

    /// For a broken run, the part of each vector in its first row and the part in the next.
    struct Part {
      Coordinates start;
      Value mask;
    };
    std::vector<Part> parts;
  };

  /// Each lane takes the elements that are `step` apart.
  void trace_loop() {
    // Left alone, ptxas interleaves the iterations in so many that too few programs fit.
    limit_registers(80);
    const Value has_work = (lanes_ >> 4) < block_.step;
    std::vector<std::optional<Var>> accumulators(block_.access.size());
    for (std::size_t i = 0; i < accumulators.size(); ++i) {
      if (block_.access[i] == Access::summed)
        accumulators[i].emplace(zeros({formula_block_size}, arguments_.tensor(i).dtype()));
    }
    const std::vector<Value> first_iteration = read(locate(0, has_work));
    for (const Value first : range(0, (block_.n + 15) / 16, iterations_at_once * block_.step)) {
      std::array<Tile, iterations_at_once> tiles;
      std::array<std::vector<Value>, iterations_at_once> inputs;
      for (int iteration = 0; iteration < iterations_at_once; ++iteration) {
        tiles[iteration] = locate(first + iteration * block_.step, has_work);
        // The same lanes as in the mask. But the branch for a part of a vector, though never taken,
        // keeps ptxas from putting off the second iteration's loads.
        Tile loaded = tiles[iteration];
        loaded.dense_mask = has_work & (loaded.elements < block_.n);
        inputs[iteration] = read(loaded, first_iteration);
      }
      for (int iteration = 0; iteration < iterations_at_once; ++iteration) {
        const std::vector<Value> outputs = arguments_.evaluate(inputs[iteration]);
        write(tiles[iteration], outputs);
        for (std::size_t i = num_inputs_; i < accumulators.size(); ++i) {
          if (!accumulators[i]) continue;
          *accumulators[i] =
              where(tiles[iteration].mask,
                    *accumulators[i] + cast(outputs[i - num_inputs_], accumulators[i]->dtype()),
                    *accumulators[i]);
        }
      }
    }
    for (std::size_t i = num_inputs_; i < accumulators.size(); ++i) {
      if (accumulators[i]) store(arguments_.tensor(i) + lanes_, *accumulators[i], has_work);
    }
  }

  /// The start counts sixteens, so that the compiler knows it to be aligned.
  Tile locate(const Operand& sixteens, const Operand& has_work) const {
    const Value vector = sixteens * (16 / block_.vector) + lanes_ / block_.vector;
    const Value mask = has_work & (vector < block_.n / block_.vector);
    Tile tile{sixteens * 16 + lanes_, mask, mask, take_apart(cast(vector, index_type_)), {}};
    if (std::ranges::count(block_.access, Access::broken_run) == 0) return tile;

    const Value first = sixteens * 16 + lanes_ / broken_run_length * broken_run_length;
    const Value within = cast(lanes_ % broken_run_length, index_type_);
    const Value size = cast(block_.rank == 1 ? block_.n : block_.divisors[0].size, index_type_);
    const Coordinates start = take_apart(cast(first, index_type_));
    const Value room = size - start[0];
    const Coordinates next = take_apart(cast(first, index_type_) + room);
    tile.parts = {{start, has_work & (first < block_.n) & (within < room)},
                  {next, has_work & (first + room < block_.n) & (within >= room)}};
    return tile;
  }

  Coordinates take_apart(Value rest) const {
    Coordinates coordinates;
    for (const auto& [size, multiplier, shift] :
         std::span(block_.divisors).first(block_.rank - 1)) {
      const Value quotient =
          index_type_ == i64
              ? rest / size
              : cast(cast(rest, u64) * cast(cast(multiplier, u32), u64) >> (shift & 63), u32);
      coordinates.push_back(rest - quotient * cast(size, index_type_));
      rest = quotient;
    }
    coordinates.push_back(rest);
    return coordinates;
  }

  /// The pointers and the mask of each load or store that a tensor takes.
  std::vector<std::array<Value, 2>> reach(std::size_t tensor, const Tile& tile) const {
    const Access access = block_.access[tensor];
    const Value& origin = arguments_.origin(tensor);
    const Value base = starts_pair(tensor)
                           ? pointer_cast(origin, unsigned_dtype(2 * origin.dtype().size()))
                           : origin;
    const auto stride = [&](std::size_t dim) {
      return cast(block_.strides[tensor][dim], index_type_);
    };
    const auto offset = [&](Value sum, const Coordinates& coordinates) {
      for (std::size_t dim = 1; dim < coordinates.size(); ++dim)
        sum += coordinates[dim] * stride(dim);
      return cast(sum, i64);
    };
    const Value column = tile.coordinates[0];
    const Value within = lanes_ % block_.vector;
    switch (access) {
      case Access::dense: return {{base + tile.elements, tile.dense_mask}};
      case Access::run:
        return {{base + (offset(column, tile.coordinates) * block_.vector + within), tile.mask}};
      case Access::repeat:
        return {{base + offset(zeros_like(column), tile.coordinates), tile.mask}};
      case Access::broken_run: {
        const auto& [first, first_mask] = tile.parts[0];
        const auto& [next, next_mask] = tile.parts[1];
        const Value size = block_.rank == 1 ? block_.n : block_.divisors[0].size;
        const Value lane = lanes_ % broken_run_length;
        return {{base + (offset(first[0], first) + lane), first_mask},
                {base + (offset(first[0], next) - size + lane), next_mask}};
      }
      default:
        return {{base + offset((column * block_.vector + cast(within, index_type_)) * stride(0),
                               tile.coordinates),
                 tile.mask}};
    }
  }

  /// Takes the invariant inputs from `first_iteration`, if that is given.
  std::vector<Value> read(const Tile& tile, std::span<const Value> first_iteration = {}) const {
    std::vector<Value> inputs;
    while (inputs.size() < num_inputs_) {
      const std::size_t i = inputs.size();
      if (!arguments_.origin(i).defined()) {
        inputs.emplace_back();
        continue;
      }
      const DType dtype = arguments_.origin(i).dtype();
      if (!first_iteration.empty() && (block_.invariant >> i & 1) != 0) {
        inputs.push_back(first_iteration[i]);
        continue;
      }
      if (block_.access[i] == Access::single) {
        inputs.push_back(
            full({formula_block_size}, arguments_.read(i, arguments_.origin(i), true), dtype));
        continue;
      }
      Operand loaded = 0;
      for (const auto& [pointers, mask] : reach(i, tile))
        loaded = arguments_.read(i, pointers, mask, loaded);
      if (starts_pair(i)) {
        inputs.push_back(bitcast(cast(loaded.value, unsigned_dtype(dtype.size())), dtype));
        inputs.push_back(
            bitcast(cast(loaded.value >> dtype.bits(), unsigned_dtype(dtype.size())), dtype));
      } else {
        inputs.push_back(loaded.value);
      }
    }
    return inputs;
  }

  /// Stores the outputs that are not summed.
  void write(const Tile& tile, std::span<const Value> outputs) const {
    for (std::size_t i = num_inputs_; i < block_.access.size(); ++i) {
      const Ptr tensor = arguments_.tensor(i);
      if (!tensor.present() || block_.access[i] == Access::summed ||
          block_.access[i] == Access::second_of_pair)
        continue;
      const DType dtype = tensor.dtype();
      const auto half = [&](std::size_t index) {
        const Value bits =
            bitcast(cast(outputs[index - num_inputs_], dtype), unsigned_dtype(dtype.size()));
        return cast(bits, unsigned_dtype(2 * dtype.size()));
      };
      const Value value =
          starts_pair(i) ? half(i) | half(i + 1) << dtype.bits() : outputs[i - num_inputs_];
      for (const auto& [pointers, mask] : reach(i, tile)) store(pointers, value, mask);
    }
  }

  bool starts_pair(std::size_t tensor) const {
    return tensor + 1 < block_.access.size() && block_.access[tensor + 1] == Access::second_of_pair;
  }

  const KernelArguments& arguments_;
  const StridedBlock<InTrace>& block_;
  std::size_t num_inputs_;
  DType index_type_;
  Value lanes_;
};

}  // namespace

void trace_strided(const KernelArguments& arguments, const StridedBlock<InTrace>& block) {
  StridedKernel(arguments, block).trace();
}

}  // namespace kiln
