// A little C++ over Python's limited API, which lets one build serve every Python from 3.11 on.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::python {

/// Python has an exception set.
struct Raised {};

/// Sets a Python exception, and throws `Raised`.
[[noreturn]] inline void raise(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw Raised{};
}

using Objects = std::span<PyObject* const>;

/// Owns a reference, or none.
class Object {
 public:
  Object() = default;
  /// Takes the new reference that a function of the API has returned, and throws if that failed.
  explicit Object(PyObject* owned) : pointer_(owned) {
    if (owned == nullptr) throw Raised{};
  }
  Object(const Object& other) : pointer_(Py_XNewRef(other.pointer_)) {}
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  Object& operator=(Object other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Object() { Py_XDECREF(pointer_); }

  static Object borrow(PyObject* pointer) { return Object(Py_NewRef(pointer)); }

  PyObject* get() const { return pointer_; }
  PyObject* release() { return std::exchange(pointer_, nullptr); }
  bool is_none() const { return pointer_ == Py_None; }
  bool is_true() const {
    const int truth = PyObject_IsTrue(pointer_);
    if (truth < 0) throw Raised{};
    return truth != 0;
  }

  Object attribute(const char* name) const {
    return Object(PyObject_GetAttrString(pointer_, name));
  }
  Object operator[](Py_ssize_t index) const { return Object(PySequence_GetItem(pointer_, index)); }
  Object operator()() const { return Object(PyObject_CallNoArgs(pointer_)); }
  template <std::same_as<PyObject*>... Arguments>
  Object operator()(Arguments... arguments) const {
    return Object(PyObject_CallFunctionObjArgs(pointer_, arguments..., nullptr));
  }

 private:
  PyObject* pointer_ = nullptr;
};

inline std::int64_t to_integer(PyObject* object) {
  const long long value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised{};
  return value;
}

/// Valid for as long as the object lives.
inline std::string_view to_text(PyObject* object) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (text == nullptr) throw Raised{};
  return {text, static_cast<std::size_t>(size)};
}

inline std::string to_bytes(PyObject* object) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(object, &bytes, &size) != 0) throw Raised{};
  return {bytes, static_cast<std::size_t>(size)};
}

inline Object from_text(std::string_view text) {
  return Object(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

inline Object from_integer(std::int64_t value) { return Object(PyLong_FromLongLong(value)); }

inline std::vector<Object> items_of(const Object& sequence) {
  const Object tuple(PySequence_Tuple(sequence.get()));
  std::vector<Object> items(PyTuple_Size(tuple.get()));
  for (Py_ssize_t i = 0; Object& item : items) item = tuple[i++];
  return items;
}

/// A tuple of what `convert` makes of each item.
template <class Range, class Convert>
Object to_tuple(const Range& items, Convert convert) {
  Object tuple(PyTuple_New(std::ranges::distance(items)));
  for (Py_ssize_t i = 0; const auto& item : items)
    PyTuple_SetItem(tuple.get(), i++, Object(convert(item)).release());
  return tuple;
}

/// Gives a C++ object to Python, which destroys it with the capsule.
template <class T>
Object to_capsule(T value) {
  return Object(PyCapsule_New(new T(std::move(value)), T::capsule_name, [](PyObject* capsule) {
    delete static_cast<T*>(PyCapsule_GetPointer(capsule, T::capsule_name));
  }));
}

template <class T>
const T& from_capsule(PyObject* capsule) {
  void* pointer = PyCapsule_GetPointer(capsule, T::capsule_name);
  if (pointer == nullptr) throw Raised{};
  return *static_cast<const T*>(pointer);
}

/// In its scope, other Python threads run, and this one must not touch Python.
class ReleasedLock {
 public:
  ReleasedLock() = default;
  ~ReleasedLock() { restore(); }
  ReleasedLock(const ReleasedLock&) = delete;
  ReleasedLock& operator=(const ReleasedLock&) = delete;

  /// Runs `work`, which may touch Python.
  template <class Work>
  auto holding(Work work) const {
    const struct Held {
      ~Held() { PyEval_SaveThread(); }
    } held;
    restore();
    return work();
  }

 private:
  /// While Python exits, it ends a daemon thread here by unwinding, which must not reach objects.
  void restore() const try { PyEval_RestoreThread(thread_); } catch (...) {
    while (true) pause();
  }

  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Sets the Python exception that stands for the C++ one which is being handled.
void translate_exception();

/// A function of the module, as Python calls it. `function` may throw. It takes its `self` and its
/// positional arguments; and perhaps the tuple of the keywords, or null, whose values follow those.
template <auto function>
PyMethodDef method(const char* name, const char* doc = nullptr) {
  const auto call = +[](PyObject* self, PyObject* const* first, Py_ssize_t count,
                        PyObject* keywords) -> PyObject* {
    try {
      const Objects arguments(first, count);
      if constexpr (std::invocable<decltype(function), PyObject*, Objects>) {
        if (keywords != nullptr) raise(PyExc_TypeError, "this function takes no keywords");
        return function(self, arguments).release();
      } else {
        return function(self, arguments, keywords).release();
      }
    } catch (const Raised&) {
      return nullptr;
    } catch (const std::exception&) {
      translate_exception();
      return nullptr;
    }
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

}  // namespace kiln::python
