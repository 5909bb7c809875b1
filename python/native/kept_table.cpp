#include "python/native/kept_table.h"

#include <algorithm>

#include "dsl/format.h"
#include "python/native/array_factory.h"
#include "runtime/devices/backend.h"

namespace kiln::python {
namespace {

struct KeptTable {
  static constexpr const char* capsule_name = "kiln.kept_table";

  bool describes(std::span<const Array> arrays) const {
    return std::ranges::equal(list.tensors(), arrays, [](const Tensor& known, const Array& array) {
      return known.data() == array.tensor.data() && known.device() == array.tensor.device() &&
             has_layout(array.tensor, known.shape(), known.strides(), known.dtype());
    });
  }

  bool describes(const Object& items) const {
    bool same = std::cmp_equal(PyTuple_Size(items.get()), objects.size());
    for (Py_ssize_t i = 0; same && i < std::ssize(objects); ++i) {
      PyObject* item = PyTuple_GetItem(items.get(), i);
      same = Array::is_still(item, list[i], item == objects[i]);
    }
    return same;
  }

  TensorList list;
  /// The framework's array that holds the table, and the stream on which it was written.
  Arrays memory;
  CUstream_st* stream;
  /// Where the items were. They may be gone, as the table must not keep them alive.
  std::vector<const void*> objects;
};

CUstream_st* handle_of(const std::optional<Stream>& stream) {
  return stream ? stream->handle() : nullptr;
}

bool is_captured(const std::optional<Stream>& stream) {
  return stream && Backend::of(stream->device()).is_capturing(stream->handle());
}

bool keeps_table(PyObject* sequence) {
  return !PyList_CheckExact(sequence) && PyObject_HasAttrString(sequence, "_kiln_table") != 0;
}

/// The kept list, if it describes `items` and may be used on the stream.
std::optional<TensorList> kept_list(PyObject* sequence, const auto& items,
                                    const std::optional<Stream>& stream) {
  const Object owner = Object::borrow(sequence);
  const Object capsule = owner.attribute("_kiln_table");
  if (capsule.is_none()) return std::nullopt;
  const auto& kept = from_capsule<KeptTable>(capsule.get());
  if (!kept.describes(items)) return std::nullopt;
  if (is_captured(stream)) {
    owner.attribute("_kiln_keep_for_graph")();
  } else if (kept.stream != handle_of(stream)) {
    return std::nullopt;
  }
  return kept.list;
}

TensorList new_list(std::span<const Array> arrays) try {
  std::vector<Tensor> tensors;
  for (const Array& array : arrays) tensors.push_back(array.tensor);
  return TensorList(std::move(tensors));
} catch (const ArgumentError& error) {
  fail("is refused by {}", error.what());
}

}  // namespace

TensorList list_of(PyObject* sequence, std::span<const Array> arrays, const Framework& framework,
                   const std::optional<Stream>& stream) {
  std::optional<StreamGuard> guard;
  if (stream) guard.emplace(*stream);
  if (!keeps_table(sequence)) return new_list(arrays);
  if (std::optional<TensorList> kept = kept_list(sequence, arrays, stream)) return *std::move(kept);
  // A table that a graph writes has no contents until the graph runs.
  if (is_captured(stream)) return new_list(arrays);

  Arrays memory;
  TensorList list = [&] {
    const ArrayFactory factory(framework, arrays.front(), memory);
    return new_list(arrays);
  }();
  KeptTable kept{list, std::move(memory), handle_of(stream), {}};
  for (const Array& array : arrays) kept.objects.push_back(array.object.get());
  const Object capsule = to_capsule(std::move(kept));
  if (PyObject_SetAttrString(sequence, "_kiln_table", capsule.get()) != 0) throw Raised{};
  return list;
}

std::optional<TensorList> unchanged_list(PyObject* sequence, const Object& items,
                                         const std::optional<Stream>& stream) {
  return keeps_table(sequence) ? kept_list(sequence, items, stream) : std::nullopt;
}

}  // namespace kiln::python
