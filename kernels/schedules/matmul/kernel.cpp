#include "kernels/schedules/matmul/kernel.h"

#include <fmt/format.h>

#include "kernels/formula/arguments.h"

namespace kiln::ops {
namespace {

using Kind = Parameter::Kind;

/// Tiles are taken in bands of this many rows of them, so that those which run at the same time
/// share their operands in L2.
constexpr int band_rows = 8;

struct Matrix {
  Ptr start;
  std::vector<Value> strides;
  MatrixAccess access;
};

/// The kernel's arguments.
struct Problem {
  Problem(const Formula& formula, std::span<const Binding> bindings, std::span<const Value> values);

  std::vector<Matrix> tensors;
  Value m, n, k, batches, inner_batches;
  /// Of the epilogue. Its tensors are still to be filled in.
  std::vector<Operand> arguments;
  int batch_dims;
  bool splits_k;
  Precision precision;
  int block_m, block_n, block_k, stages;
  bool overlaps;
};

std::size_t count_tensors(const Formula& formula) {
  const FormulaDefinition& definition = formula.definition();
  return 1 + std::ranges::count(definition.parameters, Kind::pointer, &Parameter::kind) +
         definition.num_outputs;
}

/// The promises that `access` makes. The cast does nothing, but a stride that has been through it
/// makes no variant of its own.
Matrix read_matrix(const Value& start, std::span<const Value> strides, MatrixAccess access) {
  const bool aligned = access >= MatrixAccess::aligned_rows && access != MatrixAccess::one_column;
  Matrix matrix{aligned ? multiple_of(start, 16) : start, {}, access};
  const std::size_t contiguous = access == MatrixAccess::aligned_columns ? 2 : 3;
  for (std::size_t dim = 0; dim < strides.size(); ++dim) {
    const bool is_one =
        dim == contiguous && access != MatrixAccess::strided && access != MatrixAccess::one_column;
    matrix.strides.push_back(
        is_one ? full({}, 1, i64)
               : multiple_of(bitcast(strides[dim], i64), aligned ? 16 / start.dtype().size() : 1));
  }
  return matrix;
}

Problem::Problem(const Formula& formula, std::span<const Binding> bindings,
                 std::span<const Value> values) {
  const std::size_t count = count_tensors(formula);
  std::size_t next = count * (1 + matmul_rank);
  for (Value* size : {&m, &n, &k, &batches, &inner_batches}) *size = bitcast(values[next++], i64);
  for (const Parameter& parameter : formula.definition().parameters) {
    arguments.push_back(parameter.kind == Kind::pointer ? Operand(0)
                        : parameter.is_constant()       ? Operand(bindings[next++].value())
                                                        : Operand(values[next++]));
  }
  const auto constant = [&] { return static_cast<int>(bindings[next++].value()); };
  batch_dims = constant();
  splits_k = batch_dims == batches_split_k;
  if (splits_k) batch_dims = 1;
  const bool even = constant() != 0;
  precision = static_cast<Precision>(constant());
  const std::string digits = std::to_string(bindings[next++].value());
  require(digits.size() == count && digits.find_first_not_of("123456") == std::string::npos,
          "ACCESS must have a digit from 1 to 6 for each tensor");
  require(batch_dims >= 0 && batch_dims <= 2, "BATCH_DIMS must be from 0 to 3");
  for (std::size_t i = 0; i < count; ++i)
    tensors.push_back(read_matrix(values[i], values.subspan(count + i * matmul_rank, matmul_rank),
                                  static_cast<MatrixAccess>(digits[i] - '0')));

  const DType a = values[0].dtype();
  const DType b = values[1].dtype();
  block_m = constant();
  block_n = constant();
  block_k = constant() / std::max(a.size(), b.size());
  stages = constant();
  overlaps = constant() != 0;
  if (!even) return;
  n = multiple_of(n, even_multiple(a, b));
  k = multiple_of(k, even_multiple(a, b));
  if (tensors[0].access == MatrixAccess::aligned_columns) m = multiple_of(m, even_multiple(a, b));
}

/// One tile of the result.
class Tile {
 public:
  /// `number` counts along the bands, and then through the batches. 32 bits divide faster.
  Tile(const Problem& problem, const Value& number) : problem_(problem) {
    const Value down = cast(cdiv(problem.m, problem.block_m), u32);
    const Value across = cast(cdiv(problem.n, problem.block_n), u32);
    Value within = cast(number, u32);
    if (problem.batch_dims != 0) {
      const Value batch = within / (down * across);
      const Value inner = cast(problem.inner_batches, u32);
      within -= batch * down * across;
      batch_ = {cast(batch, i64)};
      if (problem.batch_dims == 2) batch_ = {cast(batch / inner, i64), cast(batch % inner, i64)};
    }
    const Value first = within / (band_rows * across) * band_rows;
    const Value height = minimum(down - first, band_rows);
    within -= first * across;
    row_ = cast(first + within % height, i64) * problem.block_m;
    column_ = cast(within / height, i64) * problem.block_n;
  }

  Value multiply() const {
    const Problem& p = problem_;
    const Matrix& a = p.tensors[0];
    const Matrix& b = p.tensors[1];
    const DType dtype = product_dtype(a.start.dtype(), b.start.dtype());
    Var accumulator = zeros({p.block_m, p.block_n}, accumulator_dtype(dtype));
    // The last range may reach past K, where the operands are 0.
    const int unit = split_k_bytes / std::max(a.start.dtype().size(), b.start.dtype().size());
    const Value depth = p.splits_k ? cdiv(cdiv(p.k, unit), p.inner_batches) * unit : p.k;
    for (const Value within : range(0, depth, p.block_k, {.num_stages = p.stages})) {
      const Value start = p.splits_k ? batch_[0] * depth + within : within;
      const Value left = load_operand(a, {p.m, p.k}, {row_, start}, {p.block_m, p.block_k});
      const Value right = load_operand(b, {p.k, p.n}, {start, column_}, {p.block_k, p.block_n});
      accumulator = dot(left, right, accumulator, p.precision);
    }
    return as_product(accumulator, dtype);
  }

  Value add_splits() const {
    const Problem& p = problem_;
    Value accumulator;
    for (int split = 0; split < p.stages; ++split) {
      const Value part = make_tensor_descriptor(p.tensors[0].start + split * p.m * p.n, {p.m, p.n},
                                                {p.n, 1}, {p.block_m, p.block_n})
                             .load({row_, column_});
      accumulator = split == 0 ? part : accumulator + part;
    }
    return as_product(accumulator, p.tensors[1].start.dtype());
  }

  Value load(const Matrix& matrix) const {
    return describe(matrix).load(
        {matrix.access == MatrixAccess::one_row ? Operand(0) : row_,
         matrix.access == MatrixAccess::one_column ? Operand(0) : column_});
  }
  void store(const Matrix& matrix, const Value& value) const {
    describe(matrix).store({row_, column_}, value);
  }

 private:
  static Value as_product(const Value& accumulator, DType dtype) {
    return dtype.is_float() ? as_if_stored(accumulator, dtype) : accumulator;
  }

  /// The batch is a dimension of the descriptor, so that its base is the kernel's argument, as TMA
  /// needs.
  Value load_operand(const Matrix& matrix, std::vector<Operand> shape, std::vector<Operand> offsets,
                     const Shape& block) const {
    const std::array<Operand, 2> batches{problem_.batches, problem_.inner_batches};
    const int batch_dims = problem_.splits_k ? 0 : problem_.batch_dims;
    shape.insert(shape.begin(), batches.end() - batch_dims, batches.end());
    offsets.insert(offsets.begin(), batch_.end() - batch_dims, batch_.end());
    std::vector<std::int64_t> extents(batch_dims, 1);
    extents.insert(extents.end(), block.begin(), block.end());
    const std::vector<Operand> strides(matrix.strides.end() - std::ssize(shape),
                                       matrix.strides.end());
    return reshape(make_tensor_descriptor(matrix.start, shape, strides, extents).load(offsets),
                   block);
  }

  TensorDescriptor describe(const Matrix& matrix) const {
    Value offset = full({}, 0, i64);
    for (std::size_t dim = 2 - batch_.size(); const Value& index : batch_)
      offset += index * matrix.strides[dim++];
    return make_tensor_descriptor(
        matrix.start + offset, {problem_.m, problem_.n}, {matrix.strides[2], matrix.strides[3]},
        {matrix.access == MatrixAccess::one_row ? 1 : problem_.block_m,
         matrix.access == MatrixAccess::one_column ? 1 : problem_.block_n});
  }

  const Problem& problem_;
  std::vector<Value> batch_;
  Value row_;
  Value column_;
};

/// How a tile gets its product.
using Source = Value (Tile::*)() const;

void trace_tile(const Formula& epilogue, const Problem& problem, const Tile& tile, Source source) {
  const std::vector<Parameter>& parameters = epilogue.definition().parameters;
  std::vector<Operand> arguments = problem.arguments;
  const auto load_inputs = [&](bool lines) {
    auto matrix = problem.tensors.begin() + 1;
    for (std::size_t i = 1; i < parameters.size(); ++i) {
      if (parameters[i].kind == Kind::pointer &&
          ((++matrix)->access >= MatrixAccess::one_row) == lines)
        arguments[i] = tile.load(*matrix);
    }
  };
  // Rows and columns are small enough to wait in registers, so the product hides their latency.
  load_inputs(/*lines=*/true);
  arguments[0] = (tile.*source)();
  load_inputs(/*lines=*/false);

  const auto outputs = std::span(problem.tensors).last(epilogue.definition().num_outputs);
  const FastMath fast(std::ranges::all_of(outputs, [](const Matrix& output) {
    return output.start.dtype().is_float() && output.start.dtype().size() <= 2;
  }));
  for (std::size_t i = 0; const Value& result : epilogue.trace(arguments))
    tile.store(outputs[i++], result);
}

std::vector<Parameter> parameters_beside(const Formula& epilogue) {
  const FormulaDefinition& definition = epilogue.definition();
  std::vector<Parameter> all;
  const auto add = [&](const std::string& name, Kind kind) {
    all.push_back({name_beside(epilogue, name), kind});
  };
  const auto add_declared = [&](bool tensors) {
    std::ranges::copy_if(
        std::span(definition.parameters).subspan(1), std::back_inserter(all),
        [&](const Parameter& declared) { return (declared.kind == Kind::pointer) == tensors; });
  };
  add("a", Kind::pointer);
  add("b", Kind::pointer);
  add_declared(/*tensors=*/true);
  for (int i = 0; i < definition.num_outputs; ++i)
    add(definition.num_outputs == 1 ? "out" : fmt::format("out{}", i), Kind::pointer);
  for (std::size_t i = 0; i < count_tensors(epilogue) * matmul_rank; ++i)
    add(fmt::format("{}_stride{}", all[i / matmul_rank].name, i % matmul_rank), Kind::index);
  for (const char* size : {"M", "N", "K", "batches", "inner_batches"}) add(size, Kind::index);
  add_declared(/*tensors=*/false);
  for (const Parameter& constant :
       parameters_of<int, bool, Precision, std::int64_t, int, int, int, int, bool, int>(
           "int BATCH_DIMS, bool EVEN, Precision PRECISION, long ACCESS, int BLOCK_M, int BLOCK_N, "
           "int K_BYTES, int STAGES, bool OVERLAP, int RESIDENT"))
    all.emplace_back(constant).name = name_beside(epilogue, constant.name);
  return all;
}

KernelDefinition define(const Formula& epilogue, const char* suffix, Source source) {
  check_epilogue(epilogue);
  const std::vector<Parameter> parameters = parameters_beside(epilogue);
  if (parameters.size() > max_parameters) {
    throw ArgumentError(
        "epilogue",
        fmt::format("{} cannot be an epilogue: each tensor and output takes 5 of the kernel's {} "
                    "parameters, and it would have {}",
                    epilogue.name(), max_parameters, parameters.size()));
  }
  const auto body = [&epilogue, source](std::span<const Binding> bindings,
                                        std::span<const Value> values) {
    const Problem problem(epilogue, bindings, values);
    const Value tiles = cdiv(problem.m, problem.block_m) * cdiv(problem.n, problem.block_n) *
                        problem.batches * problem.inner_batches;
    for (const Value number :
         range(program_id(0), tiles, num_programs(0), {.independent = problem.overlaps}))
      trace_tile(epilogue, problem, Tile(problem, number), source);
  };
  return {epilogue.name() + suffix, parameters, body};
}

}  // namespace

DType product_dtype(DType a, DType b) {
  if (a.is_fp8() && b.is_fp8()) return bf16;
  if (a.is_fp8() || b.is_fp8())
    return promote(a.is_fp8() ? b : a, a == bf16 || b == bf16 ? bf16 : f16);
  const DType promoted = promote(a, b);
  return promoted.is_float() ? promoted : accumulator_dtype(promoted);
}

std::string name_beside(const Formula& formula, std::string name) {
  const auto further = std::span(formula.definition().parameters).subspan(1);
  while (std::ranges::count(further, name, &Parameter::name) != 0) name += '_';
  return name;
}

KernelDefinition define_matmul_kernel(const Formula& epilogue) {
  return define(epilogue, ".matmul", &Tile::multiply);
}

KernelDefinition define_split_k_kernel(const Formula& epilogue) {
  return define(epilogue, ".split_k", &Tile::add_splits);
}

void check_epilogue(const Formula& epilogue) {
  const std::vector<Parameter>& parameters = epilogue.definition().parameters;
  if (parameters.empty() || parameters[0].kind != Kind::pointer)
    throw ArgumentError(
        "epilogue",
        epilogue.definition().signature() +
            " cannot be an epilogue: its first parameter must be a Value, for the product");
}

}  // namespace kiln::ops
