#include "python/native/arguments.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "dsl/format.h"
#include "runtime/stream_access.h"

namespace kiln::python {
namespace {

using Kind = Parameter::Kind;

/// The argument is of the wrong Python type. The message goes on from its name.
struct WrongType : Error {
  WrongType(std::string_view wanted, PyObject* given)
      : Error(fmt::format("takes {}, not {}", wanted,
                          to_text(Object(PyType_GetName(Py_TYPE(given))).get()))) {}
};

bool is_array(PyObject* object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack__");
  return PyObject_HasAttr(reinterpret_cast<PyObject*>(Py_TYPE(object)), name) != 0;
}

Shape to_shape(const Object& tuple) {
  std::vector<std::int64_t> extents;
  for (const Object& extent : items_of(tuple)) extents.push_back(to_integer(extent.get()));
  if (std::ssize(extents) > Shape::max_rank)
    fail("has {} dimensions, but a tensor has at most {}", extents.size(), Shape::max_rank);
  return extents;
}

Argument read_integer(const Parameter& parameter, PyObject* object) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow != 0) fail("does not fit in 64 bits");
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised{};
  if (value < parameter.min || value > parameter.max)
    fail("takes an integer from {} to {}, not {}", parameter.min, parameter.max, value);
  return value;
}

Argument read_choice(const Parameter& parameter, std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& [value, choice] : parameter.choices) {
    if (choice == name) return value;
    names.emplace_back(choice);
  }
  fail("is one of '{}', not '{}'", fmt::join(names, "', '"), name);
}

}  // namespace

Array Arguments::view(PyObject* object) const {
  Array array = Array::view(object, framework_);
  if (!framework_.is_negated.is_none() && framework_.is_negated(object).is_true())
    fail("is a negated view, which DLPack cannot describe; pass its resolve_neg()");
  return array;
}

Argument Arguments::read_tensor(PyObject* object) {
  if (object == Py_None) return nullptr;
  if (entry_ != Entry::layouts) {
    if (entry_ == Entry::arrays && !is_array(object)) throw WrongType("an array", object);
    return arrays_.emplace_back(view(object)).tensor;
  }
  const Object layout = Object::borrow(object);
  const Argument dtype = read({"", Kind::dtype}, layout[2].get());
  return arrays_
      .emplace_back(Array{
          layout, Tensor::empty_strided(to_shape(layout[0]), to_shape(layout[1]),
                                        all_dtypes.at(dtype.number.encode(u8)), Device::meta())})
      .tensor;
}

Argument Arguments::read_list(PyObject* object) {
  if (!PyList_Check(object) && !PyTuple_Check(object)) throw WrongType("a list of arrays", object);
  std::vector<Array> viewed;
  std::vector<Tensor> tensors;
  for (const Object& item : items_of(Object::borrow(object)))
    tensors.push_back(viewed.emplace_back(view(item.get())).tensor);
  if (viewed.empty()) fail("is empty");
  arrays_.push_back(viewed.front());
  std::optional<StreamGuard> guard;
  if (std::optional<Stream> current = stream()) guard.emplace(std::move(*current));
  return lists_.emplace_back(List{TensorList(std::move(tensors)), std::move(viewed)}).list;
}

Argument Arguments::read(const Parameter& parameter, PyObject* object) {
  if (parameter.kind == Kind::pointer)
    return parameter.is_list ? read_list(object) : read_tensor(object);
  if (parameter.kind == Kind::dtype) {
    const Object name = framework_.dtype_name(object);
    if (!name.is_none()) return DType::parse(to_text(name.get()));
    fail("needs one of Kiln's dtypes, not {}", to_text(Object(PyObject_Repr(object)).get()));
  }
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  // The dispatcher takes an enum only by name, and a shortcut takes no more than that does.
  if (PyLong_Check(object) && (parameter.choices.empty() || entry_ != Entry::shortcut))
    return read_integer(parameter, object);
  if (PyUnicode_Check(object) && !parameter.choices.empty())
    return read_choice(parameter, to_text(object));
  // Reading an array would wait for its GPU, and reading a symbolic number would fix its value.
  if (entry_ == Entry::shortcut || is_array(object) || PyNumber_Check(object) == 0)
    throw WrongType("a number", object);
  if (PyIndex_Check(object) != 0) return read_integer(parameter, object);
  return PyFloat_AsDouble(Object(PyNumber_Float(object)).get());
}

bool Arguments::add(const Parameter& parameter, PyObject* object) {
  if (entry_ == Entry::shortcut && parameter.kind == Kind::pointer && !parameter.is_list &&
      object != Py_None && framework_.vetoes(object))
    return false;
  try {
    if (arguments_.size() == max_parameters) fail("is one too many");
    arguments_.push_back(read(parameter, object));
    return true;
  } catch (const Error& error) {
    // The slower way takes no lists.
    if (entry_ == Entry::shortcut && !parameter.is_list) return false;
    const std::string message = fmt::format("{}: '{}' {}", function_, parameter.name, error.what());
    if (dynamic_cast<const WrongType*>(&error) != nullptr) raise(PyExc_TypeError, message);
    throw Error(message);
  }
}

const Array* Arguments::leader() const {
  for (const Array& array : arrays_) {
    if (array.tensor.device().is_gpu()) return &array;
  }
  return arrays_.empty() ? nullptr : &arrays_.front();
}

std::optional<Stream> Arguments::stream() const {
  const Array* array = leader();
  if (array == nullptr || !array->tensor.device().is_gpu()) return std::nullopt;
  return StreamAccess::borrow(array->tensor.device(), array->current_stream());
}

bool Arguments::will_write(std::uint64_t positions, std::span<const Parameter> parameters) const {
  boost::container::small_vector<PyObject*, 8> objects;
  const Array* array = arrays_.data();
  auto list = lists_.begin();
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].tensor == nullptr) continue;
    std::span<const Array> own(array++, 1);
    if (arguments_[i].is_list) own = (list++)->arrays;
    for (const Array& written : ((positions >> i) & 1) != 0 ? own : own.first(0)) {
      if (written.read_only)
        fail("{}: '{}' is written, but is read-only", function_, parameters[i].name);
      if (entry_ == Entry::shortcut && framework_.needs_gradient(written.object.get()))
        return false;
      objects.push_back(written.object.get());
    }
  }
  if (!framework_.mark_written.is_none())
    framework_.mark_written(to_tuple(objects, Object::borrow).get());
  return true;
}

}  // namespace kiln::python
