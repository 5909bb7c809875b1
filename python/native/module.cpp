// The extension module kiln._native.
#include <kiln/cache.h>
#include <kiln/settings.h>

#include "python/native/arguments.h"
#include "python/native/catalogue.h"
#include "python/native/kernels.h"
#include "python/native/lists.h"
#include "python/native/operators.h"

namespace kiln::python {
namespace {

struct ErrorClasses {
  PyObject *error, *cache_miss, *kernel, *argument, *argument_type, *device, *internal;
} classes;

/// Adds `kiln.<name>` to the module. `field` is an attribute that is None unless it is set.
PyObject* add_class(PyObject* module, const char* name, const char* doc,
                    const std::vector<PyObject*>& bases, const char* field = nullptr) {
  const Object attributes(field != nullptr ? Py_BuildValue("{sO}", field, Py_None) : PyDict_New());
  Object made(PyErr_NewExceptionWithDoc((std::string("kiln.") + name).c_str(), doc,
                                        to_tuple(bases, Object::borrow).get(), attributes.get()));
  if (PyModule_AddObjectRef(module, name, made.get()) != 0) throw Raised{};
  return made.release();
}

void add_classes(PyObject* module) {
  PyObject* error = classes.error =
      add_class(module, "Error", "This is the base class of Kiln's errors.", {PyExc_RuntimeError});
  classes.cache_miss = add_class(
      module, "CacheMiss",
      "A kernel is not cached, and the cache is frozen or the compiler library is absent.",
      {error});
  classes.kernel =
      add_class(module, "KernelError",
                "A kernel or formula has a mistake. The attribute `kernel` holds its name.",
                {error}, "kernel");
  classes.argument =
      add_class(module, "ArgumentError",
                "An argument is invalid. The attribute `argument` holds the parameter's name.",
                {error}, "argument");
  classes.argument_type =
      add_class(module, "ArgumentTypeError",
                "An argument has the wrong type. This error is also a `TypeError`.",
                {classes.argument, PyExc_TypeError});
  classes.device =
      add_class(module, "DeviceError",
                "A device or its driver is absent, is out of memory or has failed.", {error});
  classes.internal =
      add_class(module, "InternalError",
                "Kiln itself has a bug. The message holds what a bug report needs.", {error});
}

void set_error(PyObject* type, const std::exception& error, const char* field = nullptr,
               const std::string& value = "") try {
  const Object instance = Object::borrow(type)(from_text(error.what()).get());
  if (!value.empty()) PyObject_SetAttrString(instance.get(), field, from_text(value).get());
  PyErr_SetObject(type, instance.get());
} catch (const Raised&) {
  return;  // That exception stands in for this one.
}

Object parse_dtype(PyObject*, Objects arguments) {
  return from_text(DType::parse(to_text(arguments[0])).name());
}

Object read_stats(PyObject*, Objects) {
  const Stats now = stats();
  return to_tuple(std::array{now.traces, now.compiles, now.disk_hits, now.tunings, now.fallbacks},
                  from_integer);
}

constexpr const char* wait_for_compiles_doc =
    "wait_for_compiles()\n--\n\n"
    "Waits until the background compiles that earlier calls started have finished.\n\n"
    "It matters only with `KILN_COMPILE_IN_BACKGROUND`. Call it before you capture a CUDA graph.";

Object wait_for_compiles(PyObject*, Objects) {
  {
    const ReleasedLock released;
    cache::wait_for_compiles();
  }
  return Object::borrow(Py_None);
}

}  // namespace

void translate_exception() try { throw; } catch (const std::bad_alloc&) {
  PyErr_NoMemory();
} catch (const WrongType& error) {
  set_error(classes.argument_type, error, "argument", error.argument());
} catch (const ArgumentError& error) {
  set_error(classes.argument, error, "argument", error.argument());
} catch (const KernelError& error) {
  set_error(classes.kernel, error, "kernel", error.kernel());
} catch (const CacheMiss& error) {
  set_error(classes.cache_miss, error);
} catch (const DeviceError& error) {
  set_error(classes.device, error);
} catch (const InternalError& error) {
  set_error(classes.internal, error);
} catch (const std::exception& error) {
  set_error(classes.error, error);
}

}  // namespace kiln::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses the name.
PyMODINIT_FUNC PyInit__native() {
  using namespace kiln::python;
  static std::array methods{method<describe_all>("describe_all"),
                            method<open_library>("open_library"),
                            method<is_source>("is_source"),
                            method<isolated>("isolated"),
                            method<parse_dtype>("parse_dtype"),
                            method<describe_formula>("describe_formula"),
                            method<find_kernel_handle>("find_kernel"),
                            method<describe_part>("describe_part"),
                            method<with_dtype>("with_dtype"),
                            method<fuse>("fuse"),
                            method<bind_operator>("bind_operator"),
                            method<bind_formula>("bind_formula"),
                            method<global_norm>("global_norm"),
                            method<bind_kernel>("bind_kernel"),
                            method<read_stats>("stats"),
                            method<wait_for_compiles>("wait_for_compiles", wait_for_compiles_doc),
                            PyMethodDef{}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "kiln._native",
                                nullptr,
                                -1,
                                methods.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  try {
    Object module(PyModule_Create(&definition));
    add_classes(module.get());
    return PyModule_AddStringConstant(module.get(), "version", KILN_VERSION) == 0 ? module.release()
                                                                                  : nullptr;
  } catch (const Raised&) {
    return nullptr;
  }
}
