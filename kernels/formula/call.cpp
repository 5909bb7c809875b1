// A call on tensors: its shape, its outputs, and all that can be wrong with them.
#include "runtime/launch/call.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "kernels/schedules/sums.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

class TensorCall {
 public:
  TensorCall(Formula::State& formula, std::span<const Argument> given,
             const FormulaOptions& options)
      : formula_(formula), options_(options), arguments_(given.begin(), given.end()) {
    formula.check_count(given.size());
    const std::vector<Argument>& defaults = formula.annotations.defaults;
    arguments_.insert(
        arguments_.end(),
        defaults.end() - (std::ssize(formula.definition.parameters) - std::ssize(given)),
        defaults.end());
    const Grid blamed(1, 1, 1, formula.definition.location);
    const Call checked(formula.as_kernel, blamed, span_of(arguments_));
    place_inputs();
    if (formula.annotations.check) {
      const std::string problem = formula.annotations.check(span_of(arguments_));
      if (!problem.empty()) formula.refuse(first_name_in(problem), "{}", problem);
    }
    dtypes_ = &formula.output_dtypes(checked.bindings());
    choose_outputs();
  }

  std::vector<Tensor> run() && {
    const Placed leader = choose_leader();
    const Order order = order_of(shape_, leader);
    std::vector<Tensor> results = options_.into;
    results.reserve(wanted_.size());
    for (std::size_t i = results.size(); i < wanted_.size(); ++i)
      results.push_back(allocate(wanted_[i], leader, order));
    place_outputs(results);
    Few<DType> dtypes;
    Few<bool> summed(placed_.size(), false);
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      summed[num_inputs() + wanted_[i]] = results[i].numel() != shape_.numel();
      dtypes.push_back(results[i].dtype());
    }

    if (shape_.numel() == 0) {
      for (const Tensor& result : results) {
        if (result.numel() != 0) result.assign(Tensor::zeros({}, f32, result.device()));
      }
    } else if (!results.empty()) {
      FormulaLaunch launch{formula_,
                           span_of(arguments_),
                           {},
                           plan_walk(shape_, order, span_of(placed_)),
                           allows_fast_math(span_of(dtypes)),
                           0,
                           summed};
      for (const Placed& placed : placed_) launch.tensors.push_back(placed.tensor);
      std::ranges::count(summed, true) != 0 ? run_with_sums(std::move(launch)) : launch.run();
    }
    return results;
  }

  FormulaPlan plan() && {
    FormulaPlan plan{{arguments_.begin(), arguments_.end()}, {}, {}};
    for (std::size_t i = 0; i < num_inputs(); ++i) {
      Strides strides = shape_;
      for (int dim = 0; dim < shape_.rank(); ++dim) strides[dim] = placed_[i].stride(dim);
      plan.inputs.push_back(TensorAccess::view(input(i), 0, shape_, strides));
    }
    for (const std::size_t output : wanted_)
      plan.output_dtypes.push_back(options_.dtype.value_or((*dtypes_)[output]));
    if (!options_.into.empty()) place_outputs(options_.into);
    return plan;
  }

 private:
  void place_outputs(const std::vector<Tensor>& results) {
    placed_.resize(num_inputs() + dtypes_->size());
    for (std::size_t i = 0; i < wanted_.size(); ++i)
      placed_[num_inputs() + wanted_[i]] = {&results[i], first_dim_of(wanted_[i])};
    if (!options_.into.empty()) check_overlaps();
  }

  std::size_t num_inputs() const { return formula_.inputs.size(); }

  /// A check gives only a sentence, which is taken to blame the first parameter that it mentions.
  std::string first_name_in(std::string sentence) const {
    std::ranges::replace_if(
        sentence, [](unsigned char c) { return c != '_' && std::ispunct(c) != 0; }, ' ');
    std::istringstream words(sentence);
    for (std::string word; words >> word;) {
      if (std::ranges::count(formula_.definition.parameters, word, &Parameter::name) != 0)
        return word;
    }
    return "";
  }
  const Tensor& input(std::size_t index) const { return *placed_[index].tensor; }
  bool is_derivative() const { return formula_.num_gradients != 0; }

  const Shape& shape_of(std::size_t output) const {
    return is_derivative() ? input(formula_.num_gradients + output).shape() : shape_;
  }
  int first_dim_of(std::size_t output) const {
    return is_derivative() ? placed_[formula_.num_gradients + output].first_dim : 0;
  }
  std::string name_of(std::size_t output) const {
    if (is_derivative())
      return fmt::format("the gradient of '{}'",
                         formula_.input_name(formula_.num_gradients + output));
    return dtypes_->size() == 1 ? "the output" : fmt::format("output {}", output);
  }

  void place_inputs() {
    int rank = 0;
    for (std::size_t i = 0; i < num_inputs(); ++i) {
      const Tensor* tensor =
          placed_.emplace_back(Placed{arguments_[formula_.inputs[i]].tensor}).tensor;
      if (tensor == nullptr) formula_.refuse_input(i, {" takes a tensor, and cannot be absent"});
      if (tensor->device() != input(0).device()) {
        formula_.refuse_input(i,
                              {fmt::format(" is on {}, but ", tensor->device().to_string()),
                               formula_.input_name(0), " is on " + input(0).device().to_string()});
      }
      if (i >= formula_.num_gradients && !formula_.is_one_channel(i, tensor->shape()))
        rank = std::max(rank, tensor->rank());
    }
    std::array<std::int64_t, Shape::max_rank> ones;
    ones.fill(1);
    shape_ = std::span<const std::int64_t>(ones.data(), rank);
    // The gradients come last, as they have to fit the shape that the rest make.
    for (std::size_t i = formula_.num_gradients; i < num_inputs(); ++i) place(i);
    for (std::size_t i = 0; i < formula_.num_gradients; ++i) place(i);
  }

  void place(std::size_t index) {
    const Shape& own = input(index).shape();
    if (formula_.is_one_channel(index, own)) return;
    const bool is_gradient = index < formula_.num_gradients;
    const bool per_channel = formula_.per_channel[index] && own.rank() == 1 && shape_.rank() > 1;
    const int first = placed_[index].first_dim = per_channel ? 1 : shape_.rank() - own.rank();
    bool fits = first >= 0;
    Shape merged = shape_;
    for (int dim = 0; fits && dim < own.rank(); ++dim) {
      if (merged[first + dim] == 1 && !is_gradient && !per_channel) merged[first + dim] = own[dim];
      fits = own[dim] == 1 || own[dim] == merged[first + dim];
    }
    if (!fits) {
      formula_.refuse_input(
          index, {fmt::format(" has the shape {}, which does not broadcast {} {}", own.to_string(),
                              is_gradient   ? "to the output's"
                              : per_channel ? "along dimension 1 of"
                                            : "with",
                              shape_.to_string())});
    }
    shape_ = merged;
  }

  void choose_outputs() {
    if (options_.only && !is_derivative())
      formula_.refuse("only", "only() chooses the gradients of a backward");
    for (std::size_t i = 0; !options_.only && i < dtypes_->size(); ++i) wanted_.push_back(i);
    for (const std::string& name :
         options_.only ? std::span(*options_.only) : std::span<const std::string>()) {
      std::size_t output = 0;
      while (output < dtypes_->size() &&
             formula_.input_name(formula_.num_gradients + output) != name)
        ++output;
      if (output == dtypes_->size())
        formula_.refuse("only", "only: there is no tensor parameter '{}'", name);
      if (std::ranges::count(wanted_, output) != 0)
        formula_.refuse("only", "only: '{}' is named twice", name);
      wanted_.push_back(output);
    }
    if (!options_.into.empty() && options_.into.size() != wanted_.size())
      formula_.refuse("into", "into: there are {} results, but {} tensors", wanted_.size(),
                      options_.into.size());
    for (std::size_t i = 0; i < options_.into.size(); ++i)
      check_destination(wanted_[i], options_.into[i]);
  }

  void check_destination(std::size_t output, const Tensor& given) const {
    const auto refuse = [&](std::string_view verb, std::string_view own, std::string_view other) {
      formula_.refuse("into", "{0} {1} {2}, but the tensor to write it into {1} {3}",
                      name_of(output), verb, own, other);
    };
    const DType dtype = options_.dtype.value_or((*dtypes_)[output]);
    if (given.shape() != shape_of(output))
      refuse("has the shape", shape_of(output).to_string(), given.shape().to_string());
    if (given.device() != input(0).device())
      refuse("is on", input(0).device().to_string(), given.device().to_string());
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
      return tensor.numel() == shape_.numel() && tensor.rank() == shape_.rank();
    };
    if (const auto given = std::ranges::find_if(options_.into, is_whole);
        given != options_.into.end())
      return {&*given};
    Placed leader;
    for (std::size_t i = 0; i < num_inputs(); ++i) {
      const Placed& placed = placed_[(formula_.num_gradients + i) % num_inputs()];
      if (!is_whole(*placed.tensor)) continue;
      if (is_dense(*placed.tensor)) return placed;
      if (leader.tensor == nullptr && !may_overlap_itself(*placed.tensor)) leader = placed;
    }
    return leader;
  }

  Tensor allocate(std::size_t output, const Placed& leader, const Order& order) const {
    const Shape& shape = shape_of(output);
    const bool copies_layout =
        leader.tensor != nullptr && leader.tensor->shape() == shape && is_dense(*leader.tensor);
    return Tensor::empty_strided(shape,
                                 copies_layout ? leader.tensor->strides()
                                               : dense_strides(shape, first_dim_of(output), order),
                                 options_.dtype.value_or((*dtypes_)[output]), input(0).device());
  }

  /// Whether each element of one has the address of the same element of the other.
  bool coincide(const Placed& a, const Placed& b) const {
    bool same = a.tensor->data() == b.tensor->data() &&
                a.tensor->dtype().size() == b.tensor->dtype().size();
    for (int dim = 0; same && dim < shape_.rank(); ++dim) same = a.stride(dim) == b.stride(dim);
    return same;
  }

  void check_overlaps() const {
    for (const std::size_t output : wanted_) {
      const Placed& written = placed_[num_inputs() + output];
      for (std::size_t i = 0; i < num_inputs() + output; ++i) {
        const bool is_input = i < num_inputs();
        if (placed_[i].tensor == nullptr || (is_input && coincide(written, placed_[i])) ||
            !may_overlap(*written.tensor, *placed_[i].tensor))
          continue;
        if (!is_input)
          formula_.refuse("into", "{} overlaps {}", name_of(output), name_of(i - num_inputs()));
        throw ArgumentError::naming(
            {fmt::format("{}: {} overlaps ", formula_.definition.name, name_of(output)),
             formula_.input_name(i), " in part; it may be that very tensor, or apart from it"});
      }
    }
  }

  Formula::State& formula_;
  const FormulaOptions& options_;
  ArgumentList arguments_;
  const std::vector<DType>* dtypes_ = nullptr;
  Shape shape_;
  /// The inputs and then, once there are any, the outputs.
  Few<Placed> placed_;
  /// The output that each result is.
  Few<std::size_t> wanted_;
};

}  // namespace

std::vector<Tensor> Formula::call(std::span<const Argument> arguments,
                                  const FormulaOptions& options) const {
  return TensorCall(state(), arguments, options).run();
}

FormulaPlan plan_call(const Formula& formula, std::span<const Argument> arguments,
                      const FormulaOptions& options) {
  return TensorCall(formula.state(), arguments, options).plan();
}

}  // namespace kiln
