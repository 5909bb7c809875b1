#include "runtime/devices/meta/meta_backend.h"

#include <atomic>

#include "dsl/format.h"

namespace kiln {
namespace {

/// Gives addresses that are never used, but that lie apart, as the checks for overlap expect.
class AddressAllocator : public Allocator {
 public:
  void* allocate(std::size_t bytes, const Stream&) override {
    static std::atomic<std::uintptr_t> used = 0;
    constexpr std::uintptr_t base = std::uintptr_t{1} << 62;
    return std::bit_cast<void*>(base + used.fetch_add((bytes + 15) / 16 * 16) % base);
  }
  void deallocate(void*, std::size_t, const Stream&) noexcept override {}
};

struct Rehearsal {
  int max_cluster_size;
  std::vector<Rehearsed> launches = {};
};

/// Null unless this thread is rehearsing.
thread_local Rehearsal* rehearsal = nullptr;

class Nothing : public Executable {
 public:
  explicit Nothing(const Recipe& recipe) : own_{recipe.definition.name, recipe.variant} {}

  void launch(const Launch&) const override {
    if (rehearsal != nullptr) rehearsal->launches.push_back(own_);
  }

 private:
  Rehearsed own_;
};

class MetaBackend : public Backend {
 public:
  std::string description() const override { return "shapes and dtypes, with no elements"; }
  std::string target() const override { return ""; }
  int max_cluster_size() const override {
    return rehearsal != nullptr ? rehearsal->max_cluster_size : 1;
  }
  std::shared_ptr<const Executable> load(const Recipe& recipe) override {
    return std::make_shared<Nothing>(recipe);
  }

  std::shared_ptr<Allocator> default_allocator() override {
    return std::make_shared<AddressAllocator>();
  }
  bool reaches(const Tensor&) override { return false; }
  void copy(void*, const void*, std::size_t, bool on_device, CUstream_st*) override {
    if (!on_device) fail("a tensor on the meta device has no elements to copy");
  }
  void fill(void*, std::uint64_t, int, std::size_t, CUstream_st*) override {}
};

}  // namespace

std::vector<Rehearsed> rehearse(const std::function<void()>& action, int max_cluster_size) {
  Rehearsal own{max_cluster_size};
  const std::unique_ptr<Rehearsal, void (*)(Rehearsal*)> scope(
      rehearsal = &own, [](Rehearsal*) { rehearsal = nullptr; });
  action();
  return own.launches;
}

Backend& meta_backend() {
  static constinit MetaBackend backend;
  return backend;
}

}  // namespace kiln
