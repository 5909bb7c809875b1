#include <kiln/intrinsics.h>
#include <kiln/loop.h>
#include <kiln/maths.h>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/generic/elementwise.h"

namespace kiln::generic {
namespace {

enum class Access : std::uint8_t {
  vectors,   ///< Along the first dimension, or in a tile along the second.
  across,    ///< In a tile, it is contiguous along the first dimension.
  repeated,  ///< It has the stride 0 there.
  gathered,
};

class ElementwiseKernel {
 public:
  ElementwiseKernel(const KernelArguments& arguments, const ElementwiseBlock<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        rank_(max_elementwise_rank(arguments.formula)),
        has_tiles_(block.pattern == Pattern::tiles) {
    require(block.pattern == Pattern::runs || block.pattern == Pattern::lines ||
                (has_tiles_ && rank_ >= 2),
            "PATTERN has a value that no call of the formula uses");
  }

  void trace() {
    assume_nothing();
    if (block_.pattern == Pattern::lines) shift_vectors();
    const FastMath fast(block_.fast);
    locate();
    if (has_tiles_) return evaluate(/*branches=*/true);
    const DisjointLanes disjoint;  // A call refuses outputs that overlap in part.
    // No load moves out of its branch, and narrow elements are packed again at its end. So the
    // usual call, with vectors in all tensors, has a path with no other branches.
    std::int64_t all = 0;
    for (std::size_t i = 0; i < block_.strides.size(); ++i)
      all |= std::int64_t{arguments_.origin(i).defined() && !arguments_.formula.is_index(i)} << i;
    if_then_else(
        has_bits(all), [&] { evaluate(/*branches=*/false); }, [&] { evaluate(/*branches=*/true); });
  }

 private:
  void evaluate(bool branches) const {
    std::vector<Value> inputs;
    inputs.reserve(arguments_.formula.inputs.size());
    for (std::size_t i = 0; i < arguments_.formula.inputs.size(); ++i) {
      inputs.push_back(!arguments_.origin(i).defined()  ? Value()
                       : arguments_.formula.is_index(i) ? places(i, Access::gathered)
                       : branches                       ? read(i)
                                                        : load(places(i, Access::vectors), mask_));
    }
    for (std::size_t i = inputs.size(); const Value& output : arguments_.evaluate(inputs)) {
      if (arguments_.tensor(i).present())
        branches ? write(i, output) : store(places(i, Access::vectors), output, mask_);
      ++i;
    }
  }

  /// The number of a vector, or of a tile, is taken apart into coordinates.
  void locate() {
    const auto [down, across] = extents_of(block_.pattern);
    const Value rows = expand_dims(arange(0, down), 1);
    Value rest = cast(has_tiles_ ? program_id(0) : program_id(0) * down + rows, u32);
    for (std::size_t dim = 0; dim < rank_; ++dim) {
      const std::int64_t extent = dim == 0 ? across : dim == 1 && has_tiles_ ? down : 1;
      const Value count = cast((block_.sizes[dim] + (extent - 1)) / extent, u32);
      coordinates_.push_back(cast(dim + 1 == rank_ ? rest : rest % count, i64) * extent);
      rest = rest / count;
    }
    coordinates_[0] += expand_dims(arange(0, across), 0);
    if (has_tiles_) coordinates_[1] += rows;
    const std::size_t bounded = has_tiles_ ? 1 : rank_ - 1;
    in_rows_ =
        rank_ == 1 ? full({down, 1}, true, boolean) : coordinates_[bounded] < block_.sizes[bounded];
    mask_ = in_rows_ & (coordinates_[0] < block_.sizes[0]);
  }

  Value has_bits(std::int64_t bits) const { return (block_.vectors & bits) == bits; }
  Value has_stride(std::size_t tensor, int stride) const {
    return block_.strides[tensor][0] == stride;
  }

  Value places(std::size_t tensor, Access access) const {
    const Value& origin = arguments_.origin(tensor);
    const bool is_aligned = access == Access::vectors && block_.pattern == Pattern::runs;
    const std::int64_t multiple = is_aligned ? vector_multiple(origin.dtype()) : 1;
    const std::size_t contiguous = access == Access::vectors && has_tiles_ ? 1 : 0;
    Value offset = zeros({}, i64);
    for (std::size_t dim = rank_; dim-- > (access == Access::repeated ? 1 : 0);) {
      // A product of 32-bit factors is one instruction.
      const Value stride = cast(cast(block_.strides[tensor][dim], u32), i64);
      offset += access != Access::gathered && dim == contiguous
                    ? coordinates_[dim]
                    : coordinates_[dim] * multiple_of(stride, multiple);
    }
    return (is_aligned ? multiple_of(origin, multiple * origin.dtype().size()) : origin) + offset;
  }

  Value read(std::size_t input) const {
    Var loaded = zeros(mask_.shape(), arguments_.origin(input).dtype());
    const auto by = [&](Access access) {
      return [&, access] {
        const bool is_single = access == Access::repeated;
        loaded = load(is_single ? broadcast_to(places(input, access), in_rows_.shape())
                                : places(input, access),
                      is_single ? in_rows_ : mask_);
      };
    };
    if_then_else(has_bits(std::int64_t{1} << input), by(Access::vectors), [&] {
      if_then_else(has_stride(input, has_tiles_ ? 1 : 0),
                   by(has_tiles_ ? Access::across : Access::repeated), by(Access::gathered));
    });
    return loaded;
  }

  void write(std::size_t output, const Value& value) const {
    const auto by = [&](Access access) {
      return [&, access] { store(places(output, access), value, mask_); };
    };
    if_then_else(has_tiles_ ? has_stride(output, 1) : has_bits(std::int64_t{1} << output),
                 by(has_tiles_ ? Access::across : Access::vectors), by(Access::gathered));
  }

  const KernelArguments& arguments_;
  const ElementwiseBlock<InTrace>& block_;
  std::size_t rank_;
  bool has_tiles_;
  std::vector<Value> coordinates_;
  /// Which rows of the tile there are, and which elements.
  Value in_rows_;
  Value mask_;
};

}  // namespace

void trace_elementwise(const KernelArguments& arguments, const ElementwiseBlock<InTrace>& block) {
  ElementwiseKernel(arguments, block).trace();
}

}  // namespace kiln::generic
