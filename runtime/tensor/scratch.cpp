#include "runtime/tensor/scratch.h"

#include <algorithm>

#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_transfer.h"

namespace kiln {
namespace {

/// Bytes that one or more arguments span together.
struct Range {
  std::uintptr_t begin;
  std::uintptr_t end;
  ParameterSet members;
};

std::vector<Range> merged_ranges(std::span<const Argument> arguments) {
  std::vector<Range> ranges;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor* tensor = arguments[i].tensor;
    if (tensor == nullptr || tensor->numel() == 0) continue;
    ranges.push_back(
        {address_of(*tensor), address_of(*tensor) + tensor->span_bytes(), ParameterSet().set(i)});
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Range> merged;
  for (const Range& range : ranges) {
    if (merged.empty() || range.begin >= merged.back().end) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
    merged.back().members |= range.members;
  }
  return merged;
}

}  // namespace

Scratch::Scratch(Device device, std::span<const Argument> arguments, const ParameterSet& read,
                 const ParameterSet& written)
    : stand_ins_(arguments.size()) {
  constexpr std::uintptr_t alignment = 256;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_list && written[i])
      throw ArgumentError(
          "",
          "a kernel that writes to a TensorList cannot be autotuned; launch it with one config");
  }
  for (const Range& range : merged_ranges(arguments)) {
    if ((range.members & written).none()) continue;
    const std::uintptr_t bytes = range.end - range.begin;
    const std::uintptr_t buffer =
        address_of(buffers_.emplace_back(Tensor::empty({bytes + alignment}, u8, device)));
    const std::uintptr_t shift = buffer + (range.begin - buffer) % alignment - range.begin;
    const auto at = [](std::uintptr_t address) { return reinterpret_cast<void*>(address); };
    Device source = device;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!range.members[i]) continue;
      const Tensor& original = *arguments[i].tensor;
      // A GPU reaches all of its launch's memory, and may have to copy it inside a graph.
      if (device == Device::interpreter()) source = original.device();
      stand_ins_[i] = Tensor::borrow(at(address_of(original) + shift), original.shape(),
                                     original.strides(), original.dtype(), device);
    }
    if ((range.members & read).any()) {
      restored_.push_back({Tensor::borrow(at(range.begin), {bytes}, u8, source),
                           Tensor::borrow(at(range.begin + shift), {bytes}, u8, device)});
    }
  }
}

std::vector<Argument> Scratch::substitute(std::vector<Argument> arguments) const {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (stand_ins_[i]) arguments[i] = *stand_ins_[i];
  }
  return arguments;
}

void Scratch::restore() const {
  for (const auto& [from, to] : restored_)
    from.device() == to.device() ? copy_contiguous(to, from) : copy_through_host(to, from);
}

}  // namespace kiln
