#include "tests/runtime/child_kernels.h"
