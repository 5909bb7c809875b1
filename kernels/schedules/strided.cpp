#include "kernels/schedules/strided.h"

#include <kiln/maths.h>

#include <algorithm>
#include <bit>
#include <list>
#include <numeric>

#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

/// One launch of the strided kernel, whose dimensions fit into its parameters.
class StridedLaunch {
 public:
  explicit StridedLaunch(const FormulaLaunch& launch)
      : launch_(launch),
        tensors_(launch.tensors),
        walk_(launch.walk),
        n_(count_elements(span_of(walk_))),
        step_(launch.step),
        access_(tensors_.size(), Access::dense) {
    int narrowest = 8;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i] != nullptr && !is_summed(i))
        narrowest = std::min(narrowest, tensors_[i]->dtype().size());
    }
    vector_ = std::min(16 / narrowest, 8);
    if (walk_[0].size % vector_ != 0) vector_ = 1;

    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i] == nullptr || access_[i] == Access::second_of_pair) continue;
      if (starts_pair(i)) join_pair(i);
      access_[i] = choose_access(i);
    }
    if (step_ == 0) step_ = choose_step();
  }

  void run() const {
    StridedBlock<OnHost> block;
    block.n = n_;
    block.step = step_ / 16;
    block.rank = std::ssize(walk_);
    block.vector = vector_;
    block.wide =
        n_ > INT32_MAX || std::ranges::any_of(tensors_, [](const Tensor* tensor) {
          return tensor != nullptr && tensor->span_bytes() / tensor->dtype().size() > INT32_MAX;
        });
    block.fast = launch_.fast_math;
    block.invariant = invariant_inputs();
    block.access = access_;
    for (int dim = 0; dim < max_walk_rank - 1; ++dim) {
      const int64_t size = dim >= block.rank - 1 ? 1 : walk_[dim].size / (dim == 0 ? vector_ : 1);
      const int shift =
          block.wide ? 0 : 31 + static_cast<int>(std::bit_width<std::uint64_t>(size - 1));
      block.divisors[dim] = {size, cdiv(int64_t{1} << shift, size), shift};
    }
    block.strides.resize(tensors_.size());
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      for (int dim = 0; dim < block.rank; ++dim)
        block.strides[i][dim] = walk_[dim].strides[i] / (access_[i] == Access::run ? vector_ : 1);
    }
    launch_scheduled(launch_, strided_schedule, span_of(tensors_), block,
                     cdiv(step_ != 0 ? step_ : n_, formula_block_size));
  }

 private:
  bool is_summed(std::size_t tensor) const { return launch_.step != 0 && launch_.summed[tensor]; }

  /// After how many elements of the walk a tensor repeats.
  int64_t period_of(std::size_t tensor) const {
    int64_t period = 1;
    int64_t elements = 1;
    for (const Dimension& dim : walk_) {
      elements *= dim.size;
      if (dim.strides[tensor] != 0) period = elements;
    }
    return period;
  }

  /// A broken run or a gather costs as much as an activation does. Where it repeats, as a bias
  /// does, each lane loads it once for several iterations. 0 if that does not pay.
  int64_t choose_step() const {
    constexpr int iterations = 8;
    constexpr int64_t enough_lanes = 1 << 20;
    const int64_t lanes = n_ / iterations;
    if (lanes < enough_lanes) return 0;
    int64_t period = 0;
    for (std::size_t i = 0; i < launch_.formula.inputs.size(); ++i) {
      if (access_[i] == Access::broken_run || access_[i] == Access::gather)
        period = std::max(period, std::lcm<int64_t>(period_of(i), 16));
    }
    return period != 0 && period <= lanes / 4 ? cdiv(lanes, period) * period : 0;
  }

  int64_t invariant_inputs() const {
    int64_t bits = 0;
    for (std::size_t i = 0; step_ != 0 && i < launch_.formula.inputs.size(); ++i) {
      if (tensors_[i] != nullptr && step_ % period_of(i) == 0) bits |= int64_t{1} << i;
    }
    return bits;
  }

  bool starts_pair(std::size_t i) const {
    const std::size_t next = i + 1;
    if (next == tensors_.size() || next == launch_.formula.inputs.size() ||
        tensors_[next] == nullptr)
      return false;
    const DType dtype = tensors_[i]->dtype();
    const auto size = static_cast<std::uintptr_t>(dtype.size());
    const auto agrees = [&](const Dimension& dim) {
      return dim.strides[i] == dim.strides[next] && dim.strides[i] % 2 == 0;
    };
    return walk_[0].strides[i] == 2 && tensors_[next]->dtype() == dtype && dtype != boolean &&
           size < 8 && address_of(*tensors_[i]) % (2 * size) == 0 &&
           address_of(*tensors_[next]) == address_of(*tensors_[i]) + size &&
           std::ranges::all_of(walk_, agrees);
  }

  void join_pair(std::size_t i) {
    const auto span = static_cast<int64_t>(tensors_[i]->span_bytes()) / tensors_[i]->dtype().size();
    tensors_[i] = tensors_[i + 1] =
        &views_.emplace_back(TensorAccess::view(*tensors_[i], 0, {span + 1}, {1}));
    for (Dimension& dim : walk_) dim.strides[i] /= 2;
    access_[i + 1] = Access::second_of_pair;
  }

  Access choose_access(std::size_t i) const {
    if (is_summed(i)) return Access::summed;
    bool dense = true;
    bool single = i < launch_.formula.inputs.size();
    bool whole_vectors = walk_[0].strides[i] == 1;
    int64_t elements = 1;
    for (const Dimension& dim : walk_) {
      dense = dense && dim.strides[i] == elements;
      single = single && dim.strides[i] == 0;
      whole_vectors = whole_vectors && (elements == 1 || dim.strides[i] % vector_ == 0);
      elements *= dim.size;
    }
    if (dense || single) return dense ? Access::dense : Access::single;
    if (whole_vectors && vector_ != 1) return Access::run;
    if (walk_[0].strides[i] == 1 && vector_ == 1 && walk_[0].size >= broken_run_length)
      return Access::broken_run;
    return walk_[0].strides[i] == 0 ? Access::repeat : Access::gather;
  }

  const FormulaLaunch& launch_;
  Few<const Tensor*> tensors_;
  Walk walk_;
  int64_t n_;
  int64_t step_;
  Few<Access> access_;
  int vector_;
  std::list<Tensor> views_;
};

KernelDefinition define_strided(Formula::State& formula) {
  if (max_strided_rank(formula) < 1) {
    formula.fail(
        "its {} inputs and outputs are too many for strides or broadcasting; make them contiguous "
        "and of one shape",
        num_tensors(formula));
  }
  return define_scheduled(formula, strided_schedule, &trace_strided);
}

void launch_strided(const FormulaLaunch& launch) {
  launch.formula.kernel(strided_schedule);  // Throws if there can be none.
  if (std::ssize(launch.walk) > max_strided_rank(launch.formula)) return launch.run_in_slices();
  StridedLaunch(launch).run();
}

}  // namespace

int max_strided_rank(const Formula::State& formula) {
  const auto fixed = static_cast<int>(num_tensors(formula) + formula.others.size() + 7 +
                                      num_constants_per_tensor(formula));
  return std::min((max_parameters - fixed + 3) / static_cast<int>(num_tensors(formula) + 3),
                  max_walk_rank);
}

constinit const Schedule strided_schedule{"strided", [](const FormulaLaunch&) { return true; },
                                          &define_strided, &launch_strided};

}  // namespace kiln
