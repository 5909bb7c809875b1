// `sum` and `max` along an axis.
#include <limits>

#include "kernels/ops/tape.h"

namespace kiln::ops {
namespace {

constexpr std::int64_t tile_elements = 4096;
/// With fewer programs than this, a long axis is cut into parts.
constexpr std::int64_t enough_programs = 128;

/// From [outer, length, inner] to [outer, parts, inner], where a part has `rounds` tiles.
void trace_reduce(Ptr x, Ptr y, Index outer, Index length, Index inner, Index plane, Index rounds,
                  int OUTER, int LENGTH, int INNER, bool MAX) {
  // An index that has been through a cast is no stride to the launch, and so makes no variant.
  const auto plain = [](const Index& index) { return bitcast(index, i64); };
  const Value across = cdiv(plain(inner), INNER);
  const Value o = program_id(0) / across * OUTER + reshape(arange(0, OUTER), {OUTER, 1, 1});
  const Value i = INNER == 1
                      ? zeros({1, 1, 1}, i64)
                      : program_id(0) % across * INNER + reshape(arange(0, INNER), {1, 1, INNER});
  const Value live = (o < outer) & (i < inner);

  const DType own = x.dtype();
  const DType dtype = own.is_float() ? working_dtype(own) : own == u64 ? u64 : i64;
  const Operand identity = !MAX || dtype == u64 ? Operand(0)
                           : own.is_float()     ? Operand(-std::numeric_limits<double>::infinity())
                                                : Operand(INT64_MIN);
  Var total = full({OUTER, LENGTH, INNER}, identity, dtype);
  const Value first = program_id(1) * plain(rounds);
  for (const Value round : range(first, minimum(first + rounds, cdiv(length, LENGTH)))) {
    const Value l = round * LENGTH + reshape(arange(0, LENGTH), {1, LENGTH, 1});
    const Value mask = live & (l < length);
    const Value terms = cast(load(x + (o * plane + (INNER == 1 ? l : l * inner + i)), mask), dtype);
    total = MAX ? maximum(total, where(mask, terms, identity)) : total + terms;
  }
  store(y + ((o * num_programs(1) + program_id(1)) * plain(inner) + i),
        expand_dims(MAX ? kiln::max(total, 1) : kiln::sum(total, 1), 1), live);
}

const KernelOf reduce_axis("kiln.reduce_axis",
                           "Ptr x, Ptr y, Index outer, Index length, Index inner, Index plane, "
                           "Index rounds, int OUTER, int LENGTH, int INNER, bool MAX",
                           &trace_reduce);

Results trace_tie(Value x, Value highest, Value value) {
  return where((x == highest) | (x != x), value, 0);
}
Results trace_quotient(Value a, Value b) { return a / b; }
const Elementwise at_highest(define_formula("kiln.at_highest",
                                            "Value x, Value highest, Value value", 1, &trace_tie));
const Elementwise quotient(define_formula("kiln.quotient", "Value a, Value b", 1, &trace_quotient));

void reduce_into(const Tensor& result, const Tensor& x, int axis, bool is_max) {
  if (result.numel() == 0) return;
  if (x.numel() == 0) return result.fill(0);
  const std::int64_t length = x.rank() == 0 ? 1 : x.size(axis);
  const std::int64_t outer = Shape(std::span(x.shape().begin(), axis)).numel();
  const std::int64_t inner = result.numel() / outer;
  const std::int64_t wide = std::min<std::int64_t>(next_power_of_2(inner), 128 / x.dtype().size());
  const std::int64_t tall = std::min(next_power_of_2(length), tile_elements / wide);
  const std::int64_t deep = tile_elements / wide / tall;
  const std::int64_t programs = cdiv(outer, deep) * cdiv(inner, wide);
  const std::int64_t tiles = cdiv(length, tall);
  const std::int64_t rounds =
      std::max(cdiv(tiles, programs < enough_programs ? 8 * enough_programs / programs : 1),
               std::int64_t{8});
  const std::int64_t parts = cdiv(tiles, rounds);

  const DType dtype = x.dtype().is_float() ? working_dtype(x.dtype()) : result.dtype();
  const Tensor partial =
      parts == 1 ? result : Tensor::empty({outer, parts, inner}, dtype, x.device());
  reduce_axis[{programs, parts}].num_warps(8)(contiguous(x), partial, outer, length, inner,
                                              length * inner, rounds, deep, tall, wide, is_max);
  if (parts != 1) reduce_into(result, partial, 1, is_max);
}

/// A call's arguments, which it checks.
struct AxisCall {
  AxisCall(bool is_max, const Tensor& x, int axis, bool keep_axis)
      : expect{is_max ? "max" : "sum"},
        is_max(is_max),
        x(x),
        axis(expect.axis(x, axis)),
        kept(with_extent(x.shape(), this->axis, 1)),
        shape(keep_axis ? kept : with_extent(x.shape(), this->axis, std::nullopt)) {
    if (x.dtype().is_fp8()) expect.floats("x", x);
    if (is_max && x.rank() != 0 && x.size(axis) == 0)
      expect.fail("x", "has no elements along that axis");
  }

  Tensor forward() const {
    const bool keeps_dtype = is_max || x.dtype().is_float() || x.dtype() == u64;
    Tensor result = Tensor::empty(shape, keeps_dtype ? x.dtype() : i64, x.device());
    reduce_into(result, x, axis, is_max);
    return result;
  }

  Tensor backward(const Tensor& grad) const {
    expect.floats("x", x);
    expect.beside(x, "grad", grad, shape);
    const Tensor each = contiguous(grad).reshape(kept);
    return is_max ? share_among_ties(each, x.dtype()) : Tensor::empty_like(x).assign(each);
  }

  Tensor share_among_ties(const Tensor& each, DType dtype) const {
    const Tensor highest = max(x, axis, true);
    const Tensor ties = sum(
        at_highest(x, highest, Tensor::full({}, 1, working_dtype(dtype), x.device())), axis, true);
    return at_highest.into(Tensor::empty(x.shape(), dtype, x.device()))(x, highest,
                                                                        quotient(each, ties));
  }

  std::vector<Taped> compose(Taped terms) const {
    const DType dtype = terms.tensor().dtype();
    if (is_max)
      terms = taped::weigh(
          terms,
          taped::constant(terms, share_among_ties(Tensor::full({}, 1, dtype, x.device()), dtype)));
    return {taped::reshape(taped::sum_to(terms, kept), shape)};
  }

  Expect expect;
  bool is_max;
  const Tensor& x;
  int axis;
  Shape kept;
  Shape shape;
};

Operator describe(const char* name, bool is_max) {
  const auto read = [=](std::span<const Argument> own) {
    return AxisCall(is_max, tensor_of(own[0]), static_cast<int>(integer_of(own[1])),
                    integer_of(own[2]) != 0);
  };
  const auto run = [=](const OperatorCall& call) -> std::vector<Tensor> {
    const AxisCall checked = read(call.arguments.last(3));
    if (call.order < 2)
      return {call.order == 0 ? checked.forward() : checked.backward(tensor_of(call.arguments[0]))};
    return differentiate([&](auto tensors) { return checked.compose(*tensors[0]); }, {}, call);
  };
  const auto subscripts = [=](std::span<const Argument> arguments) {
    const AxisCall call = read(arguments);
    const std::string letters =
        subscripts_with_whole(call.x.shape(), call.axis, call.axis + (is_max ? 1 : 0));
    return letters + "->" +
           std::string(letters).replace(
               call.axis, 1, call.shape.rank() == call.x.rank() && !letters.empty() ? "." : "");
  };
  return {.name = name,
          .parameters = parameters_of<Ptr, int, bool>("Ptr x, int dim, bool keepdim"),
          .defaults = {false},
          .run = run,
          .subscripts = subscripts,
          .autocast = is_max ? Autocast::keep : Autocast::widen_on_gpu};
}

const RegisteredOperator sum_operator([] { return describe("sum", false); });
const RegisteredOperator max_operator([] { return describe("max", true); });

}  // namespace

void sum_into(const Tensor& result, const Tensor& x, int axis) {
  reduce_into(result, x, axis, false);
}

Tensor sum(const Tensor& x, int axis, bool keep_axis) {
  return AxisCall(false, x, axis, keep_axis).forward();
}
Tensor max(const Tensor& x, int axis, bool keep_axis) {
  return AxisCall(true, x, axis, keep_axis).forward();
}
Tensor sum_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return AxisCall(false, x, axis, keep_axis).backward(grad);
}
Tensor max_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return AxisCall(true, x, axis, keep_axis).backward(grad);
}

}  // namespace kiln::ops
