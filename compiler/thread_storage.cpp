// `exit` destroys the calling thread's `thread_local` objects before the static ones, whose
// destructors may still compile, and MLIR keeps caches in such objects. The compiler is linked with
// --wrap=__cxa_thread_atexit, which brings their destructors here. They run with those of pthread
// keys: last of all when a thread ends, and never in `exit`.
#include <pthread.h>

#include <memory>

namespace {

struct Pending {
  void (*destroy)(void*);
  void* object;
  Pending* earlier;
};

void destroy_all(void* latest) {
  for (std::unique_ptr<Pending> next(static_cast<Pending*>(latest)); next;
       next.reset(next->earlier))
    next->destroy(next->object);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
extern "C" int __wrap___cxa_thread_atexit(void (*destroy)(void*), void* object, void*) {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, destroy_all);
    return made;
  }();
  return pthread_setspecific(
      key, new Pending{destroy, object, static_cast<Pending*>(pthread_getspecific(key))});
}
