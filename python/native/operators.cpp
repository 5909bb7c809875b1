#include "python/native/operators.h"

#include <kiln/allocator.h>
#include <kiln/cache.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "dsl/format.h"
#include "python/native/arguments.h"
#include "runtime/devices/cuda/gpus.h"

namespace kiln::python {
namespace {

using Kind = Parameter::Kind;
using Arrays = boost::container::small_vector<Array, 4>;

bool has_layout(const Tensor& tensor, const Shape& shape, const Strides& strides, DType dtype) {
  return tensor.dtype() == dtype && tensor.shape() == shape && tensor.strides() == strides;
}

/// Has the framework make a call's outputs and workspaces, so that they are ordinary arrays of its
/// own, in its memory pools and graphs.
class ArrayFactory : public TensorFactory {
 public:
  ArrayFactory(const Framework& framework, const Arguments& arguments, const ReleasedLock& lock,
               Arrays& made)
      : TensorFactory(arguments.leader()->tensor.device()),
        framework_(framework),
        arguments_(arguments),
        lock_(lock),
        made_(made) {}

  Tensor make(const Shape& shape, const Strides& strides, DType dtype) override {
    return lock_.holding([&] {
      const Object array = allocate(shape, strides, dtype);
      return made_.emplace_back(Array::view(array.get(), framework_)).tensor;
    });
  }

 private:
  Object allocate(const Shape& shape, const Strides& strides, DType dtype) const {
    const Array& leader = *arguments_.leader();
    if (!framework_.empty_on_gpu.is_none() && dtype == leader.tensor.dtype() &&
        leader.tensor.device().is_gpu() && leader.tensor.device() == cuda::current_device()) {
      static PyObject* const name = PyUnicode_InternFromString("dtype");
      return framework_.empty_on_gpu(to_tuple(shape, from_integer).get(),
                                     to_tuple(strides, from_integer).get(),
                                     Object(PyObject_GetAttr(leader.object.get(), name)).get());
    }
    if (!framework_.empty_like.is_none() && has_layout(leader.tensor, shape, strides, dtype) &&
        leader.tensor.is_contiguous() && shape.numel() != 0)
      return framework_.empty_like(leader.object.get());
    return framework_.empty(leader.object.get(), to_tuple(shape, from_integer).get(),
                            to_tuple(strides, from_integer).get(), from_text(dtype.name()).get());
  }

  const Framework& framework_;
  const Arguments& arguments_;
  const ReleasedLock& lock_;
  Arrays& made_;
};

/// An operator, with all that a call needs but its arguments.
struct BoundOperator {
  static constexpr const char* capsule_name = "kiln.bound_operator";

  Object call(Objects objects) const {
    if (entry == Entry::shortcut && framework.is_vetoed()) return Object::borrow(Py_NotImplemented);
    if (objects.size() != parameters.size()) {
      raise(PyExc_TypeError, fmt::format("{} takes {} arguments, not {}", described.name,
                                         parameters.size(), objects.size()));
    }
    Arguments arguments(framework, entry, described.name);
    for (std::size_t i = 0; i < objects.size(); ++i) {
      if (!arguments.add(parameters[i], objects[i])) return Object::borrow(Py_NotImplemented);
      if (parameters[i].kind == Kind::pointer && objects[i] == Py_None && !is_optional(i)) {
        throw WrongType(described.name, parameters[i].name, "a tensor", Py_None);
      }
    }
    if (arguments.leader() == nullptr) refuse("", "{}: an operator needs a tensor", described.name);
    const auto needs_gradient = [&](const Array& array) {
      return framework.needs_gradient(array.object.get());
    };
    if (entry == Entry::shortcut && std::ranges::any_of(arguments.arrays(), needs_gradient)) {
      if (differentiate.is_none()) return Object::borrow(Py_NotImplemented);
      return Object(
          PyObject_CallObject(differentiate.get(), to_tuple(objects, Object::borrow).get()));
    }
    if (options.in_place) arguments.will_write(1, parameters);
    if (entry == Entry::layouts) return plan(arguments);

    Arrays made;
    const std::vector<Tensor> results = run_with_arrays(arguments, made);
    if (options.in_place) return Object::borrow(objects[0]);
    const auto take = [&](const Tensor& result) {
      for (Array& array : made) {
        if (array.object.get() != nullptr && array.tensor.data() == result.data() &&
            has_layout(array.tensor, result.shape(), result.strides(), result.dtype()))
          return std::move(array.object);
      }
      throw KernelError(
          described.name,
          described.name + ": an operator must return new tensors, not views or its arguments");
    };
    return options.order == 0 && results.size() == 1 ? take(results[0]) : to_tuple(results, take);
  }

  bool is_optional(std::size_t position) const {
    return parameters[position].is_optional ||
           (position + described.defaults.size() >= parameters.size() && !has_tensor_scalars);
  }

  std::vector<Tensor> run_with_arrays(const Arguments& arguments, Arrays& made) const {
    std::vector<Tensor> results;
    arguments.in_order([&](const std::optional<Stream>& stream) {
      std::optional<StreamGuard> guard;
      if (stream) guard.emplace(*stream);
      const ReleasedLock lock;
      ArrayFactory factory(framework, arguments, lock, made);
      results = run(arguments);
    });
    return results;
  }

  Object plan(const Arguments& arguments) const {
    const Object layouts = to_tuple(run(arguments), [](const Tensor& result) {
      return Object(PyTuple_Pack(3, to_tuple(result.shape(), from_integer).get(),
                                 to_tuple(result.strides(), from_integer).get(),
                                 from_text(result.dtype().name()).get()));
    });
    const std::string subscripts =
        described.subscripts(arguments.all().last(described.parameters.size()));
    OperatorCall call = options;
    call.arguments = arguments.all();
    const std::uint64_t reached =
        described.reached != nullptr && call.order != 0 ? described.reached(call) : call.wanted;
    const Object copies = to_tuple(
        described.copies != nullptr ? described.copies(call) : std::vector<std::pair<int, int>>(),
        [](const auto& copy) { return Py_BuildValue("ii", copy.first, copy.second); });
    return Object(PyTuple_Pack(4, from_text(subscripts).get(), layouts.get(),
                               from_integer(static_cast<std::int64_t>(reached)).get(),
                               copies.get()));
  }

  std::vector<Tensor> run(const Arguments& arguments) const try {
    OperatorCall call = options;
    call.arguments = arguments.all();
    return has_tensor_scalars ? described.run_with_tensor_scalars(call) : described.run(call);
  } catch (const ArgumentError& error) {
    throw error.renamed([&](const std::string& name) {
      const std::vector<Parameter>& own = described.parameters;
      const auto found = std::ranges::find(own, name, &Parameter::name);
      return found == own.end() ? name : parameters.end()[found - own.end()].name;
    });
  }

  Operator described;
  Framework framework;
  Entry entry;
  /// With the gradients before them, and under Python's names.
  std::vector<Parameter> parameters;
  OperatorCall options;
  bool has_tensor_scalars;
  Object differentiate;
};

Object call_bound(PyObject* self, Objects arguments) {
  return from_capsule<BoundOperator>(self).call(arguments);
}

}  // namespace

Object bind_operator(PyObject*, Objects arguments) {
  const auto field = [&](const char* name) { return Object::borrow(arguments[0]).attribute(name); };
  const auto integer = [&](const char* name) { return to_integer(field(name).get()); };
  const Operator& described = from_capsule<OperatorHandle>(field("handle").get()).described;
  BoundOperator bound{described,
                      Framework(field("framework")),
                      static_cast<Entry>(integer("entry")),
                      described.parameters,
                      {.order = static_cast<int>(integer("order")),
                       .wanted = static_cast<std::uint64_t>(integer("wanted")),
                       .in_place = field("in_place").is_true()},
                      field("tensor_scalars").is_true(),
                      field("differentiate")};
  const Object names = field("names");
  bound.parameters.insert(
      bound.parameters.begin(), PyTuple_Size(names.get()) - bound.parameters.size(),
      {.name = "", .kind = Kind::pointer, .is_optional = described.reached != nullptr});
  for (Py_ssize_t i = 0; Parameter& parameter : bound.parameters) {
    parameter.name = to_text(names[i++].get());
    if (bound.has_tensor_scalars && parameter.kind == Kind::scalar) parameter.kind = Kind::pointer;
  }
  static PyMethodDef call = method<call_bound>("call");
  return Object(PyCFunction_NewEx(&call, to_capsule(std::move(bound)).get(), nullptr));
}

}  // namespace kiln::python
