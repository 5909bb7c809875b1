#include "runtime/formula/launch.h"

#include <kiln/maths.h>

#include <algorithm>
#include <bit>
#include <list>
#include <numeric>

#include "runtime/formula/kernels.h"
#include "runtime/formula/tiling.h"
#include "runtime/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

void add_others(const FormulaLaunch& launch, ArgumentList& arguments) {
  for (const int position : launch.formula.others) arguments.push_back(launch.arguments[position]);
}

/// How many elements after an aligned address the tensors start, if they all agree; otherwise 0.
int64_t common_misalignment(std::span<const Tensor* const> tensors) {
  const int size = tensors[0]->dtype().size();
  const std::uintptr_t bytes = address_of(*tensors[0]) % 16;
  const auto agrees = [&](const Tensor* tensor) {
    return tensor == nullptr ||
           (tensor->dtype().size() == size && address_of(*tensor) % 16 == bytes);
  };
  return std::ranges::all_of(tensors, agrees) ? static_cast<int64_t>(bytes) / size : 0;
}

void launch_dense(const FormulaLaunch& launch) {
  // Starting at the aligned address before the tensors, with those lanes masked, keeps the vectors.
  const int64_t start = common_misalignment(span_of(launch.tensors));
  const int64_t end = start + launch.walk[0].size;
  std::list<Tensor> views;
  ArgumentList arguments;
  for (const Tensor* tensor : launch.tensors) {
    if (tensor != nullptr && start != 0)
      tensor = &views.emplace_back(TensorAccess::view(*tensor, -start, {end}, {1}));
    arguments.push_back(tensor != nullptr ? Argument(*tensor) : nullptr);
  }
  arguments.insert(arguments.end(), {start, end});
  add_others(launch, arguments);
  arguments.emplace_back(formula_block_size);
  launch.formula.dense_kernel->launch(
      Grid(cdiv(end, formula_block_size), 1, 1, launch.formula.definition.location),
      span_of(arguments));
}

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
    const int max_rank = max_strided_rank(launch_.formula);
    const auto rank = static_cast<int>(walk_.size());
    ArgumentList arguments;
    bool wide = n_ > INT32_MAX;
    for (const Tensor* tensor : tensors_) {
      arguments.push_back(tensor != nullptr ? Argument(*tensor) : nullptr);
      wide =
          wide || (tensor != nullptr && tensor->span_bytes() / tensor->dtype().size() > INT32_MAX);
    }
    arguments.insert(arguments.end(), {n_, step_ / 16});
    for (int dim = 0; dim < max_rank - 1; ++dim) {
      const auto size = static_cast<std::uint64_t>(
          dim >= rank - 1 ? 1 : walk_[dim].size / (dim == 0 ? vector_ : 1));
      const int shift = wide ? 0 : 31 + static_cast<int>(std::bit_width(size - 1));
      arguments.insert(arguments.end(), {size, cdiv(int64_t{1} << shift, size), shift});
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const int unit = access_[i] == Access::run ? vector_ : 1;
      for (int dim = 0; dim < max_rank; ++dim)
        arguments.emplace_back(dim < rank ? walk_[dim].strides[i] / unit : 0);
    }
    add_others(launch_, arguments);
    arguments.insert(arguments.end(), {rank, vector_, wide, launch_.fast_math, invariant_inputs()});
    Few<int> digits;
    for (const Access access : access_) digits.push_back(static_cast<int>(access));
    append_digits(arguments, span_of(digits));

    const int64_t programs = cdiv(step_ != 0 ? step_ : n_, formula_block_size);
    launch_.formula.strided_kernel().launch(
        Grid(programs, 1, 1, launch_.formula.definition.location), span_of(arguments));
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

  /// A broken run costs as much as an activation does. Where it repeats, as a bias does, each lane
  /// loads it once for several rounds. 0 if that does not pay.
  int64_t choose_step() const {
    constexpr int rounds = 8;
    constexpr int64_t enough_lanes = 1 << 20;
    int64_t period = 0;
    for (std::size_t i = 0; i < launch_.formula.inputs.size(); ++i) {
      if (access_[i] == Access::broken_run)
        period = std::max(period, std::lcm<int64_t>(period_of(i), 16));
    }
    const int64_t lanes = n_ / rounds;
    return period != 0 && period <= lanes / 4 && lanes >= enough_lanes
               ? cdiv(lanes, period) * period
               : 0;
  }

  /// A bit for each input that is the same in every round of the loop.
  int64_t invariant_inputs() const {
    int64_t bits = 0;
    for (std::size_t i = 0; step_ != 0 && i < launch_.formula.inputs.size(); ++i) {
      if (step_ % period_of(i) == 0) bits |= int64_t{1} << i;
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

/// Launches once for each index of the shortest dimension.
void launch_slices(const FormulaLaunch& launch) {
  FormulaLaunch slice = launch;
  const auto shortest = std::ranges::min_element(slice.walk, {}, &Dimension::size);
  const Dimension dropped = std::move(*shortest);
  slice.walk.erase(shortest);
  for (int64_t index = 0; index < dropped.size; ++index) {
    std::list<Tensor> views;
    for (std::size_t i = 0; i < slice.tensors.size(); ++i) {
      if (launch.tensors[i] == nullptr) continue;
      int64_t span = 1;
      for (const Dimension& dim : slice.walk) span += (dim.size - 1) * dim.strides[i];
      slice.tensors[i] = &views.emplace_back(
          TensorAccess::view(*launch.tensors[i], index * dropped.strides[i], {span}, {1}));
    }
    slice.run();
  }
}

}  // namespace

void append_digits(ArgumentList& arguments, std::span<const int> digits) {
  for (std::size_t first = 0; first < digits.size(); first += digits_per_access_constant) {
    int64_t number = 0;
    for (const int digit :
         digits.subspan(first, std::min(digits_per_access_constant, digits.size() - first)))
      number = 10 * number + digit;
    arguments.emplace_back(number);
  }
}

void FormulaLaunch::run() const {
  bool dense = walk.size() == 1 && step == 0;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    dense = dense && (tensors[i] == nullptr || walk[0].strides[i] == 1);
  if (dense) return launch_dense(*this);
  if (const std::optional<Tiling> tiling = step == 0 ? Tiling::for_transposed(*this) : std::nullopt)
    return tiling->run(*this, walk);
  formula.strided_kernel();  // Throws if there can be none.
  if (std::ssize(walk) > max_strided_rank(formula)) return launch_slices(*this);
  StridedLaunch(*this).run();
}

}  // namespace kiln
