// Tells Python which operators and kernels there are. kiln/_native.pyi has the formats.
#pragma once

#include <kiln/definition.h>

#include "python/native/python.h"

namespace kiln::python {

/// Of all that is defined.
Object describe_all(PyObject* module, Objects arguments);
/// Of what a shared library adds.
Object open_library(PyObject* module, Objects arguments);
Object is_source(PyObject* module, Objects arguments);
Object isolated(PyObject* module, Objects arguments);
/// Of the formula with a name, which may be one of Kiln's own.
Object describe_formula(PyObject* module, Objects arguments);
/// The handle of the kernel with such a name.
Object find_kernel_handle(PyObject* module, Objects arguments);
/// Of the formula that some suffixes lead to from an operator's, such as its backward.
Object describe_part(PyObject* module, Objects arguments);
/// Of a formula that takes the dtype of its results.
Object with_dtype(PyObject* module, Objects arguments);
/// Of a product with a formula as its epilogue.
Object fuse(PyObject* module, Objects arguments);

/// Its name, its kind, and the values and names of an enum.
Object describe_parameter(const Parameter& parameter);

}  // namespace kiln::python
