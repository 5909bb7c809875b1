#include "python/native/catalogue.h"

#include <kiln/matmul_operator.h>

#include <algorithm>

#include "kernels/formula/arguments.h"
#include "kernels/formula/as_operator.h"
#include "kernels/formula/state.h"
#include "python/native/kernels.h"
#include "python/native/operators.h"
#include "runtime/support/user_files.h"

namespace kiln::python {
namespace {

Object describe_default(const Argument& value) {
  if (value.kind == Parameter::Kind::pointer) return Object::borrow(Py_None);
  if (value.kind == Parameter::Kind::dtype)
    return from_text(Binding(integer_of(value)).dtype().name());
  if (value.number.dtype() == f64) return Object(PyFloat_FromDouble(value.number.to_double()));
  return from_integer(integer_of(value));
}

Object describe_operator(const OperatorHandle& handle) {
  const Operator& described = handle.described;
  constexpr std::array autocasts{"keep", "narrow", "widen", "widen_on_gpu"};
  const Object roles = to_tuple(described.roles, [](const auto& pair) {
    constexpr std::array names{"seed", "trailing_shape", "optional", "dimensions"};
    return Py_BuildValue("ss", pair.first.c_str(), names.at(static_cast<std::size_t>(pair.second)));
  });
  const Object optional = to_tuple(described.parameters, [](const Parameter& parameter) {
    return PyBool_FromLong(parameter.is_optional ? 1 : 0);
  });
  return Object(Py_BuildValue(
      "OsOOiiisOOiiii", to_capsule(OperatorHandle(handle)).get(), described.name.c_str(),
      to_tuple(described.parameters, describe_parameter).get(),
      to_tuple(described.defaults, describe_default).get(), described.num_outputs,
      int{described.has_in_place}, int{described.run_with_tensor_scalars != nullptr},
      autocasts.at(static_cast<std::size_t>(described.autocast)), roles.get(), optional.get(),
      int{described.reached != nullptr}, int{described.copies != nullptr},
      int{handle.formula != nullptr},
      int{handle.basis != nullptr && handle.basis->has_derivative_from_output() &&
          !handle.basis->state().annotations.check_from_output}));
}

Object describe_kernel(const Kernel* kernel) {
  return Object(Py_BuildValue("OsO", to_capsule(KernelHandle{kernel}).get(), kernel->name().c_str(),
                              to_tuple(kernel->definition().parameters, describe_parameter).get()));
}

struct Definitions {
  std::vector<const Kernel*> kernels = all_kernels();
  std::vector<const RegisteredOperator*> operators = registered_operators();
};

Object describe_since(const Definitions& before) {
  const Definitions now;
  std::vector<OperatorHandle> operators;
  std::vector<const Kernel*> kernels;
  for (const Kernel* kernel : now.kernels) {
    if (std::ranges::count(before.kernels, kernel) != 0) continue;
    const Formula* formula = formula_of(kernel);
    formula != nullptr ? operators.push_back({as_operator(*formula), formula})
                       : kernels.push_back(kernel);
  }
  for (const RegisteredOperator* registered : now.operators) {
    if (std::ranges::count(before.operators, registered) != 0) continue;
    // An operator stands for the formula of its name, to which it gives another signature.
    const Operator described = registered->describe();
    const Formula* basis = nullptr;
    std::erase_if(operators, [&](const OperatorHandle& other) {
      if (other.described.name == described.name) basis = other.basis;
      return other.described.name == described.name;
    });
    operators.push_back({described, nullptr, basis});
  }
  return Object(PyTuple_Pack(2, to_tuple(operators, describe_operator).get(),
                             to_tuple(kernels, describe_kernel).get()));
}

}  // namespace

Object describe_parameter(const Parameter& parameter) {
  constexpr std::array kinds{"tensor", "index", "scalar", "integer", "boolean", "dtype"};
  const Object choices = to_tuple(parameter.choices, [](const auto& choice) {
    return Py_BuildValue("Ls", static_cast<long long>(choice.first), choice.second.c_str());
  });
  return Object(
      Py_BuildValue("ssO", parameter.name.c_str(),
                    parameter.is_list ? "list" : kinds.at(static_cast<std::size_t>(parameter.kind)),
                    choices.get()));
}

Object describe_all(PyObject*, Objects) { return describe_since({{}, {}}); }

Object is_source(PyObject*, Objects arguments) {
  return Object(PyBool_FromLong(is_source_file(to_bytes(arguments[0])) ? 1 : 0));
}

Object isolated(PyObject*, Objects arguments) {
  std::string library = to_bytes(arguments[0]);
  isolate_symbols(library);
  return Object(PyBytes_FromStringAndSize(library.data(), std::ssize(library)));
}

Object open_library(PyObject*, Objects arguments) {
  const Definitions before;
  open_user_library(to_bytes(arguments[0]), to_bytes(arguments[1]));
  return describe_since(before);
}

Object describe_formula(PyObject*, Objects arguments) {
  const Formula& formula = find_formula(to_text(arguments[0]));
  return describe_operator({as_operator(formula), &formula});
}

Object find_kernel_handle(PyObject*, Objects arguments) {
  return to_capsule(KernelHandle{&find_kernel(to_text(arguments[0]))});
}

Object describe_part(PyObject*, Objects arguments) {
  const Formula* formula = from_capsule<OperatorHandle>(arguments[0]).basis;
  for (PyObject* suffix : arguments.subspan(1))
    formula = formula_of(formula->state().find_part(to_text(suffix)));
  return describe_operator({as_operator(*formula), formula});
}

Object with_dtype(PyObject*, Objects arguments) {
  const Formula& formula = *from_capsule<OperatorHandle>(arguments[0]).formula;
  return describe_operator({as_operator_with_dtype(formula)});
}

Object fuse(PyObject*, Objects arguments) {
  const auto& [described, formula, basis] = from_capsule<OperatorHandle>(arguments[0]);
  if (formula == nullptr)
    throw ArgumentError(
        "epilogue", described.name + " cannot be an epilogue, as it is not an elementwise formula");
  return describe_operator(
      {ops::fuse(arguments[1] == Py_True ? ops::linear : ops::matmul, *formula)});
}

}  // namespace kiln::python
