// Python's arrays as tensors, by DLPack and with no copy.
#pragma once

#include <kiln/tensor.h>

#include "python/native/framework.h"

struct CUstream_st;
struct DLPackExchangeAPI;

namespace kiln::python {

struct Array {
  /// Whether the object's type speaks DLPack.
  static bool is_array(PyObject* object);

  /// The one gate for a caller's arrays. It lets in only those whose memory is all there and holds
  /// their values. Otherwise it throws an `Error` whose message goes on from the argument's name.
  static Array admit(PyObject* object, const Framework& framework);

  /// Skips those checks, for an array that the framework has just made.
  static Array view(PyObject* object, const Framework& framework);

  /// Whether an array that `admit` has let in as `known`, or one in its place, still has that
  /// address and layout. It is false for a library with no C functions.
  static bool is_still(PyObject* object, const Tensor& known, bool is_same_object);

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
