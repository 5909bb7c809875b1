#include "runtime/devices/meta/meta_backend.h"

#include <kiln/settings.h>

#include <atomic>
#include <cstring>

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/record.h"
#include "runtime/devices/architecture.h"

namespace kiln {
namespace {

constexpr std::uintptr_t first_address = std::uintptr_t{1} << 62;

/// Gives addresses that are never used, but that lie apart, as the checks for overlap expect.
class AddressAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, const Stream&) override {
    static std::atomic<std::uintptr_t> used = 0;
    return std::bit_cast<void*>(first_address +
                                used.fetch_add((bytes + 15) / 16 * 16) % first_address);
  }
  void deallocate(void*, std::size_t, const Stream&) noexcept override {}
};

struct Rehearsal {
  std::string target;
  std::vector<Rehearsed> launches = {};
};

/// Null unless this thread is in `rehearse`.
thread_local Rehearsal* rehearsal = nullptr;

std::string rehearsed_target() {
  if (rehearsal != nullptr) return rehearsal->target;
  const std::optional<int>& capability = settings().rehearsed_capability;
  return capability ? fmt::format("sm_{}", *capability) : "";
}

class Nothing : public Executable {
 public:
  explicit Nothing(const Recipe& recipe)
      : prototype_{recipe.definition.name, recipe.variant, &recipe.definition, recipe.trace} {}

  void launch(const Launch& launch) const override {
    const auto [x, y, z] = launch.grid.size;
    constexpr std::int64_t most = 65535;
    if (std::max(y, z) > most && rehearses_gpu()) {
      refuse("grid", "{}axis {} of the grid has the size {}, but on a GPU it must be from 0 to {}",
             in_kernel(prototype_.kernel, launch.grid.location), y > most ? 1 : 2, y > most ? y : z,
             most);
    }
    if (rehearsal == nullptr) return;
    rehearsal->launches.emplace_back(prototype_).programs =
        static_cast<double>(x) * static_cast<double>(y * z);
  }

 private:
  Rehearsed prototype_;
};

class MetaBackend : public Backend {
 public:
  std::string description() const override { return "shapes and dtypes, with no elements"; }
  std::string target() const override { return rehearsed_target(); }
  int max_cluster_size() const override { return has_clusters(rehearsed_target()) ? 16 : 1; }
  std::shared_ptr<const Executable> load(const Recipe& recipe) override {
    if (rehearsal == nullptr && settings().rehearsed_capability) record_variant(describe(recipe));
    return std::make_shared<Nothing>(recipe);
  }

  std::shared_ptr<Allocator> default_allocator() override {
    return std::make_shared<AddressAllocator>();
  }
  bool reaches(const Tensor&) override { return false; }
  void copy(void* to, const void*, std::size_t bytes, bool on_device, CUstream_st*) override {
    if (on_device) return;
    if (rehearsed_target().empty()) fail("a tensor on the meta device has no elements to copy");
    if (std::bit_cast<std::uintptr_t>(to) < first_address) std::memset(to, 0, bytes);
  }
  void fill(void*, std::uint64_t, int, std::size_t, CUstream_st*) override {}
};

}  // namespace

std::vector<Rehearsed> rehearse(const std::function<void()>& action, const std::string& target) {
  Rehearsal recording{target};
  const std::unique_ptr<Rehearsal, void (*)(Rehearsal*)> scope(
      rehearsal = &recording, [](Rehearsal*) { rehearsal = nullptr; });
  action();
  return recording.launches;
}

bool rehearses_gpu() { return rehearsed_target().starts_with("sm_"); }

Backend& meta_backend() {
  static constinit MetaBackend backend;
  return backend;
}

}  // namespace kiln
