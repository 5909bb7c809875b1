// How Kiln stands toward `fork` and `exit`, either of which any thread may call at any time.
//
// Fork. A child has only the thread that forked, so it would inherit half-done work and locks that
// nobody releases. Kiln therefore changes shared state only under a `Mutex` or a `ForkGuard`, and
// `fork` waits until no other thread holds one. That is at most the time of a compile.
//
// Exit. Other threads go on running while static objects are destroyed, and a static destructor may
// itself launch a kernel. So nothing that a launch or a compile needs is ever destroyed: neither of
// Kiln's libraries runs its static destructors (see dsl/static_storage.cpp), and a kernel, a
// formula or an `Autotuned` with static storage leaves its state behind. The NVIDIA driver does
// shut down, among the static destructors. From then on the default device is the CPU, and another
// thread that meets the dead driver waits for the end (see runtime/devices/cuda/driver.cpp).
#pragma once

#include <mutex>

namespace kiln {

/// In its scope, a `fork` on another thread waits. Code in that scope must not call back into
/// Python, whose lock the forking thread holds.
class ForkGuard {
 public:
  ForkGuard() { enter(); }
  ~ForkGuard() { leave(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

 private:
  friend class Mutex;
  static void enter();
  static void leave();
};

/// A mutex that is never locked in a forked child, as holding it is a `ForkGuard`.
class Mutex {
 public:
  void lock() {
    ForkGuard::enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkGuard::leave();
  }

 private:
  std::mutex mutex_;
};

/// How many forks lie between the process that loaded Kiln and this one.
int fork_depth();

/// Whether the object is a global or a static variable.
bool has_static_storage(const void* object);

}  // namespace kiln
