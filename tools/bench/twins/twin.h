// Defines each twin's Kiln kernel twice from one body.
#pragma once

#include <kiln/kiln.h>

// This extra expansion unpacks the parameters before KILN_KERNEL reads their names.
#define TWIN_KERNEL(...) KILN_KERNEL(__VA_ARGS__)
#define TWIN_UNPACK(...) __VA_ARGS__

/// Defines the kernel `name`, and `name_fast`, which has the same body in the scope of a FastMath:
///
///     TWIN(clear, (Ptr x), { store(x + program_id(0), 0); })
#define TWIN(name, parameters, ...)                  \
  TWIN_KERNEL(name##_fast, TWIN_UNPACK parameters) { \
    const ::kiln::FastMath fast;                     \
    __VA_ARGS__                                      \
  }                                                  \
  TWIN_KERNEL(name, TWIN_UNPACK parameters) __VA_ARGS__
