#include "tools/cli/cache/sample_calls.h"

#include <fnmatch.h>
#include <kiln/settings.h>

#include <algorithm>
#include <set>

#include "dsl/format.h"
#include "dsl/text.h"
#include "kernels/schedules/walk.h"
#include "runtime/launch/registry.h"

namespace kiln::cli {
namespace {

using Kind = Parameter::Kind;

/// What the library's operators are given in place of the common dtype or a default.
struct Usual {
  const char* operators;
  const char* parameter;
  /// "*" stands for the common dtype.
  const char* values;
};

constexpr std::array usual_values{Usual{"cross_entropy", "target", "i64"},
                                  Usual{"cross_entropy", "reduction", "0 1 2"},
                                  Usual{"cross_entropy", "weight", "* f32"},
                                  Usual{"masked_softmax", "mask", "* bool"},
                                  Usual{"dropout", "seed*", "i64"},
                                  Usual{"*gelu*", "approximate", "0 1"},
                                  Usual{"*", "dim", "0 -1"},
                                  Usual{"*quantise", "group", "0 128"},
                                  Usual{"*_fp8", "scale", "* f32"},
                                  Usual{"from_fp8", "x", "f8e4m3"},
                                  Usual{"dequantise_nvfp4", "x", "f4e2m1x2"},
                                  Usual{"dequantise_nvfp4", "scale", "f8e4m3"},
                                  Usual{"dequantise_mx", "x", "f8e4m3 f4e2m1x2"},
                                  Usual{"dequantise_mx", "scale", "f8e8m0"},
                                  Usual{"dequantise", "x", "f8e4m3"},
                                  Usual{"dequantise", "scale", "f32"},
                                  Usual{"*nvfp4", "global_scale", "f32"},
                                  Usual{"*norm", "normalized_shape", "1"},
                                  Usual{"group_norm", "num_groups", "1 4"}};

/// Broadcasting more tensors than this would make too many variants.
constexpr int most_broadcast = 3;
/// The same holds for tensors that each may or may not get a gradient.
constexpr int most_chosen = 4;

class Sampler {
 public:
  Sampler(const Sampled& sampled, const BindingOptions& given, const std::string& target)
      : sampled_(sampled),
        described_(sampled.described),
        limits_(given.limits()),
        target_(target) {}

  std::vector<Rehearsed> run() && {
    const std::vector<std::string> common = limits_["dtype"];
    for (const std::string& dtype : common.empty() ? std::vector<std::string>{"f32"} : common) {
      common_ = dtype;
      // A batch of one and a row of one element each take other kernels for a weight's gradient.
      for (const Shape& whole :
           {Shape{6, 768}, Shape{1, 768}, Shape{6, 1}, Shape{768}, Shape{1}, Shape{},
            Shape{6, 4, 768}, Shape{1, 4, 768}, Shape{6, 4, 1}, Shape{2, 8, 8}}) {
        whole_ = whole;
        choose_rest(most_broadcast);
      }
    }
    if (launches_.empty() && refusal_) std::rethrow_exception(refusal_);
    return launches_;
  }

 private:
  std::vector<std::string> values_of(const Parameter& parameter) {
    if (parameter.name != "dtype" && limits_.contains(parameter.name))
      return limits_[parameter.name];
    for (const auto [operators, name, values] : usual_values) {
      if (fnmatch(operators, described_.name.c_str(), 0) == 0 &&
          fnmatch(name, parameter.name.c_str(), 0) == 0 &&
          (parameter.kind == Kind::pointer) == (std::isdigit(values[0]) == 0))
        return split_list(values, " ");
    }
    if (parameter.kind == Kind::boolean) return {"false", "true"};
    return {};
  }

  std::optional<Argument> default_of(std::size_t position) const {
    const std::size_t left = described_.parameters.size() - position;
    return left <= described_.defaults.size()
               ? std::optional(described_.defaults.end()[-std::ptrdiff_t(left)])
               : std::nullopt;
  }

  std::vector<Shape> broadcast_shapes() const {
    if (sampled_.is_elementwise || whole_.rank() == 0) return {Shape{}};
    const int last = whole_.rank() - 1;
    std::vector<Shape> shapes{Shape{}, with_extent(whole_, last, std::nullopt),
                              with_extent(whole_, last, 1), with_extent(whole_, 0, 1)};
    for (const std::int64_t extent : whole_) shapes.emplace_back(extent);
    for (std::int64_t group = 2; last == 1 && group < whole_[last]; group *= 2)
      shapes.push_back(with_extent(whole_, last, whole_[last] / group));
    return shapes;
  }

  /// Calls the operator with each choice of the arguments that are still missing.
  void choose_rest(int may_broadcast) {
    const std::size_t position = arguments_.size();
    if (position == described_.parameters.size()) return call();
    const Parameter& parameter = described_.parameters[position];
    const auto go_on = [&](const Argument& argument, int broadcast = 0) {
      if (broadcast > may_broadcast) return;
      arguments_.push_back(argument);
      choose_rest(may_broadcast - broadcast);
      arguments_.pop_back();
    };
    std::vector<std::string> values = values_of(parameter);
    const std::optional<Argument> fallback = default_of(position);
    if (parameter.kind != Kind::pointer) {
      if (!parameter.is_constant()) {
        // An operator may choose its kernels by whether such an option is on.
        if (!values.empty()) go_on(parameter.kind == Kind::scalar ? Argument(0.5) : 1);
        return go_on(fallback.value_or(1));
      }
      if (values.empty() && fallback) return go_on(*fallback);
      if (values.empty() && parameter.kind == Kind::dtype) values = {common_};
      if (values.empty())
        fail("{} needs a value for its constant: add -D {}=VALUE", described_.name, parameter.name);
      for (const std::string& text : values) {
        const Binding value = parse_binding(parameter, text);
        go_on(parameter.kind == Kind::dtype ? Argument(value.dtype()) : value.value());
      }
      return;
    }
    if (parameter.is_optional || fallback) go_on(nullptr);
    if (values.empty()) values = {holds_positions(parameter) ? "i64" : "*"};
    for (const std::string& text : values) {
      if (text == "none") continue;
      const DType dtype = DType::parse(text == "*" ? common_ : text);
      go_on(Tensor::empty(whole_, dtype, Device::meta()));
      for (const Shape& shape :
           position == 0 && !is_formula() ? std::vector<Shape>() : broadcast_shapes())
        go_on(Tensor::empty(shape, dtype, Device::meta()), 1);
    }
  }

  /// Any of a formula's tensors may be broadcast, but an operator's first has the call's shape.
  bool is_formula() const { return formula_of(find_defined_kernel(described_.name)) != nullptr; }

  bool holds_positions(const Parameter& parameter) const {
    const Formula* formula = formula_of(find_defined_kernel(described_.name));
    return formula != nullptr && formula->state().annotations.positions == parameter.name;
  }

  /// Asks for each set of gradients, or with many tensors for the first and for all.
  void call_backwards(std::span<const Argument> all) const {
    std::optional<Tensor> saved;
    described_.run({.arguments = arguments_, .saved = &saved});
    const auto tensors = std::ranges::count(described_.parameters, Kind::pointer, &Parameter::kind);
    const std::uint64_t every = (std::uint64_t{1} << tensors) - 1;
    for (std::uint64_t wanted = 1; wanted <= every;
         wanted += tensors <= most_chosen ? 1 : every - 1)
      try {
        described_.run({all, /*order=*/1, wanted});
        described_.run({all, /*order=*/1, wanted, /*in_place=*/false, &saved});
      } catch (const ArgumentError&) {
        continue;  // One of those tensors has no gradient.
      }
  }

  void call() try {
    const auto forward_and_backward = [&] {
      const std::vector<Tensor> outputs = described_.run({arguments_});
      if (!sampled_.has_backward) return;
      std::vector<Argument> all(outputs.begin(), outputs.end());
      all.insert(all.end(), arguments_.begin(), arguments_.end());
      call_backwards(all);
      // A framework leaves out the gradient of an output that was not used.
      for (std::size_t unused = 0;
           described_.reached && outputs.size() > 1 && unused < outputs.size(); ++unused) {
        const Argument given = std::exchange(all[unused], nullptr);
        call_backwards(all);
        all[unused] = given;
      }
    };
    for (Rehearsed& launch : rehearse(forward_and_backward, target_)) {
      if (seen_.insert(launch.trace.get()).second) launches_.push_back(std::move(launch));
    }
  } catch (const Error&) {
    if (!refusal_) refusal_ = std::current_exception();
  }

  const Sampled& sampled_;
  const Operator& described_;
  std::map<std::string, std::vector<std::string>> limits_;
  const std::string& target_;
  std::string common_;
  Shape whole_;
  std::vector<Argument> arguments_;
  std::set<const Trace*> seen_;
  std::vector<Rehearsed> launches_;
  /// This is the first error that a call threw.
  std::exception_ptr refusal_;
};

}  // namespace

std::vector<Sampled> sampled_operators(const std::vector<std::string>& patterns,
                                       const std::optional<std::vector<const Kernel*>>& loaded) {
  std::vector<Sampled> all;
  const auto add = [&](const Operator& described, bool is_elementwise) {
    const auto names = [&](const std::string& name, bool is_backward) {
      return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return pattern.ends_with(".backward") == is_backward &&
               fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      });
    };
    const bool has_backward = names(described.name + ".backward", true);
    if (patterns.empty() || has_backward || names(described.name, false))
      all.push_back({described, is_elementwise, has_backward});
  };
  const bool only_loaded = loaded && patterns.empty();
  std::set<std::string> registered;
  for (const RegisteredOperator* each : registered_operators()) {
    const Operator described = each->describe();
    registered.insert(described.name);
    if (!only_loaded) add(described, /*is_elementwise=*/false);
  }
  for (const Formula* formula : all_formulas()) {
    const bool is_loaded = loaded && std::ranges::count(*loaded, &formula->kernel()) != 0;
    // An operator of the library knows which calls of its formula make sense.
    if (is_loaded || (!only_loaded && !registered.contains(formula->name())))
      add(as_operator(*formula), !formula->definition().reduces);
  }
  return all;
}

std::vector<Rehearsed> sample_launches(const Sampled& sampled, const BindingOptions& given,
                                       const std::string& target) {
  Settings generic = settings();
  generic.specialise = false;
  const std::unique_ptr<const Settings, void (*)(const Settings*)> restored(
      &settings(), [](const Settings* before) { configure(*before); });
  configure(generic);
  return Sampler(sampled, given, target).run();
}

}  // namespace kiln::cli
