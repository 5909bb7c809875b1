#include "runtime/launch/replay.h"

#include <kiln/settings.h>
#include <kiln/tolerance.h>

#include <cmath>

#include "dsl/format.h"
#include "runtime/devices/interpreter/interpreter.h"
#include "runtime/devices/stream_access.h"
#include "runtime/launch/registry.h"
#include "runtime/support/log.h"
#include "runtime/tensor/scratch.h"

namespace kiln {
namespace {

void report(const Trace& trace, Location at, const std::string& message) {
  std::fputs(
      fmt::format("kiln: debug: {}: in kernel '{}': {}\n", to_string(at), trace.name, message)
          .c_str(),
      stderr);
}

/// All that a tensor spans: a kernel knows nothing of its strides.
Tensor span_of(const Tensor& tensor) {
  return Tensor::borrow(tensor.data(), {tensor.span_bytes() / tensor.dtype().size()},
                        tensor.dtype(), tensor.device());
}

bool may_accumulate(const Region& region) {
  return std::ranges::any_of(region.nodes, [](const Node& node) {
    return !node.regions.empty() || node.op == Op::atomic;
  });
}

/// Empty if the two agree. The interpreter fuses nothing, has no fast approximations and sums in
/// its own order, so floats may differ a little.
std::string first_difference(const Tensor& launched, const Tensor& replayed, bool accumulates) {
  const DType dtype = launched.dtype();
  const auto describe = [](std::size_t offset, auto got, auto want) {
    return fmt::format("offset {} is {}, but {} on the interpreter", offset, got, want);
  };
  if (!dtype.is_float()) {
    const auto got = span_of(launched).to_vector<std::int64_t>();
    const auto want = span_of(replayed).to_vector<std::int64_t>();
    const auto [left, right] = std::ranges::mismatch(got, want);
    return left == got.end() ? "" : describe(left - got.begin(), *left, *right);
  }
  const std::vector<double> got = span_of(launched).to_vector<double>();
  const std::vector<double> want = span_of(replayed).to_vector<double>();
  testing::Tolerance bound = testing::Tolerance::of(dtype);
  // A sum errs in proportion to its terms, of which the largest result is the best sign.
  for (const double value : want) {
    if (accumulates && std::isfinite(value))
      bound.absolute =
          std::max(bound.absolute, std::abs(value) * (dtype == f64 ? 0x1p-45 : 0x1p-16));
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (bound.allows(got[i], want[i], dtype)) continue;
    return describe(i, got[i], want[i]) +
           fmt::format(" ({:.3g} ULP)", testing::ulp_error(got[i], want[i], dtype));
  }
  return "";
}

}  // namespace

bool is_debugged(const std::string& name) {
  return std::ranges::any_of(
      settings().debug, [&](const std::string& pattern) { return names_kernel(pattern, name); });
}

void launch_with_replay(const Trace& trace, const Executable& executable, const Launch& launch,
                        Device device, const Stream& stream) {
  if (Backend::of(device).is_capturing(stream.handle())) {
    warn_once("debug capture",
              "KILN_DEBUG does not replay launches that are captured into a graph");
    return executable.launch(launch);
  }
  if (std::ranges::any_of(launch.arguments, &Argument::is_list)) {
    warn_once("debug list", "KILN_DEBUG does not replay launches that have a TensorList");
    return executable.launch(launch);
  }
  const StreamGuard guard(stream);
  stream.synchronize();
  const ParameterSet all = ParameterSet().set();
  const Scratch copies(Device::interpreter(), launch.arguments, all, all);
  copies.restore();
  const std::vector<Argument> arguments =
      copies.substitute({launch.arguments.begin(), launch.arguments.end()});
  interpreter::NanTracker nans(trace);
  interpreter::run(trace, {launch.grid, launch.words, arguments, nullptr, false}, &nans);
  if (const Node* origin = nans.origin()) {
    report(trace, origin->location,
           fmt::format("{} makes a NaN, which is stored to {}", info(origin->op).spelling,
                       nans.destination()));
  }

  executable.launch(launch);
  stream.synchronize();
  const ParameterSet written = trace.written();
  for (const auto& [name, position] : trace.arguments) {
    if (!written[position]) continue;
    const std::string difference =
        first_difference(*launch.arguments[position].tensor, *arguments[position].tensor,
                         may_accumulate(trace.body));
    if (!difference.empty())
      return report(trace, launch.grid.location,
                    fmt::format("in '{}' on {}, {}", name, device.to_string(), difference));
  }
}

}  // namespace kiln
