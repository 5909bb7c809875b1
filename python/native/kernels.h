// Launches of block-style kernels.
#pragma once

#include "python/native/python.h"

#include <kiln/kernel.h>

namespace kiln::python {

struct KernelHandle {
  static constexpr const char* capsule_name = "kiln.kernel";
  const Kernel* kernel;
};

/// See `bind_kernel` in kiln/_native.pyi.
Object bind_kernel(PyObject* module, Objects arguments);

}  // namespace kiln::python
