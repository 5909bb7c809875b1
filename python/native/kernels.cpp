#include "python/native/kernels.h"

#include "python/native/arguments.h"
#include "runtime/launch/kernel_state.h"

namespace kiln::python {
namespace {

using Ordered = std::array<PyObject*, max_parameters>;

/// A kernel, with all that a launch needs but its grid and arguments.
struct BoundKernel {
  static constexpr const char* capsule_name = "kiln.bound_kernel";

  /// Returns null if the grid or an argument needs the slower path in Python.
  Object launch(Objects given, PyObject* keywords) const {
    const std::vector<Parameter>& parameters = kernel->definition().parameters;
    Grid grid(1, 1, 1, kernel->definition().location);
    Ordered objects;
    PyObject* num_warps = Py_None;
    Arguments arguments(framework, entry, kernel->name());
    bool plain = !given.empty() && read_grid(given[0], grid) &&
                 put_in_order(given.subspan(1), keywords, objects, num_warps) &&
                 (entry != Entry::shortcut || !framework.is_vetoed());
    for (std::size_t i = 0; plain && i < parameters.size(); ++i)
      plain = arguments.add(parameters[i], objects[i]);
    if (!plain) return {};

    const Call call(kernel->definition(), grid, arguments.all());
    const std::uint64_t written = kernel->state().specialize(call.bindings()).written.to_ullong();
    if (entry == Entry::layouts) return Object(PyLong_FromUnsignedLongLong(written));
    if (!arguments.will_write(written, parameters)) return {};
    const ProfilerEvent event(framework, profiled_as);
    LaunchOptions options;
    if (num_warps != Py_None) {
      options.num_warps =
          static_cast<int>(std::clamp<std::int64_t>(to_integer(num_warps), INT32_MIN, INT32_MAX));
    }
    arguments.in_order([&](const std::optional<Stream>& stream) {
      options.stream = stream;
      const ReleasedLock lock;
      kernel->launch(grid, arguments.all(), options);
    });
    return Object::borrow(Py_None);
  }

  /// Returns false unless `sizes` is an int, or a tuple of one to three ints.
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

  /// Returns false unless each parameter is given once.
  bool put_in_order(Objects positional, PyObject* keywords, Ordered& objects,
                    PyObject*& num_warps) const {
    const std::vector<Parameter>& parameters = kernel->definition().parameters;
    if (positional.size() > parameters.size()) return false;
    std::ranges::copy(positional, objects.begin());
    std::size_t count = positional.size();
    const auto rest = std::span(parameters).subspan(count);
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
      const std::string_view name = to_text(PyTuple_GetItem(keywords, i));
      PyObject* value = positional.data()[positional.size() + i];
      if (const auto found = std::ranges::find(rest, name, &Parameter::name); found != rest.end()) {
        objects.at(&*found - parameters.data()) = value;
        ++count;
      } else if (name == "num_warps") {
        num_warps = value;
      } else {
        return false;
      }
    }
    return count == parameters.size();
  }

  const Kernel* kernel;
  Framework framework;
  Entry entry;
  Object otherwise;
  Object profiled_as = from_text("kiln::" + kernel->name());
};

Object launch_bound(PyObject* self, Objects arguments, PyObject* keywords) {
  const auto& bound = from_capsule<BoundKernel>(self);
  if (Object result = bound.launch(arguments, keywords); result.get() != nullptr) return result;
  const Object named(PyDict_New());
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i)
    PyDict_SetItem(named.get(), PyTuple_GetItem(keywords, i),
                   arguments.data()[arguments.size() + i]);
  return Object(
      PyObject_Call(bound.otherwise.get(), to_tuple(arguments, Object::borrow).get(), named.get()));
}

}  // namespace

Object bind_kernel(PyObject*, Objects arguments) {
  BoundKernel bound{from_capsule<KernelHandle>(arguments[0]).kernel,
                    Framework(Object::borrow(arguments[1])),
                    static_cast<Entry>(to_integer(arguments[2])), Object::borrow(arguments[3])};
  static PyMethodDef launch = method<launch_bound>("launch");
  return Object(PyCFunction_NewEx(&launch, to_capsule(std::move(bound)).get(), nullptr));
}

}  // namespace kiln::python
