// The compiler library's one entry point. Nothing of MLIR or LLVM shows through it, and no
// exception crosses it. Both sides come from one build, which the runtime checks by `build_id`.
#pragma once

#include <kiln/trace.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/launch_needs.h"

namespace kiln {

/// What the launch has tested. The analyses in dsl/trace/launch/ say which values each is about.
struct Assumptions {
  bool aligned_pointers;
  bool aligned_strides;
  bool narrow;
  bool regular;
};

inline constexpr std::string_view emulator_prefix = "emulator-";

struct CompileRequest {
  enum class Output : std::uint8_t {
    mlir,      ///< The kiln dialect, with layouts and barriers unless it is for `cpu`.
    llvm,      ///< Optimised LLVM IR.
    assembly,  ///< PTX, or the host's assembly.
    report,    ///< What became of each access, division and maths function.
    code,      ///< What a device loads: PTX, or an object file for the host.
  };

  const Trace* trace;
  /// "sm_90" and the like; or a host processor such as "x86-64-v3", perhaps after
  /// `emulator_prefix`.
  std::string target;
  Assumptions assumptions;
  int num_warps;
  bool fuse_multiply_add;
  bool line_info;
  Output output;
};

struct CompileResult {
  std::string error;  ///< Empty on success.
  /// Whether the kernel or the target is at fault. Any other error is the compiler's own.
  enum class Blame : std::uint8_t { compiler, kernel, target } blame = Blame::compiler;
  std::string output;
  std::string symbol;
  /// On the host, whether a program's threads wait for each other.
  bool synchronises = false;
  LaunchNeeds needs;
};

/// The comments that stand around the text of an `inline_ptx`.
inline constexpr std::string_view user_ptx_begin = "// inline_ptx";
inline constexpr std::string_view user_ptx_end = "// end of inline_ptx";

/// What the `emulator` target leaves to the runtime, with its operands. Results take their place.
enum class HostInstruction : std::uint8_t {
  shuffle,        ///< A word, and the lane whose word is wanted.
  load_matrices,  ///< An offset in shared memory, a count, and whether to transpose.
  multiply,       ///< Four words of A, two of B, four accumulators, and the operands' dtype.
  copy_async,     ///< An offset in shared memory, an address, the bytes, and whether to read them.
  commit_copies,
  await_copies,  ///< How many groups may still be pending.
};

/// One program on the host. On `cpu` it has only its place in the grid, a failure, and
/// `LaunchNeeds::shared_bytes` of memory for its tiles.
struct HostProgram {
  std::uint32_t id[3];
  std::uint32_t count[3];
  /// Set by an access that is not aligned to its size, which a GPU would fault on.
  std::uint32_t misaligned;
  /// The message of an assertion that has failed.
  const char* failure;
  /// Returns once every thread of the program has called it; or never, if there is a failure.
  void (*barrier)(HostProgram*);
  void (*emulate)(HostProgram*, std::uint32_t thread, std::uint32_t instruction,
                  std::uint64_t* operands);
  std::byte* shared_memory;

  static constexpr std::size_t max_operands = 11;
  /// As much as any GPU gives.
  static constexpr std::size_t shared_bytes = 227 << 10;
};

/// Runs one thread of one program, which on `cpu` is its only one. Each argument fills 8 bytes.
using HostKernel = void (*)(const std::uint64_t* arguments, HostProgram*, std::uint32_t thread);

struct CompilerInterface {
  const char* build_id;
  CompileResult (*compile)(const CompileRequest&) noexcept;
  /// Links an object file into this process for good, with the SLEEF that is in `directory`. On
  /// failure it returns null and sets `error`.
  HostKernel (*load_host_code)(std::string_view object, const std::string& symbol,
                               const std::string& directory, std::string& error) noexcept;
};

/// A hash of all that decides the generated code: the sources of `dsl/` and `compiler/`, LLVM's
/// version and libdevice.
extern const char* const compiler_build_id;

}  // namespace kiln

extern "C" const kiln::CompilerInterface* kiln_compiler_interface();
