// Python's arrays as tensors, by DLPack and with no copy.
#pragma once

#include "python/native/framework.h"

#include <kiln/tensor.h>

struct CUstream_st;
struct DLPackExchangeAPI;

namespace kiln::python {

struct Array {
  /// Throws an `Error` whose message goes on from the argument's name.
  static Array view(PyObject* object, const Framework& framework);

  /// The stream that its library works on now.
  CUstream_st* current_stream() const;

  Object object;
  Tensor tensor;
  bool read_only = false;
  /// The library's C functions; or, if it has none, what `__dlpack__` gave and for which stream.
  const DLPackExchangeAPI* api = nullptr;
  Object capsule = {};
  CUstream_st* stream = nullptr;
};

}  // namespace kiln::python
