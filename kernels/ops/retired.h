#pragma once

#include "dsl/private_api.h"
#include "runtime/cache/entry.h"
#include "runtime/devices/meta/meta_backend.h"

namespace kiln::ops {

/// Takes a variant of a kernel that version 0.1 had and this one lacks, and returns the launches
/// that now do its work. It returns nothing for any other kernel.
KILN_PRIVATE_API std::optional<std::vector<Rehearsed>> successors_of(const NamedVariant& recorded);

}  // namespace kiln::ops
