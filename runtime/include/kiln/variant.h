/// @file
/// Variants, which are the compiled specialisations of a kernel.
#pragma once

#include <kiln/definition.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// What compiled code may assume about addresses. A launch picks the strongest assumption that
/// holds.
enum class Alignment : std::uint8_t {
  full,      ///< Pointers are 16-byte aligned, and so are the steps from row to row.
  pointers,  ///< Only the pointers are 16-byte aligned.
  none,      ///< Nothing is assumed.
};

/// Returns the enumerator's name.
std::string_view to_string(Alignment alignment);
/// Parses an enumerator's name. Throws `ArgumentError` for other text.
Alignment parse_alignment(std::string_view name);

/// What compiled code may assume about its index arithmetic. A launch picks the strongest
/// assumption that holds. A kernel has a variant for a form only if it gains from that form.
enum class IndexForm : std::uint8_t {
  /// The rules of `narrow` hold. Also, divisors and added offsets are whole numbers of vectors, and
  /// innermost strides are 1.
  regular,
  narrow,  ///< No `Index` in the arithmetic is negative, and all values fit in 32 bits.
  wide,    ///< Nothing is assumed.
};

/// Returns the enumerator's name.
std::string_view to_string(IndexForm form);
/// Parses an enumerator's name. Throws `ArgumentError` for other text.
IndexForm parse_index_form(std::string_view name);

/// Everything that selects one compiled specialisation of a kernel.
struct Variant {
  /// One binding for each parameter.
  std::vector<Binding> bindings;
  /// "cpu", "emulator", or an architecture such as "sm_90" in any spelling that
  /// `kiln compile --arch` takes.
  std::string target;
  /// What the code may assume about addresses.
  Alignment alignment = Alignment::full;
  /// The warps that run each program. By default Kiln chooses them from the kernel's largest tile.
  std::optional<int> num_warps = std::nullopt;
  /// Whether a multiplication may be fused with an addition.
  bool fuse_multiply_add = true;
  /// Whether the code maps to C++ lines.
  bool line_info = false;
  /// What the code may assume about indices. If it is empty, `Kernel::compile` builds each form
  /// that the kernel has, and `Kernel::emit` shows the first.
  std::optional<IndexForm> indices = std::nullopt;
};

/// The stages of compilation that `Kernel::emit` can show.
enum class Stage : std::uint8_t {
  trace,     ///< Kiln's own trace.
  mlir,      ///< MLIR.
  llvm,      ///< LLVM IR.
  assembly,  ///< Assembly, which is PTX for a GPU.
  report,    ///< A line that says what became of each access, division and approximation.
};

}  // namespace kiln
#pragma GCC visibility pop
