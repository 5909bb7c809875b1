/// @file
/// Includes the language, the runtime and the operator library.
#pragma once

// IWYU pragma: begin_exports
#include <kiln/allocator.h>
#include <kiln/atomics.h>
#include <kiln/autotune.h>
#include <kiln/bits.h>
#include <kiln/cache.h>
#include <kiln/descriptor.h>
#include <kiln/device.h>
#include <kiln/dot.h>
#include <kiln/formula.h>
#include <kiln/graph.h>
#include <kiln/intrinsics.h>
#include <kiln/kernel.h>
#include <kiln/language.h>
#include <kiln/loop.h>
#include <kiln/maths.h>
#include <kiln/ops.h>
#include <kiln/optimisers.h>
#include <kiln/packing.h>
#include <kiln/random.h>
#include <kiln/settings.h>
#include <kiln/special.h>
#include <kiln/stream.h>
#include <kiln/tensor.h>
#include <kiln/tensor_list.h>
// IWYU pragma: end_exports
