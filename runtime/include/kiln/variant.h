#pragma once

#include <kiln/definition.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// What compiled code may assume about addresses. A launch picks the most that is true.
enum class Alignment : std::uint8_t {
  full,      ///< Pointers are 16-byte aligned, and so are the steps from row to row.
  pointers,  ///< Only the pointers are.
  none,
};

std::string_view to_string(Alignment alignment);
Alignment parse_alignment(std::string_view name);

/// What compiled code may assume about its index arithmetic. A launch picks the most that is true.
/// A kernel has a variant for one of these only if it gains from it.
enum class IndexForm : std::uint8_t {
  /// As `narrow`. Also, divisors and added offsets are whole vectors, and innermost strides are 1.
  regular,
  narrow,  ///< No `Index` in it is negative, and all of its values fit in 32 bits.
  wide,
};

std::string_view to_string(IndexForm form);
IndexForm parse_index_form(std::string_view name);

/// All that decides one compiled form of a kernel.
struct Variant {
  /// One for each parameter.
  std::vector<Binding> bindings;
  /// "sm_90" and the like, in any spelling that `kiln compile --arch` takes; or "cpu" or
  /// "emulator".
  std::string target;
  Alignment alignment = Alignment::full;
  /// Without it, a number is chosen from the kernel's largest tile.
  std::optional<int> num_warps = std::nullopt;
  bool fuse_multiply_add = true;
  bool line_info = false;
  /// Without it, `Kernel::compile` builds each form that the kernel has, and `emit` shows the
  /// first.
  std::optional<IndexForm> indices = std::nullopt;
};

/// The forms that a kernel takes on its way to a device.
enum class Stage : std::uint8_t {
  trace,
  mlir,
  llvm,
  assembly,  ///< PTX for a GPU.
  report,    ///< A line for each access, division and approximation, which says what became of it.
};

}  // namespace kiln
