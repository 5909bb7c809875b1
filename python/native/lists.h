// Calls on lists of arrays, and calls that are given their outputs. kiln/_native.pyi describes
// them.
#pragma once

#include "python/native/python.h"

namespace kiln::python {

Object bind_formula(PyObject* module, Objects arguments);
Object global_norm(PyObject* module, Objects objects);

}  // namespace kiln::python
