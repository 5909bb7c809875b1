// Products, as frameworks see them.
#include <kiln/matmul_operator.h>

#include "kernels/ops/matmul/product.h"
#include "kernels/ops/tape.h"
#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {
namespace {

/// An operator's own arguments.
struct ProductCall {
  ProductCall(const Product& base, const Formula* given, std::span<const Argument> all)
      : product(base.precision(static_cast<Precision>(integer_of(all.back())))),
        a(tensor_of(all[0])),
        b(tensor_of(all[1])),
        further(all.subspan(2, all.size() - 3)),
        epilogue(given) {
    if (epilogue != nullptr) return;
    if (!further.empty() && further[0].tensor == nullptr) further = {};
    epilogue = further.empty() ? &plain_epilogue : &bias_epilogue;
  }

  Product product;
  const Tensor& a;
  const Tensor& b;
  std::span<const Argument> further;
  const Formula* epilogue;
};

/// The same on a tape, for derivatives beyond the first.
std::vector<Taped> compose(const ProductCall& call, std::span<const std::optional<Taped>> tensors) {
  const Factors factors(call.product, call.a, call.b);
  if (!tensors[0] && !tensors[1])
    factors.expect.fail(factors.is_linear ? "x" : "a",
                        "has integers, and a product of integers has no gradient");
  const Taped left = tensors[0] ? *tensors[0] : taped::constant(*tensors[1], call.a);
  const Taped right = tensors[1] ? *tensors[1] : taped::constant(left, call.b);
  const Taped a = taped::reshape(left, factors.a.shape());
  const Taped b = factors.is_linear && !factors.b_is_vector
                      ? taped::transpose(right)
                      : taped::reshape(right, factors.b.shape());
  std::vector<Taped> inputs{taped::reshape(taped::matmul(a, b), factors.shape)};
  std::vector<Argument> arguments{nullptr};
  for (const Argument& argument : call.further) {
    arguments.push_back(argument);
    if (argument.tensor == nullptr) continue;
    const std::optional<Taped>& tensor = tensors[inputs.size() + 1];
    inputs.push_back(tensor ? *tensor : taped::unconverted(a, *argument.tensor));
  }
  return taped::call(*call.epilogue, inputs, arguments);
}

std::string subscripts_of(const ProductCall& call, std::size_t num_tensors) {
  const Factors factors(call.product, call.a, call.b);
  const FormulaPlan plan = factors.plan(*call.epilogue, call.further);
  std::vector<Argument> arguments = plan.arguments;
  arguments[0] = plan.inputs[0];
  const std::string elementwise = as_operator(*call.epilogue).subscripts(arguments);
  const std::size_t end = elementwise.find_first_of(",-");

  std::string batch = elementwise.substr(0, end);
  const auto take_last = [&](bool absent) {
    if (absent) return std::string();
    const char last = batch.back();
    batch.pop_back();
    return std::string(1, last);
  };
  const std::string n = take_last(factors.b_is_vector);
  const std::string m = take_last(factors.a_is_vector);
  // The parts of a sum add up only if nothing follows it.
  const std::string k = call.epilogue == &plain_epilogue ? "z" : "Z";
  const auto batches_of = [&](const Tensor& matrix) {
    std::string own = batch.substr(batch.size() + 2 - matrix.rank());
    for (int dim = 0; dim < std::ssize(own); ++dim)
      own[dim] = matrix.size(dim) == 1 ? '.' : own[dim];
    return own;
  };
  const std::string absent_bias(num_tensors - 1 - plan.inputs.size(), ',');
  return batches_of(factors.a) + m + k + "," + batches_of(factors.b) +
         (factors.is_linear ? n + k : k + n) + absent_bias + elementwise.substr(end);
}

/// `further` are the parameters between the operands and the precision.
Operator describe(const Product& product, const Formula* epilogue,
                  std::span<const Parameter> further, std::vector<Argument> defaults) {
  std::vector<Parameter> parameters = parameters_of<Ptr, Ptr, Precision>(
      product.is_linear() ? "Ptr x, Ptr weight, Precision precision"
                          : "Ptr a, Ptr b, Precision precision");
  for (Parameter& parameter : parameters)
    parameter.name = epilogue != nullptr ? name_beside(*epilogue, parameter.name) : parameter.name;
  parameters.insert(parameters.begin() + 2, further.begin(), further.end());
  defaults.emplace_back(Precision::ieee);
  const int num_outputs = epilogue != nullptr ? epilogue->definition().num_outputs : 1;
  const Arity arity{static_cast<std::size_t>(
                        std::ranges::count(parameters, Parameter::Kind::pointer, &Parameter::kind)),
                    static_cast<std::size_t>(num_outputs)};

  const auto run = [=, count = parameters.size()](const OperatorCall& given) {
    const ProductCall call(product, epilogue, given.arguments.last(count));
    if (given.order == 0) return call.product.call(call.a, call.b, *call.epilogue, call.further);
    if (given.order > 1) return differentiate(std::bind_front(compose, call), arity, given);
    std::vector<Tensor> grads;
    for (const Argument& grad : given.arguments.first(num_outputs))
      grads.push_back(tensor_of(grad));
    return call.product.call_backward(grads, call.a, call.b, *call.epilogue, call.further,
                                      given.wanted);
  };
  return {.name = product.name() + (epilogue != nullptr ? "_then_" + epilogue->name() : ""),
          .parameters = parameters,
          .defaults = std::move(defaults),
          .num_outputs = num_outputs,
          .run = run,
          .subscripts =
              [=](auto all) { return subscripts_of({product, epilogue, all}, arity.tensors); },
          .autocast = Autocast::narrow};
}

const RegisteredOperator matmul_operator([] { return describe(matmul, nullptr, {}, {}); });
const RegisteredOperator linear_operator([] {
  return describe(linear, nullptr, parameters_of<Ptr>("Ptr bias"), {nullptr});
});

}  // namespace

Operator fuse(const Product& product, const Formula& epilogue) {
  check_epilogue(epilogue);
  return describe(product, &epilogue, std::span(epilogue.definition().parameters).subspan(1),
                  {epilogue.defaults().begin(), epilogue.defaults().end()});
}

}  // namespace kiln::ops
