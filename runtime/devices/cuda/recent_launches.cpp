#include "runtime/devices/cuda/recent_launches.h"

#include <array>
#include <atomic>

namespace kiln::cuda {
namespace {

std::array<std::atomic<const std::string*>, 8> ring;
std::atomic<unsigned> latest;

}  // namespace

void note_launch(const std::string& kernel) {
  // Threads that race here may overwrite each other's notes, which is cheaper than taking turns.
  const unsigned last = latest.load(std::memory_order_relaxed);
  if (ring[last % ring.size()].load(std::memory_order_relaxed) == &kernel) return;
  ring[(last + 1) % ring.size()].store(&kernel, std::memory_order_release);
  latest.store(last + 1, std::memory_order_relaxed);
}

std::string recent_launches() {
  std::string names;
  for (unsigned age = 0, first = latest; age < ring.size(); ++age) {
    const std::string* kernel = ring[(first - age) % ring.size()];
    if (kernel == nullptr || names.find("'" + *kernel + "'") != std::string::npos) continue;
    names += (names.empty() ? "'" : ", '") + *kernel + "'";
  }
  return names;
}

}  // namespace kiln::cuda
