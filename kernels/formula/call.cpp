// Takes a call on tensors from its outputs to its launch.
#include "kernels/formula/call.h"

#include <kiln/cache.h>

#include <algorithm>

#include "kernels/formula/argument_checks.h"
#include "kernels/formula/saving.h"
#include "kernels/schedules/parameters.h"
#include "kernels/schedules/sums.h"
#include "runtime/launch/call.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

class TensorCall {
 public:
  TensorCall(Formula::State& formula, std::span<const Argument> given,
             const FormulaOptions& options, std::uint64_t wanted = all_outputs,
             std::span<const DType> dtypes = {})
      : formula_(formula),
        options_(options),
        dtypes_(dtypes),
        arguments_(with_defaults(formula, given)),
        blamed_(1, 1, 1, formula.definition.location),
        checked_(formula.as_kernel, blamed_, span_of(arguments_)),
        device_(check_arguments(formula, span_of(arguments_))),
        summary_(formula.summary(checked_.bindings())),
        call_(formula, span_of(arguments_), options.over, summary_),
        placed_(call_.inputs) {
    if (!options.into_lists.empty())
      formula.refuse("into", "into: it is given lists, but the arguments are single tensors");
    choose_outputs(wanted);
  }

  std::vector<Tensor> run(std::int64_t first_index = 0) && {
    run_check(formula_, span_of(arguments_));
    if (options_.saved != nullptr && !is_derivative()) options_.saved->reset();
    if (summary_.uses_index) {
      const Tensor index = index_tensor(call_.shape, device_, first_index);
      arguments_.emplace_back(index);
      return TensorCall(formula_.with_index().state(), span_of(arguments_), options_, wanted_bits_,
                        dtypes_)
          .run();
    }
    const Placed leader = choose_leader();
    const Order order = order_of(call_.shape, leader);
    std::vector<Tensor> results = options_.into;
    results.reserve(wanted_.size());
    for (std::size_t i = results.size(); i < wanted_.size(); ++i)
      results.push_back(allocate(wanted_[i], leader, order));
    if (const SavedSlots slots = saved_slots(leader);
        slots.used != 0 && run_with_saved(slots, results))
      return results;
    const bool in_place = place_outputs(results);

    FormulaLaunch launch{formula_, span_of(arguments_), {}, {}};
    launch.summed.resize(placed_.size(), false);
    std::uint64_t computed = 0;
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      const std::size_t tensor = num_inputs() + wanted_[i];
      const std::int64_t terms = call_.shape_of(span_of_output(wanted_[i])).numel();
      if (terms != 0) {
        computed |= std::uint64_t{1} << wanted_[i];
        launch.summed[tensor] = results[i].numel() != terms;
        continue;
      }
      placed_[tensor] = {};
      if (results[i].numel() != 0) results[i].assign(Tensor::zeros({}, f32, device_));
    }
    if (computed == 0) return results;

    for (const Placed& placed : placed_) launch.tensors.push_back(placed.tensor);
    launch.fast_math = true;
    for (std::size_t i = num_inputs(); i < placed_.size() && !formula_.is_saved_output(i); ++i)
      launch.fast_math &=
          placed_[i].tensor == nullptr || is_narrow_float(placed_[i].tensor->dtype());
    if (summary_.reduces) {
      plan_reduction(launch, order, computed, in_place);
      launch.run();
    } else {
      launch.walk = plan_walk(call_.shape, order, span_of(placed_));
      std::ranges::count(launch.summed, true) != 0 ? run_with_sums(launch) : launch.run();
    }
    return results;
  }

  FormulaPlan plan() && {
    run_check(formula_, span_of(arguments_));
    if (summary_.reduces)
      formula_.refuse("epilogue",
                      "it reduces rows, so it cannot be the epilogue of another kernel");
    if (summary_.uses_index)
      formula_.refuse("epilogue",
                      "it uses element indices, as random numbers do, so it cannot be the "
                      "epilogue of another kernel");
    FormulaPlan plan{{arguments_.begin(), arguments_.end()}, {}, {}};
    for (std::size_t i = 0; i < num_inputs(); ++i) {
      if (placed_[i].tensor == nullptr)
        formula_.refuse_input(i, {" is absent, but an epilogue needs all of its tensors"});
      Strides strides = call_.shape;
      for (int dim = 0; dim < strides.rank(); ++dim) strides[dim] = placed_[i].stride(dim);
      plan.inputs.push_back(TensorAccess::view(*placed_[i].tensor, 0, call_.shape, strides));
    }
    for (const std::size_t output : wanted_) plan.output_dtypes.push_back(dtype_of(output));
    if (!options_.into.empty()) place_outputs(options_.into);
    return plan;
  }

  std::pair<CallShape, Few<std::int64_t>> shapes() && {
    Few<std::int64_t> spans;
    for (std::size_t i = 0; i < num_outputs(); ++i) spans.push_back(span_of_output(i));
    return {call_, spans};
  }

  CallOutline outline() && {
    run_check(formula_, span_of(arguments_));
    if (!options_.into.empty()) place_outputs(options_.into);
    CallOutline outline{formula_, summary_, arguments_, wanted_, {}};
    for (const std::size_t output : wanted_) outline.dtypes.push_back(dtype_of(output));
    return outline;
  }

 private:
  /// Whether a row has several dimensions, of which the last is not contiguous.
  bool is_scattered(const Placed& input) const {
    int count = 0;
    std::int64_t stride = 1;
    for (int dim = 0; input.tensor != nullptr && dim < call_.shape.rank(); ++dim) {
      if (!call_.is_reduced(dim) || call_.shape[dim] == 1) continue;
      ++count;
      stride = input.stride(dim);
    }
    return count > 1 && stride != 1;
  }

  /// What this call is to save, or is given to reuse.
  SavedSlots saved_slots(const Placed& leader) const {
    // Saved values would keep the dimensions of a scattered row from merging with its neighbours'.
    if (options_.saved == nullptr || (!is_derivative() && is_scattered(leader))) return {};
    Formula::State* forward = is_derivative() ? formula_.forward : &formula_;
    if (forward == nullptr || !summary_.reduces || options_.dtype ||
        formula_.definition.is_indexed ||
        (is_derivative() ? !*options_.saved : wanted_.size() != num_outputs()) ||
        call_.shape.numel() / min_saved_length <
            std::max<std::int64_t>(call_.shape_of(row_span).numel(), 1))
      return {};
    return forward->saved_slots(checked_.bindings().subspan(formula_.num_gradients),
                                span_of(call_.spans).subspan(formula_.num_gradients));
  }

  /// The saved tensor has the values of all rows for one slot after another. It gives false if a
  /// frozen cache has only the variants that save nothing.
  bool run_with_saved(const SavedSlots& slots, const std::vector<Tensor>& results) {
    const Shape rows = call_.shape_of(row_span);
    const Shape shape{std::popcount(slots.used), rows.numel()};
    std::optional<Tensor>& saved = *options_.saved;
    if (!is_derivative()) saved = Tensor::empty(shape, slots.dtype, device_);
    if (saved->shape() != shape || saved->dtype() != slots.dtype || saved->device() != device_)
      formula_.refuse("saved",
                      "saving: the tensor's shape, dtype or device is not what a forward with "
                      "these arguments saves");
    std::array<std::optional<Tensor>, num_saved_slots> values;
    for (std::size_t slot = 0, next = 0; slot < values.size(); ++slot) {
      if ((slots.used >> slot & 1) != 0) values[slot] = saved->select(0, next++).reshape(rows);
    }
    FormulaOptions options{.into = results, .only = options_.only, .over = options_.over};
    ArgumentList arguments = arguments_;
    for (const std::optional<Tensor>& value : values) {
      if (is_derivative()) arguments.emplace_back(value);
      if (!is_derivative() && value) options.into.push_back(*value);
    }
    try {
      TensorCall(formula_.with_saved().state(), span_of(arguments), options,
                 wanted_bits_ | slots.used << num_outputs())
          .run();
    } catch (const CacheMiss&) {
      if (!is_derivative()) saved.reset();
      return false;
    }
    return true;
  }

  /// Gives whether one of them is an input.
  bool place_outputs(const std::vector<Tensor>& results) {
    placed_.resize(num_inputs() + num_outputs());
    for (std::size_t i = 0; i < wanted_.size(); ++i)
      placed_[num_inputs() + wanted_[i]] = {&results[i], first_dim_of(wanted_[i])};
    return !options_.into.empty() && check_overlaps();
  }

  void plan_reduction(FormulaLaunch& launch, const Order& order, std::uint64_t computed,
                      bool in_place) const {
    const FormulaGraph& graph =
        computed == wanted_bits_
            ? *graph_
            : formula_.graph(checked_.bindings(), span_of(call_.spans), computed);
    if (call_.shape.numel() == 0 && graph.needs_elements != nullptr) {
      formula_.refuse("", "in the shape {} the rows are empty, so they have no {}",
                      call_.shape.to_string(), info(graph.needs_elements->op).spelling);
    }
    FormulaLaunch::Reduced& reduced = launch.reduced.emplace();
    reduced.graph = &graph;
    reduced.rank = call_.shape.rank();
    reduced.spans = call_.spans;
    for (std::size_t i = 0; i < num_outputs(); ++i) reduced.spans.push_back(span_of_output(i));
    reduced.in_place = in_place;
    reduced.approximation = launch.fast_math ? Approximation::all : choose_approximation(launch);
    call_.plan_rows(graph, order, span_of(placed_), span_of(reduced.spans), launch.walk,
                    reduced.columns);
  }

  /// A result that sums up many elements of 16 bits, such as a scale or a loss, may be wider than
  /// they are. It does not need each of them to more than a few ULP of f32.
  ///
  /// A weight is told apart by its rank alone, as in a batch of one it has the call's shape.
  Approximation choose_approximation(const FormulaLaunch& launch) const {
    Approximation allowed = Approximation::none;
    for (std::size_t i = 0; i < placed_.size(); ++i) {
      if (placed_[i].tensor == nullptr) continue;
      const DType dtype = placed_[i].tensor->dtype();
      const bool is_input = i < num_inputs();
      const bool is_whole =
          launch.reduced->spans[i] == 1 && placed_[i].tensor->rank() == call_.shape.rank();
      if (is_whole && dtype.size() > 2 && (dtype.is_float() || !is_input))
        return Approximation::none;
      if (is_input && is_whole && dtype.is_float()) allowed = Approximation::quotients;
      // Rounding to an integer shows whether a quotient is exact.
      if (!is_input && !dtype.is_float()) allowed = std::min(allowed, Approximation::exponentials);
    }
    return allowed;
  }

  std::size_t num_inputs() const { return formula_.inputs.size(); }
  std::size_t num_outputs() const { return summary_.output_dtypes.size(); }
  bool is_derivative() const { return formula_.num_gradients != 0; }
  /// For a derivative, the input whose gradient an output is.
  const Placed& source_of(std::size_t output) const {
    return placed_[formula_.num_gradients + output];
  }

  std::int64_t span_of_output(std::size_t output) const {
    return graph_ != nullptr ? graph_->traced.outputs[output].span : 1;
  }
  Shape shape_of(std::size_t output) const {
    return is_derivative() ? source_of(output).tensor->shape()
                           : call_.shape_of(span_of_output(output));
  }
  DType dtype_of(std::size_t output) const {
    return options_.dtype.value_or((dtypes_.empty() ? summary_.output_dtypes : dtypes_)[output]);
  }
  int first_dim_of(std::size_t output) const {
    return is_derivative() ? source_of(output).first_dim : 0;
  }
  std::string name_of(std::size_t output) const {
    if (is_derivative())
      return fmt::format("the gradient of '{}'",
                         formula_.input_name(formula_.num_gradients + output));
    return num_outputs() == 1 ? "the output" : fmt::format("output {}", output);
  }

  void choose_outputs(std::uint64_t wanted) {
    if (options_.only && !is_derivative())
      formula_.refuse("only",
                      "only() chooses the gradients of a backward, but this call is a forward");
    for (std::size_t i = 0; !options_.only && i < num_outputs(); ++i) {
      if ((wanted >> i & 1) != 0 && (!is_derivative() || source_of(i).tensor != nullptr))
        wanted_.push_back(i);
    }
    for (const std::string& name :
         options_.only ? std::span(*options_.only) : std::span<const std::string>()) {
      std::size_t output = 0;
      while (output < num_outputs() && formula_.input_name(formula_.num_gradients + output) != name)
        ++output;
      if (output == num_outputs())
        formula_.refuse("only", "only: there is no tensor parameter '{}'", name);
      if (std::ranges::count(wanted_, output) != 0)
        formula_.refuse("only", "only: '{}' is named twice", name);
      if (source_of(output).tensor == nullptr)
        formula_.refuse("only", "only: '{}' is given no tensor, so it has no gradient", name);
      wanted_.push_back(output);
    }
    for (const std::size_t output : wanted_) wanted_bits_ |= std::uint64_t{1} << output;
    if (summary_.reduces)
      graph_ = &formula_.graph(checked_.bindings(), span_of(call_.spans), wanted_bits_);
    if (!options_.into.empty() && options_.into.size() != wanted_.size())
      formula_.refuse("into", "into: there are {} results, but {} tensors", wanted_.size(),
                      options_.into.size());
    for (std::size_t i = 0; i < options_.into.size(); ++i)
      check_destination(wanted_[i], options_.into[i]);
  }

  void check_destination(std::size_t output, const Tensor& given) const {
    const auto refuse = [&](std::string_view verb, std::string_view expected,
                            std::string_view other) {
      formula_.refuse("into", "{0} {1} {2}, but the tensor to write it into {1} {3}",
                      name_of(output), verb, expected, other);
    };
    const DType dtype = dtype_of(output);
    if (given.shape() != shape_of(output))
      refuse("has the shape", shape_of(output).to_string(), given.shape().to_string());
    if (given.device() != device_) refuse("is on", device_.to_string(), given.device().to_string());
    // As in PyTorch, a result may be rounded, but a float does not silently become an integer.
    const bool loses_kind =
        (dtype.is_float() && !given.dtype().is_float()) || given.dtype() == boolean;
    if (given.dtype() != dtype && (options_.dtype || loses_kind))
      refuse("is", dtype.name(), given.dtype().name());
    if (may_overlap_itself(given)) {
      formula_.refuse(
          "into",
          "{} cannot be written: with the shape {} and the strides {}, its elements overlap",
          name_of(output), given.shape().to_string(), given.strides().to_string());
    }
  }

  /// The tensor whose order in memory the walk follows: a given output, or else the first dense
  /// input, or else the first that is not broadcast.
  Placed choose_leader() const {
    const auto is_whole = [&](const Tensor& tensor) {
      return tensor.numel() == call_.shape.numel() && tensor.rank() == call_.shape.rank();
    };
    if (const auto given = std::ranges::find_if(options_.into, is_whole);
        given != options_.into.end())
      return {&*given};
    Placed leader;
    for (std::size_t i = 0; i < num_inputs(); ++i) {
      const Placed& placed = placed_[(formula_.num_gradients + i) % num_inputs()];
      if (placed.tensor == nullptr || !is_whole(*placed.tensor)) continue;
      if (is_dense(*placed.tensor)) return placed;
      if (leader.tensor == nullptr && !may_overlap_itself(*placed.tensor)) leader = placed;
    }
    return leader;
  }

  Tensor allocate(std::size_t output, const Placed& leader, const Order& order) const {
    const Shape shape = shape_of(output);
    const bool copies_layout =
        leader.tensor != nullptr && leader.tensor->shape() == shape && is_dense(*leader.tensor);
    return Tensor::empty_strided(shape,
                                 copies_layout ? leader.tensor->strides()
                                               : dense_strides(shape, first_dim_of(output), order),
                                 dtype_of(output), device_);
  }

  /// Whether each element of one has the address of the same element of the other.
  bool coincide(const Placed& a, const Placed& b) const {
    bool same = a.tensor->data() == b.tensor->data() &&
                a.tensor->dtype().size() == b.tensor->dtype().size();
    for (int dim = 0; same && dim < call_.shape.rank(); ++dim)
      same = a.stride(dim) == b.stride(dim);
    return same;
  }

  /// Gives whether an output is an input. Only one that varies per element may be, as other threads
  /// could still have to read an entry for a row or a group.
  bool check_overlaps() const {
    bool in_place = false;
    for (const std::size_t output : wanted_) {
      const Placed& written = placed_[num_inputs() + output];
      for (std::size_t i = 0; i < num_inputs() + output; ++i) {
        if (placed_[i].tensor == nullptr) continue;
        const bool is_same = i < num_inputs() && coincide(written, placed_[i]);
        if (is_same && (span_of_output(output) == 1 || shape_of(output) == call_.shape)) {
          in_place = true;
          continue;
        }
        if (!may_overlap(*written.tensor, *placed_[i].tensor)) continue;
        if (i >= num_inputs())
          formula_.refuse("into", "{} overlaps {}", name_of(output), name_of(i - num_inputs()));
        throw ArgumentError::naming(
            {fmt::format("{}: {} overlaps ", formula_.shown_name, name_of(output)),
             formula_.input_name(i),
             span_of_output(output) == 1
                 ? " in part; it must be the same tensor, or share no memory with it"
                 : ", but a reduced output must share no memory with the inputs"});
      }
    }
    return in_place;
  }

  Formula::State& formula_;
  const FormulaOptions& options_;
  std::span<const DType> dtypes_;
  ArgumentList arguments_;
  Grid blamed_;
  Call checked_;
  Device device_;
  const Formula::State::Summary& summary_;
  CallShape call_;
  /// The inputs and then, once there are any, the outputs.
  Few<Placed> placed_;
  /// The output that each result is.
  Few<std::size_t> wanted_;
  std::uint64_t wanted_bits_ = 0;
  /// Null unless the call reduces.
  const FormulaGraph* graph_ = nullptr;
};

/// Hands `use` the formula and the arguments that serve a call, which may give numbers for tensors.
auto with_numbers_moved(Formula::State& state, std::span<const Argument> arguments,
                        const auto& use) {
  std::uint64_t numbers = 0;
  for (std::size_t i = 0; i < state.inputs.size(); ++i) {
    if (state.inputs[i] < std::ssize(arguments) && arguments[state.inputs[i]].kind == Kind::scalar)
      numbers |= std::uint64_t{1} << i;
  }
  if (numbers == 0) return use(state, arguments);

  ArgumentList moved = with_defaults(state, arguments);
  ArgumentList checked = moved;
  // A check of the arguments expects a tensor for each tensor parameter.
  static const Tensor stand_in = Tensor::empty({}, f64, Device::meta());
  for (std::size_t i = 0; i < state.inputs.size(); ++i) {
    if ((numbers >> i & 1) == 0) continue;
    moved.push_back(std::exchange(moved[state.inputs[i]], nullptr));
    checked[state.inputs[i]] = stand_in;
  }
  const Grid blamed(1, 1, 1, state.definition.location);
  [[maybe_unused]] const Call kinds(state.as_kernel, blamed, span_of(checked));
  run_check(state, span_of(checked));
  return use(state.with_numbers(numbers).state(), span_of(moved));
}

}  // namespace

std::vector<Tensor> call_for(const Formula& formula, std::span<const Argument> arguments,
                             const FormulaOptions& options, std::uint64_t wanted,
                             std::int64_t first_index, std::span<const DType> dtypes) {
  return with_numbers_moved(
      formula.state(), arguments, [&](Formula::State& state, std::span<const Argument> moved) {
        return TensorCall(state, moved, options, wanted, dtypes).run(first_index);
      });
}

CallOutline outline_of(const Formula& formula, std::span<const Argument> arguments,
                       const FormulaOptions& options) {
  return with_numbers_moved(formula.state(), arguments,
                            [&](Formula::State& state, std::span<const Argument> moved) {
                              return TensorCall(state, moved, options).outline();
                            });
}

std::vector<Tensor> Formula::call(std::span<const Argument> arguments,
                                  const FormulaOptions& options) const {
  return call_for(*this, arguments, options, all_outputs);
}

FormulaPlan plan_call(const Formula& formula, std::span<const Argument> arguments,
                      const FormulaOptions& options) {
  return TensorCall(formula.state(), arguments, options).plan();
}

const Formula::State::Summary& summary_of(const Formula& formula,
                                          std::span<const Argument> arguments) {
  const Grid blamed(1, 1, 1, formula.definition().location);
  return formula.state().summary(Call(formula.state().as_kernel, blamed, arguments).bindings());
}

std::uint64_t inputs_read(const Formula& formula, std::span<const Argument> arguments,
                          std::uint64_t wanted) {
  Formula::State& state = formula.state();
  const Grid blamed(1, 1, 1, formula.definition().location);
  return state
      .graph(Call(state.as_kernel, blamed, arguments).bindings(),
             std::vector(state.inputs.size(), row_span), wanted)
      .read_inputs;
}

std::pair<CallShape, Few<std::int64_t>> shape_of_call(const Formula& formula,
                                                      std::span<const Argument> arguments,
                                                      const FormulaOptions& options) {
  return TensorCall(formula.state(), arguments, options).shapes();
}

const Formula& derivative_of_order(const Formula& formula, int order) {
  const Formula* derived = &formula;
  for (int i = 0; i < order; ++i) derived = &derived->derivative();
  return *derived;
}

}  // namespace kiln
