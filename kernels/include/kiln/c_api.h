/** @file
 * Kiln's interface for C99, and for the languages that call C.
 *
 * Every function may be called from any thread. A failure returns a status in place of an
 * exception. examples/from_c.c is a whole program.
 *
 *     const kiln_operator* softmax = NULL;
 *     const kiln_argument input = {.kind = KILN_TENSOR, .tensor = &x};
 *     if (kiln_find_operator("softmax", &softmax) != KILN_OK ||
 *         kiln_call(softmax, &input, 1, &y, 1, NULL) != KILN_OK)
 *       puts(kiln_last_error()); */
#ifndef KILN_C_API_H
#define KILN_C_API_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

/** The outcome of a call. After a failure, `kiln_last_error` has the message. */
typedef enum kiln_status {
  KILN_OK = 0, /**< The call succeeded. */
  /** There is a problem with a file or the cache, or one that has no status of its own. */
  KILN_FAILED = 1,
  KILN_BAD_ARGUMENT = 2, /**< The call cannot take one of its arguments. */
  KILN_KERNEL_ERROR = 3, /**< A kernel or a formula has a mistake. */
  KILN_DEVICE_ERROR = 4, /**< The device is absent, is out of memory or has faulted. */
  /** The code is not cached, and the cache is frozen or the compiler library is absent. */
  KILN_CACHE_MISS = 5
} kiln_status;

/** Returns the message of this thread's last failure. It is valid until its next one. */
const char* kiln_last_error(void);

/** A view of your own memory, which Kiln neither copies nor frees. */
typedef struct kiln_tensor {
  void* data;             /**< The address of the first element. */
  const char* dtype;      /**< A name such as "bf16" or "float32". */
  int32_t rank;           /**< The number of dimensions. */
  const int64_t* shape;   /**< The size of each dimension. */
  const int64_t* strides; /**< The strides in elements, or null for a contiguous tensor. */
} kiln_tensor;

/** Says which member of a `kiln_argument` holds its value. */
typedef enum kiln_kind {
  KILN_TENSOR = 0,  /**< The member is `tensor`. */
  KILN_INTEGER = 1, /**< The member is `integer`. */
  KILN_REAL = 2,    /**< The member is `real`. */
  KILN_DTYPE = 3    /**< The member is `dtype`. */
} kiln_kind;

/** An argument of a kernel or an operator. Only the member that `kind` names is read. */
typedef struct kiln_argument {
  int32_t kind;              /**< A `kiln_kind`. */
  const kiln_tensor* tensor; /**< A tensor, or null for an optional one that is absent. */
  int64_t integer;           /**< An integer, a bool or an enum. */
  double real;               /**< A floating-point number. */
  const char* dtype;         /**< The name of a dtype. */
} kiln_argument;

/** The device and the stream of a call. A null pointer to this struct selects both defaults. */
typedef struct kiln_place {
  /** "cuda", "cuda:1", "cpu", "emulator" or "interpreter", or null for the default device. */
  const char* device;
  /** A `cudaStream_t` of that device, or null for the default stream. */
  void* stream;
} kiln_place;

/** Adds a bundle or a cache directory, and loads its code onto the device now. */
kiln_status kiln_load_bundle(const char* path, const char* device);
/** Opens a shared library of kernels and formulas, such as `kiln build` writes. */
kiln_status kiln_load_library(const char* path);
/** Freezes the cache. A later call that would compile or tune returns `KILN_CACHE_MISS`. */
kiln_status kiln_freeze(void);

/** A handle to a block kernel. It stays valid until the process ends. */
typedef struct kiln_kernel kiln_kernel;
/** A handle to an operator. It stays valid until the process ends. */
typedef struct kiln_operator kiln_operator;

/** Finds a block kernel by name, and stores its handle in `found`. */
kiln_status kiln_find_kernel(const char* name, const kiln_kernel** found);
/** Launches `grid[0] * grid[1] * grid[2]` programs. If `num_warps` is 0, Kiln chooses it. */
kiln_status kiln_launch(const kiln_kernel* kernel, const int64_t grid[3], int32_t num_warps,
                        const kiln_argument* arguments, size_t num_arguments,
                        const kiln_place* place);

/** Finds a library operator or a formula by name, and stores its handle in `found`. */
kiln_status kiln_find_operator(const char* name, const kiln_operator** found);
/** Returns text such as "elu(Ptr x, Scalar alpha)". It is empty if `op` is null. */
const char* kiln_operator_signature(const kiln_operator* op);
/** Calls an operator, and writes its results to `outputs`, which must have their shapes and dtypes.
 * Trailing arguments that have defaults may be left out. */
kiln_status kiln_call(const kiln_operator* op, const kiln_argument* arguments, size_t num_arguments,
                      const kiln_tensor* outputs, size_t num_outputs, const kiln_place* place);

/** Waits for the work that the stream has been given. */
kiln_status kiln_synchronize(const kiln_place* place);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
