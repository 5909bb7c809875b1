#include "kernels/formula/sample_arguments.h"

#include <kiln/maths.h>

#include <algorithm>

#include "kernels/formula/call.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

Argument sample_for(const Formula& formula, const Parameter& parameter, DType dtype) {
  switch (parameter.kind) {
    case Kind::pointer: return nullptr;
    case Kind::scalar: return 0.75;
    case Kind::index: return 3;
    case Kind::boolean: return false;
    case Kind::dtype: return dtype;
    default:
      refuse(parameter.name,
             "{} needs a value for its constant: add -D {}=VALUE, or a KILN_DEFAULTS",
             formula.definition().signature(), parameter.name);
  }
}

}  // namespace

SampleArguments::SampleArguments(const Formula& formula, const Config& given, DType dtype)
    : formula_(formula) {
  const std::vector<Parameter>& parameters = formula.definition().parameters;
  formula.state().check_count(parameters.size());
  for (const Config::Item& item : given.items()) {
    const auto found = std::ranges::find(parameters, item.name, &Parameter::name);
    if (found == parameters.end() || found->kind == Kind::pointer)
      refuse(item.name, "{} has no scalar or constant '{}'", formula.definition().signature(),
             item.name);
  }
  for (const Parameter& parameter : parameters) {
    const std::size_t left = parameters.size() - arguments_.size();
    const auto item = std::ranges::find(given.items(), parameter.name, &Config::Item::name);
    arguments_.push_back(item != given.items().end() ? item->value
                         : left <= formula.defaults().size()
                             ? formula.defaults().last(left)[0]
                             : sample_for(formula, parameter, dtype));
  }
}

std::vector<Argument> SampleArguments::with(const std::vector<Tensor>& tensors) const {
  return with_arguments({tensors.begin(), tensors.end()});
}

std::vector<Argument> SampleArguments::with(
    const std::vector<std::optional<Tensor>>& tensors) const {
  return with_arguments({tensors.begin(), tensors.end()});
}

const Formula::State::Summary& SampleArguments::summary(std::span<const DType> dtypes) const {
  std::vector<Tensor> tensors;
  for (const DType dtype : dtypes) tensors.push_back(Tensor::empty({}, dtype, Device::meta()));
  return summary_of(formula_, with(tensors));
}

std::int64_t SampleArguments::row_length(std::span<const DType> dtypes, std::int64_t length) const {
  const std::vector<std::int64_t>& groups = summary(dtypes).groups;
  return groups.empty() ? length : cdiv(length, groups.back()) * groups.back();
}

std::vector<Argument> SampleArguments::with_arguments(std::vector<Argument> tensors) const {
  const std::vector<int>& inputs = formula_.state().inputs;
  auto next = tensors.end() - std::ssize(inputs);
  std::vector<Argument> all = arguments_;
  all.insert(all.begin(), tensors.begin(), next);
  for (const int position : inputs) all[tensors.size() - inputs.size() + position] = *next++;
  return all;
}

std::vector<DType> input_dtypes(const Formula& formula, const Config& named, DType common) {
  const Formula::State& state = formula.state();
  std::vector<DType> dtypes(state.inputs.size(), common);
  for (std::size_t input = 0; input < dtypes.size(); ++input) {
    if (holds_positions(formula, input)) dtypes[input] = i64;
  }
  for (const Config::Item& item : named.items()) {
    std::size_t input = 0;
    while (input < dtypes.size() && state.input_name(input) != item.name) ++input;
    if (input == dtypes.size() || item.value.kind != Kind::dtype)
      refuse(item.name, "'{}' must name a tensor of {}, and its value must be a dtype", item.name,
             formula.definition().signature());
    dtypes[input] = Binding(named[item.name]).dtype();
  }
  return dtypes;
}

std::string SampleArguments::to_string() const {
  std::vector<std::string> parts;
  for (const int position : formula_.state().others) {
    const Parameter& parameter = formula_.definition().parameters[position];
    const Number value = arguments_[position].number;
    const bool is_named =
        arguments_[position].kind == Kind::dtype || parameter.kind == Kind::boolean;
    parts.push_back(parameter.name + "=" +
                    (is_named
                         ? kiln::to_string(parameter, static_cast<std::int64_t>(value.encode(i64)))
                         : value.to_string()));
  }
  return parts.empty() ? formula_.name()
                       : fmt::format("{}({})", formula_.name(), fmt::join(parts, ", "));
}

}  // namespace kiln
