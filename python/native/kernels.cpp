#include "python/native/kernels.h"

#include "python/native/arguments.h"
#include "runtime/kernel_state.h"

namespace kiln::python {
namespace {

/// A kernel, with all that a launch needs but its grid, warps and arguments.
struct BoundKernel {
  static constexpr const char* capsule_name = "kiln.bound_kernel";

  Object launch(PyObject* sizes, PyObject* num_warps, Objects objects) const {
    const std::vector<Parameter>& parameters = kernel->definition().parameters;
    if (objects.size() != parameters.size()) {
      raise(PyExc_TypeError,
            fmt::format("{} takes {} arguments, not {}", kernel->definition().signature(),
                        parameters.size(), objects.size()));
    }
    Grid grid(1, 1, 1, kernel->definition().location);
    Arguments arguments(framework, entry, kernel->name());
    bool plain = (entry != Entry::shortcut || !framework.is_vetoed()) && read_grid(sizes, grid);
    for (std::size_t i = 0; plain && i < objects.size(); ++i)
      plain = arguments.add(parameters[i], objects[i]);
    if (!plain) return Object::borrow(Py_NotImplemented);

    const Call call(kernel->definition(), grid, arguments.all());
    const std::uint64_t written = kernel->state().specialize(call.bindings()).written.to_ullong();
    if (entry == Entry::layouts) return Object(PyLong_FromUnsignedLongLong(written));
    arguments.will_write(written, parameters);
    LaunchOptions options;
    options.stream = arguments.stream();
    if (num_warps != Py_None) {
      options.num_warps =
          static_cast<int>(std::clamp<std::int64_t>(to_integer(num_warps), INT32_MIN, INT32_MAX));
    }
    {
      const ReleasedLock lock;
      kernel->launch(grid, arguments.all(), options);
    }
    return Object::borrow(Py_None);
  }

  /// False unless it is an int, or a tuple of one to three.
  static bool read_grid(PyObject* sizes, Grid& grid) {
    const bool is_tuple = PyTuple_Check(sizes);
    const Py_ssize_t count = is_tuple ? PyTuple_Size(sizes) : 1;
    if (count < 1 || count > 3) return false;
    for (Py_ssize_t axis = 0; axis < count; ++axis) {
      PyObject* size = is_tuple ? PyTuple_GetItem(sizes, axis) : sizes;
      if (!PyLong_Check(size)) return false;
      grid.size.at(axis) = to_integer(size);
    }
    return true;
  }

  const Kernel* kernel;
  Framework framework;
  Entry entry;
};

Object launch_bound(PyObject* self, Objects arguments) {
  if (arguments.size() < 2) raise(PyExc_TypeError, "a launch starts with its grid and its warps");
  return from_capsule<BoundKernel>(self).launch(arguments[0], arguments[1], arguments.subspan(2));
}

}  // namespace

Object bind_kernel(PyObject*, Objects arguments) {
  BoundKernel bound{from_capsule<KernelHandle>(arguments[0]).kernel,
                    Framework(Object::borrow(arguments[1])),
                    static_cast<Entry>(to_integer(arguments[2]))};
  static PyMethodDef launch = method<launch_bound>("launch");
  return Object(PyCFunction_NewEx(&launch, to_capsule(std::move(bound)).get(), nullptr));
}

}  // namespace kiln::python
