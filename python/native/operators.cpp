#include "python/native/operators.h"

#include <kiln/cache.h>

#include <algorithm>

#include "dsl/format.h"
#include "python/native/arguments.h"

namespace kiln::python {
namespace {

using Kind = Parameter::Kind;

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
    if (arguments.leader() == nullptr)
      refuse("", "{}: at least one argument must be a tensor", described.name);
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

    const ProfilerEvent event(framework, profiled_as);
    Arrays made;
    std::vector<Tensor> results;
    std::optional<Tensor> saved;
    arguments.with_factory(made, [&] { results = run(arguments, saves ? &saved : nullptr); });
    if (options.in_place) return Object::borrow(objects[0]);
    const auto take = [&](const Tensor& result) {
      return take_array(made, result, described.name);
    };
    Object taken =
        options.order == 0 && results.size() == 1 ? take(results[0]) : to_tuple(results, take);
    if (!saves || options.order != 0) return taken;
    return Object(PyTuple_Pack(2, taken.get(), saved ? take(*saved).get() : Py_None));
  }

  bool is_optional(std::size_t position) const {
    return parameters[position].is_optional ||
           (position + described.defaults.size() >= parameters.size() && !has_tensor_scalars);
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
    const std::uint64_t read = described.reads != nullptr && call.order == 1 && call.wanted != 0
                                   ? described.reads(call)
                                   : ~std::uint64_t{0};
    return Object(PyTuple_Pack(5, from_text(subscripts).get(), layouts.get(),
                               from_integer(static_cast<std::int64_t>(reached)).get(), copies.get(),
                               from_integer(static_cast<std::int64_t>(read)).get()));
  }

  std::vector<Tensor> run(const Arguments& arguments,
                          std::optional<Tensor>* saved = nullptr) const {
    OperatorCall call = options;
    call.arguments = arguments.all();
    call.saved = saved;
    if (saves && call.order != 0) {
      *saved = *call.arguments[0].tensor;
      call.arguments = call.arguments.subspan(1);
    }
    return run_renaming(described, parameters, [&] {
      return has_tensor_scalars ? described.run_with_tensor_scalars(call) : described.run(call);
    });
  }

  Operator described;
  Framework framework;
  Entry entry;
  /// These have their Python names. In a backward, the gradients come first.
  std::vector<Parameter> parameters;
  OperatorCall options;
  bool has_tensor_scalars;
  bool saves;
  Object differentiate;
  Object profiled_as;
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
                      field("saves").is_true(),
                      field("differentiate"),
                      field("profiled_as")};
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
