#include <kiln/maths.h>

#include "runtime/formula/kernel_parameters.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

class TiledKernel {
 public:
  TiledKernel(const Formula::State& formula, const KernelArguments& arguments)
      : arguments_(arguments),
        num_inputs_(formula.inputs.size()),
        sizes_(max_tiled_rank(formula)),
        strides_(num_tensors(formula), sizes_) {
    for (Value& size : sizes_) size = arguments_.index();
    for (std::vector<Value>& strides : strides_) {
      for (Value& stride : strides) stride = arguments_.stride();
    }
    arguments_.skip_others();
    rank_ = arguments_.constant();
    extents_ = {arguments_.constant(), arguments_.constant()};
    fast_ = arguments_.constant() != 0;
    steps_ = arguments_.digits();
    require(rank_ >= 2 && rank_ <= std::ssize(sizes_) && steps_.size() == strides_.size(),
            "RANK or STEPS is not one that a call makes");
  }

  void trace() {
    const FastMath fast(fast_);
    locate();
    std::vector<Value> inputs;
    for (std::size_t i = 0; i < num_inputs_; ++i) {
      const auto [pointers, mask] = reach(i);
      inputs.push_back(load(pointers, mask));
    }
    const std::vector<Value> outputs = arguments_.evaluate(inputs);
    for (std::size_t i = num_inputs_; i < steps_.size(); ++i) {
      if (!arguments_.tensor(i).present()) continue;
      const auto [pointers, mask] = reach(i);
      store(pointers, with_sums(i, outputs[i - num_inputs_]), mask);
    }
  }

 private:
  /// Side 0 is across, which is the tile's last axis.
  Step step(std::size_t tensor, int side) const {
    return static_cast<Step>(side == 0 ? (steps_[tensor] - 1) % 3 : (steps_[tensor] - 1) / 3);
  }
  bool is_summed(std::size_t tensor) const {
    return tensor >= num_inputs_ &&
           (step(tensor, 0) == Step::none || step(tensor, 1) == Step::none);
  }

  /// The program's number is taken apart into a tile's place on both sides, and the other indices.
  void locate() {
    Value rest = cast(program_id(0), u32);
    for (std::int64_t dim = 0; dim < rank_; ++dim) {
      const Value count = cast(dim < 2 ? (sizes_[dim] + (extents_.at(dim) - 1)) >>
                                             std::countr_zero<std::uint64_t>(extents_.at(dim))
                                       : sizes_[dim],
                               u32);
      const Value above = dim + 1 == rank_ ? zeros({}, u32) : rest / count;
      places_.push_back(cast(rest - above * count, i64));
      rest = above;
    }
    for (const int side : {0, 1}) {
      lanes_.push_back(places_[side] * extents_.at(side) +
                       expand_dims(arange(0, extents_.at(side)), side));
      masks_.push_back(lanes_[side] < sizes_[side]);
    }
  }

  /// The pointers and the mask. A summed output has one element for each tile along its summed
  /// sides.
  std::array<Value, 2> reach(std::size_t tensor) const {
    // Partial sums are few, so their alignment should make no variant.
    const auto stride = [&](std::size_t dim) {
      return is_summed(tensor) ? bitcast(strides_[tensor][dim], i64) : strides_[tensor][dim];
    };
    Value base = arguments_.tensor(tensor);
    for (std::int64_t dim = 0; dim < rank_; ++dim) {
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

  KernelArguments arguments_;
  std::size_t num_inputs_;
  std::vector<Value> sizes_;
  std::vector<std::vector<Value>> strides_;
  std::int64_t rank_;
  std::array<std::int64_t, 2> extents_;
  bool fast_;
  std::vector<int> steps_;
  std::vector<Value> places_;
  std::vector<Value> lanes_;
  std::vector<Value> masks_;
};

}  // namespace

int max_tiled_rank(const Formula::State& formula) {
  const auto fixed = static_cast<int>(num_tensors(formula) + formula.others.size() + 4 +
                                      num_digit_constants(formula));
  return std::min((max_parameters - fixed) / static_cast<int>(num_tensors(formula) + 1), 5);
}

KernelDefinition define_tiled_kernel(const Formula::State& formula) {
  const int rank = max_tiled_rank(formula);
  if (rank < 2)
    formula.fail("its {} inputs and outputs are too many for tiles", num_tensors(formula));
  KernelSignature signature(formula);
  for (int dim = 0; dim < rank; ++dim) signature.add(fmt::format("size{}", dim), Kind::index);
  signature.add_strides(rank);
  signature.add_others();
  for (const char* name : {"RANK", "ACROSS", "DOWN"}) signature.add(name, Kind::integer);
  signature.add("FAST", Kind::boolean);
  for (std::size_t i = 0; i < num_digit_constants(formula); ++i)
    signature.add("STEPS", Kind::integer);
  const auto body = [&formula](std::span<const Binding> bindings, std::span<const Value> values) {
    TiledKernel(formula, {formula, bindings, values}).trace();
  };
  return {formula.definition.name + ".tiled", signature.parameters, body,
          formula.definition.location};
}

}  // namespace kiln
