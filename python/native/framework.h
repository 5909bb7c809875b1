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
  /// The same for one argument.
  bool vetoes(PyObject* array) const;
  bool needs_gradient(PyObject* array) const;

  Object export_array, plain_argument, empty, empty_like, empty_on_gpu, mark_written,
      records_gradients;
  std::vector<Object> plain_types, thread_vetoes;
};

}  // namespace kiln::python
