#pragma once

#include <kiln/allocator.h>

#include <boost/container/small_vector.hpp>

#include "python/native/array.h"

namespace kiln::python {

using Arrays = boost::container::small_vector<Array, 4>;

bool has_layout(const Tensor& tensor, const Shape& shape, const Strides& strides, DType dtype);

/// Has the framework make a call's outputs and workspaces, so that they are ordinary arrays of its
/// own, in its memory pools and graphs. Python's lock is released in its scope.
class ArrayFactory : public TensorFactory {
 public:
  /// The arrays are on the device of `leader`, and are added to `made`.
  ArrayFactory(const Framework& framework, const Array& leader, Arrays& made)
      : TensorFactory(leader.tensor.device()),
        framework_(framework),
        leader_(leader),
        made_(made) {}

  Tensor make(const Shape& shape, const Strides& strides, DType dtype) override;

 private:
  Object allocate(const Shape& shape, const Strides& strides, DType dtype) const;

  const Framework& framework_;
  const Array& leader_;
  Arrays& made_;
  ReleasedLock lock_;
};

/// Takes the array that `result` is out of `made`. Throws if there is none, and blames `function`.
Object take_array(Arrays& made, const Tensor& result, const std::string& function);

}  // namespace kiln::python
