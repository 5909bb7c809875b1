#pragma once

#include "python/native/array.h"

#include <kiln/launch.h>

#include <boost/container/static_vector.hpp>
#include <list>

namespace kiln::python {

/// How the arguments of a call are given.
enum class Entry : std::uint8_t {
  arrays,
  /// As arrays, by a caller that has a slower way for whatever is not plain.
  shortcut,
  /// Each tensor as a tuple of its shape, strides and dtype. It is put on the meta device.
  layouts,
};

/// The arguments of a call from Python, in Kiln's terms.
class Arguments {
 public:
  Arguments(const Framework& framework, Entry entry, std::string_view function)
      : framework_(framework), entry_(entry), function_(function) {}

  /// False if a shortcut must be left. Otherwise it throws what is wrong with the argument.
  bool add(const Parameter& parameter, PyObject* object);

  std::span<const Argument> all() const { return {arguments_.data(), arguments_.size()}; }
  /// One for each tensor that is not absent, and the first of each list.
  std::span<const Array> arrays() const { return {arrays_.data(), arrays_.size()}; }
  /// The array that decides the device: the first on a GPU, or else the first. Null if there is
  /// none.
  const Array* leader() const;
  /// The stream that the leader's library works on, if it is on a GPU.
  std::optional<Stream> stream() const;

  /// Throws if the array at one of these positions cannot be written, and tells the framework.
  /// False if a shortcut must be left.
  bool will_write(std::uint64_t positions, std::span<const Parameter> parameters) const;

 private:
  Array view(PyObject* object) const;
  Argument read(const Parameter& parameter, PyObject* object);
  Argument read_tensor(PyObject* object);
  Argument read_list(PyObject* object);

  struct List {
    TensorList list;
    std::vector<Array> arrays;
  };

  const Framework& framework_;
  Entry entry_;
  std::string_view function_;
  boost::container::static_vector<Array, max_parameters> arrays_;
  boost::container::static_vector<Argument, max_parameters> arguments_;
  std::list<List> lists_;
};

}  // namespace kiln::python
