// The three kernels of a formula, written in the block language.
//
// The dense kernel serves tensors that all lie in one order with no gaps:
//
//   name(inputs..., outputs..., start, n, scalars and constants..., BLOCK_SIZE)
//
// The strided kernel serves the rest. Its programs also walk the elements in order, whatever the
// sizes, so short or odd rows idle no thread. A tensor that lies in that order is accessed as in
// the dense kernel. For the others, each vector's number is taken apart into coordinates.
//
//   name.strided(inputs..., outputs..., n, step, (size, multiplier, shift)..., strides...,
//                scalars and constants..., RANK, VECTOR, WIDE, FAST, INVARIANT, ACCESS...)
//
// The tiled kernel gives each program a tile of two dimensions, "across" and "down". It serves
// tensors that are contiguous along different ones, and sums gradients over either.
//
//   name.tiled(inputs..., outputs..., sizes..., strides..., scalars and constants...,
//              RANK, ACROSS, DOWN, FAST, STEPS...)
//
// In all, an absent output is not computed.
#pragma once

#include "runtime/formula/state.h"

namespace kiln {

/// With fewer elements a program, a 16-bit formula waits for the GPU to start programs rather than
/// for memory.
inline constexpr int formula_block_size = 2048;

/// How the strided kernel reaches one tensor. ACCESS has a decimal digit for each.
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
  /// An output that is added up over the rounds of a loop. Each round starts `step` further on.
  summed,
};

/// How a tensor's address moves along one side of a tile. STEPS has a decimal digit for each
/// tensor: 1 + across + 3 * down. An output that does not move is summed.
enum class Step : std::uint8_t { none, one, stride };

inline constexpr int broken_run_length = 8;
inline constexpr std::size_t digits_per_access_constant = 18;

/// The most dimensions that fit into the strided kernel's parameters.
int max_strided_rank(const Formula::State& formula);

int max_tiled_rank(const Formula::State& formula);

/// Whether maths needs to be no better than the fast approximations, for outputs of these dtypes.
bool allows_fast_math(std::span<const DType> outputs);

KernelDefinition define_dense_kernel(const Formula::State& formula);
KernelDefinition define_strided_kernel(const Formula::State& formula);
KernelDefinition define_tiled_kernel(const Formula::State& formula);

/// Adds a digit for each tensor to a launch's constants.
void append_digits(ArgumentList& arguments, std::span<const int> digits);

}  // namespace kiln
