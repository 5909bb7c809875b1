#include <atomic>
#include <future>
#include <thread>

#include "dsl/format.h"
#include "kernels/formula/sample_arguments.h"
#include "kernels/testing/subject.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"
#include "tools/cli/check/checks.h"

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const testing::Report& report) {
  Json json{{"subject", report.subject}, {"findings", Json::array()}};
  for (const testing::Finding& finding : report.findings) {
    json["findings"].push_back({{"test", finding.test},
                                {"dtype", finding.dtype.name()},
                                {"compared", finding.compared},
                                {"failed", finding.failed},
                                {"ill_conditioned", finding.ill_conditioned},
                                {"worst_ill_conditioned_ulp", finding.worst_ill_conditioned_ulp},
                                {"worst_ulp", finding.worst_ulp},
                                {"worst", finding.worst}});
  }
  return json;
}

Outcome check_formula(const Formula& formula, const testing::CheckOptions& options) try {
  const Stopwatch stopwatch;
  const testing::Report report = testing::check(formula, options);
  return {formula.name(), report.passed() ? Outcome::Status::passed : Outcome::Status::failed,
          report.to_string(), to_json(report), stopwatch.milliseconds() / 1000};
} catch (const Error& error) {
  return failed_with(formula.name(), error);
}

/// The first output's error while the first input crosses its range, and the others are 1.
void plot_errors(const Formula& formula, const testing::CheckOptions& options, DType dtype,
                 Plot& plot) {
  const SampleArguments arguments(formula, options.arguments, dtype);
  const std::vector<DType> dtypes = input_dtypes(formula, options.input_dtypes, dtype);
  if (arguments.reduces(dtypes) || !dtypes[0].is_float()) {
    return warn_once(
        formula.name(),
        fmt::format("{} is not plotted, as it is not an elementwise formula of a float",
                    formula.name()));
  }
  const double min = std::isfinite(options.min) ? options.min : std::min(-10.0, options.max - 20);
  const double max = std::isfinite(options.max) ? options.max : std::max(10.0, options.min + 20);
  constexpr int count = 8192;
  std::vector<Tensor> inputs;
  std::vector<Tensor> wide;
  for (const DType input_dtype : dtypes) {
    std::vector<double> values(count, 1);
    for (int i = 0; inputs.empty() && i < count; ++i)
      values[i] = std::lerp(min, max, i / (count - 1.0));
    values =
        inputs.emplace_back(Tensor::from(values, input_dtype, options.device)).to_vector<double>();
    wide.push_back(
        Tensor::from(values, input_dtype.is_float() ? f64 : input_dtype, Device::interpreter()));
  }
  const Tensor output = formula.call(arguments.with(inputs))[0];
  const auto xs = wide[0].to_vector<double>();
  const auto got = output.to_vector<double>();
  const auto want = testing::in_f64(formula, dtypes, /*smooth=*/false)
                        ->call(arguments.with(wide), {.dtype = f64})[0]
                        .to_vector<double>();
  Series& series = plot.series.emplace_back(Series{fmt::format(
      "{} in {}, against {}", arguments.to_string(), dtype, formula.state().input_name(0))});
  for (int i = 0; i < count; ++i)
    series.points.emplace_back(xs[i], testing::ulp_error(got[i], want[i], output.dtype()));
}

}  // namespace

void check_formulas(const CheckCommand& command, const Subjects& subjects, Plot& plot,
                    const std::function<void(Outcome)>& report) {
  const Selection& selection = command.selection;
  const auto options_for = [&](const Formula& formula) {
    return testing::CheckOptions{subjects.device,
                                 selection.dtypes(),
                                 selection.arguments(formula),
                                 command.tolerance(),
                                 command.min,
                                 command.max,
                                 !command.no_gradients,
                                 !command.no_finite_differences,
                                 selection.input_dtypes(formula)};
  };
  std::vector<std::packaged_task<Outcome()>> tasks;
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(subjects.formulas.size());
  for (const Formula* formula : subjects.formulas) {
    const auto task = [formula, options = options_for(*formula)] {
      return check_formula(*formula, options);
    };
    outcomes.push_back(tasks.emplace_back(task).get_future());
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers;
  while (workers.size() < std::min<std::size_t>(available_processors(), tasks.size())) {
    workers.emplace_back([&] {
      for (std::size_t i = next++; i < tasks.size(); i = next++) tasks[i]();
    });
  }
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Outcome outcome = outcomes[i].get();
    report(outcome);
    if (command.plot.empty() || outcome.details.contains("error")) continue;
    const testing::CheckOptions options = options_for(*subjects.formulas[i]);
    for (const DType dtype : options.dtypes)
      plot_errors(*subjects.formulas[i], options, dtype, plot);
  }
}

}  // namespace kiln::cli
