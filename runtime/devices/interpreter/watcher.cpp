#include "runtime/devices/interpreter/watcher.h"

#include <utility>

namespace kiln::interpreter {
namespace {

thread_local Watcher* innermost = nullptr;

}  // namespace

Watcher::Watcher() : outer_(std::exchange(innermost, this)) {}
Watcher::~Watcher() { innermost = outer_; }
Watcher* Watcher::current() { return innermost; }

}  // namespace kiln::interpreter
