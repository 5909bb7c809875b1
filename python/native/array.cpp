#include "python/native/array.h"

#include <dlpack/dlpack.h>
#include <kiln/settings.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "dsl/format.h"
#include "runtime/devices/host/host_memory.h"

namespace kiln::python {
namespace {

DLDataTypeCode code_of(DType dtype) {
  if (dtype == boolean) return kDLBool;
  if (dtype == bf16) return kDLBfloat;
  if (dtype.is_fp8()) return dtype == f8e4m3 ? kDLFloat8_e4m3fn : kDLFloat8_e5m2;
  if (dtype.is_float()) return kDLFloat;
  return dtype.is_signed_integer() ? kDLInt : kDLUInt;
}

DType dtype_of(DLDataType type) {
  for (const DType dtype : all_dtypes) {
    if (type.bits == dtype.bits() && type.code == code_of(dtype) && type.lanes == 1) return dtype;
  }
  if (type.code == kDLFloat8_e8m0fnu && type.lanes == 1) return f8e8m0;
  if (type.code == kDLFloat4_e2m1fn && type.lanes == 2) return f4e2m1x2;
  if (type.code == kDLComplex) fail("is complex, and Kiln has no complex dtypes");
  if (type.lanes != 1)
    fail("has a vector dtype of {} lanes, but Kiln takes only scalar dtypes", type.lanes);
  fail("has a dtype that Kiln lacks (DLPack's code {} with {} bits)", type.code, type.bits);
}

std::optional<Device> device_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCUDA: return Device::cuda(device.device_id);
    // DLPack gives managed memory no GPU's number, so the driver is asked.
    case kDLCUDAManaged: return std::nullopt;
    case kDLCPU:
    case kDLCUDAHost: return device_of_host_memory();
    default:
      fail("is neither on the CPU nor on a CUDA GPU (DLPack's device type is {})",
           fmt::underlying(device.device_type));
  }
}

Tensor borrow(const DLTensor& array) {
  if (array.ndim > Shape::max_rank)
    fail("has {} dimensions, but a tensor has at most {}", array.ndim, Shape::max_rank);
  const auto rank = static_cast<std::size_t>(array.ndim);
  const Shape shape(std::span<const std::int64_t>(array.shape, rank));
  const DType dtype = dtype_of(array.dtype);
  const std::optional<Device> device = device_of(array.device);
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(array.data) + array.byte_offset;
  const void* data = std::bit_cast<void*>(address);
  if (address % dtype.size() != 0)
    fail("is not aligned to the {} bytes of {}", dtype.size(), dtype);
  if (data == nullptr && shape.numel() != 0) fail("has no memory");
  if (array.strides == nullptr) return Tensor::borrow(data, shape, dtype, device);

  Strides strides(std::span<const std::int64_t>(array.strides, rank));
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (strides[dim] >= 0) continue;
    if (shape[dim] > 1 && shape.numel() != 0) fail("has a negative stride; pass a copy of it");
    strides[dim] = 0;
  }
  return Tensor::borrow(data, shape, strides, dtype, device);
}

const DLPackExchangeAPI* exchange_api_of(PyObject* object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  PyObject* capsule = PyObject_GetAttr(reinterpret_cast<PyObject*>(Py_TYPE(object)), name);
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(
      capsule != nullptr ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : nullptr);
  Py_XDECREF(capsule);
  if (header == nullptr) PyErr_Clear();
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto* api = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return api != nullptr && api->dltensor_from_py_object_no_sync != nullptr ? api : nullptr;
}

/// What all arrays of one Python type have in common.
struct Library {
  PyObject* type;
  bool speaks_dlpack;
  const DLPackExchangeAPI* api;
  /// PyTorch's methods; null for any other library.
  PyObject *is_neg = nullptr, *untyped_storage = nullptr, *storage_offset = nullptr;
};

/// Its references are never released, and the GIL guards the list.
const Library& library_of(PyObject* object) {
  static std::deque<Library> known;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  if (const auto found = std::ranges::find(known, type, &Library::type); found != known.end())
    return *found;
  Library library{Py_NewRef(type), PyObject_HasAttrString(type, "__dlpack__") != 0,
                  exchange_api_of(object)};
  if (PyObject_HasAttrString(type, "_is_zerotensor") != 0) {
    const auto method = [&](const char* name) {
      return Object::borrow(type).attribute(name).release();
    };
    library.is_neg = method("is_neg");
    library.untyped_storage = method("untyped_storage");
    library.storage_offset = method("storage_offset");
  }
  return known.emplace_back(library);
}

/// DLPack does not tell if a PyTorch tensor has outlived its storage, as FSDP leaves them, or has
/// none: a view of it then has the address null plus its offset.
bool has_its_storage(PyObject* object, const Library& library, const Tensor& tensor) {
  static PyObject* const nbytes = PyUnicode_InternFromString("nbytes");
  const std::uint64_t offset =
      to_integer(Object::borrow(library.storage_offset)(object).get()) * tensor.dtype().size();
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) == offset) return false;
  const Object storage = Object::borrow(library.untyped_storage)(object);
  const Object bytes(PyObject_CallMethodObjArgs(storage.get(), nbytes, nullptr));
  return std::cmp_less_equal(offset + tensor.span_bytes(), to_integer(bytes.get()));
}

/// Real zeros with the strides of one of autograd's zero tensors, which have no memory.
Object materialise(const Object& zeros) {
  const Object shape = zeros.attribute("shape");
  const Object strides = zeros.attribute("stride")();
  const Object made = zeros.attribute("new_empty_strided")(shape.get(), strides.get());
  made.attribute("untyped_storage")().attribute("fill_")(from_integer(0).get());
  return made;
}

/// Clears the Python exception, and gives the first line of its message.
std::string take_exception() {
  std::array<PyObject*, 3> parts{};
  PyErr_Fetch(parts.data(), &parts[1], &parts[2]);
  PyObject* message = PyObject_Str(parts[1]);
  for (PyObject* part : parts) Py_XDECREF(part);
  const std::string text(to_text(Object(message).get()));
  return text.substr(0, text.find('\n'));
}

}  // namespace

bool Array::is_array(PyObject* object) { return library_of(object).speaks_dlpack; }

Array Array::admit(PyObject* object, const Framework& framework) {
  const Library& library = library_of(object);
  if (library.is_neg == nullptr) return view(object, framework);
  if (Object::borrow(library.is_neg)(object).is_true())
    fail("is a negated view, which DLPack cannot describe; pass its resolve_neg()");
  const auto is_zeros = [&] {
    return Object::borrow(object).attribute("_is_zerotensor")().is_true();
  };
  try {
    Array array = view(object, framework);
    if (array.tensor.numel() == 0 || has_its_storage(object, library, array.tensor)) return array;
    fail("has no memory for its elements, as its storage has been freed or made smaller");
  } catch (const Error&) {
    if (!is_zeros()) throw;
  }
  Array zeros = view(materialise(Object::borrow(object)).get(), framework);
  zeros.read_only = true;
  return zeros;
}

Array Array::view(PyObject* object, const Framework& framework) {
  if (const DLPackExchangeAPI* api = library_of(object).api) {
    DLTensor array;
    if (api->dltensor_from_py_object_no_sync(object, &array) != 0)
      fail("cannot be viewed: {}", take_exception());
    return {.object = Object::borrow(object), .tensor = borrow(array), .api = api};
  }

  PyObject* exported = PyObject_CallFunctionObjArgs(framework.export_array.get(), object, nullptr);
  if (exported == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw Raised{};
    fail("cannot be viewed: {}", take_exception());
  }
  // The capsule is not renamed, so it stays the owner, and calls the deleter when it goes.
  const Object parts(exported);
  const Object capsule = parts[0];
  const DLTensor* array = nullptr;
  bool read_only = parts[2].is_true();
  if (PyCapsule_IsValid(capsule.get(), "dltensor_versioned") != 0) {
    const auto* managed = static_cast<const DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.get(), "dltensor_versioned"));
    if (managed->version.major != DLPACK_MAJOR_VERSION)
      fail("uses DLPack version {}, but Kiln supports version {}", managed->version.major,
           DLPACK_MAJOR_VERSION);
    array = &managed->dl_tensor;
    read_only = read_only || (managed->flags &
                              (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0;
  } else if (void* managed = PyCapsule_GetPointer(capsule.get(), "dltensor")) {
    array = &static_cast<const DLManagedTensor*>(managed)->dl_tensor;
  } else {
    throw Raised{};
  }
  return {Object::borrow(object),
          borrow(*array),
          read_only,
          nullptr,
          capsule,
          std::bit_cast<CUstream_st*>(to_integer(parts[1].get()))};
}

bool Array::is_still(PyObject* object, const Tensor& known, bool is_same_object) {
  const Library& library = library_of(object);
  if (library.api == nullptr) return false;
  DLTensor array;
  if (library.api->dltensor_from_py_object_no_sync(object, &array) != 0) {
    PyErr_Clear();
    return false;
  }
  const auto holds = [&](const std::int64_t* extents, const Shape& wanted) {
    return extents != nullptr &&
           std::mismatch(wanted.begin(), wanted.end(), extents).first == wanted.end();
  };
  return static_cast<const std::byte*>(array.data) + array.byte_offset == known.data() &&
         array.ndim == known.rank() &&
         (array.ndim == 0 ||
          (holds(array.shape, known.shape()) && holds(array.strides, known.strides()))) &&
         array.dtype.code == code_of(known.dtype()) && array.dtype.bits == known.dtype().bits() &&
         device_of(array.device) == known.device() &&
         (is_same_object || library.is_neg == nullptr ||
          !Object::borrow(library.is_neg)(object).is_true());
}

CUstream_st* Array::current_stream() const {
  void* current = stream;
  if (api != nullptr && api->current_work_stream(kDLCUDA, tensor.device().index(), &current) != 0)
    throw Raised{};
  return static_cast<CUstream_st*>(current);
}

}  // namespace kiln::python
