#pragma once

#include <cstdint>

namespace kiln {

/// The number of processors that this process may use.
int available_processors();

namespace detail {
using RangeFunction = void (*)(const void* context, std::int64_t begin, std::int64_t end);
void parallel_for(std::int64_t count, std::int64_t chunk, RangeFunction function,
                  const void* context);
}  // namespace detail

/// Calls `function(begin, end)` on ranges of `chunk` that cover 0 to `count`, on the process's pool
/// of threads. If the pool is busy, this thread does it all. An exception stops the rest, and is
/// thrown here.
template <class Function>
void parallel_for(std::int64_t count, std::int64_t chunk, const Function& function) {
  const auto call = [](const void* context, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Function*>(context))(begin, end);
  };
  detail::parallel_for(count, chunk, call, &function);
}

}  // namespace kiln
