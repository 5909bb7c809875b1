// Products, as frameworks see them.
#include <kiln/matmul_operator.h>

#include <list>

#include "kernels/ops/matmul/higher_gradients.h"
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

std::vector<Tensor> run_higher(const ProductCall& call, std::size_t num_forward_tensors,
                               const OperatorCall& given) {
  if (!call.a.dtype().is_float() && !call.b.dtype().is_float())
    Expect{call.product.name()}.fail(call.product.is_linear() ? "x" : "a",
                                     "has integers, and a product of integers has no gradient");
  const Few<const Tensor*> tensors = tensors_of(given);
  const std::vector<std::optional<Tensor>> gradients = higher_gradients(
      call.product, *call.epilogue, call.further, span_of(tensors), num_forward_tensors, given);
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Tensor* like = tensors[tensors.size() - gradients.size() + i];
    if (like == nullptr || !given.wants(i)) continue;
    results.push_back(gradients[i] ? Tensor::empty_like(*like).assign(*gradients[i])
                                   : Tensor::zeros_like(*like));
  }
  return results;
}

/// It works the gradients out on the meta device, and sees which there are.
std::uint64_t reached(const ProductCall& call, std::size_t num_forward_tensors,
                      OperatorCall given) {
  if (given.order == 0) return ~std::uint64_t{0};
  given.wanted = ~std::uint64_t{0};
  std::list<Tensor> layouts;
  Few<const Tensor*> tensors = tensors_of(given);
  for (const Tensor*& tensor : tensors) {
    if (tensor != nullptr)
      tensor =
          &layouts.emplace_back(Tensor::empty(tensor->shape(), tensor->dtype(), Device::meta()));
  }
  std::uint64_t bits = 0;
  for (int i = 0; const std::optional<Tensor>& gradient :
                  higher_gradients(call.product, *call.epilogue, call.further, span_of(tensors),
                                   num_forward_tensors, given))
    bits |= std::uint64_t{gradient.has_value()} << i++;
  return bits;
}

std::string subscripts_of(const ProductCall& call, std::size_t num_tensors) {
  const Factors factors(call.product, call.a, call.b);
  const FormulaPlan plan = factors.plan(*call.epilogue, call.further);
  std::vector<Argument> arguments = plan.arguments;
  arguments[0] = plan.inputs[0];
  if (call.epilogue->definition().reduces) arguments.emplace_back(-1);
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
    std::string batch_letters = batch.substr(batch.size() + 2 - matrix.rank());
    for (int dim = 0; dim < std::ssize(batch_letters); ++dim)
      batch_letters[dim] = matrix.size(dim) == 1 ? '.' : batch_letters[dim];
    return batch_letters;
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
  const auto num_tensors = static_cast<std::size_t>(
      std::ranges::count(parameters, Parameter::Kind::pointer, &Parameter::kind));

  const auto run = [=, count = parameters.size()](const OperatorCall& given) {
    const ProductCall call(product, epilogue, given.arguments.last(count));
    if (given.order == 0) return call.product.call(call.a, call.b, *call.epilogue, call.further);
    if (given.order > 1) return run_higher(call, num_tensors, given);
    return call.product.call_partial_backward(given.arguments.first(num_outputs), call.a, call.b,
                                              *call.epilogue, call.further, given.wanted);
  };
  return {
      .name = product.name() + (epilogue != nullptr ? "_then_" + epilogue->name() : ""),
      .parameters = parameters,
      .defaults = std::move(defaults),
      .num_outputs = num_outputs,
      .run = run,
      .subscripts = [=](auto all) { return subscripts_of({product, epilogue, all}, num_tensors); },
      .autocast = Autocast::narrow,
      .reached =
          [=, count = parameters.size()](const OperatorCall& given) {
            return reached({product, epilogue, given.arguments.last(count)}, num_tensors, given);
          },
      .reads =
          [=](const OperatorCall& given) {
            // With no epilogue, the gradient of each operand needs only the other.
            return epilogue != nullptr ? ~std::uint64_t{0}
                                       : (given.wants(1) ? 1U : 0U) | (given.wants(0) ? 2U : 0U);
          }};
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
