// What the library's kernels and their host wrappers share.
#pragma once

#include <kiln/kiln.h>

#include <initializer_list>
#include <string_view>

namespace kiln::ops {

/// With fewer elements a program, a 16-bit operator waits for the GPU to start programs rather than
/// for memory.
inline constexpr int block_size = 2048;

/// Tells `kiln cache warm` how the operators launch a kernel.
inline Preset preset(const Kernel& kernel) { return {kernel, {{"BLOCK_SIZE", block_size}}}; }

/// One program for each block of the tensor's elements.
inline std::int64_t blocks(const Tensor& tensor) { return cdiv(tensor.numel(), block_size); }

/// The dtype to compute in: f32, or f64 for f64.
inline DType working_dtype(const Ptr& x) { return x.dtype() == f64 ? f64 : f32; }

/// Whether what is stored through `y` needs no more than the cheap forms of maths functions.
inline bool is_16_bit(const Ptr& y) { return y.dtype().bits() == 16; }

struct Input {
  std::string_view name;
  const Tensor& tensor;
};

enum class Takes : std::uint8_t { floats, floats_and_integers };

/// Throws unless the inputs are contiguous, agree in shape, dtype and device, and have a dtype that
/// the operator takes.
void check_inputs(std::string_view op, std::initializer_list<Input> inputs,
                  Takes takes = Takes::floats);

}  // namespace kiln::ops
