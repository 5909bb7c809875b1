#pragma once

#include <kiln/launch.h>
#include <kiln/trace.h>

#include <optional>
#include <span>
#include <vector>

namespace kiln {

/// Stand-ins for the memory that a kernel writes. Trials and replays run on these, so the user's
/// memory is never touched, even where it has other people's elements between those of a strided
/// tensor. Arguments that overlap still do so, and keep their alignment.
class Scratch {
 public:
  Scratch(Device device, std::span<const Argument> arguments, const ParameterSet& read,
          const ParameterSet& written);

  /// The same arguments, with stand-ins for the tensors that have one.
  std::vector<Argument> substitute(std::vector<Argument> arguments) const;

  /// Whether a launch changes what the next one reads.
  bool needs_restoring() const { return !restored_.empty(); }
  /// Queues copies on the current stream that undo those changes.
  void restore() const;

 private:
  struct Copy {
    Tensor from;
    Tensor to;
  };

  std::vector<Tensor> buffers_;
  std::vector<Copy> restored_;
  std::vector<std::optional<Tensor>> stand_ins_;
};

}  // namespace kiln
