#include "kernels/ops/tape.h"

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
        suits ? tensor : Tensor::empty(tensor.shape(), dtype_, tensor.device()).assign(tensor),
        varies);
  }

  Taped zeros(Taped beside, const Shape& shape) {
    return keep(Tensor::zeros(shape, dtype_, beside.tensor().device()), false);
  }

  Taped keep(const Tensor& tensor, bool varies) {
    values_.push_back({tensor, varies});
    return {this, values_.size() - 1};
  }

  /// `given` are the formula's last arguments, among which `inputs` take the places of the tensors.
  /// With `wanted`, `formula` is a backward, and gives only the outputs at which that is true.
  Slots apply(const Formula& formula, const std::vector<Taped>& inputs,
              const std::vector<Argument>& given = {}, const std::vector<bool>& wanted = {}) {
    const std::vector<Parameter>& parameters = formula.definition().parameters;
    std::vector<Argument> arguments(parameters.size() - given.size(), nullptr);
    arguments.insert(arguments.end(), given.begin(), given.end());
    std::vector<std::string> names;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i].kind != Parameter::Kind::pointer) continue;
      arguments[i] = inputs[names.size()].tensor();
      names.push_back(parameters[i].name);
    }
    const bool varies = any_varies(inputs);
    FormulaOptions options;
    if (!wanted.empty()) options.only.emplace();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i]) options.only->push_back(names[inputs.size() - wanted.size() + i]);
    }
    const std::vector<Tensor> results = formula.call(arguments, options);
    Slots outputs(formula.definition().num_outputs);
    for (std::size_t i = 0, next = 0; i < outputs.size(); ++i) {
      if (wanted.empty() || wanted[i]) outputs[i] = keep(results[next++], varies);
    }
    if (varies) steps_.push_back({&formula, inputs, given, outputs});
    return outputs;
  }

  /// From the gradient of a result to that of its input number `i`.
  using Pull = std::function<Taped(Taped gradient, std::size_t i)>;

  /// A step that is no formula.
  Taped record(const Tensor& tensor, const std::vector<Taped>& inputs, Pull pull) {
    const Taped result = keep(tensor, any_varies(inputs));
    if (any_varies(inputs)) steps_.push_back({nullptr, inputs, {}, {result}, std::move(pull)});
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
  struct Step {
    const Formula* formula;
    std::vector<Taped> inputs;
    std::vector<Argument> arguments;
    Slots outputs;
    /// If it has no formula.
    Pull pull = nullptr;
  };
  using Gradients = std::map<std::size_t, Taped>;

  bool any_varies(const std::vector<Taped>& inputs) const {
    return std::ranges::any_of(inputs, [&](Taped input) { return values_[input.id].varies; });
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
    if (step.formula == nullptr) {
      for (std::size_t i = 0; i < step.inputs.size(); ++i)
        include(gradients, step.inputs[i], step.pull(gradients.at(step.outputs[0]->id), i));
      return;
    }

    std::vector<Taped> inputs;
    for (const std::optional<Taped>& output : step.outputs)
      inputs.push_back(has_gradient(output) ? gradients.at(output->id) : zeros(step.inputs[0], {}));
    std::vector<bool> wanted;
    for (const Taped input : step.inputs) {
      inputs.push_back(input);
      wanted.push_back(values_[input.id].varies);
    }
    const Slots terms = apply(step.formula->derivative(), inputs, step.arguments, wanted);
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

std::vector<Taped> taped::call(const Formula& formula, const std::vector<Taped>& inputs,
                               const std::vector<Argument>& arguments) {
  std::vector<Taped> outputs;
  for (const std::optional<Taped>& output : inputs[0].tape->apply(formula, inputs, arguments))
    outputs.push_back(*output);
  return outputs;
}

Taped taped::reshape(Taped x, const Shape& shape) {
  return x.tape->record(
      contiguous(x.tensor()).reshape(shape), {x},
      [x](Taped gradient, std::size_t) { return reshape(gradient, x.tensor().shape()); });
}

Taped taped::transpose(Taped matrix) {
  return matrix.tape->record(matrix.tensor().transpose(-1, -2), {matrix},
                             [](Taped gradient, std::size_t) { return transpose(gradient); });
}

Taped taped::matmul(Taped a, Taped b) {
  return a.tape->record(
      ops::matmul(a.tensor(), b.tensor()), {a, b}, [a, b](Taped gradient, std::size_t i) {
        return i == 0 ? sum_to(matmul(gradient, transpose(b)), a.tensor().shape())
                      : sum_to(matmul(transpose(a), gradient), b.tensor().shape());
      });
}

Taped taped::unconverted(Taped beside, const Tensor& tensor) {
  return beside.tape->keep(tensor, false);
}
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
    results.push_back(gradients[i] ? Tensor::empty_like(like).assign(gradients[i]->tensor())
                                   : Tensor::zeros_like(like));
  }
  return results;
}

}  // namespace kiln::ops
