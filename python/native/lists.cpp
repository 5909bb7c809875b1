#include "python/native/lists.h"

#include <kiln/optimisers.h>

#include <algorithm>

#include "dsl/format.h"
#include "kernels/formula/as_operator.h"
#include "python/native/arguments.h"
#include "python/native/operators.h"

namespace kiln::python {
namespace {

using Kind = Parameter::Kind;

/// A formula, with all that a call needs but its arguments.
struct BoundFormula {
  static constexpr const char* capsule_name = "kiln.bound_formula";

  /// `dtype` is the name of the results' dtype, or null.
  Object call(PyObject* dtype, Objects objects) const {
    const std::string& name = handle.described.name;
    const std::size_t count = handle.described.parameters.size();
    if (objects.size() != count && objects.size() != parameters.size())
      raise(PyExc_TypeError, fmt::format("{} takes {} arguments", name, count));
    Arguments arguments(framework, Entry::lists, name);
    std::uint64_t written = 0;
    for (std::size_t i = 0; i < objects.size(); ++i) {
      arguments.add(parameters[i], objects[i]);
      if (i < count) continue;
      if (arguments.all()[i].tensor == nullptr)
        throw WrongType(name, parameters[i].name, "tensors, or lists of them", objects[i]);
      written |= std::uint64_t{1} << i;
    }
    if (arguments.leader() == nullptr)
      refuse("", "{}: at least one argument must be a tensor", name);
    arguments.will_write(written, parameters);

    auto [given, options] = FormulaArguments(*handle.formula, arguments.all().first(count));
    if (dtype != nullptr) options.dtype = DType::parse(to_text(dtype));
    for (const Argument& output : arguments.all().subspan(count)) {
      output.is_list ? options.into_lists.push_back(*output.list)
                     : options.into.push_back(*output.tensor);
    }
    const ProfilerEvent event(framework, profiled_as);
    Arrays made;
    std::vector<Tensor> singles;
    std::vector<TensorList> results;
    run_renaming(handle.described, std::span(parameters).first(count), [&] {
      arguments.with_factory(made, [&] {
        if (std::ranges::none_of(given, &Argument::is_list)) {
          singles = handle.formula->call(given, options);
        } else {
          results = handle.formula->call_on_lists(given, options);
        }
      });
    });
    if (written != 0) return Object::borrow(Py_None);
    const auto take = [&](const Tensor& result) { return take_array(made, result, name); };
    if (!singles.empty()) return to_tuple(singles, take);
    return to_tuple(results, [&](const TensorList& list) {
      return Object(PySequence_List(to_tuple(list.tensors(), take).get()));
    });
  }

  OperatorHandle handle;
  Framework framework;
  /// These have their Python names, and are followed by one parameter for each output.
  std::vector<Parameter> parameters;
  Object profiled_as = from_text("kiln::" + handle.described.name);
};

Object call_bound_lists(PyObject* self, Objects arguments) {
  return from_capsule<BoundFormula>(self).call(arguments[0] == Py_None ? nullptr : arguments[0],
                                               arguments.subspan(1));
}

}  // namespace

Object bind_formula(PyObject*, Objects arguments) {
  const auto& handle = from_capsule<OperatorHandle>(arguments[0]);
  BoundFormula bound{handle, Framework(Object::borrow(arguments[1])), handle.described.parameters};
  for (Py_ssize_t i = 0; Parameter& parameter : bound.parameters)
    parameter.name = to_text(Object::borrow(arguments[2])[i++].get());
  bound.parameters.insert(bound.parameters.end(), handle.described.num_outputs,
                          {.name = "out", .kind = Kind::pointer});
  static PyMethodDef call = method<call_bound_lists>("call");
  return Object(PyCFunction_NewEx(&call, to_capsule(std::move(bound)).get(), nullptr));
}

Object global_norm(PyObject*, Objects objects) {
  const bool clips = objects.size() == 3;
  const std::string name = clips ? "clip_by_global_norm_" : "global_norm";
  const std::array parameters{Parameter{.name = "tensors", .kind = Kind::pointer, .is_list = true},
                              Parameter{.name = "max_norm", .kind = Kind::scalar}};
  const Framework framework(Object::borrow(objects[0]));
  Arguments arguments(framework, Entry::lists, name);
  for (std::size_t i = 1; i < objects.size(); ++i) arguments.add(parameters.at(i - 1), objects[i]);
  if (clips) arguments.will_write(1, parameters);

  const std::span<const Argument> given = arguments.all();
  const ProfilerEvent event(framework, from_text("kiln::" + name));
  Arrays made;
  std::optional<Tensor> norm;
  arguments.with_factory(made, [&] {
    norm = clips ? ops::clip_by_global_norm(*given[0].list, given[1].number.to_double())
                 : ops::global_norm(*given[0].list);
  });
  return take_array(made, norm.value(), name);
}

}  // namespace kiln::python
