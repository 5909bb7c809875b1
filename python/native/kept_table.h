// The table of addresses that a `kiln.TensorList` keeps between calls.
#pragma once

#include <kiln/stream.h>
#include <kiln/tensor_list.h>

#include "python/native/array.h"

namespace kiln::python {

/// The list of `arrays`, which are the items of `sequence`, for use on `stream`. If `sequence` is
/// a `kiln.TensorList` whose table still describes them, nothing is written to the device.
TensorList list_of(PyObject* sequence, std::span<const Array> arrays, const Framework& framework,
                   const std::optional<Stream>& stream);

/// Returns the cached list without admitting each item again, if no address or layout has changed.
std::optional<TensorList> unchanged_list(PyObject* sequence, const Object& items,
                                         const std::optional<Stream>& stream);

}  // namespace kiln::python
