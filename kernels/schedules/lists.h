// The schedule for lists of tensors: one launch, in which each program takes one chunk of one
// tensor.
#pragma once

#include "kernels/formula/state.h"

namespace kiln {

/// In a call on lists, `element_index` starts at the tensor's number times this.
inline constexpr std::int64_t indices_per_tensor = std::int64_t{1} << 40;

KernelDefinition define_list_kernel(Formula::State& formula);

/// `arguments` has an entry for each of the formula's parameters except `element_index`. Each of
/// its tensors is a list, has one element or is absent. `outputs` is null where an output is not
/// wanted.
void launch_on_lists(Formula::State& formula, std::span<const Argument> arguments,
                     std::span<const TensorList* const> outputs);

/// Returns the number of programs for a list. Up to one program for each tensor has no elements.
std::int64_t count_chunks(const TensorList& list);

/// The elements that a program of such a launch takes.
struct ListChunk {
  explicit ListChunk(const Ptr& table);

  /// Returns the pointers to these elements in any list whose tensors have the same lengths.
  Value in(const Ptr& table) const { return PtrList(table)[tensor] + offsets; }

  Value tensor;
  Value offsets;
  Value mask;
};

}  // namespace kiln
