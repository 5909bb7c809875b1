#pragma once

#include "runtime/cache/entry.h"
#include "runtime/devices/meta/meta_backend.h"

namespace kiln::ops {

/// For a variant of a kernel that version 0.1 had and this one lacks, the launches that now do its
/// work. Nothing for any other kernel.
std::optional<std::vector<Rehearsed>> successors_of(const NamedVariant& recorded);

}  // namespace kiln::ops
