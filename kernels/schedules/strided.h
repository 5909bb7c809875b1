// The schedule for any strides. Its programs walk the elements in order, whatever the sizes, so
// short or odd rows idle no thread. A tensor that lies in that order is accessed as in the dense
// kernel. For the others, each vector's number is taken apart into coordinates.
#pragma once

#include "kernels/schedules/parameters.h"

namespace kiln {

/// How the strided kernel reaches one tensor.
enum class Access : std::uint8_t {
  dense = 1,  ///< In the order of the walk.
  single,     ///< One element for all.
  run,        ///< Each vector is contiguous. Its strides count vectors.
  repeat,     ///< Each vector is one element.
  gather,
  /// Its rows are contiguous but no multiple of a vector, so a vector may run on into the next.
  broken_run,
  /// It lies one element after the tensor before it, as odd columns do after even ones. That
  /// tensor's access moves both, and its strides count pairs.
  second_of_pair,
  /// The output is added up over the iterations of a loop. Each iteration starts `step` further on.
  summed,
};

inline constexpr int broken_run_length = 8;

/// The most dimensions that fit into the kernel's parameters.
int max_strided_rank(const Formula::State& formula);

template <class Side>
struct StridedBlock {
  /// Below 2^31, `x / size` is `x * multiplier >> shift`.
  struct Divisor {
    Side::Index size{};
    Side::Index multiplier{};
    Side::Index shift{};
  };

  Side::Index n{};
  /// The step is in units of 16 elements.
  Side::Index step{};
  std::array<Divisor, max_walk_rank - 1> divisors{};
  Few<std::array<typename Side::Index, max_walk_rank>> strides;
  std::int64_t rank = 0;
  std::int64_t vector = 0;
  /// Whether offsets need 64 bits.
  bool wide = false;
  bool fast = false;
  /// A bit for each input that is the same in every iteration of the loop.
  std::int64_t invariant = 0;
  Few<Access> access;

  void describe(auto& field, const Formula::State& formula) {
    const auto max_rank = static_cast<std::size_t>(max_strided_rank(formula));
    field.index({"n"}, n);
    field.index({"step"}, step);
    for (std::size_t dim = 0; dim + 1 < max_rank; ++dim) {
      field.index({"size", dim}, divisors[dim].size);
      field.index({"multiplier", dim}, divisors[dim].multiplier);
      field.index({"shift", dim}, divisors[dim].shift);
    }
    describe_strides(field, formula, strides, 0, max_rank);
    field.others();
    field.constant("RANK", rank);
    field.constant("VECTOR", vector);
    field.constant("WIDE", wide);
    field.constant("FAST", fast);
    field.constant("INVARIANT", invariant);
    field.per_tensor("ACCESS", access);
  }
};

void trace_strided(const KernelArguments& arguments, const StridedBlock<InTrace>& block);

}  // namespace kiln
