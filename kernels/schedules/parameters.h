// The parameters of a schedule's kernel: the formula's inputs and outputs, and then a block.
//
// A block is a template of `OnHost` or `InTrace`. Its `describe` lists each field once, and from
// that list come the kernel's signature, the arguments of a launch and the values in a trace.
//
//     template <class Side>
//     struct Block {
//       Side::Index n;
//       std::int64_t block_size;
//
//       void describe(auto& field, const Formula::State&) {
//         field.index({"n"}, n);
//         field.others();  // The formula's scalars and constants.
//         field.constant("BLOCK_SIZE", block_size);
//       }
//     };
#pragma once

#include <kiln/language.h>

#include "kernels/schedules/schedule.h"

namespace kiln {

struct OnHost {
  using Index = std::int64_t;
  using Pointer = const Tensor*;
};
struct InTrace {
  using Index = Value;
  using Pointer = Value;
};

/// Whether a launch may choose a variant by what an index is a multiple of.
enum class Specialise : std::uint8_t { no, yes };

/// `{"stride", 2, tensor}` stands for "x_stride2". It is spelt only when a kernel is defined.
struct IndexName {
  const char* text;
  std::optional<std::size_t> number = std::nullopt;
  std::optional<std::size_t> tensor = std::nullopt;
};

inline std::size_t num_tensors(const Formula::State& formula) {
  return formula.inputs.size() + formula.definition.num_outputs;
}

/// Describes the strides of each of the formula's tensors, for the dimensions in [first, end).
void describe_strides(auto& field, const Formula::State& formula, auto& strides, std::size_t first,
                      std::size_t end, Specialise specialise = Specialise::no) {
  strides.resize(num_tensors(formula));
  for (std::size_t tensor = 0; tensor < strides.size(); ++tensor) {
    for (std::size_t dim = first; dim < end; ++dim)
      field.index({"stride", dim, tensor}, strides[tensor][dim], specialise);
  }
}

/// A kernel has room for few parameters, so one constant holds an enumerator, from 1 to 9, for each
/// of several tensors. Records and bundles store it as those decimal digits.
inline constexpr std::size_t tensors_per_constant = 18;

inline std::size_t num_constants_per_tensor(const Formula::State& formula) {
  return (num_tensors(formula) - 1) / tensors_per_constant + 1;
}

/// Stands for `element_index` in a call of that shape. It has no memory, but its views tell which
/// index they start at.
Tensor index_tensor(const Shape& shape, Device device, std::int64_t first);
std::int64_t first_index_of(const Tensor& view);

/// Collects a kernel's parameters. Those that are Kiln's own give way to the formula's names.
class KernelSignature {
 public:
  explicit KernelSignature(const Formula::State& formula);

  void index(const IndexName& name, std::int64_t, Specialise = Specialise::no);
  void pointer(const char* name, const Tensor*) { add(name, detail::parameter_of<Ptr>()); }
  void others();
  template <class T>
  void constant(const char* name, const T&) {
    add(name, detail::parameter_of<T>());
  }
  template <class Enum>
  void per_tensor(const char* name, const Few<Enum>&) {
    for (std::size_t i = 0; i < num_constants_per_tensor(formula_); ++i)
      constant(name, std::int64_t{});
  }

  std::vector<Parameter> parameters;

 private:
  void add(const std::string& name, Parameter parameter);

  const Formula::State& formula_;
  std::vector<Parameter> taken_;
};

class LaunchArguments {
 public:
  LaunchArguments(const FormulaLaunch& launch, std::span<const Tensor* const> tensors)
      : launch_(launch) {
    for (const Tensor* tensor : tensors) {
      launch.formula.is_index(arguments.size()) ? index({}, first_index_of(*tensor))
                                                : pointer("", tensor);
    }
  }

  void index(const IndexName&, std::int64_t value, Specialise = Specialise::no) {
    arguments.emplace_back(value);
  }
  void pointer(const char*, const Tensor* tensor) {
    arguments.push_back(tensor != nullptr ? Argument(*tensor) : nullptr);
  }
  void others() {
    for (const int position : launch_.formula.others)
      arguments.push_back(launch_.arguments[position]);
  }
  template <class T>
  void constant(const char*, const T& value) {
    arguments.emplace_back(value);
  }
  template <class Enum>
  void per_tensor(const char*, const Few<Enum>& values) {
    std::int64_t digits = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      digits = 10 * digits + static_cast<int>(values[i]);
      if ((i + 1) % tensors_per_constant == 0 || i + 1 == values.size())
        arguments.emplace_back(std::exchange(digits, 0));
    }
  }

  ArgumentList arguments;

 private:
  const FormulaLaunch& launch_;
};

/// A kernel's arguments while it is traced.
class KernelArguments {
 public:
  KernelArguments(Formula::State& formula, std::span<const Binding> bindings,
                  std::span<const Value> values)
      : formula(formula), bindings_(bindings), values_(values), next_(num_tensors(formula)) {}

  void index(const IndexName&, Value& value, Specialise specialise = Specialise::no);
  void pointer(const char*, Value& value) { value = values_[next_++]; }
  void others() { others_ = std::exchange(next_, next_ + formula.others.size()); }
  template <class T>
  void constant(const char*, T& value) {
    value = static_cast<T>(bindings_[next_++].value());
  }
  template <class Enum>
  void per_tensor(const char* name, Few<Enum>& values) {
    for (std::size_t i = 0; i < num_constants_per_tensor(formula); ++i) {
      for (const char digit : std::to_string(bindings_[next_++].value()))
        values.push_back(static_cast<Enum>(digit - '0'));
    }
    require(values.size() == num_tensors(formula),
            fmt::format("{} has a value that no call of the formula uses", name));
  }

  Ptr tensor(std::size_t index) const { return values_[index]; }
  /// Returns the value that offsets are added to. It is a tensor's pointer, which is undefined if
  /// the tensor is absent, or the first `element_index`.
  const Value& origin(std::size_t tensor) const { return values_[tensor]; }
  /// Loads an input from `places`, which is its origin plus offsets.
  Value read(std::size_t input, const Value& places, const Operand& mask,
             const Operand& other = 0) const;
  /// Returns a binding and a value for each of the formula's parameters. The values of its tensors
  /// are pointers.
  std::pair<std::vector<Binding>, std::vector<Value>> formula_arguments() const;
  /// Returns the `Binding::value()` of each of the formula's parameters.
  std::vector<std::int64_t> formula_bindings() const;
  /// The formula's outputs, as they are stored.
  std::vector<Value> evaluate(std::span<const Value> inputs) const;
  /// Whether all outputs that are stored can take the fast approximations.
  bool has_narrow_outputs() const;

  Formula::State& formula;

 private:
  std::span<const Binding> bindings_;
  std::span<const Value> values_;
  std::size_t next_;
  std::size_t others_ = 0;
};

template <template <class> class Block>
KernelDefinition define_scheduled(Formula::State& formula, const Schedule& schedule,
                                  void (*trace)(const KernelArguments&, const Block<InTrace>&)) {
  KernelSignature signature(formula);
  Block<OnHost>().describe(signature, formula);
  const auto body = [&formula, trace](std::span<const Binding> bindings,
                                      std::span<const Value> values) {
    KernelArguments arguments(formula, bindings, values);
    Block<InTrace> block;
    block.describe(arguments, formula);
    trace(arguments, block);
  };
  return {fmt::format("{}{}{}", formula.definition.name, schedule.suffix.empty() ? "" : ".",
                      schedule.suffix),
          signature.parameters, body, formula.definition.location};
}

/// The kernel is given `tensors` in place of `launch.tensors`.
template <class Block>
void launch_scheduled(const FormulaLaunch& launch, const Schedule& schedule,
                      std::span<const Tensor* const> tensors, Block& block, Grid grid,
                      std::optional<int> num_warps = std::nullopt) {
  LaunchArguments packed(launch, tensors);
  block.describe(packed, launch.formula);
  LaunchOptions options;
  options.num_warps = num_warps;
  grid.location = launch.formula.definition.location;
  launch.formula.kernel(schedule).launch(grid, span_of(packed.arguments), options);
}

}  // namespace kiln
