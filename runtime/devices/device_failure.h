#pragma once

#include <kiln/error.h>

namespace kiln {

/// A device is out of memory or has faulted. That says nothing of the kernel in hand, so it is no
/// reason to skip a candidate or to discard a cubin.
struct DeviceFailure : DeviceError {
  using DeviceError::DeviceError;
};

}  // namespace kiln
