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

  TensorList list;
  /// The framework's array that holds the table, and the stream on which it was written.
  Arrays memory;
  CUstream_st* stream;
};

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
  if (PyObject_HasAttrString(sequence, "_kiln_table") == 0) return new_list(arrays);

  CUstream_st* const handle = stream ? stream->handle() : nullptr;
  const bool is_captured = stream && Backend::of(stream->device()).is_capturing(handle);
  const Object owner = Object::borrow(sequence);
  if (const Object capsule = owner.attribute("_kiln_table"); !capsule.is_none()) {
    const auto& kept = from_capsule<KeptTable>(capsule.get());
    if (kept.describes(arrays) && (is_captured || kept.stream == handle)) {
      if (is_captured) owner.attribute("_kiln_keep_for_graph")();
      return kept.list;
    }
  }
  // A table that a graph writes has no contents until the graph runs.
  if (is_captured) return new_list(arrays);

  Arrays memory;
  TensorList list = [&] {
    const ArrayFactory factory(framework, arrays.front(), memory);
    return new_list(arrays);
  }();
  const Object capsule = to_capsule(KeptTable{list, std::move(memory), handle});
  if (PyObject_SetAttrString(sequence, "_kiln_table", capsule.get()) != 0) throw Raised{};
  return list;
}

}  // namespace kiln::python
