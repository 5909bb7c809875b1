// What a formula's kernels share: how their parameters are laid out, and read back.
#pragma once

#include <kiln/language.h>

#include "dsl/tracer.h"
#include "runtime/formula/kernels.h"

namespace kiln {

inline std::size_t num_tensors(const Formula::State& formula) {
  return formula.inputs.size() + formula.definition.num_outputs;
}

/// How many constants hold a digit for each tensor.
inline std::size_t num_digit_constants(const Formula::State& formula) {
  return (num_tensors(formula) - 1) / digits_per_access_constant + 1;
}

/// Collects a kernel's parameters. Those that are Kiln's own give way to the formula's names.
class KernelSignature {
 public:
  explicit KernelSignature(const Formula::State& formula)
      : formula_(formula), taken_(formula.definition.parameters) {
    for (const int position : formula.inputs) parameters.push_back(taken_[position]);
    for (int i = 0; i < formula.definition.num_outputs; ++i)
      add(output_name(i), Parameter::Kind::pointer);
  }

  void add(const std::string& name, Parameter::Kind kind) {
    parameters.push_back(taken_.emplace_back(Parameter{unused_name(name, taken_), kind}));
  }
  void add_strides(int rank) {
    for (std::size_t i = 0; i < num_tensors(formula_); ++i) {
      for (int dim = 0; dim < rank; ++dim)
        add(fmt::format("{}_stride{}", parameters[i].name, dim), Parameter::Kind::index);
    }
  }
  void add_others() {
    for (const int position : formula_.others) parameters.push_back(taken_[position]);
  }

  std::vector<Parameter> parameters;

 private:
  std::string output_name(int output) const {
    if (formula_.num_gradients != 0)
      return "grad_" + formula_.input_name(formula_.num_gradients + output);
    return formula_.definition.num_outputs == 1 ? "out" : fmt::format("out{}", output);
  }

  const Formula::State& formula_;
  std::vector<Parameter> taken_;
};

/// Hands out a kernel's arguments in the order of its parameters.
class KernelArguments {
 public:
  KernelArguments(const Formula::State& formula, std::span<const Binding> bindings,
                  std::span<const Value> values)
      : formula_(formula), bindings_(bindings), values_(values), next_(num_tensors(formula)) {}

  Ptr tensor(std::size_t index) const { return values_[index]; }
  /// The cast does nothing, but an index that has been through it is no stride to the launch. So
  /// whether it is a multiple of 16 makes no variant.
  Value index() { return bitcast(values_[next_++], i64); }
  /// An index as it is.
  Value stride() { return values_[next_++]; }
  std::vector<int> digits() {
    std::vector<int> all;
    for (std::size_t i = 0; i < num_digit_constants(formula_); ++i) {
      for (const char digit : std::to_string(constant())) all.push_back(digit - '0');
    }
    return all;
  }
  std::int64_t constant() { return bindings_[next_++].value(); }
  void skip_others() { others_ = std::exchange(next_, next_ + formula_.others.size()); }

  /// The formula's outputs, as they are stored.
  std::vector<Value> evaluate(std::span<const Value> inputs) const {
    std::vector<Binding> bindings(formula_.definition.parameters.size());
    std::vector<Value> values(bindings.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) values[formula_.inputs[i]] = inputs[i];
    for (std::size_t i = 0; i < formula_.others.size(); ++i) {
      bindings[formula_.others[i]] = bindings_[others_ + i];
      values[formula_.others[i]] = values_[others_ + i];
    }
    std::vector<Value> outputs = formula_.apply(bindings, values);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      // The store would round a second time to no effect.
      const Ptr output = tensor(inputs.size() + i);
      const Tracer::Storage* storage = Tracer::current(Location::current()).storage(outputs[i]);
      if (storage != nullptr && output.present() && storage->dtype == output.dtype())
        outputs[i] = storage->unrounded;
    }
    return outputs;
  }

 private:
  const Formula::State& formula_;
  std::span<const Binding> bindings_;
  std::span<const Value> values_;
  std::size_t next_;
  std::size_t others_ = 0;
};

}  // namespace kiln
