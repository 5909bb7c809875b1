#pragma once

#include <kiln/launch.h>

#include "dsl/format.h"
#include "runtime/devices/backend.h"
#include "runtime/devices/stream_access.h"

namespace kiln {

/// A launch's arguments, checked and taken apart.
class Call {
  using Kind = Parameter::Kind;

 public:
  Call(const KernelDefinition& definition, const Grid& grid, std::span<const Argument> arguments)
      : definition_(definition), grid_(grid), arguments_(arguments) {
    if (arguments.size() != definition.parameters.size()) {
      refuse("", "{}it takes {} arguments, not {}", context(), definition.parameters.size(),
             arguments.size());
    }
    for (std::size_t i = 0; i < arguments.size(); ++i)
      bindings_[i] = read(definition.parameters[i], arguments[i]);
  }

  const Grid& grid() const { return grid_; }
  std::span<const Argument> arguments() const { return arguments_; }
  std::span<const std::int64_t> bindings() const { return {bindings_.data(), arguments_.size()}; }
  std::span<const std::uint64_t> words() const { return {words_.data(), num_words_}; }

  /// Returns the stream's device if it has one. Otherwise it returns the first GPU among the
  /// arguments, or else their first device.
  Device device(const std::optional<Stream>& stream) const {
    const bool on_arguments = leader_ != nullptr && (!stream || leader_->device().is_gpu());
    if (stream && (StreamAccess::own_device(*stream) || !on_arguments)) return stream->device();
    if (on_arguments) return leader_->device();
    const Stream* guarded = StreamAccess::guarded(std::nullopt);
    return guarded != nullptr ? guarded->device() : default_device();
  }

  void check_reach(Device device, Backend& backend, bool from_stream) const {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Tensor* tensor = arguments_[i].tensor;
      if (tensor == nullptr || tensor->device() == device || backend.reaches(*tensor)) continue;
      refuse_argument(definition_.parameters[i],
                      "is on {}, which {} cannot reach; the launch is there because {} is",
                      tensor->device().to_string(), device.to_string(),
                      from_stream ? "its stream" : fmt::format("'{}'", leader_name()));
    }
  }

  void check_grid(Device device, const Backend& backend) const {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (grid_.size[axis] < 0 || grid_.size[axis] > backend.max_grid()[axis]) {
        refuse("grid", "{}axis {} of the grid has the size {}, but on {} it must be from 0 to {}",
               context(), axis, grid_.size[axis], device.to_string(), backend.max_grid()[axis]);
      }
    }
  }

 private:
  std::string context() const { return in_kernel(definition_.name, grid_.location); }

  template <class... Arguments>
  [[noreturn, gnu::noinline]] void refuse_argument(const Parameter& parameter,
                                                   fmt::format_string<Arguments...> problem,
                                                   Arguments&&... arguments) const {
    throw ArgumentError::naming(
        {context(), parameter.name,
         " " + fmt::format(problem, std::forward<Arguments>(arguments)...)});
  }

  /// Returns the value of the argument's binding. A schedule passes about 60 arguments, most of
  /// them integers.
  [[gnu::always_inline]] std::int64_t read(const Parameter& parameter, const Argument& argument) {
    if ((parameter.kind != Kind::index && parameter.kind != Kind::integer) ||
        argument.kind != Kind::scalar)
      return read_other(parameter, argument);
    const std::int64_t value = read_integer(parameter, argument.number);
    if (parameter.kind == Kind::integer) return value;
    words_[num_words_++] = value;
    return Binding().value();
  }

  std::int64_t read_other(const Parameter& parameter, const Argument& argument) {
    switch (parameter.kind) {
      case Kind::pointer:
        if (argument.kind != Kind::pointer || argument.is_list != parameter.is_list)
          refuse_argument(parameter, "takes a {}", parameter.is_list ? "TensorList" : "tensor");
        return read(argument.tensor).value();
      case Kind::dtype:
        if (argument.kind != Kind::dtype) refuse_argument(parameter, "takes a dtype");
        return read_integer(parameter, argument.number);
      default: break;
    }
    if (argument.kind != Kind::scalar) refuse_argument(parameter, "takes a number");
    if (parameter.kind == Kind::boolean)
      return static_cast<std::int64_t>(argument.number.encode(boolean));
    words_[num_words_++] = argument.number.encode(f64);
    return Binding().value();
  }

  Binding read(const Tensor* tensor) {
    if (tensor == nullptr) return Binding::absent();
    words_[num_words_++] = reinterpret_cast<std::uintptr_t>(tensor->data());
    if (leader_ == nullptr || (tensor->device().is_gpu() && !leader_->device().is_gpu()))
      leader_ = tensor;
    return tensor->dtype();
  }

  [[gnu::always_inline]] std::int64_t read_integer(const Parameter& parameter,
                                                   Number number) const {
    const auto value = static_cast<std::int64_t>(number.encode(i64));
    if (number.dtype() == f64 || number.dtype() == u64 || value < parameter.min ||
        value > parameter.max)
      refuse_integer(parameter, number);
    return value;
  }

  [[noreturn, gnu::noinline]] void refuse_integer(const Parameter& parameter, Number number) const {
    refuse_argument(parameter, "takes an integer from {} to {}, not {}", parameter.min,
                    parameter.max, number.to_string());
  }

  const std::string& leader_name() const {
    return definition_
        .parameters[std::ranges::find(arguments_, leader_, &Argument::tensor) - arguments_.begin()]
        .name;
  }

  const KernelDefinition& definition_;
  const Grid& grid_;
  std::span<const Argument> arguments_;
  std::array<std::int64_t, max_parameters> bindings_;
  std::array<std::uint64_t, max_parameters> words_;
  std::size_t num_words_ = 0;
  /// The argument that decides the device if no stream does.
  const Tensor* leader_ = nullptr;
};

}  // namespace kiln
