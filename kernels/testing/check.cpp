// Makes subjects of formulas and kernels, and runs the tests on them.
#include <kiln/language.h>

#include <algorithm>

#include "dsl/trace/checker.h"
#include "kernels/formula/sample_arguments.h"
#include "kernels/formula/state.h"
#include "kernels/testing/subject.h"

namespace kiln::testing {
namespace {

Evaluate evaluate_in_f64(const Formula& formula, const Subject& subject,
                         const SampleArguments& arguments, bool smooth) {
  std::vector<DType> dtypes;
  dtypes.reserve(subject.inputs.size());
  for (const Subject::Part& part : subject.inputs) dtypes.push_back(part.dtype);
  return [wide = in_f64(formula, dtypes, smooth), arguments,
          parts = subject.inputs](const Columns& columns) {
    std::vector<Tensor> inputs;
    inputs.reserve(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i)
      inputs.push_back(Tensor::from(columns[i], parts[i].dtype.is_float() ? f64 : parts[i].dtype,
                                    Device::interpreter()));
    Columns results;
    for (const Tensor& output : wide->call(arguments.with(inputs), {.dtype = f64}))
      results.push_back(output.to_vector<double>());
    return results;
  };
}

Evaluate evaluate_by_rows(const Reference& reference) {
  return [reference](const Columns& columns) {
    Columns results(reference.num_outputs);
    std::vector<double> inputs(columns.size());
    std::vector<double> outputs(results.size());
    for (std::size_t row = 0; row < columns[0].size(); ++row) {
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = columns[i][row];
      reference.evaluate(inputs.data(), outputs.data());
      for (std::size_t i = 0; i < outputs.size(); ++i) results[i].push_back(outputs[i]);
    }
    return results;
  };
}

/// For a backward, `gradients` are the forward's outputs.
Subject subject_of(const Formula& formula, const SampleArguments& arguments, DType dtype,
                   const CheckOptions& options, std::span<const Subject::Part> gradients = {},
                   bool smooth = false) {
  Subject subject;
  subject.dtype = dtype;
  subject.prefix = gradients.empty() ? "" : "gradient ";
  subject.num_gradients = gradients.size();
  subject.takes_strides = true;
  const std::vector<DType> dtypes = input_dtypes(formula, options.input_dtypes, dtype);
  std::vector<Tensor> empty;
  for (std::size_t i = 0; i < formula.state().inputs.size(); ++i) {
    // An fp8 output has a wider gradient.
    const bool follows_output = i < gradients.size() && gradients[i].dtype.is_float() &&
                                !gradients[i].dtype.is_fp8() && !smooth;
    subject.inputs.push_back(
        {formula.state().input_name(i), follows_output ? gradients[i].dtype : dtypes[i]});
    empty.push_back(Tensor::empty({0}, subject.inputs.back().dtype, Device::interpreter()));
  }
  for (const Tensor& output : formula.call(arguments.with(empty))) {
    const std::size_t position = subject.inputs.size() + subject.outputs.size();
    subject.outputs.push_back(
        {formula.kernel().definition().parameters[position].name, output.dtype()});
  }
  subject.launch = [&formula, arguments](const std::vector<Tensor>& inputs,
                                         const std::vector<Tensor>& outputs) {
    formula.call(arguments.with(inputs), {.into = outputs});
  };
  subject.reference = evaluate_in_f64(formula, subject, arguments, smooth);
  return subject;
}

bool has_float_output(const Subject& subject) {
  return std::ranges::any_of(subject.outputs,
                             [](const Subject::Part& part) { return part.dtype.is_float(); });
}

void check_options(const CheckOptions& options) {
  if (options.dtypes.empty())
    refuse("dtypes", "check: the list of dtypes is empty; give at least one");
  if (!(options.min <= options.max))
    refuse("min", "check: the range from {} to {} is empty", options.min, options.max);
}

void test_derivatives(const Formula& formula, const CheckOptions& options, Report& report) {
  const SampleArguments arguments(formula, options.arguments, f64);
  const Subject forward = subject_of(formula, arguments, f64, options, {}, /*smooth=*/true);
  for (const bool from_output : {false, true}) {
    if (from_output && !formula.has_derivative_from_output()) continue;
    const Formula& backward = from_output ? formula.derivative_from_output() : formula.derivative();
    report.findings.push_back(test_derivative(
        forward, subject_of(backward, arguments, f64, options, forward.outputs, /*smooth=*/true),
        from_output, options));
  }
}

Report check_formula(const Formula& formula, const Reference* reference, CheckOptions options) {
  if (const std::optional<double> largest = formula.state().annotations.largest_input) {
    options.min = std::max(options.min, -*largest);
    options.max = std::min(options.max, *largest);
  }
  check_options(options);
  if (!formula.state().annotations.finite_differences) options.finite_differences = false;
  // An encoded dtype cannot hold a gradient, not even 0.
  for (const DType dtype : input_dtypes(formula, options.input_dtypes, options.dtypes[0]))
    options.gradients = options.gradients && !dtype.is_encoded();
  Report report{
      fmt::format("{} on {}",
                  SampleArguments(formula, options.arguments, options.dtypes[0]).to_string(),
                  options.device.to_string()),
      {}};
  if (SampleArguments(formula, options.arguments, options.dtypes[0])
          .reduces(input_dtypes(formula, options.input_dtypes, options.dtypes[0]))) {
    if (reference != nullptr)
      refuse("reference",
             "check: {} reduces rows, but a reference takes single elements; compare it with "
             "assert_close",
             formula.name());
    report.findings = test_rows(formula, options);
    return report;
  }
  bool has_gradients = false;
  for (const DType dtype : options.dtypes) {
    const SampleArguments arguments(formula, options.arguments, dtype);
    Subject forward = subject_of(formula, arguments, dtype, options);
    if (reference != nullptr) {
      if (reference->num_inputs != forward.inputs.size() ||
          reference->num_outputs != forward.outputs.size()) {
        refuse(
            "reference",
            "check: {} takes {} tensors and gives {}, but the reference takes {} numbers and gives "
            "{}",
            formula.name(), forward.inputs.size(), forward.outputs.size(), reference->num_inputs,
            reference->num_outputs);
      }
      forward.reference = evaluate_by_rows(*reference);
    }
    report.findings.push_back(test_values(forward, options));
    report.findings.push_back(test_layouts(forward, options));
    if (!options.gradients || !dtype.is_float() || !has_float_output(forward)) continue;

    has_gradients = true;
    const Subject backward =
        subject_of(formula.derivative(), arguments, dtype, options, forward.outputs);
    report.findings.push_back(test_values(backward, options));
    report.findings.push_back(test_layouts(backward, options));
    if (forward.inputs.size() > 1 && forward.inputs.back().dtype.is_float())
      report.findings.push_back(test_sums(backward, options));
    if (!formula.has_derivative_from_output()) continue;
    Subject from_output =
        subject_of(formula.derivative_from_output(), arguments, dtype, options, forward.outputs);
    from_output.prefix = "output ";
    report.findings.push_back(test_values(from_output, options));
  }
  if (has_gradients && options.finite_differences) test_derivatives(formula, options, report);
  return report;
}

}  // namespace

std::shared_ptr<const Formula> in_f64(const Formula& formula, std::vector<DType> dtypes,
                                      bool smooth) {
  FormulaDefinition wide = formula.definition();
  wide.name += ".in_f64";
  wide.body = [&state = formula.state(), dtypes = std::move(dtypes), smooth](
                  std::span<const Binding> bindings, std::span<const Value> values) {
    Tracer& tracer = Tracer::current(state.definition.location);
    tracer.ignores_rounding = smooth;
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      if (const Value& input = values[state.inputs[i]]; input.defined())
        tracer.set_storage(input, {dtypes[i]});
    }
    Results results = state.apply(bindings, values);
    for (Value& result : results) {
      if (const Tracer::Storage* storage = tracer.storage(result)) result = storage->unrounded;
      if (result.defined() && result.dtype().is_packed()) result = bitcast(result, u8);
    }
    return results;
  };
  return std::make_shared<const Formula>(std::move(wide), formula.state().num_gradients);
}

Report check(const Formula& formula, const CheckOptions& options) {
  return check_formula(formula, nullptr, options);
}

Report check(const Formula& formula, const Reference& reference, const CheckOptions& options) {
  return check_formula(formula, &reference, options);
}

Report check(const Launch& launch, const Reference& reference, const CheckOptions& options) {
  check_options(options);
  if (reference.num_inputs == 0) refuse("reference", "check: the reference takes no input");
  Report report{"the kernel on " + options.device.to_string(), {}};
  for (const DType dtype : options.dtypes) {
    Subject subject;
    subject.dtype = dtype;
    for (std::size_t i = 0; i < reference.num_inputs; ++i)
      subject.inputs.push_back({fmt::format("input{}", i), dtype});
    for (std::size_t i = 0; i < reference.num_outputs; ++i)
      subject.outputs.push_back({fmt::format("output{}", i), dtype});
    subject.launch = launch;
    subject.reference = evaluate_by_rows(reference);
    // Layouts first: their guard zones catch a missing mask before it can do harm.
    report.findings.push_back(test_layouts(subject, options));
    if (report.findings.back().failed == 0)
      report.findings.push_back(test_values(subject, options));
  }
  return report;
}

}  // namespace kiln::testing
