#pragma once

#include <kiln/launch.h>

#include <boost/container/static_vector.hpp>
#include <list>

#include "python/native/array_factory.h"

namespace kiln::python {

/// An argument is of the wrong Python type.
struct WrongType : ArgumentError {
  WrongType(std::string_view function, const std::string& name, std::string_view wanted,
            PyObject* given);
};

/// How the arguments of a call are given.
enum class Entry : std::uint8_t {
  arrays,
  /// As arrays, by a caller that has a slower way for whatever is not plain.
  shortcut,
  /// Each tensor as a tuple of its shape, strides and dtype. It is put on the meta device.
  layouts,
  /// As plain arrays that need no gradient. A list of them, or a number, may stand for a tensor.
  lists,
};

/// The arguments of a call from Python, in Kiln's terms.
class Arguments {
 public:
  Arguments(const Framework& framework, Entry entry, std::string_view function)
      : framework_(framework), entry_(entry), function_(function) {}

  /// Returns false if the shortcut must decline the call. Throws if the argument is invalid.
  bool add(const Parameter& parameter, PyObject* object);

  std::span<const Argument> all() const { return {arguments_.data(), arguments_.size()}; }
  /// One for each tensor that is not absent, and the first of each list.
  std::span<const Array> arrays() const { return {arrays_.data(), arrays_.size()}; }
  /// The array that decides the device: the first on a GPU, or else the first. Null if there is
  /// none.
  const Array* leader() const;
  /// Gives `work` the stream that the leader's library works on, if it is on a GPU. Its work there
  /// is put in order with the streams of all the other arrays, both before and after it.
  template <class Work>
  void in_order(Work work) const {
    const std::optional<Stream> main_stream = stream();
    const std::vector<Stream> others =
        main_stream ? other_streams(*main_stream) : std::vector<Stream>();
    for (const Stream& other : others) main_stream->wait(other.record());
    work(main_stream);
    for (const Stream& other : others) other.wait(main_stream->record());
  }

  /// Runs `work` in that order and without Python's lock. The framework makes its new tensors.
  void with_factory(Arrays& made, const auto& work) const {
    in_order([&](const std::optional<Stream>& stream) {
      std::optional<StreamGuard> guard;
      if (stream) guard.emplace(*stream);
      const ArrayFactory factory(framework_, *leader(), made);
      work();
    });
  }

  /// Throws if the array at one of these positions cannot be written, and tells the framework.
  /// Returns false if the shortcut must decline the call.
  bool will_write(std::uint64_t positions, std::span<const Parameter> parameters) const;

 private:
  std::optional<Stream> stream() const;
  std::vector<Stream> other_streams(const Stream& main_stream) const;
  bool needs_plain() const { return entry_ == Entry::lists && !framework_.plain_types.empty(); }
  void expect_plain(const Parameter& parameter, PyObject* object) const;
  Argument read_pointer(const Parameter& parameter, PyObject* object);
  Argument read_tensor(const Parameter& parameter, PyObject* object);
  Argument read_list(const Parameter& parameter, PyObject* object);
  /// Returns nothing if the shortcut must decline the call.
  std::optional<Argument> read_value(const Parameter& parameter, PyObject* object) const;

  struct List {
    PyObject* object;
    TensorList list;
    /// This tuple holds the list's items.
    Object items;
    /// One for each item; or for an unchanged `kiln.TensorList`, only the first.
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
