// A call on lists of tensors: its outputs, and all that can be wrong with them.
#include <algorithm>

#include "kernels/formula/call.h"
#include "kernels/schedules/lists.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

/// So that each tensor's `element_index` fits.
constexpr std::size_t max_tensors = 1 << 18;

class ListCall {
 public:
  ListCall(const Formula& formula, std::span<const Argument> arguments,
           const FormulaOptions& options)
      : formula_(formula), state_(formula.state()), arguments_(arguments), options_(options) {
    state_.check_count(arguments.size());
    if (!options.into.empty())
      state_.refuse("into", "into: it is given single tensors, but the arguments are lists");
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments[i].is_list) continue;
      const Parameter& parameter = state_.definition.parameters[i];
      if (parameter.kind != Parameter::Kind::pointer)
        state_.refuse(parameter.name, "'{}' takes no tensor, and so no list", parameter.name);
      inputs_.push_back({arguments[i].list, parameter.name, "'" + parameter.name + "'"});
    }
    if (inputs_.empty()) state_.refuse("", "a call on lists needs a TensorList");
    for (const TensorList& list : options.into_lists)
      outputs_.push_back({&list, "into", fmt::format("output {}", outputs_.size())});
    if (size() > max_tensors)
      state_.refuse(inputs_[0].parameter, "a list has at most {} tensors, not {}", max_tensors,
                    size());
    for (const Few<Named>* lists : {&inputs_, &outputs_}) {
      for (const Named& named : *lists) check_length(named);
    }
  }

  std::vector<TensorList> run() const {
    const CallOutline outline = check_entry(0);
    if (outline.summary.reduces) return run_one_by_one();
    for (const Named& input : inputs_) check_shapes(input);
    if (!has_only_single_values()) return run_one_by_one();
    for (const Named& output : outputs_) {
      const auto is_it = [&](const Named& input) {
        return &input.list->tensors() == &output.list->tensors();
      };
      if (std::ranges::none_of(inputs_, is_it)) check_shapes(output);
    }
    for (std::size_t i = 1; state_.annotations.check && i < size(); ++i) check_entry(i);
    check_overlaps();

    std::vector<TensorList> results = options_.into_lists;
    for (std::size_t i = results.size(); i < outline.outputs.size(); ++i)
      results.push_back(allocate(outline.dtypes[i]));
    if (results.empty() || results[0].numel() == 0) return results;
    Few<const TensorList*> outputs(outline.formula.definition.num_outputs, nullptr);
    for (std::size_t i = 0; i < results.size(); ++i) outputs[outline.outputs[i]] = &results[i];
    launch_on_lists(
        outline.summary.uses_index ? outline.formula.with_index().state() : outline.formula,
        span_of(outline.arguments), span_of(outputs));
    return results;
  }

 private:
  struct Named {
    const TensorList* list;
    /// What an error blames, and what it calls the list.
    std::string_view parameter;
    std::string name;
  };

  std::size_t size() const { return inputs_[0].list->size(); }

  void check_length(const Named& named) const {
    if (named.list->size() == size()) return;
    state_.refuse(named.parameter, "{} has {} tensors, but {} has {}", named.name,
                  named.list->size(), inputs_[0].name, size());
  }

  void check_shapes(const Named& named) const {
    const std::vector<Tensor>& entries = named.list->tensors();
    const std::vector<Tensor>& first = inputs_[0].list->tensors();
    for (std::size_t i = 0; &entries != &first && i < entries.size(); ++i) {
      if (entries[i].shape() == first[i].shape()) continue;
      state_.refuse(named.parameter, "tensor {} of {} has the shape {}, but that of {} has {}", i,
                    named.name, entries[i].shape().to_string(), inputs_[0].name,
                    first[i].shape().to_string());
    }
  }

  /// Whether each tensor beside the lists is one value for all elements, and gets no gradient.
  bool has_only_single_values() const {
    return std::ranges::all_of(arguments_, [&](const Argument& argument) {
      return argument.is_list || argument.tensor == nullptr ||
             (argument.tensor->numel() == 1 && state_.num_gradients == 0);
    });
  }

  /// Hands `use` the arguments and the options of the call on one tensor of each list.
  auto with_entry(std::size_t index, const auto& use) const try {
    ArgumentList arguments(arguments_.begin(), arguments_.end());
    std::vector<Tensor> values;
    values.reserve(arguments.size());
    for (Argument& argument : arguments) {
      if (argument.is_list) {
        argument = (*argument.list)[index];
      } else if (argument.tensor != nullptr && has_only_single_values()) {
        // Its rank must not add to that of a result.
        argument = values.emplace_back(argument.tensor->squeeze());
      }
    }
    FormulaOptions options{{}, options_.only, options_.dtype, options_.over};
    for (const TensorList& list : options_.into_lists) options.into.push_back(list[index]);
    return use(span_of(arguments), options);
  } catch (const ArgumentError& error) {
    refuse(error.argument(), "{}, at tensor {} of the lists", error.what(), index);
  }

  /// The outline's arguments have the caller's lists and tensors.
  CallOutline check_entry(std::size_t index) const {
    CallOutline outline = with_entry(index, std::bind_front(outline_of, std::cref(formula_)));
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].tensor != nullptr) outline.arguments[i] = arguments_[i];
    }
    return outline;
  }

  /// Tensor `k` of an output may be tensor `k` of an input, but must be apart from all else.
  void check_overlaps() const {
    for (const Named& output : outputs_) {
      if (const auto pair = TensorAccess::overlap_within(*output.list))
        refuse_overlap(output, pair->second, output, pair->first);
      for (const Named& input : inputs_) check_apart(output, input, /*may_coincide=*/true);
      for (const Named& other : std::span(outputs_.data(), &output))
        check_apart(output, other, /*may_coincide=*/false);
      for (std::size_t i = 0; i < arguments_.size(); ++i) {
        if (!arguments_[i].is_list && arguments_[i].tensor != nullptr) check_apart(output, i);
      }
    }
  }

  void check_apart(const Named& output, const Named& other, bool may_coincide) const {
    const auto& written = TensorAccess::extents_of(*output.list);
    auto next = written.begin();
    for (const auto& extent : TensorAccess::extents_of(*other.list)) {
      while (next != written.end() && next->end <= extent.begin) ++next;
      if (next == written.end() || next->begin >= extent.end) continue;
      if (!may_coincide || next->index != extent.index || next->begin != extent.begin ||
          next->end != extent.end)
        refuse_overlap(output, next->index, other, extent.index);
    }
  }

  void check_apart(const Named& output, std::size_t position) const {
    const Tensor& tensor = *arguments_[position].tensor;
    const std::uintptr_t begin = address_of(tensor);
    const std::uintptr_t end = begin + tensor.span_bytes();
    for (const auto& extent : TensorAccess::extents_of(*output.list)) {
      if (extent.begin >= end || extent.end <= begin) continue;
      state_.refuse("into", "tensor {} of {} overlaps '{}'", extent.index, output.name,
                    state_.definition.parameters[position].name);
    }
  }

  [[noreturn]] void refuse_overlap(const Named& output, std::size_t index, const Named& other,
                                   std::size_t other_index) const {
    state_.refuse("into", "tensor {} of {} overlaps tensor {} of {}", index, output.name,
                  other_index, other.name);
  }

  TensorList allocate(DType dtype) const {
    std::vector<Tensor> tensors;
    for (const Tensor& like : inputs_[0].list->tensors())
      tensors.push_back(Tensor::empty(like.shape(), dtype, like.device()));
    return TensorList(std::move(tensors));
  }

  /// Each tensor has rows or broadcasts of its own, and so its own plan.
  std::vector<TensorList> run_one_by_one() const {
    for (std::size_t i = 1; i < size(); ++i) check_entry(i);
    check_overlaps();
    std::vector<std::vector<Tensor>> made;
    for (std::size_t i = 0; i < size(); ++i) {
      const std::vector<Tensor> results =
          with_entry(i, [&](std::span<const Argument> arguments, const FormulaOptions& options) {
            return call_for(formula_, arguments, options, all_outputs,
                            static_cast<std::int64_t>(i) * indices_per_tensor);
          });
      made.resize(results.size());
      for (std::size_t k = 0; k < results.size(); ++k) made[k].push_back(results[k].contiguous());
    }
    return outputs_.empty() ? std::vector<TensorList>(made.begin(), made.end())
                            : options_.into_lists;
  }

  const Formula& formula_;
  Formula::State& state_;
  std::span<const Argument> arguments_;
  const FormulaOptions& options_;
  Few<Named> inputs_;
  Few<Named> outputs_;
};

}  // namespace

std::vector<TensorList> Formula::call_on_lists(std::span<const Argument> arguments,
                                               const FormulaOptions& options) const {
  return ListCall(*this, arguments, options).run();
}

}  // namespace kiln
