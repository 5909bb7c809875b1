#include <kiln/allocator.h>

#include <map>
#include <mutex>
#include <utility>

#include "runtime/devices/backend.h"
#include "runtime/support/process.h"

namespace kiln {
namespace {

constinit Mutex replacements_mutex;

/// Only under that mutex.
auto& replacements() {
  static std::map<const Backend*, std::shared_ptr<Allocator>> instance;
  return instance;
}

thread_local TensorFactory* innermost_factory = nullptr;

}  // namespace

TensorFactory::TensorFactory(Device device)
    : device_(device), outer_(std::exchange(innermost_factory, this)) {}

TensorFactory::~TensorFactory() { innermost_factory = outer_; }

TensorFactory* TensorFactory::current(Device device) {
  TensorFactory* factory = innermost_factory;
  return factory != nullptr && factory->device_ == device ? factory : nullptr;
}

std::shared_ptr<Allocator> allocator(Device device) {
  Backend& backend = Backend::of(device);
  {
    const std::scoped_lock lock(replacements_mutex);
    if (std::shared_ptr<Allocator> replacement = replacements()[&backend]) return replacement;
  }
  return backend.default_allocator();
}

void set_allocator(Device device, std::shared_ptr<Allocator> allocator) {
  const Backend& backend = Backend::of(device);
  const std::scoped_lock lock(replacements_mutex);
  replacements()[&backend].swap(allocator);
}

}  // namespace kiln
