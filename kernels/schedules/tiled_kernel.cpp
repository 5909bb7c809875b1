#include <kiln/maths.h>

#include "kernels/schedules/tiled.h"

namespace kiln {
namespace {

class TiledKernel {
 public:
  TiledKernel(const KernelArguments& arguments, const TiledBlock<InTrace>& block)
      : arguments_(arguments), block_(block), num_inputs_(arguments.formula.inputs.size()) {
    require(block.rank >= 2 && block.rank <= max_tiled_rank(arguments.formula),
            "RANK has a value that no call of the formula uses");
  }

  void trace() {
    const FastMath fast(block_.fast);
    locate();
    std::vector<Value> inputs;
    for (std::size_t i = 0; i < num_inputs_; ++i) {
      Value& input = inputs.emplace_back();
      if (!arguments_.tensor(i).present()) continue;
      const auto [pointers, mask] = reach(i);
      input = load(pointers, mask);
    }
    const std::vector<Value> outputs = arguments_.evaluate(inputs);
    for (std::size_t i = num_inputs_; i < block_.steps.size(); ++i) {
      if (!arguments_.tensor(i).present()) continue;
      const auto [pointers, mask] = reach(i);
      store(pointers, with_sums(i, outputs[i - num_inputs_]), mask);
    }
  }

 private:
  /// Side 0 is across, which is the tile's last axis.
  Step step(std::size_t tensor, int side) const { return step_along(block_.steps[tensor], side); }
  bool is_summed(std::size_t tensor) const {
    return tensor >= num_inputs_ &&
           (step(tensor, 0) == Step::none || step(tensor, 1) == Step::none);
  }

  /// The program's number is taken apart into a tile's place on both sides, and the other indices.
  void locate() {
    Value rest = cast(program_id(0), u32);
    for (std::int64_t dim = 0; dim < block_.rank; ++dim) {
      const Value count = cast(dim < 2 ? (block_.sizes[dim] + (block_.extents.at(dim) - 1)) >>
                                             std::countr_zero<std::uint64_t>(block_.extents.at(dim))
                                       : block_.sizes[dim],
                               u32);
      const Value above = dim + 1 == block_.rank ? zeros({}, u32) : rest / count;
      places_.push_back(cast(rest - above * count, i64));
      rest = above;
    }
    for (const int side : {0, 1}) {
      lanes_.push_back(places_[side] * block_.extents.at(side) +
                       expand_dims(arange(0, block_.extents.at(side)), side));
      masks_.push_back(lanes_[side] < block_.sizes[side]);
    }
  }

  /// The pointers and the mask. A summed output has one element for each tile along its summed
  /// sides.
  std::array<Value, 2> reach(std::size_t tensor) const {
    // Partial sums are few, so their alignment should make no variant.
    const auto stride = [&](std::size_t dim) {
      return is_summed(tensor) ? bitcast(block_.strides[tensor][dim], i64)
                               : block_.strides[tensor][dim];
    };
    Value base = arguments_.tensor(tensor);
    for (std::int64_t dim = 0; dim < block_.rank; ++dim) {
      if (dim >= 2 || (is_summed(tensor) && step(tensor, static_cast<int>(dim)) == Step::none))
        base += places_[dim] * stride(dim);
    }
    Value offsets = zeros({1, 1}, i64);
    Value mask = full({1, 1}, true, boolean);
    for (const int side : {0, 1}) {
      if (step(tensor, side) == Step::none) continue;
      offsets += step(tensor, side) == Step::one ? lanes_[side] : lanes_[side] * stride(side);
      mask &= masks_[side];
    }
    return {base + offsets, mask};
  }

  Value with_sums(std::size_t tensor, const Value& output) const {
    if (!is_summed(tensor)) return output;
    Value total = where(masks_[0] & masks_[1], cast(output, arguments_.tensor(tensor).dtype()), 0);
    for (const int side : {0, 1}) {
      if (step(tensor, side) == Step::none) total = expand_dims(sum(total, 1 - side), 1 - side);
    }
    return total;
  }

  const KernelArguments& arguments_;
  const TiledBlock<InTrace>& block_;
  std::size_t num_inputs_;
  std::vector<Value> places_;
  std::vector<Value> lanes_;
  std::vector<Value> masks_;
};

}  // namespace

void trace_tiled(const KernelArguments& arguments, const TiledBlock<InTrace>& block) {
  TiledKernel(arguments, block).trace();
}

}  // namespace kiln
