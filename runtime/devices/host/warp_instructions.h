// The GPU instructions that the `cpu` device emulates, lane by lane as the PTX manual lays them
// out. Nothing here knows the compiler's layouts, so it checks them.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "compiler/interface.h"

namespace kiln {

class WarpInstructions {
 public:
  /// `meet` returns once each lane of the warp has called it, first in lane 0.
  explicit WarpInstructions(void (*meet)()) : meet_(meet) {}

  /// Starts a program.
  void reset(std::uint32_t num_threads);
  void run(HostProgram& program, std::uint32_t thread, HostInstruction instruction,
           std::uint64_t* operands);

 private:
  static constexpr unsigned num_lanes = 32;
  using Words = std::array<std::uint32_t, HostProgram::max_operands>;

  /// An asynchronous copy is made only when it is awaited, so that a missing wait gives a wrong
  /// result.
  struct Copy {
    std::byte* to;
    const void* from;
    std::size_t bytes;
    std::uint64_t group;
  };
  struct Copies {
    std::deque<Copy> pending;
    std::uint64_t groups = 0;
  };

  void await_copies(Copies& copies, std::uint64_t pending);
  void load_matrices(HostProgram& program);
  template <class Sum>
  void multiply(DType operands);

  void (*meet_)();
  std::vector<Copies> copies_;
  std::array<Words, num_lanes> given_{};
  std::array<Words, num_lanes> results_{};
};

}  // namespace kiln
