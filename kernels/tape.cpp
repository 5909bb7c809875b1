#include "kernels/tape.h"

#include <deque>
#include <map>

namespace kiln::ops {
namespace {

const Elementwise add(define_formula(
    "kiln.add", "Value a, Value b", 1, +[](Value a, Value b) -> Results { return a + b; }));
const Elementwise multiply(define_formula(
    "kiln.multiply", "Value a, Value b", 1, +[](Value a, Value b) -> Results { return a * b; }));
const Elementwise affine(define_formula(
    "kiln.affine", "Value x, Scalar factor, Scalar offset", 1,
    +[](Value x, Scalar factor, Scalar offset) -> Results { return x * factor + offset; }));
const Elementwise logarithm(
    define_formula("kiln.log", "Value x", 1, +[](Value x) -> Results { return kiln::log(x); }));
const Elementwise inverse_root(
    define_formula("kiln.rsqrt", "Value x", 1, +[](Value x) -> Results { return kiln::rsqrt(x); }));

const Elementwise weighted(define_formula(
    "kiln.weigh", "Value x, Value weight", 1,
    +[](Value x, Value weight) -> Results { return where(weight != 0, x, 0) * weight; }));

using Slots = std::vector<std::optional<Taped>>;

}  // namespace

class Tape {
 public:
  explicit Tape(DType dtype) : dtype_(dtype) {}

  const Tensor& tensor(std::size_t id) const { return values_[id].tensor; }

  Taped leaf(const Tensor& tensor, bool varies) {
    const bool suits = tensor.dtype() == dtype_ && tensor.is_contiguous();
    return keep(
        suits ? tensor : assign(Tensor::empty(tensor.shape(), dtype_, tensor.device()), tensor),
        varies);
  }

  Taped zeros(Taped beside, const Shape& shape) {
    return keep(Tensor::zeros(shape, dtype_, beside.tensor().device()), false);
  }

  /// With `wanted`, `formula` is a backward, and gives only the outputs at which that is true.
  Slots apply(const Formula& formula, const std::vector<Taped>& inputs,
              const std::vector<Argument>& others = {}, const std::vector<bool>& wanted = {}) {
    std::vector<Argument> arguments;
    bool varies = false;
    for (const Taped input : inputs) {
      arguments.emplace_back(input.tensor());
      varies = varies || values_[input.id].varies;
    }
    arguments.insert(arguments.end(), others.begin(), others.end());
    FormulaOptions options;
    if (!wanted.empty()) options.only.emplace();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i])
        options.only->push_back(
            formula.definition().parameters[inputs.size() - wanted.size() + i].name);
    }
    const std::vector<Tensor> results = formula.call(arguments, options);
    Slots outputs(formula.definition().num_outputs);
    for (std::size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (wanted.empty() || wanted[i]) outputs[i] = keep(results[next++], varies);
    }
    if (varies) steps_.push_back({&formula, inputs, others, outputs});
    return outputs;
  }

  Taped reshape(Taped x, const Shape& shape) {
    const Taped result = keep(contiguous(x.tensor()).reshape(shape), values_[x.id].varies);
    if (values_[x.id].varies) steps_.push_back({nullptr, {x}, {}, {result}});
    return result;
  }

  /// `tensors` are those of a backward of that order, and `counts` has the number of outputs at
  /// each.
  Slots run(const Composition& composition, std::span<const std::size_t> counts, int order,
            std::span<const std::optional<Taped>> tensors) {
    if (order == 0) {
      const std::vector<Taped> outputs = composition(tensors);
      return {outputs.begin(), outputs.end()};
    }
    const std::size_t begin = steps_.size();
    const auto inner = tensors.subspan(counts[order - 1]);
    const Slots outputs = run(composition, counts, order - 1, inner);
    Gradients gradients;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] && tensors[i]) include(gradients, *outputs[i], *tensors[i]);
    }
    for (std::size_t step = steps_.size(); step-- > begin;) sweep(steps_[step], gradients);
    Slots results(inner.size());
    for (std::size_t i = 0; i < inner.size(); ++i) {
      if (inner[i] && gradients.contains(inner[i]->id)) results[i] = gradients.at(inner[i]->id);
    }
    return results;
  }

 private:
  struct Entry {
    Tensor tensor;
    bool varies;
  };
  /// A reshape has no formula.
  struct Step {
    const Formula* formula;
    std::vector<Taped> inputs;
    std::vector<Argument> others;
    Slots outputs;
  };
  using Gradients = std::map<std::size_t, Taped>;

  Taped keep(const Tensor& tensor, bool varies) {
    values_.push_back({tensor, varies});
    return {this, values_.size() - 1};
  }

  static void include(Gradients& gradients, Taped value, Taped term) {
    const auto [place, is_new] = gradients.try_emplace(value.id, term);
    if (!is_new) place->second = place->second + term;
  }

  void sweep(const Step& step, Gradients& gradients) {
    const auto has_gradient = [&](const std::optional<Taped>& output) {
      return output && gradients.contains(output->id);
    };
    if (std::ranges::none_of(step.outputs, has_gradient)) return;
    if (step.formula == nullptr)
      return include(gradients, step.inputs[0],
                     reshape(gradients.at(step.outputs[0]->id), step.inputs[0].tensor().shape()));

    std::vector<Taped> inputs;
    for (const std::optional<Taped>& output : step.outputs)
      inputs.push_back(has_gradient(output) ? gradients.at(output->id) : zeros(step.inputs[0], {}));
    std::vector<bool> wanted;
    for (const Taped input : step.inputs) {
      inputs.push_back(input);
      wanted.push_back(values_[input.id].varies);
    }
    const Slots terms = apply(step.formula->derivative(), inputs, step.others, wanted);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (terms[i]) include(gradients, step.inputs[i], *terms[i]);
    }
  }

  DType dtype_;
  std::deque<Entry> values_;
  std::deque<Step> steps_;
};

const Tensor& Taped::tensor() const { return tape->tensor(id); }

Taped operator+(Taped a, Taped b) { return *a.tape->apply(add, {a, b})[0]; }
Taped operator-(Taped a, Taped b) { return a + taped::scale(b, -1); }
Taped operator*(Taped a, Taped b) { return *a.tape->apply(multiply, {a, b})[0]; }

Taped taped::scale(Taped x, double factor, double offset) {
  return *x.tape->apply(affine, {x}, {factor, offset})[0];
}
Taped taped::weigh(Taped x, Taped weight) { return *x.tape->apply(weighted, {x, weight})[0]; }
Taped taped::exp(Taped x) { return *x.tape->apply(ops::exp, {x})[0]; }
Taped taped::log(Taped x) { return *x.tape->apply(logarithm, {x})[0]; }
Taped taped::rsqrt(Taped x) { return *x.tape->apply(inverse_root, {x})[0]; }
Taped taped::reshape(Taped x, const Shape& shape) { return x.tape->reshape(x, shape); }
Taped taped::constant(Taped beside, const Tensor& tensor) {
  return beside.tape->leaf(tensor, false);
}

Taped taped::sum_to(Taped x, const Shape& shape) {
  return *x.tape->apply(add.derivative(), {x, constant(x, x.tensor()), x.tape->zeros(x, shape)}, {},
                        {false, true})[1];
}

Taped taped::log_softmax(Taped x, int axis) {
  if (x.tensor().numel() == 0) return x;
  const Taped highest = constant(x, max(x.tensor(), axis, /*keep_axis=*/true));
  const Taped shifted = x - highest;
  return shifted - log(sum_to(exp(shifted), highest.tensor().shape()));
}

std::vector<Tensor> differentiate(const Composition& composition, Arity arity,
                                  const OperatorCall& call) {
  std::vector<const Tensor*> given;
  DType dtype = f32;
  for (const Argument& argument : call.arguments) {
    if (argument.kind != Parameter::Kind::pointer) continue;
    given.push_back(argument.tensor);
    if (argument.tensor != nullptr && argument.tensor->dtype() == f64) dtype = f64;
  }
  // A backward has an output for each tensor of the order before, and a tensor for each of both.
  std::vector<std::size_t> counts{arity.outputs};
  for (std::size_t tensors = arity.tensors; std::ssize(counts) <= call.order;)
    counts.push_back(std::exchange(tensors, tensors + counts.back()));

  Tape tape(dtype);
  Slots tensors;
  for (const Tensor* tensor : given) {
    tensors.push_back(tensor != nullptr && tensor->dtype().is_float()
                          ? std::optional(tape.leaf(*tensor, true))
                          : std::nullopt);
  }
  const Slots gradients = tape.run(composition, counts, call.order, tensors);
  std::vector<Tensor> results;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!call.wants(i)) continue;
    const Tensor& like = *given[given.size() - gradients.size() + i];
    results.push_back(gradients[i] ? assign(Tensor::empty_like(like), gradients[i]->tensor())
                                   : Tensor::zeros(like.shape(), like.dtype(), like.device()));
  }
  return results;
}

}  // namespace kiln::ops
