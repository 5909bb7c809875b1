#include "kernels/schedules/parameters.h"

#include <algorithm>

#include "dsl/trace/tracer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

std::string output_name(const Formula::State& formula, int output) {
  if (formula.num_gradients != 0)
    return "grad_" + formula.input_name(formula.num_gradients + output);
  return formula.definition.num_outputs == 1 ? "out" : fmt::format("out{}", output);
}

/// No memory has an address this high, and those of the meta device start at twice this.
constexpr std::uintptr_t index_origin = std::uintptr_t{1} << 61;

}  // namespace

Tensor index_tensor(const Shape& shape, Device device, std::int64_t first) {
  return Tensor::borrow(std::bit_cast<void*>(index_origin + first * i64.size()), shape, i64,
                        device);
}

std::int64_t first_index_of(const Tensor& view) {
  return static_cast<std::int64_t>(address_of(view) - index_origin) / i64.size();
}

KernelSignature::KernelSignature(const Formula::State& formula)
    : formula_(formula), taken_(formula.definition.parameters) {
  for (const int position : formula.inputs) parameters.push_back(taken_[position]);
  if (formula.definition.is_indexed) parameters.back().kind = Parameter::Kind::index;
  for (int i = 0; i < formula.definition.num_outputs; ++i)
    add(output_name(formula, i), detail::parameter_of<Ptr>());
}

void KernelSignature::add(const std::string& name, Parameter parameter) {
  parameter.name = unused_name(name, taken_);
  parameters.push_back(taken_.emplace_back(std::move(parameter)));
}

void KernelSignature::index(const IndexName& name, std::int64_t, Specialise) {
  add((name.tensor ? parameters[*name.tensor].name + "_" : "") + name.text +
          (name.number ? std::to_string(*name.number) : ""),
      detail::parameter_of<Index>());
}

void KernelSignature::others() {
  for (const int position : formula_.others) parameters.push_back(taken_[position]);
}

void KernelArguments::index(const IndexName&, Value& value, Specialise specialise) {
  // The analysis of alignment takes the result of a bitcast for no size.
  value = specialise == Specialise::yes ? values_[next_] : bitcast(values_[next_], i64);
  ++next_;
}

std::pair<std::vector<Binding>, std::vector<Value>> KernelArguments::formula_arguments() const {
  std::vector<Binding> bindings(formula.definition.parameters.size());
  std::vector<Value> values(bindings.size());
  for (const auto& [positions, first] :
       {std::pair(&formula.inputs, std::size_t{0}), {&formula.others, others_}}) {
    for (std::size_t next = first; const int position : *positions) {
      bindings[position] = bindings_[next];
      values[position] = values_[next++];
    }
  }
  if (formula.definition.is_indexed) bindings.back() = i64;
  return {bindings, values};
}

std::vector<std::int64_t> KernelArguments::formula_bindings() const {
  std::vector<std::int64_t> values(formula.definition.parameters.size());
  std::ranges::transform(formula_arguments().first, values.begin(), &Binding::value);
  return values;
}

Value KernelArguments::read(std::size_t input, const Value& places, const Operand& mask,
                            const Operand& other) const {
  if (formula.is_index(input)) return other.is_literal ? places : where(mask.value, places, other);
  return mask.is_literal ? load(places) : load(places, mask, other);
}

bool KernelArguments::has_narrow_outputs() const {
  const auto outputs = values_.first(num_tensors(formula)).subspan(formula.inputs.size());
  return std::ranges::all_of(outputs, [](const Value& output) {
    return !output.defined() || is_narrow_float(output.dtype());
  });
}

std::vector<Value> KernelArguments::evaluate(std::span<const Value> inputs) const {
  auto [bindings, values] = formula_arguments();
  for (std::size_t i = 0; i < inputs.size(); ++i) values[formula.inputs[i]] = inputs[i];
  std::vector<Value> outputs = formula.apply(bindings, values);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    // The store would round a second time to no effect.
    const Ptr output = tensor(inputs.size() + i);
    const Tracer::Storage* storage = Tracer::current(Location::current()).storage(outputs[i]);
    if (storage != nullptr && output.present() && storage->dtype == output.dtype())
      outputs[i] = storage->unrounded;
  }
  return outputs;
}

}  // namespace kiln
