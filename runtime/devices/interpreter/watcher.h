#pragma once

#include <kiln/trace.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "dsl/private_api.h"

namespace kiln::interpreter {

using ProgramId = std::array<std::int64_t, 3>;

/// In its scope, a watcher is told of every access that the interpreter makes in this thread. An
/// exception that it throws ends the launch.
class KILN_PRIVATE_API Watcher {
 public:
  Watcher();
  virtual ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  /// Returns null if this thread has no watcher.
  static Watcher* current();

  /// Returns whether the programs are to run from the last to the first.
  virtual bool begin_launch(const Trace& trace) = 0;
  /// This is called for each load, store and atomic.
  virtual void begin_operation(const Node& node, const ProgramId& program) = 0;
  /// This is called for each lane of the operation, before the lane touches memory. `stored` has a
  /// store's bits.
  virtual void access(const std::byte* address, std::size_t bytes, std::uint64_t stored) = 0;

 private:
  Watcher* outer_;
};

}  // namespace kiln::interpreter
