// A formula from the inside. formula.cpp makes it and its derivatives, tracing.cpp traces it,
// a schedule wraps it in loads and stores, and call.cpp takes a call to its launch.
#pragma once

#include <kiln/formula.h>
#include <kiln/fusion.h>

#include <boost/container/small_vector.hpp>
#include <mutex>

#include "dsl/format.h"
#include "dsl/formula/saved_values.h"
#include "dsl/private_api.h"
#include "runtime/support/once_map.h"

namespace kiln {

struct Schedule;

/// A list that seldom allocates.
template <class T>
using Few = boost::container::small_vector<T, 8>;
using ArgumentList = boost::container::small_vector<Argument, max_parameters>;

template <class List>
auto span_of(const List& list) {
  return std::span(list.data(), list.size());
}

/// What a forward saves for its backward; see dsl/formula/saved_values.h.
struct SavedSlots {
  /// It has a bit set for each slot that is in use.
  std::uint64_t used = 0;
  DType dtype = f32;
};

class Formula::State {
 public:
  explicit State(FormulaDefinition given);

  /// Traces the body in the dtype that it computes in. It takes one binding and one value for each
  /// parameter.
  std::vector<Value> apply(std::span<const Binding> bindings, std::span<const Value> given) const;

  /// What holds for all calls with the same dtypes and constants.
  struct Summary {
    std::vector<DType> output_dtypes;
    /// A bit for each output that is not an absent gradient.
    std::uint64_t reached = 0;
    /// Whether the body has asked anything of a row. If not, it is scheduled as elementwise.
    bool reduces = false;
    /// Whether it has asked for `element_index`. If so, `with_index` has its kernels.
    bool uses_index = false;
    std::uint64_t packed_inputs = 0;
    std::vector<std::int64_t> groups;
    /// For a backward that reduces; see `Operator::copies`.
    std::vector<std::pair<int, int>> copies;
  };
  /// `summary` and `graph` both take the `Binding::value()` of each parameter.
  const Summary& summary(std::span<const std::int64_t> bindings);
  /// `spans` has an entry for each input, and `wanted` has a bit for each output.
  const FormulaGraph& graph(std::span<const std::int64_t> bindings,
                            std::span<const std::int64_t> spans, std::uint64_t wanted);

  /// The kernel or formula named `<this formula's name>.<suffix>`; null if there is none.
  KILN_PRIVATE_API const Kernel* find_part(std::string_view suffix);
  const Kernel& kernel(const Schedule& schedule);
  const AnyFormula& derivative(bool from_output);
  /// The same formula with a tensor for each `Scalar`. Their gradients are 0.
  const AnyFormula& with_tensor_scalars();
  /// The same formula for calls that give a number for the inputs whose bits are set. Those are
  /// absent, and the numbers follow as further `Scalar`s.
  const AnyFormula& with_numbers(std::uint64_t numbers);
  /// The same formula with `element_index` as one more input. A call lays that out as a row-major
  /// tensor of i64, and its kernels take the offset of an element in place of loading it.
  const AnyFormula& with_index();
  bool is_index(std::size_t tensor) const {
    return definition.is_indexed && tensor + 1 == inputs.size();
  }
  /// Returns this formula with a further output for each saved value. A first derivative gets a
  /// further input for each instead.
  const AnyFormula& with_saved();
  /// Whether a tensor is one of those further outputs.
  bool is_saved_output(std::size_t tensor) const {
    return rewrite && num_gradients == 0 &&
           tensor + num_saved_slots >= inputs.size() + definition.num_outputs;
  }
  /// See `choose_slots`.
  SavedSlots saved_slots(std::span<const std::int64_t> bindings,
                         std::span<const std::int64_t> spans);
  /// See `define_masked`.
  const AnyFormula& with_mask();
  const Kernel& list_kernel();

  /// Throws unless `count` arguments and the defaults are enough.
  void check_count(std::size_t count) const;
  const std::string& input_name(std::size_t input) const {
    return definition.parameters[inputs[input]].name;
  }

  /// Whether an input is one value for all channels. It then adds no dimension to the result.
  bool is_one_channel(std::size_t input, const Shape& shape) const {
    return per_channel[input] && shape == Shape{1};
  }

  /// Throws the `KernelError` for a mistake in the definition.
  template <class... Arguments>
  [[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) const {
    throw KernelError(
        definition.name,
        definition.name + ": " + fmt::format(message, std::forward<Arguments>(arguments)...));
  }

  /// Throws the `ArgumentError` for a mistake in a call.
  template <class... Arguments>
  [[noreturn]] void refuse(std::string_view argument, fmt::format_string<Arguments...> message,
                           Arguments&&... arguments) const {
    kiln::refuse(argument, "{}: {}", shown_name,
                 fmt::format(message, std::forward<Arguments>(arguments)...));
  }

  /// Throws as `refuse` does, with a message that starts with an input's name. `rest` is as in
  /// `ArgumentError::naming`.
  [[noreturn]] void refuse_input(std::size_t input, std::vector<std::string> rest) const {
    rest.insert(rest.begin(), {shown_name + ": ", input_name(input)});
    throw ArgumentError::naming(std::move(rest));
  }

  const FormulaDefinition definition;
  /// The name that the caller knows it by.
  std::string shown_name;
  /// This holds the formula's parameters for code that expects a kernel's definition.
  const KernelDefinition as_kernel;
  /// These are the positions in the parameter list of the tensors, and of the other parameters.
  std::vector<int> inputs;
  std::vector<int> others;
  Annotations annotations;
  /// A derivative's first inputs are gradients, and each further input has an output of its shape.
  /// The count is 0 if the formula is not a derivative.
  std::size_t num_gradients = 0;
  /// For a first derivative that takes the inputs, the formula that it is the derivative of.
  State* forward = nullptr;
  /// If this is set, `graph` calls it with the bindings and the spans to change the trace.
  std::function<void(TracedFormula&, std::span<const std::int64_t>, std::span<const std::int64_t>)>
      rewrite;
  /// The inputs that line up with dimension 1 if they have one dimension.
  std::vector<bool> per_channel;
  std::optional<Kernel> dense_kernel;
  /// The key is `Fusion::suffix`.
  OnceMap<std::string, std::unique_ptr<Fusion::Fused>, 1> fused;
  /// The variants and devices for which `preload_twins` has done its work.
  OnceMap<std::vector<std::int64_t>, bool, 1> preloaded;

 private:
  std::unique_ptr<AnyFormula> make_derivative(bool from_output);

  OnceMap<std::vector<std::int64_t>, Summary, 8> summaries_;
  OnceMap<std::vector<std::int64_t>, std::unique_ptr<FormulaGraph>, 8> graphs_;
  OnceMap<std::uint64_t, std::unique_ptr<AnyFormula>, 1> with_numbers_;
  OnceMap<const Schedule*, std::unique_ptr<Kernel>, 1> kernels_;
  OnceMap<bool, std::unique_ptr<AnyFormula>, 1> derivatives_;
  Once<std::unique_ptr<AnyFormula>> with_tensor_scalars_;
  Once<std::unique_ptr<AnyFormula>> with_index_;
  Once<std::unique_ptr<AnyFormula>> with_saved_;
  Once<std::unique_ptr<AnyFormula>> with_mask_;
  OnceMap<const FormulaGraph*, SavedSlots, 1> saved_slots_;
  Once<std::unique_ptr<Kernel>> list_kernel_;
};

/// The formula whose `kernel()` this is; null if there is none.
KILN_PRIVATE_API const Formula* formula_of(const Kernel* kernel);

/// Returns the fusion with that suffix, or null if there is none.
const Fusion* find_fusion(std::string_view suffix);

/// `name`, with underscores added until no parameter has it.
std::string unused_name(std::string name, std::span<const Parameter> parameters);

/// Throws unless a backward that the author wrote has the parameters that it needs.
void check_supplied(const Formula::State& primal, const FormulaDefinition& backward);

/// Traces a formula by itself. Throws if it uses an operation that a formula cannot have.
TracedFormula trace_alone(const Formula::State& formula, std::span<const std::int64_t> bindings,
                          std::span<const std::int64_t> spans);

/// The body of a formula's derivative. It refers to `primal`.
FormulaDefinition::Body derivative_body(const Formula::State& primal, bool from_output);
/// The body of `primal.with_tensor_scalars()`.
FormulaDefinition::Body tensor_scalars_body(const Formula::State& primal);
/// The body of `primal.with_index()`.
FormulaDefinition::Body indexed_body(const Formula::State& primal);
/// The body of `primal.with_numbers(numbers)`.
FormulaDefinition::Body numbers_body(const Formula::State& primal, std::uint64_t numbers);

}  // namespace kiln
