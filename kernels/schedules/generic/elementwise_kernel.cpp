#include <kiln/intrinsics.h>
#include <kiln/loop.h>
#include <kiln/maths.h>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/generic/elementwise.h"

namespace kiln::generic {
namespace {

class ElementwiseKernel {
 public:
  ElementwiseKernel(const KernelArguments& arguments, const ElementwiseBlock<InTrace>& block)
      : arguments_(arguments),
        block_(block),
        rank_(max_elementwise_rank(arguments.formula)),
        has_tiles_(block.pattern == Pattern::tiles) {
    require(block.pattern == Pattern::runs || block.pattern == Pattern::lines ||
                (has_tiles_ && rank_ >= 2),
            "PATTERN is not one that a call makes");
  }

  void trace() {
    assume_nothing();
    if (block_.pattern == Pattern::lines) shift_vectors();
    const FastMath fast(block_.fast);
    locate();
    std::vector<Value> inputs;
    for (std::size_t i = 0; i < arguments_.formula.inputs.size(); ++i)
      inputs.push_back(arguments_.origin(i).defined() ? read(i) : Value());
    const DisjointLanes disjoint;  // A call refuses outputs that overlap in part.
    for (std::size_t i = inputs.size(); const Value& output : arguments_.evaluate(inputs))
      write(i++, output);
  }

 private:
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
    mask_ = (coordinates_[bounded] < block_.sizes[bounded]) & (coordinates_[0] < block_.sizes[0]);
  }

  Value takes_vectors(std::size_t tensor) const { return (block_.vectors >> tensor & 1) != 0; }

  Value places(std::size_t tensor, bool in_vectors) const {
    const Value& origin = arguments_.origin(tensor);
    const std::int64_t multiple =
        in_vectors && block_.pattern == Pattern::runs ? vector_multiple(origin.dtype()) : 1;
    Value offset = zeros({}, i64);
    for (std::size_t dim = rank_; dim-- > 0;) {
      offset += in_vectors && dim == (has_tiles_ ? 1 : 0)
                    ? coordinates_[dim]
                    : coordinates_[dim] * multiple_of(block_.strides[tensor][dim], multiple);
    }
    return (multiple == 1 ? origin : multiple_of(origin, multiple * origin.dtype().size())) +
           offset;
  }

  Value read(std::size_t input) const {
    if (arguments_.formula.is_index(input)) return places(input, /*in_vectors=*/false);
    Var loaded = zeros(mask_.shape(), arguments_.origin(input).dtype());
    const auto read_in = [&](bool vectors) { loaded = load(places(input, vectors), mask_); };
    if_then_else(takes_vectors(input), std::bind_front(read_in, true),
                 std::bind_front(read_in, false));
    return loaded;
  }

  void write(std::size_t output, const Value& value) const {
    if (!arguments_.tensor(output).present()) return;
    const auto write_in = [&](bool vectors) { store(places(output, vectors), value, mask_); };
    if (has_tiles_) return write_in(false);
    if_then_else(takes_vectors(output), std::bind_front(write_in, true),
                 std::bind_front(write_in, false));
  }

  const KernelArguments& arguments_;
  const ElementwiseBlock<InTrace>& block_;
  std::size_t rank_;
  bool has_tiles_;
  std::vector<Value> coordinates_;
  Value mask_;
};

}  // namespace

void trace_elementwise(const KernelArguments& arguments, const ElementwiseBlock<InTrace>& block) {
  ElementwiseKernel(arguments, block).trace();
}

}  // namespace kiln::generic
