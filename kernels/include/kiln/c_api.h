/* Kiln for C99, and for the languages that call C. examples/from_c.c is a whole program.
 *
 * Every function may be called from any thread, and returns a status in place of an exception. */
#ifndef KILN_C_API_H
#define KILN_C_API_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kiln_status {
  KILN_OK = 0,
  /** A problem with a file or the cache, or any other that has no status of its own. */
  KILN_FAILED = 1,
  KILN_BAD_ARGUMENT = 2,
  KILN_KERNEL_ERROR = 3,
  KILN_DEVICE_ERROR = 4,
  /** The code is not cached, and the cache is frozen or the compiler library is absent. */
  KILN_CACHE_MISS = 5
} kiln_status;

/** The message of this thread's last failure. It is valid until the thread's next one. */
const char* kiln_last_error(void);

/** Your own memory, which Kiln neither copies nor frees. */
typedef struct kiln_tensor {
  void* data;
  /** A name such as "bf16" or "float32". */
  const char* dtype;
  int32_t rank;
  const int64_t* shape;
  /** In elements; null for a contiguous tensor. */
  const int64_t* strides;
} kiln_tensor;

typedef enum kiln_kind {
  KILN_TENSOR = 0,
  KILN_INTEGER = 1,
  KILN_REAL = 2,
  KILN_DTYPE = 3
} kiln_kind;

/** Only the member that `kind` names is read. */
typedef struct kiln_argument {
  /** A `kiln_kind`. */
  int32_t kind;
  /** Null for an optional tensor that is absent. */
  const kiln_tensor* tensor;
  /** Also for a bool or an enum. */
  int64_t integer;
  double real;
  const char* dtype;
} kiln_argument;

/** Where the tensors are and the work goes. A null pointer to one stands for all zeros. */
typedef struct kiln_place {
  /** "cuda", "cuda:1", "cpu", "emulator" or "interpreter"; null for the default device. */
  const char* device;
  /** A `cudaStream_t` of that device; null for the default stream. */
  void* stream;
} kiln_place;

/** Adds a bundle or a cache directory, and loads its code onto the device now. */
kiln_status kiln_load_bundle(const char* path, const char* device);
/** Opens a shared library of kernels and formulas, such as `kiln build` writes. */
kiln_status kiln_load_library(const char* path);
/** From now on, a call that would compile or tune gives `KILN_CACHE_MISS`. */
kiln_status kiln_freeze(void);

/** A block kernel or an operator. Both stay valid until the process ends. */
typedef struct kiln_kernel kiln_kernel;
typedef struct kiln_operator kiln_operator;

kiln_status kiln_find_kernel(const char* name, const kiln_kernel** found);
/** Launches `grid[0] * grid[1] * grid[2]` programs. If `num_warps` is 0, Kiln chooses it. */
kiln_status kiln_launch(const kiln_kernel* kernel, const int64_t grid[3], int32_t num_warps,
                        const kiln_argument* arguments, size_t num_arguments,
                        const kiln_place* place);

/** Finds an operator of the library, or a formula. */
kiln_status kiln_find_operator(const char* name, const kiln_operator** found);
/** For example "elu(Ptr x, Scalar alpha)"; empty for null. */
const char* kiln_operator_signature(const kiln_operator* op);
/** The last arguments may be left to their defaults. The outputs must have the results' shapes and
 * dtypes. */
kiln_status kiln_call(const kiln_operator* op, const kiln_argument* arguments, size_t num_arguments,
                      const kiln_tensor* outputs, size_t num_outputs, const kiln_place* place);

/** Waits for the work that the stream has been given. */
kiln_status kiln_synchronize(const kiln_place* place);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
