// Follows a case's accesses on the interpreter, and throws a `Fault` at a race, a changed input or
// a read of an output that is not yet written.
#pragma once

#include <memory>
#include <unordered_map>

#include "runtime/devices/interpreter/watcher.h"
#include "tools/cli/cases/run.h"

namespace kiln::cli {

/// Two accesses to one address race if they are of different programs of a launch, one writes, and
/// they are neither both atomic nor stores of the same bits. They are taken to be in order if the
/// first program has since released, and the second has acquired, at whatever address.
class AccessChecker final : public interpreter::Watcher {
 public:
  /// With `backwards`, programs run from the last to the first, unless they might wait for others.
  AccessChecker(const Run& run, std::uint8_t poison, bool backwards)
      : run_(run), poison_(poison), backwards_(backwards) {}

  /// Maps a tensor's name to the prefix "file:line: in kernel 'name': ".
  using Places = std::map<std::string, std::string>;
  /// Holds the place of the last operation that wrote to each tensor.
  Places last_writes;

 private:
  struct Operation {
    const Node* node;
    interpreter::ProgramId program;
  };
  /// Operations count from 1, through all launches.
  struct Cell {
    std::uint32_t read = 0;
    std::uint32_t written = 0;
    std::uint64_t stored = 0;
  };
  static constexpr std::size_t page_size = 256;
  using Page = std::array<Cell, page_size>;

  bool begin_launch(const Trace& trace) override;
  void begin_operation(const Node& node, const interpreter::ProgramId& program) override;
  void access(const std::byte* address, std::size_t bytes, std::uint64_t stored) override;

  const Run::Named* owner_of(const std::byte* address) const;
  Cell& cell_at(const std::byte* address);
  bool is_concurrent(std::uint32_t earlier) const;
  std::string place() const;
  [[noreturn]] void report_race(std::uint32_t earlier, const std::byte* address) const;

  const Run& run_;
  std::uint8_t poison_;
  bool backwards_;
  std::string kernel_;
  /// Records whether each value of the kernel's trace is used.
  std::vector<bool> used_;
  std::vector<Operation> operations_;
  /// How many operations the earlier launches had.
  std::size_t launch_start_ = 0;
  std::unordered_map<std::uintptr_t, std::unique_ptr<Page>> pages_;
  std::map<interpreter::ProgramId, std::uint32_t> last_releases_;
  bool has_acquired_ = false;
  bool is_atomic_ = false;
  bool reads_ = false;
  bool writes_ = false;
  const Run::Named* last_written_ = nullptr;
};

}  // namespace kiln::cli
