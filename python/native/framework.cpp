#include "python/native/framework.h"

#include <algorithm>
#include <array>

namespace kiln::python {

Framework::Framework(const Object& fields)
    : export_array(fields.attribute("export")),
      plain_argument(fields.attribute("plain_argument")),
      empty(fields.attribute("empty")),
      empty_like(fields.attribute("empty_like")),
      empty_on_gpu(fields.attribute("empty_on_gpu")),
      mark_written(fields.attribute("mark_written")),
      records_gradients(fields.attribute("records_gradients")),
      is_profiling(fields.attribute("is_profiling")),
      profiler_event(fields.attribute("profiler_event")),
      plain_types(items_of(fields.attribute("plain_types"))),
      thread_vetoes(items_of(fields.attribute("thread_vetoes"))) {}

bool Framework::is_vetoed() const {
  return std::ranges::any_of(thread_vetoes, [](const Object& veto) { return veto().is_true(); });
}

bool Framework::vetoes(PyObject* array) const {
  const auto* type = reinterpret_cast<PyObject*>(Py_TYPE(array));
  return std::ranges::count(plain_types, type, &Object::get) == 0;
}

bool Framework::needs_gradient(PyObject* array) const {
  static PyObject* const name = PyUnicode_InternFromString("requires_grad");
  return Object(PyObject_GetAttr(array, name)).is_true() && records_gradients().is_true();
}

ProfilerEvent::ProfilerEvent(const Framework& framework, const Object& name) {
  if (framework.is_profiling.is_none() || !framework.is_profiling().is_true()) return;
  event_ = framework.profiler_event(name.get());
  event_.attribute("__enter__")();
}

ProfilerEvent::~ProfilerEvent() {
  if (event_.get() == nullptr) return;
  // The call's own exception is set aside meanwhile.
  std::array<PyObject*, 3> raised{};
  PyErr_Fetch(raised.data(), &raised[1], &raised[2]);
  Py_XDECREF(PyObject_CallMethod(event_.get(), "__exit__", "OOO", Py_None, Py_None, Py_None));
  PyErr_Restore(raised[0], raised[1], raised[2]);
}

}  // namespace kiln::python
