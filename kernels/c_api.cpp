#include <kiln/allocator.h>
#include <kiln/c_api.h>
#include <kiln/cache.h>
#include <kiln/operator.h>

#include <algorithm>
#include <list>

#include "dsl/format.h"
#include "runtime/support/process.h"
#include "runtime/support/user_files.h"
#include "runtime/tensor/tensor_access.h"

struct kiln_operator {
  /// The formula or the `RegisteredOperator`.
  const void* source;
  kiln::Operator described;
  std::string signature;
};

namespace kiln {
namespace {

thread_local std::string last_error;

template <class Action>
kiln_status guarded(const Action& action) noexcept {
  const auto failed = [](kiln_status status, const char* message) {
    last_error = message;
    return status;
  };
  try {
    action();
    return KILN_OK;
  } catch (const std::exception& error) {
    return failed(dynamic_cast<const ArgumentError*>(&error) ? KILN_BAD_ARGUMENT
                  : dynamic_cast<const KernelError*>(&error) ? KILN_KERNEL_ERROR
                  : dynamic_cast<const DeviceError*>(&error) ? KILN_DEVICE_ERROR
                  : dynamic_cast<const CacheMiss*>(&error)   ? KILN_CACHE_MISS
                                                             : KILN_FAILED,
                  error.what());
  } catch (...) {
    return failed(KILN_FAILED, "an exception that is not a std::exception was thrown");
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, "{} is null", name);
  return pointer;
}

Device device_named(const char* name) {
  return name != nullptr ? Device::parse(name) : default_device();
}

Stream stream_of(const kiln_place* place) {
  const Device device = device_named(place != nullptr ? place->device : nullptr);
  if (place == nullptr || place->stream == nullptr) return Stream::current(device);
  if (!device.is_gpu())
    refuse("stream", "a stream is given, but the device is {}", device.to_string());
  return static_cast<CUstream_st*>(place->stream);
}

/// A call's arguments, and the tensors that they refer to.
class Arguments {
 public:
  Arguments(const kiln_argument* given, std::size_t count, const kiln_place* place)
      : device(device_named(place != nullptr ? place->device : nullptr)) {
    if (count > max_parameters)
      refuse("arguments", "a call takes at most {} arguments, not {}", max_parameters, count);
    for (std::size_t i = 0; i < count; ++i) all.push_back(convert(not_null(given, "arguments")[i]));
  }

  Tensor borrow(const kiln_tensor& tensor) const {
    if (tensor.rank < 0 || tensor.rank > Shape::max_rank)
      refuse("rank", "a tensor's rank must be from 0 to {}, not {}", Shape::max_rank, tensor.rank);
    const auto rank = static_cast<std::size_t>(tensor.rank);
    const Shape shape(std::span(rank == 0 ? nullptr : not_null(tensor.shape, "shape"), rank));
    const DType dtype = DType::parse(not_null(tensor.dtype, "dtype"));
    if (tensor.strides == nullptr) return Tensor::borrow(tensor.data, shape, dtype, device);
    return Tensor::borrow(tensor.data, shape, std::span(tensor.strides, rank), dtype, device);
  }

  Device device;
  std::list<Tensor> tensors;
  std::vector<Argument> all;

 private:
  Argument convert(const kiln_argument& given) {
    switch (given.kind) {
      case KILN_TENSOR:
        if (given.tensor == nullptr) return nullptr;
        return tensors.emplace_back(borrow(*given.tensor));
      case KILN_INTEGER: return given.integer;
      case KILN_REAL: return given.real;
      case KILN_DTYPE: return DType::parse(not_null(given.dtype, "dtype"));
      default: refuse("kind", "{} is not a kiln_kind", given.kind);
    }
  }
};

/// Gives an operator the caller's outputs where it asks for tensors just like them, so that its
/// results need no copy.
class CallersOutputs final : public TensorFactory {
 public:
  CallersOutputs(std::vector<Tensor> outputs, const Arguments& arguments)
      : TensorFactory(arguments.device), device_(arguments.device), free_(std::move(outputs)) {
    std::erase_if(free_, [&](const Tensor& output) {
      return std::ranges::any_of(arguments.tensors,
                                 [&](const Tensor& input) { return may_overlap(input, output); });
    });
  }

  Tensor make(const Shape& shape, const Strides& strides, DType dtype) override {
    const auto found = std::ranges::find_if(free_, [&](const Tensor& output) {
      return output.shape() == shape && output.strides() == strides && output.dtype() == dtype;
    });
    if (found == free_.end()) return TensorAccess::allocate(shape, strides, dtype, device_);
    Tensor output = *found;
    free_.erase(found);
    return output;
  }

 private:
  Device device_;
  std::vector<Tensor> free_;
};

void add_defaults(const kiln_operator& op, std::vector<Argument>& arguments) {
  const std::vector<Parameter>& parameters = op.described.parameters;
  const std::vector<Argument>& defaults = op.described.defaults;
  if (arguments.size() > parameters.size() ||
      arguments.size() + defaults.size() < parameters.size())
    refuse("", "{} cannot take {} arguments", op.signature, arguments.size());
  // An operator trusts its framework to have checked the kinds.
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    using Kind = Parameter::Kind;
    const Parameter& parameter = parameters[i];
    const Argument& given = arguments[i];
    const bool is_number = parameter.kind != Kind::pointer && parameter.kind != Kind::dtype;
    const bool is_integer = is_number && parameter.kind != Kind::scalar;
    if (given.kind != (is_number ? Kind::scalar : parameter.kind) ||
        (is_integer && given.number.dtype() == f64)) {
      refuse(parameter.name, "{}: '{}' takes a KILN_{}", op.signature, parameter.name,
             is_integer                      ? "INTEGER"
             : is_number                     ? "REAL"
             : parameter.kind == Kind::dtype ? "DTYPE"
                                             : "TENSOR");
    }
    if (const auto value = static_cast<std::int64_t>(given.number.encode(i64));
        is_integer && parameter.is_constant() && (value < parameter.min || value > parameter.max)) {
      refuse(parameter.name, "{}: '{}' cannot be {}", op.signature, parameter.name, value);
    }
    const bool has_default = i + defaults.size() >= parameters.size();
    if (given.kind == Kind::pointer && given.tensor == nullptr && !parameter.is_optional &&
        !has_default)
      refuse(parameter.name, "{}: '{}' cannot be absent", op.signature, parameter.name);
  }
  arguments.insert(arguments.end(),
                   defaults.end() - (std::ssize(parameters) - std::ssize(arguments)),
                   defaults.end());
}

void call(const kiln_operator& op, Arguments& arguments, const std::vector<Tensor>& outputs) {
  add_defaults(op, arguments.all);
  const CallersOutputs factory(outputs, arguments);
  std::vector<Tensor> results = op.described.run({arguments.all});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor& result = results.at(i);
    if (result.shape() != outputs[i].shape() || result.dtype() != outputs[i].dtype()) {
      refuse("outputs", "{}: output {} must be {} {}, not {} {}", op.described.name, i,
             result.dtype(), result.shape().to_string(), outputs[i].dtype(),
             outputs[i].shape().to_string());
    }
    // It may have been given another output's memory.
    for (std::size_t other = 0; other < outputs.size(); ++other) {
      if (other != i && may_overlap(result, outputs[other])) result = result.clone();
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (results[i].data() != outputs[i].data()) outputs[i].copy_from(results[i]);
  }
}

const kiln_operator& remember(const void* source, Operator described) {
  static constinit Mutex mutex;
  const std::scoped_lock lock(mutex);
  static auto& known = *new std::list<kiln_operator>;
  if (const auto found = std::ranges::find(known, source, &kiln_operator::source);
      found != known.end())
    return *found;
  std::string signature =
      KernelDefinition{described.name, described.parameters, nullptr}.signature();
  return known.emplace_back(kiln_operator{source, std::move(described), std::move(signature)});
}

const kiln_operator& find_operator(std::string_view name) {
  std::string names;
  for (const RegisteredOperator* registered : registered_operators()) {
    Operator described = registered->describe();
    if (described.name == name) return remember(registered, std::move(described));
    names += ", " + described.name;
  }
  for (const Formula* formula : all_formulas()) {
    if (formula->name() == name) return remember(formula, as_operator(*formula));
    names += ", " + formula->name();
  }
  refuse("name", "there is no operator named '{}'; the operators are {}", name, names.substr(2));
}

}  // namespace
}  // namespace kiln

using namespace kiln;

const char* kiln_last_error() { return last_error.c_str(); }

kiln_status kiln_load_bundle(const char* path, const char* device) {
  return guarded([&] { cache::preload(not_null(path, "path"), device_named(device)); });
}

kiln_status kiln_load_library(const char* path) {
  return guarded([&] {
    if (is_source_file(not_null(path, "path")))
      refuse("path", "{} is not a shared library; make one with `kiln build`", path);
    open_user_library(path, path);
  });
}

kiln_status kiln_freeze() { return guarded(cache::freeze); }

kiln_status kiln_find_kernel(const char* name, const kiln_kernel** found) {
  return guarded([&] {
    *not_null(found, "found") =
        reinterpret_cast<const kiln_kernel*>(&find_kernel(not_null(name, "name")));
  });
}

kiln_status kiln_launch(const kiln_kernel* kernel, const int64_t grid[3], int32_t num_warps,
                        const kiln_argument* arguments, size_t num_arguments,
                        const kiln_place* place) {
  return guarded([&] {
    const Kernel& launched = *reinterpret_cast<const Kernel*>(not_null(kernel, "kernel"));
    not_null(grid, "grid");
    launched.launch(
        {grid[0], grid[1], grid[2], launched.definition().location},
        Arguments(arguments, num_arguments, place).all,
        {stream_of(place), num_warps != 0 ? std::optional(num_warps) : std::nullopt, {}, {}});
  });
}

kiln_status kiln_find_operator(const char* name, const kiln_operator** found) {
  return guarded([&] { *not_null(found, "found") = &find_operator(not_null(name, "name")); });
}

const char* kiln_operator_signature(const kiln_operator* op) {
  return op != nullptr ? op->signature.c_str() : "";
}

kiln_status kiln_call(const kiln_operator* op, const kiln_argument* arguments, size_t num_arguments,
                      const kiln_tensor* outputs, size_t num_outputs, const kiln_place* place) {
  return guarded([&] {
    if (std::cmp_not_equal(num_outputs, not_null(op, "op")->described.num_outputs)) {
      refuse("outputs", "{} has {} outputs, not {}", op->described.name, op->described.num_outputs,
             num_outputs);
    }
    const StreamGuard guard(stream_of(place));
    Arguments converted(arguments, num_arguments, place);
    std::vector<Tensor> borrowed;
    borrowed.reserve(num_outputs);
    for (std::size_t i = 0; i < num_outputs; ++i)
      borrowed.push_back(converted.borrow(not_null(outputs, "outputs")[i]));
    call(*op, converted, borrowed);
  });
}

kiln_status kiln_synchronize(const kiln_place* place) {
  return guarded([&] { stream_of(place).synchronize(); });
}
