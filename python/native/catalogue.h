// Tells Python which operators and kernels there are. kiln/_native.pyi has the formats.
#pragma once

#include <kiln/definition.h>

#include "python/native/python.h"

namespace kiln::python {

/// Describes every operator and kernel that is defined.
Object describe_all(PyObject* module, Objects arguments);
/// Opens a shared library, and describes the operators and kernels that it adds.
Object open_library(PyObject* module, Objects arguments);
Object is_source(PyObject* module, Objects arguments);
Object isolated(PyObject* module, Objects arguments);
/// Describes the formula with the given name, which may be one of Kiln's own.
Object describe_formula(PyObject* module, Objects arguments);
/// Returns the handle of the kernel with the given name, which may also be one of Kiln's own.
Object find_kernel_handle(PyObject* module, Objects arguments);
/// Describes a part of an operator's formula, such as its backward, which the suffixes name.
Object describe_part(PyObject* module, Objects arguments);
/// Describes the form of a formula that takes the dtype of its results.
Object with_dtype(PyObject* module, Objects arguments);
/// Describes a matrix product with a formula as its epilogue.
Object fuse(PyObject* module, Objects arguments);

/// Returns the parameter's name, its kind, and the values and names of an enum.
Object describe_parameter(const Parameter& parameter);

}  // namespace kiln::python
