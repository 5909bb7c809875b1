#include "runtime/formula/kernels.h"

#include <kiln/language.h>
#include <kiln/loop.h>
#include <kiln/maths.h>

#include <algorithm>

#include "dsl/tracer.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

std::size_t num_tensors(const Formula::State& formula) {
  return formula.inputs.size() + formula.definition.num_outputs;
}

/// Collects a kernel's parameters. Those that are Kiln's own give way to the formula's names.
class Signature {
 public:
  explicit Signature(const Formula::State& formula)
      : formula_(formula), taken_(formula.definition.parameters) {
    for (const int position : formula.inputs) parameters.push_back(taken_[position]);
    for (int i = 0; i < formula.definition.num_outputs; ++i) add(output_name(i), Kind::pointer);
  }

  void add(const std::string& name, Kind kind) {
    parameters.push_back(taken_.emplace_back(Parameter{unused_name(name, taken_), kind}));
  }
  void add_others() {
    for (const int position : formula_.others) parameters.push_back(taken_[position]);
  }

  std::vector<Parameter> parameters;

 private:
  std::string output_name(int output) const {
    if (formula_.num_gradients != 0)
      return "grad_" + formula_.input_name(formula_.num_gradients + output);
    return formula_.definition.num_outputs == 1 ? "out" : fmt::format("out{}", output);
  }

  const Formula::State& formula_;
  std::vector<Parameter> taken_;
};

/// Hands out a kernel's arguments in the order of its parameters.
class Arguments {
 public:
  Arguments(const Formula::State& formula, std::span<const Binding> bindings,
            std::span<const Value> values)
      : formula_(formula), bindings_(bindings), values_(values), next_(num_tensors(formula)) {}

  Ptr tensor(std::size_t index) const { return values_[index]; }
  /// The cast does nothing, but an index that has been through it is no stride to the launch. So
  /// whether it is a multiple of 16 makes no variant.
  Value index() { return bitcast(values_[next_++], i64); }
  std::int64_t constant() { return bindings_[next_++].value(); }
  void skip_others() { others_ = std::exchange(next_, next_ + formula_.others.size()); }

  /// The formula's outputs, as they are stored.
  std::vector<Value> evaluate(std::span<const Value> inputs) const {
    std::vector<Binding> bindings(formula_.definition.parameters.size());
    std::vector<Value> values(bindings.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) values[formula_.inputs[i]] = inputs[i];
    for (std::size_t i = 0; i < formula_.others.size(); ++i) {
      bindings[formula_.others[i]] = bindings_[others_ + i];
      values[formula_.others[i]] = values_[others_ + i];
    }
    std::vector<Value> outputs = formula_.apply(bindings, values);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      // The store would round a second time to no effect.
      const Ptr output = tensor(inputs.size() + i);
      const Tracer::Storage* storage = Tracer::current(Location::current()).storage(outputs[i]);
      if (storage != nullptr && output.present() && storage->dtype == output.dtype())
        outputs[i] = storage->unrounded;
    }
    return outputs;
  }

 private:
  const Formula::State& formula_;
  std::span<const Binding> bindings_;
  std::span<const Value> values_;
  std::size_t next_;
  std::size_t others_ = 0;
};

void trace_dense(const Formula::State& formula, Arguments arguments) {
  const Value start = arguments.index();
  const Value n = arguments.index();
  arguments.skip_others();
  const std::int64_t block_size = arguments.constant();

  const Value lanes = arange(0, block_size, formula.definition.location);
  const Value offsets = program_id(0) * block_size + lanes;
  const Value mask = (offsets >= start) & (offsets < n);
  std::vector<Value> inputs;
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < num_tensors(formula); ++i) {
    const Ptr tensor = arguments.tensor(i);
    if (i < formula.inputs.size()) {
      inputs.push_back(load(tensor + offsets, mask));
    } else if (tensor.present()) {
      dtypes.push_back(tensor.dtype());
    }
  }
  const FastMath fast(allows_fast_math(dtypes));
  for (std::size_t i = inputs.size(); const Value& output : arguments.evaluate(inputs)) {
    if (const Ptr tensor = arguments.tensor(i++); tensor.present())
      store(tensor + offsets, output, mask);
  }
}

/// The unsigned integer type of `bytes`.
DType bits_of(int bytes) {
  return std::array{u8, u16, u32, u64}[std::countr_zero(static_cast<unsigned>(bytes))];
}

class StridedKernel {
 public:
  StridedKernel(const Formula::State& formula, const Arguments& arguments)
      : arguments_(arguments),
        num_inputs_(formula.inputs.size()),
        n_(arguments_.index()),
        step_(arguments_.index()),
        divisors_(max_strided_rank(formula) - 1),
        strides_(num_tensors(formula), std::vector<Value>(max_strided_rank(formula))) {
    for (Divisor& divisor : divisors_)
      divisor = {arguments_.index(), arguments_.index(), arguments_.index()};
    for (std::vector<Value>& strides : strides_) {
      for (Value& stride : strides) stride = arguments_.index();
    }
    arguments_.skip_others();
    rank_ = arguments_.constant();
    vector_ = arguments_.constant();
    index_type_ = arguments_.constant() != 0 ? i64 : u32;
    fast_ = arguments_.constant() != 0;
    while (access_.size() < strides_.size()) {
      for (const char digit : std::to_string(arguments_.constant()))
        access_.push_back(static_cast<Access>(digit - '0'));
    }
    require(rank_ >= 1 && rank_ <= max_strided_rank(formula) && vector_ >= 1 &&
                access_.size() == strides_.size(),
            "RANK, VECTOR or ACCESS is not one that a call makes");
  }

  void trace() {
    const FastMath fast(fast_);
    const Value lanes = program_id(0) * formula_block_size + arange(0, formula_block_size);
    within_ = lanes % vector_;
    if (std::ranges::count(access_, Access::summed) == 0) {
      visit(lanes, lanes / vector_, lanes / vector_ < n_ / vector_);
      return;
    }

    // `step` counts sixteens, so that the compiler knows each round to be aligned.
    const Value has_work = lanes / 16 < step_;
    std::vector<std::optional<Var>> sums(access_.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (access_[i] == Access::summed)
        sums[i].emplace(zeros({formula_block_size}, arguments_.tensor(i).dtype()));
    }
    for (const Value first : range(0, (n_ + 15) / 16, step_)) {
      const Value vector = first * (16 / vector_) + lanes / vector_;
      const Value mask = has_work & (vector < n_ / vector_);
      const std::vector<Value> outputs = visit(first * 16 + lanes, vector, mask);
      for (std::size_t i = num_inputs_; i < sums.size(); ++i) {
        if (sums[i]) *sums[i] += where(mask, cast(outputs[i - num_inputs_], sums[i]->dtype()), 0);
      }
    }
    for (std::size_t i = num_inputs_; i < sums.size(); ++i) {
      if (sums[i]) store(arguments_.tensor(i) + lanes, *sums[i], has_work);
    }
  }

 private:
  /// Below 2^31, `x / size` is `x * multiplier >> shift`.
  struct Divisor {
    Value size;
    Value multiplier;
    Value shift;
  };

  /// Computes one tile, and stores the outputs that are not summed.
  std::vector<Value> visit(const Value& elements, const Value& vector, const Value& mask) {
    elements_ = elements;
    take_apart(cast(vector, index_type_));
    std::vector<Value> inputs;
    while (inputs.size() < num_inputs_) {
      const std::size_t i = inputs.size();
      const Ptr tensor = arguments_.tensor(i);
      const DType dtype = tensor.dtype();
      if (access_[i] == Access::single) {
        inputs.push_back(full({formula_block_size}, load(tensor), dtype));
      } else if (starts_pair(i)) {
        const Value pairs =
            load(pointer_cast(tensor, bits_of(2 * dtype.size())) + offsets(i), mask);
        inputs.push_back(bitcast(cast(pairs, bits_of(dtype.size())), dtype));
        inputs.push_back(bitcast(cast(pairs >> dtype.bits(), bits_of(dtype.size())), dtype));
      } else {
        inputs.push_back(load(tensor + offsets(i), mask));
      }
    }

    std::vector<Value> outputs = arguments_.evaluate(inputs);
    for (std::size_t i = num_inputs_; i < access_.size(); ++i) {
      const Ptr tensor = arguments_.tensor(i);
      if (!tensor.present() || access_[i] == Access::summed || access_[i] == Access::second_of_pair)
        continue;
      if (!starts_pair(i)) {
        store(tensor + offsets(i), outputs[i - num_inputs_], mask);
        continue;
      }
      const DType dtype = tensor.dtype();
      const DType wide = bits_of(2 * dtype.size());
      const auto half = [&](std::size_t index) {
        return cast(bitcast(cast(outputs[index - num_inputs_], dtype), bits_of(dtype.size())),
                    wide);
      };
      store(pointer_cast(tensor, wide) + offsets(i), half(i) | half(i + 1) << dtype.bits(), mask);
    }
    return outputs;
  }

  bool starts_pair(std::size_t tensor) const {
    return tensor + 1 < access_.size() && access_[tensor + 1] == Access::second_of_pair;
  }

  /// Finds a vector's coordinates, innermost first. That one counts vectors.
  void take_apart(Value rest) {
    coordinates_.clear();
    for (const auto& [size, multiplier, shift] : std::span(divisors_).first(rank_ - 1)) {
      const Value quotient =
          index_type_ == i64
              ? rest / size
              : cast(cast(rest, u64) * cast(cast(multiplier, u32), u64) >> (shift & 63), u32);
      coordinates_.push_back(rest - quotient * cast(size, index_type_));
      rest = quotient;
    }
    coordinates_.push_back(rest);
  }

  Value offsets(std::size_t tensor) const {
    const Access access = access_[tensor];
    if (access == Access::dense) return elements_;
    const auto stride = [&](std::size_t dim) { return cast(strides_[tensor][dim], index_type_); };
    Value offset = access == Access::repeat ? zeros_like(coordinates_[0]) : coordinates_[0];
    if (access == Access::gather)
      offset = (offset * vector_ + cast(within_, index_type_)) * stride(0);
    for (std::size_t dim = 1; dim < coordinates_.size(); ++dim)
      offset += coordinates_[dim] * stride(dim);
    return access == Access::run ? cast(offset, i64) * vector_ + within_ : offset;
  }

  Arguments arguments_;
  std::size_t num_inputs_;
  Value n_;
  Value step_;
  std::vector<Divisor> divisors_;
  std::vector<std::vector<Value>> strides_;
  std::int64_t rank_;
  std::int64_t vector_;
  DType index_type_ = u32;
  bool fast_;
  std::vector<Access> access_;

  /// Each lane's place in its vector, its element's number and its coordinates.
  Value within_;
  Value elements_;
  std::vector<Value> coordinates_;
};

std::size_t num_access_constants(const Formula::State& formula) {
  return cdiv(num_tensors(formula), digits_per_access_constant);
}

}  // namespace

int max_strided_rank(const Formula::State& formula) {
  // More than five dimensions that do not merge are rare, and every parameter costs launch time.
  const auto fixed = static_cast<int>(num_tensors(formula) + formula.others.size() + 6 +
                                      num_access_constants(formula));
  return std::min((max_parameters - fixed + 3) / static_cast<int>(num_tensors(formula) + 3), 5);
}

bool allows_fast_math(std::span<const DType> outputs) {
  return std::ranges::all_of(outputs,
                             [](DType dtype) { return dtype.is_float() && dtype.size() <= 2; });
}

KernelDefinition define_dense_kernel(const Formula::State& formula) {
  Signature signature(formula);
  signature.add("start", Kind::index);
  signature.add("n", Kind::index);
  signature.add_others();
  signature.add("BLOCK_SIZE", Kind::integer);
  const auto body = [&formula](std::span<const Binding> bindings, std::span<const Value> values) {
    trace_dense(formula, {formula, bindings, values});
  };
  return {formula.definition.name, signature.parameters, body, formula.definition.location};
}

KernelDefinition define_strided_kernel(const Formula::State& formula) {
  const int rank = max_strided_rank(formula);
  if (rank < 1) {
    formula.fail(
        "its {} inputs and outputs are too many for strides or broadcasting; make them contiguous "
        "and of one shape",
        num_tensors(formula));
  }
  Signature signature(formula);
  for (const char* name : {"n", "step"}) signature.add(name, Kind::index);
  for (int dim = 0; dim < rank - 1; ++dim) {
    for (const char* name : {"size", "multiplier", "shift"})
      signature.add(fmt::format("{}{}", name, dim), Kind::index);
  }
  for (std::size_t i = 0; i < num_tensors(formula); ++i) {
    for (int dim = 0; dim < rank; ++dim)
      signature.add(fmt::format("{}_stride{}", signature.parameters[i].name, dim), Kind::index);
  }
  signature.add_others();
  for (const char* name : {"RANK", "VECTOR"}) signature.add(name, Kind::integer);
  for (const char* name : {"WIDE", "FAST"}) signature.add(name, Kind::boolean);
  for (std::size_t i = 0; i < num_access_constants(formula); ++i)
    signature.add("ACCESS", Kind::integer);
  const auto body = [&formula](std::span<const Binding> bindings, std::span<const Value> values) {
    StridedKernel(formula, {formula, bindings, values}).trace();
  };
  return {formula.definition.name + ".strided", signature.parameters, body,
          formula.definition.location};
}

}  // namespace kiln
