// What the schedules of formulas can ask of the compiler, beyond the public language.
#pragma once

#include <kiln/reductions.h>

namespace kiln {

/// Has every reduction of the kernel combine neighbours first, then neighbouring pairs, and so on,
/// as the interpreter does. Its bits then do not depend on which thread holds an element.
void order_reductions();

/// Has the kernel's contiguous accesses keep their vectors at any alignment. A thread then reads
/// the whole of each aligned 8 bytes that it needs a part of, and may write its neighbour's
/// elements. So the kernel must not load what it has stored.
void shift_vectors();

/// Gives the kernel one variant for all arguments. Its code knows only what `multiple_of` promises.
void assume_nothing();

inline constexpr int largest_cluster = 16;

/// Makes a cluster of the programs that differ only in `program_id(1)`, and gives each of them the
/// tiles of all. A tile has the shape [n] and a result [n, `largest_cluster`], whose columns past
/// the cluster's size are arbitrary. All of the programs must call it together. It needs sm_90.
Tiles gather_from_cluster(const Tiles& tiles);

}  // namespace kiln
