// Two ways to share work among threads. Kernels run on OpenMP's threads, which wake within
// microseconds and which PyTorch shares. Jobs that take milliseconds get threads of their own.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "dsl/private_api.h"

namespace kiln {

/// The number of processors that this process may use.
KILN_PRIVATE_API int available_processors();
/// How many threads run a kernel that this one launches on the host.
int kernel_threads();

/// Calls `function(begin, end)` on ranges of `chunk` that cover 0 to `count`, on a new thread for
/// each processor. An exception stops the rest, and is thrown here.
KILN_PRIVATE_API void parallel_for(std::int64_t count, std::int64_t chunk,
                                   const std::function<void(std::int64_t, std::int64_t)>& function);

using IndexRange = std::pair<std::int64_t, std::int64_t>;
/// Gives a thread its next range, until there is none.
using NextRange = std::function<std::optional<IndexRange>()>;

/// Shares the ranges among the kernel's threads, each of which calls `work` once. A thread starts
/// with the same share of the ranges in every call, which it may find in its cache, and then helps
/// others. The ranges of a share are begun in ascending order.
void share_among_kernel_threads(std::int64_t count, std::int64_t chunk,
                                const std::function<void(const NextRange&)>& work);

}  // namespace kiln
