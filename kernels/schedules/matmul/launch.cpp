// From views of any strides to the kernel's arguments.
#include "kernels/schedules/matmul/launch.h"

#include "kernels/schedules/matmul/plan.h"
#include "kernels/schedules/walk.h"
#include "runtime/launch/attempt.h"

namespace kiln::ops {
namespace {

// The dot keeps it out of lists of formulas.
const Elementwise accumulators(define_formula(
    "kiln.accumulators", "Value product", 1, +[](Value product) -> Results { return product; }));

const Fusion split_k("split_k", [](const Formula& formula) {
  return std::make_unique<Fusion::Fused>(define_split_k_kernel(formula));
});

/// 0 along a dimension that the tensor lacks or that has one element; `dim` counts from the end.
std::int64_t stride_of(const Tensor& tensor, int dim) {
  return dim < -tensor.rank() || tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
}

bool is_contiguous_along(const Tensor& tensor, int dim) {
  return tensor.size(dim) <= 1 || tensor.stride(dim) == 1;
}

/// Whether every line along `dim` starts at a multiple of 16 bytes.
bool is_aligned_along(const Tensor& tensor, int dim) {
  auto bytes = reinterpret_cast<std::intptr_t>(tensor.data());
  for (int other = -tensor.rank(); other < 0; ++other)
    bytes |= other == dim ? 0 : stride_of(tensor, other) * tensor.dtype().size();
  return bytes % 16 == 0;
}

bool takes_tensor_cores(const MatmulLaunch& product) {
  return ops::takes_tensor_cores(product.a.dtype(), product.b.dtype(), product.precision);
}

/// Tensor cores take operands of 8 or 32 bits only along K.
bool needs_runs_along_k(const MatmulLaunch& product) {
  return takes_tensor_cores(product) && product.a.dtype().size() != 2;
}

/// The operand, or a copy of it that can be loaded in vectors. `k_dim` is -1 or -2.
Tensor loadable(const Tensor& operand, int k_dim, bool only_along_k) {
  const int other = -3 - k_dim;
  const auto suits = [&](int dim) {
    return is_contiguous_along(operand, dim) && is_aligned_along(operand, dim);
  };
  if (suits(k_dim) || (!only_along_k && suits(other))) return operand;
  const int dim = only_along_k || !is_contiguous_along(operand, other) ? k_dim : other;
  const Tensor rows = operand.transpose(dim, -1);
  const std::int64_t vector = 16 / rows.dtype().size();
  const Tensor padded = Tensor::empty(
      with_extent(rows.shape(), rows.rank() - 1, cdiv(rows.size(-1), vector) * vector),
      rows.dtype(), rows.device());
  return padded.slice(-1, 0, rows.size(-1)).assign(rows).transpose(dim, -1);
}

/// One launch, once the batch dimensions are no more than two.
class Launch {
 public:
  explicit Launch(const MatmulLaunch& product) : product_(product), m_(product.a.size(-2)) {
    const auto add = [&](const Tensor& tensor) {
      tensors_.push_back({&tensor, {0, 0, stride_of(tensor, -2), stride_of(tensor, -1)}});
    };
    add(product.a);
    add(product.b);
    for (const Tensor& tensor : product.rest) add(tensor);
  }

  /// False if they do not merge into that few.
  bool place_batches() {
    const Tensor& output = product_.rest.back();
    for (int dim = -3; dim >= -output.rank(); --dim) {
      const std::int64_t size = output.size(dim);
      if (size == 1 || (batch_dims_ == 0 && merge_into_rows(dim, size))) continue;
      const auto continues = [&](const Strided& view) {
        return stride_of(*view.tensor, dim) ==
               view.strides[2 - batch_dims_] * batches_[2 - batch_dims_];
      };
      if (batch_dims_ == 0 || !std::ranges::all_of(tensors_, continues)) {
        if (++batch_dims_ > 2) return false;
        for (Strided& view : tensors_) view.strides[2 - batch_dims_] = stride_of(*view.tensor, dim);
      }
      batches_[2 - batch_dims_] *= size;
    }
    return true;
  }

  void run() const {
    const int size = std::max(product_.a.dtype().size(), product_.b.dtype().size());
    const int splits =
        batch_dims_ != 0 || settings().batch_invariant || product_.a.device() == Device::cpu()
            ? 1
            : choose_splits(m_, n(), product_.a.size(-1), size);
    if (splits == 1) return multiply();
    try {
      multiply_in_splits(splits);
    } catch (const CacheMiss&) {
      // The cache may have been warmed from a record of a version that split no product.
      multiply();
    }
  }

  /// The operands are `loadable`.
  void run_generic() const {
    launch_generic(product_.epilogue, product_.a.device(), takes_tensor_cores(product_), m_,
                   std::bind_front(&Launch::count_tiles, this),
                   gather_arguments(/*is_generic=*/true));
  }

 private:
  /// A tensor as the kernel sees it.
  struct Strided {
    const Tensor* tensor;
    std::array<std::int64_t, matmul_rank> strides;
  };

  std::int64_t n() const { return product_.b.size(-1); }

  std::int64_t count_tiles(std::int64_t block_m, std::int64_t block_n) const {
    const std::int64_t tiles = cdiv(m_, block_m) * cdiv(n(), block_n) * batches_[0] * batches_[1];
    if (tiles > INT32_MAX)
      throw ArgumentError("", "matmul: the result has too many tiles for a grid");
    return tiles;
  }

  void multiply() const {
    const bool has_tensor_cores = takes_tensor_cores(product_) &&
                                  access_of(0) >= MatrixAccess::aligned_rows &&
                                  access_of(1) >= MatrixAccess::aligned_rows;
    launch_tuned(product_.epilogue, product_.a.device(), has_tensor_cores, m_,
                 std::bind_front(&Launch::count_tiles, this), gather_arguments());
  }

  void multiply_in_splits(int splits) const {
    const Tensor& a = product_.a;
    const DType dtype = product_dtype(a.dtype(), product_.b.dtype());
    const Tensor parts = Tensor::empty({splits, m_, n()}, accumulator_dtype(dtype), a.device());
    const MatmulLaunch ranges{accumulators, {}, product_.precision, a, product_.b, {parts}};
    Launch first(ranges);
    first.m_ = m_;
    first.tensors_[0].strides = tensors_[0].strides;
    first.tensors_[2].strides = {0, m_ * n(), n(), 1};
    first.batches_[1] = splits;
    first.batch_dims_ = batches_split_k;
    first.multiply();

    // Each thread has one vector of each range.
    constexpr int block_m = 4;
    constexpr int block_n = 128;
    const Tensor like_product = Tensor::borrow(parts.data(), {}, dtype, a.device());
    std::vector<Argument> arguments = gather_arguments();
    arguments[0] = parts;
    arguments[1] = like_product;
    arguments.insert(arguments.end(), {block_m, block_n, split_k_bytes, splits, false, 0});
    LaunchOptions options;
    options.num_warps = 4;
    split_k.with(product_.epilogue)
        .kernel.launch(count_tiles(block_m, block_n), arguments, options);
  }

  /// A batch that shares `b` is more rows, if they follow each other evenly in every tensor.
  bool merge_into_rows(int dim, std::int64_t size) {
    const auto continues = [&](const Strided& view) {
      const std::int64_t stride = stride_of(*view.tensor, dim);
      return view.tensor == &product_.b ? stride == 0 : m_ == 1 || stride == view.strides[2] * m_;
    };
    if (!std::ranges::all_of(tensors_, continues)) return false;
    for (Strided& view : tensors_) {
      if (m_ == 1 && view.tensor != &product_.b) view.strides[2] = stride_of(*view.tensor, dim);
    }
    m_ *= size;
    return true;
  }

  MatrixAccess access_of(std::size_t index) const {
    const Strided& view = tensors_[index];
    const bool is_operand = index < 2;
    const bool is_input = !is_operand && std::ssize(tensors_) - std::ptrdiff_t(index) >
                                             product_.epilogue.definition().num_outputs;
    const bool has_rows = is_contiguous_along(*view.tensor, -1);
    if (is_input && view.strides[3] == 0) return MatrixAccess::one_column;
    if (has_rows && is_aligned_along(*view.tensor, -1))
      return is_input && view.strides[2] == 0 ? MatrixAccess::one_row : MatrixAccess::aligned_rows;
    const std::int64_t rows = index == 0 ? m_ : view.tensor->size(-2);
    if (is_operand && (view.strides[2] == 1 || rows == 1) && is_aligned_along(*view.tensor, -2))
      return MatrixAccess::aligned_columns;
    return has_rows ? MatrixAccess::rows : MatrixAccess::strided;
  }

  std::vector<Argument> gather_arguments(bool is_generic = false) const {
    std::vector<Argument> all;
    all.reserve(max_parameters);
    std::int64_t digits = 0;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      all.emplace_back(*tensors_[i].tensor);
      digits = 10 * digits +
               static_cast<int>(is_generic && i >= 2 ? MatrixAccess::strided : access_of(i));
    }
    for (const Strided& view : tensors_)
      all.insert(all.end(), view.strides.begin(), view.strides.end());
    const std::int64_t k = product_.a.size(-1);
    all.insert(all.end(), {m_, n(), k, batches_[0], batches_[1]});
    std::ranges::copy_if(product_.arguments, std::back_inserter(all), [](const Argument& argument) {
      return argument.kind != Parameter::Kind::pointer;
    });
    const std::int64_t sizes = n() | k | (access_of(0) == MatrixAccess::aligned_columns ? m_ : 0);
    const bool is_even = sizes % even_multiple(product_.a.dtype(), product_.b.dtype()) == 0;
    all.insert(all.end(), {is_generic ? generic_batch_dims : batch_dims_,
                           is_generic ? generic_even : is_even, product_.precision, digits});
    return all;
  }

  const MatmulLaunch& product_;
  std::vector<Strided> tensors_;
  std::int64_t m_;
  /// The outer and the inner one.
  std::array<std::int64_t, 2> batches_{1, 1};
  int batch_dims_ = 0;
};

/// Batch dimensions that the kernel has no room for are a loop of launches.
void launch_batches(const MatmulLaunch& product, bool is_generic = false) {
  if (Launch launch(product); launch.place_batches()) {
    if (is_generic) return launch.run_generic();
    return launch_or_fall_back([&] { launch.run(); },
                               [&] {
                                 MatmulLaunch copy = product;
                                 copy.a = loadable(copy.a, -1, /*only_along_k=*/true);
                                 copy.b = loadable(copy.b, -2, needs_runs_along_k(copy));
                                 launch_batches(copy, /*is_generic=*/true);
                               });
  }
  const Tensor& output = product.rest.back();
  int dim = -output.rank();
  while (output.size(dim) == 1) ++dim;
  for (std::int64_t i = 0; i < output.size(dim); ++i) {
    MatmulLaunch part = product;
    const auto cut = [&](Tensor& tensor) {
      if (dim >= -tensor.rank() && tensor.size(dim) != 1) tensor = tensor.slice(dim, i, i + 1);
    };
    cut(part.a);
    cut(part.b);
    std::ranges::for_each(part.rest, cut);
    launch_batches(part, is_generic);
  }
}

}  // namespace

void MatmulLaunch::run() && {
  const Tensor& output = rest.back();
  if (output.numel() == 0) return;
  if (!is_contiguous_along(output, -1) && is_contiguous_along(output, -2)) {
    std::swap(a, b);
    for (Tensor* operand : {&a, &b}) *operand = operand->transpose(-1, -2);
    for (Tensor& tensor : rest) tensor = tensor.transpose(-1, -2);
  }
  // An operand that is not aligned cannot be pipelined, which soon costs more than a copy of it.
  const std::int64_t k = a.size(-1);
  if (k > 128 || k * output.numel() >= std::int64_t{1} << 24 || settings().batch_invariant) {
    const bool only_along_k = needs_runs_along_k(*this);
    a = loadable(a, -1, only_along_k);
    b = loadable(b, -2, only_along_k);
  }
  launch_batches(*this);
}

}  // namespace kiln::ops
