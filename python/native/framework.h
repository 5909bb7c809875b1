#pragma once

#include <vector>

#include "python/native/python.h"

namespace kiln::python {

/// How calls treat the arrays of one library. `Framework` in kiln/_framework.py has the fields'
/// meanings.
struct Framework {
  explicit Framework(const Object& fields);

  /// Whether the thread is in a state in which calls must be left to the library.
  bool is_vetoed() const;
  /// Whether the type of this argument means that the call must be left to the library.
  bool vetoes(PyObject* array) const;
  bool needs_gradient(PyObject* array) const;

  Object export_array, plain_argument, empty, empty_like, empty_on_gpu, mark_written,
      records_gradients, is_profiling, profiler_event;
  std::vector<Object> plain_types, thread_vetoes;
};

/// In its scope, the framework's profiler has an event of that name, if it is running.
class ProfilerEvent {
 public:
  ProfilerEvent(const Framework& framework, const Object& name);
  ~ProfilerEvent();
  ProfilerEvent(const ProfilerEvent&) = delete;
  ProfilerEvent& operator=(const ProfilerEvent&) = delete;

 private:
  Object event_;
};

}  // namespace kiln::python
