#include "python/native/arguments.h"

#include <kiln/cache.h>

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>

#include "dsl/format.h"
#include "kernels/formula/arguments.h"
#include "python/native/catalogue.h"
#include "python/native/kept_table.h"
#include "runtime/devices/cuda/gpus.h"
#include "runtime/devices/stream_access.h"

namespace kiln::python {
namespace {

using Kind = Parameter::Kind;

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

/// Returns nothing unless the object already has the type that the parameter takes.
std::optional<Argument> read_plain(const Parameter& parameter, PyObject* object) {
  if (parameter.kind == Kind::scalar && PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (parameter.kind == Kind::boolean)
    return PyBool_Check(object) ? std::optional<Argument>(object == Py_True) : std::nullopt;
  if (parameter.kind != Kind::dtype && parameter.choices.empty() && PyLong_Check(object))
    return read_integer(parameter, object);
  for (const auto& [value, name] : parameter.choices) {
    if (PyUnicode_Check(object) && name == to_text(object)) return value;
  }
  return std::nullopt;
}

bool is_default(CUstream_st* stream) { return std::bit_cast<std::uintptr_t>(stream) <= 2; }

/// The legacy default stream has the two handles 0 and 1.
CUstream_st* canonical(CUstream_st* stream) {
  return std::bit_cast<std::uintptr_t>(stream) == 1 ? nullptr : stream;
}

}  // namespace

WrongType::WrongType(std::string_view function, const std::string& name, std::string_view wanted,
                     PyObject* given)
    : ArgumentError(name, fmt::format("{}: '{}' takes {}, not {}", function, name, wanted,
                                      to_text(Object(PyType_GetName(Py_TYPE(given))).get()))) {}

void Arguments::expect_plain(const Parameter& parameter, PyObject* object) const {
  if (framework_.vetoes(object))
    throw WrongType(function_, parameter.name, "plain tensors", object);
  if (framework_.needs_gradient(object))
    fail("requires a gradient, but a call with lists or `out` has none; use torch.no_grad()");
}

Argument Arguments::read_pointer(const Parameter& parameter, PyObject* object) {
  const bool is_free = entry_ == Entry::lists;
  if (parameter.is_list || (is_free && (PyList_Check(object) || PyTuple_Check(object))))
    return read_list(parameter, object);
  if (is_free && object != Py_None && (PyFloat_Check(object) || !Array::is_array(object)))
    return read_value({parameter.name, Kind::scalar}, object).value();
  return read_tensor(parameter, object);
}

Argument Arguments::read_tensor(const Parameter& parameter, PyObject* object) {
  if (object == Py_None) return nullptr;
  if (entry_ != Entry::layouts) {
    if (!Array::is_array(object)) throw WrongType(function_, parameter.name, "an array", object);
    if (needs_plain()) expect_plain(parameter, object);
    return arrays_.emplace_back(Array::admit(object, framework_)).tensor;
  }
  const Object layout = Object::borrow(object);
  const Argument dtype = *read_value({parameter.name, Kind::dtype}, layout[2].get());
  return arrays_
      .emplace_back(
          Array{layout, Tensor::empty_strided(to_shape(layout[0]), to_shape(layout[1]),
                                              Binding(integer_of(dtype)).dtype(), Device::meta())})
      .tensor;
}

Argument Arguments::read_list(const Parameter& parameter, PyObject* object) {
  if (!PyList_Check(object) && !PyTuple_Check(object))
    throw WrongType(function_, parameter.name, "a list of arrays", object);
  if (const auto seen = std::ranges::find(lists_, object, &List::object); seen != lists_.end()) {
    arrays_.push_back(seen->arrays.front());
    return lists_.emplace_back(*seen).list;
  }
  Object items(PySequence_Tuple(object));
  const auto admit = [&](Py_ssize_t index) {
    PyObject* item = PyTuple_GetItem(items.get(), index);
    if (!Array::is_array(item)) {
      throw WrongType(function_, parameter.name,
                      fmt::format("an array as item {} of its list", index), item);
    }
    return Array::admit(item, framework_);
  };
  const Py_ssize_t count = PyTuple_Size(items.get());
  if (count == 0) fail("is empty");
  for (Py_ssize_t i = 0; needs_plain() && i < count; ++i) {
    if (PyObject* item = PyTuple_GetItem(items.get(), i); Array::is_array(item))
      expect_plain(parameter, item);
  }
  std::vector viewed{arrays_.emplace_back(admit(0))};
  std::optional<TensorList> list = unchanged_list(object, items, stream());
  if (!list) {
    viewed.reserve(count);
    for (Py_ssize_t i = 1; i < count; ++i) viewed.push_back(admit(i));
    list = list_of(object, viewed, framework_, stream());
  }
  return lists_.emplace_back(List{object, *std::move(list), std::move(items), std::move(viewed)})
      .list;
}

// kiln/_arguments.py has the rule for all but the plainest types.
std::optional<Argument> Arguments::read_value(const Parameter& parameter, PyObject* object) const {
  if (std::optional<Argument> plain = read_plain(parameter, object)) return plain;
  if (parameter.is_optional && object == Py_None) return std::nan("");
  // Reading a symbolic number would fix its value, and a tensor may stand for a scalar.
  if (entry_ == Entry::shortcut && parameter.kind != Kind::dtype) return std::nullopt;
  const Object converted = framework_.plain_argument(from_text(function_).get(),
                                                     describe_parameter(parameter).get(), object);
  if (parameter.kind == Kind::dtype) return DType::parse(to_text(converted.get()));
  if (std::optional<Argument> plain = read_plain(parameter, converted.get())) return plain;
  return read_integer(parameter, converted.get());
}

bool Arguments::add(const Parameter& parameter, PyObject* object) {
  if (entry_ == Entry::shortcut && parameter.kind == Kind::pointer && !parameter.is_list &&
      object != Py_None && framework_.vetoes(object))
    return false;
  try {
    if (arguments_.size() == max_parameters)
      fail("exceeds the limit of {} arguments", max_parameters);
    const std::optional<Argument> argument = parameter.kind == Kind::pointer
                                                 ? read_pointer(parameter, object)
                                                 : read_value(parameter, object);
    if (argument) arguments_.push_back(*argument);
    return argument.has_value();
  } catch (const WrongType&) {
    throw;
  } catch (const DeviceError&) {
    throw;
  } catch (const CacheMiss&) {
    throw;
  } catch (const Error& error) {
    // The dispatcher takes no lists, so an error in a list is reported here.
    if (entry_ == Entry::shortcut && !parameter.is_list) return false;
    refuse(parameter.name, "{}: '{}' {}", function_, parameter.name, error.what());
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
  CUstream_st* handle = array->current_stream();
  const Device gpu = array->tensor.device();
  if (is_default(handle) && cuda::is_in_other_context(gpu)) {
    fail<DeviceError>(
        "{}: the current CUDA context is neither the primary context of {} nor a green context, "
        "so Kiln's work would not be ordered with yours",
        function_, gpu.to_string());
  }
  return StreamAccess::borrow(gpu, handle);
}

std::vector<Stream> Arguments::other_streams(const Stream& main_stream) const {
  std::vector<Stream> others;
  const auto visit = [&, &first = *leader()](const Array& array) {
    const Device device = array.tensor.device();
    // A library with C functions has one current stream for each GPU.
    if (!device.is_gpu() ||
        (array.api != nullptr && array.api == first.api && device == main_stream.device()))
      return;
    const auto is_it = [&, handle = canonical(array.current_stream())](const Stream& stream) {
      return stream.device() == device && canonical(stream.handle()) == handle;
    };
    if (!is_it(main_stream) && std::ranges::none_of(others, is_it))
      others.push_back(StreamAccess::borrow(device, array.current_stream()));
  };
  std::ranges::for_each(arrays_, visit);
  for (const List& list : lists_) std::ranges::for_each(list.arrays, visit);
  return others;
}

bool Arguments::will_write(std::uint64_t positions, std::span<const Parameter> parameters) const {
  boost::container::small_vector<PyObject*, 8> objects;
  const Array* array = arrays_.data();
  auto list = lists_.begin();
  const bool is_watched = entry_ == Entry::shortcut || !framework_.mark_written.is_none();
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].tensor == nullptr) continue;
    const Array& first = *array++;
    const List* given_list = arguments_[i].is_list ? &*list++ : nullptr;
    if (((positions >> i) & 1) == 0) continue;
    if (given_list != nullptr ? std::ranges::any_of(given_list->arrays, &Array::read_only)
                              : first.read_only)
      refuse(parameters[i].name, "{}: '{}' is written, but is read-only", function_,
             parameters[i].name);
    if (given_list == nullptr) objects.push_back(first.object.get());
    for (Py_ssize_t k = 0; given_list != nullptr && is_watched && k < std::ssize(given_list->list);
         ++k)
      objects.push_back(PyTuple_GetItem(given_list->items.get(), k));
  }
  const auto needs_gradient = [&](PyObject* object) { return framework_.needs_gradient(object); };
  if (entry_ == Entry::shortcut && std::ranges::any_of(objects, needs_gradient)) return false;
  if (!framework_.mark_written.is_none())
    framework_.mark_written(to_tuple(objects, Object::borrow).get());
  return true;
}

}  // namespace kiln::python
