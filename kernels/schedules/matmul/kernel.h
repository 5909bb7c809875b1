// The one kernel behind every product:
//
//   <formula>.matmul(tensors..., four strides of each, M, N, K, batches, inner_batches,
//                    the formula's scalars and constants..., BATCH_DIMS, EVEN, PRECISION, ACCESS,
//                    BLOCK_M, BLOCK_N, K_BYTES, STAGES, OVERLAP, RESIDENT)
//
// Its tensors are a, b, the formula's further inputs and its outputs, each of [outer batch, inner
// batch, rows, columns].
//
// Split-K takes two launches. In the first, BATCH_DIMS is `batches_split_k`, and each batch of the
// output gets the accumulators of one range of K. The second is of `<formula>.split_k`, which has
// the same parameters. It adds the STAGES batches of `a` in order, and applies the epilogue as to a
// product with the dtype of `b`.
#pragma once

#include <kiln/fusion.h>
#include <kiln/kiln.h>

namespace kiln::ops {

/// How a tensor lies in memory. ACCESS has a decimal digit for each. An aligned one starts at a
/// multiple of 16 bytes, and its other strides are such multiples.
enum class MatrixAccess : std::uint8_t {
  strided = 1,
  rows,  ///< Its rows are contiguous.
  aligned_rows,
  aligned_columns,  ///< Only for a and b.
  one_row,          ///< The same aligned row for all. This and the next are only for inputs.
  one_column,
};

inline constexpr int matmul_rank = 4;
inline constexpr int batches_split_k = 3;
/// Each range of K is a multiple of this, which every K_BYTES divides.
inline constexpr int split_k_bytes = 256;
/// With EVEN, K and N are multiples of this. So is M, if the columns of `a` are contiguous.
constexpr int even_multiple(DType a, DType b) {
  return std::max(16 / std::min(a.size(), b.size()), 8);
}

/// The dtype that a product would have in memory.
DType product_dtype(DType a, DType b);

/// Returns `name`, with underscores added until no parameter of the formula has it.
std::string name_beside(const Formula& formula, std::string name);

/// Throws unless its first parameter can take a product.
void check_epilogue(const Formula& epilogue);
KernelDefinition define_matmul_kernel(const Formula& epilogue);
KernelDefinition define_split_k_kernel(const Formula& epilogue);

}  // namespace kiln::ops
