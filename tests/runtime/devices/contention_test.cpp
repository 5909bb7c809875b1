// Code whose order matters, launched many times beside a busy kernel. All data are small integers,
// so every sum is exact and any difference is a race.
#include "tests/support/contention.h"

#include <random>

namespace kiln::test {
namespace {

Values small_integers(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % 4);
  return values;
}

Values product_of(const Values& a, const Values& b, int rows, int columns) {
  const std::size_t depth = a.size() / rows;
  Values product(rows * columns);
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (int column = 0; column < columns; ++column)
      product[i / depth * columns + column] += a[i] * b[i % depth * columns + column];
  }
  return product;
}

/// What reads a slot of the pipeline. A `dot` of f32 or f64 is always made of multiply-adds.
enum class Reader : std::uint8_t {
  sum,        ///< `ld.shared`
  late_sum,   ///< The same, but nothing uses the tile until its slot has been released.
  small_dot,  ///< `ldmatrix`
  large_dot,  ///< `wgmma`
  mixed_dot,  ///< `wgmma` for one operand, and `ld.shared` for the other.
  ping_pong,  ///< `wgmma` in two warp groups that take turns.
};

constexpr int columns = 64;
constexpr int iterations = 12;
int rows_of(Reader reader) { return reader == Reader::small_dot ? 16 : 64; }
int depth_of(DType dtype) { return 128 / dtype.size(); }

KILN_KERNEL(read_slots, Ptr a, Ptr b, Ptr y, Index k, Index tiles, Reader READER, bool TMA,
            int STAGES, Precision PRECISION) {
  const int rows = rows_of(READER);
  const int depth = depth_of(a.dtype());
  const int width = READER <= Reader::late_sum ? depth : columns;
  const auto block = [&](const Ptr& matrix, const std::vector<Operand>& shape, const Operand& row,
                         const Operand& column, const Shape& size) {
    if (TMA) return make_tensor_descriptor(matrix, shape, {shape[1], 1}, size).load({row, column});
    return load(matrix + ((expand_dims(arange(0, size[0]), 1) + row) * shape[1] +
                          (expand_dims(arange(0, size[1]), 0) + column)));
  };
  for (const Value tile :
       range(program_id(0), tiles, num_programs(0), {.independent = READER == Reader::ping_pong})) {
    Var total = zeros({rows, width}, y.dtype());
    Var last = total;
    for (const Value start : range(0, k, depth, {.num_stages = STAGES})) {
      const Value left = block(a, {rows, k}, 0, start, {rows, depth});
      if (READER <= Reader::late_sum) {
        total += READER == Reader::sum ? cast(left, y.dtype()) : Value(last);
        if (READER == Reader::late_sum) last = cast(left, y.dtype());
      } else {
        total = dot(READER == Reader::mixed_dot ? where(start >= 0, left, zeros_like(left)) : left,
                    block(b, {k, columns}, start, 0, {depth, columns}), total, PRECISION);
      }
    }
    make_tensor_descriptor(y, {tiles * rows, width}, {width, 1}, {rows, width})
        .store({tile * rows, 0}, total + last);
  }
}

void check_pipeline(DType dtype, Precision precision, Reader reader, bool tma, int stages) {
  INFO(fmt::format("{}{}, reader {}, {}, {} stages", dtype.name(),
                   precision == Precision::tf32 ? " as tf32" : "", static_cast<int>(reader),
                   tma ? "TMA" : "cp.async", stages));
  const int rows = rows_of(reader);
  const int depth = depth_of(dtype);
  const int k = iterations * depth;
  const Values a = small_integers(rows * k, 1);
  const Values b = small_integers(k * columns, 2);
  Values want = reader <= Reader::late_sum ? Values(rows * depth) : product_of(a, b, rows, columns);
  for (int i = 0; reader <= Reader::late_sum && i < rows * k; ++i)
    want[i / k * depth + i % depth] += a[i];

  const int tiles = Contention::programs() * (reader == Reader::ping_pong ? 2 : 1);
  const Tensor left = Tensor::from(a, dtype);
  const Tensor right = Tensor::from(b, dtype);
  const Tensor y = Tensor::empty({tiles * std::ssize(want)}, accumulator_dtype(dtype));
  Contention::check(y, want, [&] {
    read_slots[Contention::programs()].num_warps(4)(left, right, y, k, tiles, reader, tma, stages,
                                                    precision);
  });
}

CONTENTION_TEST("a pipelined load is exact in each dtype, stage count and way of reading a slot") {
  const std::vector<std::pair<DType, Precision>> dtypes{
      {i8, Precision::ieee},   {f8e4m3, Precision::ieee}, {f16, Precision::ieee},
      {bf16, Precision::ieee}, {f32, Precision::ieee},    {f32, Precision::tf32},
      {f64, Precision::ieee}};
  // The host has no TMA, and is given every thirteenth path.
  int path = 0;
  for (const auto& [dtype, precision] : dtypes) {
    for (int reader = precision == Precision::tf32 ? 2 : 0;
         reader <= static_cast<int>(Reader::ping_pong); ++reader) {
      for (const bool tma : {true, false}) {
        if (!tma && static_cast<Reader>(reader) == Reader::ping_pong) continue;
        for (const int stages : {2, 3, 4}) {
          if (default_device().is_gpu() || path++ % 13 == 0)
            check_pipeline(dtype, precision, static_cast<Reader>(reader), tma, stages);
        }
      }
    }
  }
}

CONTENTION_TEST("the library's products are exact") {
  const ScopedSettings pinned([](Settings& changed) { changed.autotune = false; });
  for (const DType dtype : {i8, f8e4m3, f16, bf16, f32, f64}) {
    for (const int copies : {1, 4 * Contention::programs()}) {
      if (!default_device().is_gpu() && (copies != 1 || dtype.size() == 2)) continue;
      INFO(dtype, ", ", 16 * copies, " rows");
      constexpr int k = 512;
      const Values a = small_integers(16 * k, 3);
      const Values b = small_integers(k * columns, 4);
      const Tensor left =
          Tensor::from(a, dtype).broadcast_to({copies, 16 * k}).clone().reshape({-1, k});
      const Tensor right = Tensor::from(b, dtype).reshape({k, columns});
      const Tensor y = Tensor::empty({16 * copies, columns}, accumulator_dtype(dtype));
      Contention::check(y, product_of(a, b, 16, columns),
                        [&] { ops::matmul.into(y)(left, right); });
    }
  }
}

KILN_KERNEL(tally, Ptr counts, Ptr highest) {
  const Value lanes = arange(0, 64);
  atomic_add(counts + lanes % 32, 1);
  atomic_max(highest + lanes % 32, program_id(0) % 128 + lanes / 32);
}

KILN_KERNEL(add_ones, Ptr sums, Index start, Index n, MemoryOrder ORDER) {
  const Value lanes = arange(0, 1024);
  const Value ones = load(sums + 2048 + lanes);
  atomic_add(sums + start + lanes, ones, lanes < n, ORDER);
}

CONTENTION_TEST("atomic additions in vectors lose no update, and make none twice") {
  // A bf16 counts exactly up to 256.
  const int programs = std::min(Contention::programs(), 256);
  for (const auto& [dtype, start, order] : {std::tuple(f32, 0, MemoryOrder::relaxed),
                                            {f32, 1, MemoryOrder::acq_rel},
                                            {bf16, 0, MemoryOrder::acq_rel},
                                            {f16, 8, MemoryOrder::release}}) {
    INFO(dtype.name(), " from ", start);
    const Tensor buffer = Tensor::full({3072}, 1, dtype);
    Values want(2048, 0.0);
    std::fill_n(want.begin() + start, 1021, programs);
    const Tensor sums = buffer.slice(0, 0, 2048);
    Contention::check(sums, want, [&, start = start, order = order] {
      sums.fill(0);
      add_ones[programs].num_warps(2)(buffer, start, 1021, order);
    });
  }
}

CONTENTION_TEST("atomics lose no update") {
  const int programs = std::min(Contention::programs(), 128);
  for (const DType dtype : {i16, i32, u64, f16, bf16, f32, f64}) {
    INFO(dtype);
    const Tensor y = Tensor::empty({64}, dtype);
    Values want(32, 2 * programs);
    want.resize(64, programs);
    Contention::check(y, want, [&] { tally[programs](y, y.slice(0, 32, 64)); });
  }
}

/// The last program to arrive adds up what the others have written.
KILN_KERNEL(sum_by_last, Ptr parts, Ptr ticket, Ptr y, Index salt, bool DISJOINT) {
  const Value lanes = arange(0, 1024);
  {
    std::optional<DisjointLanes> promise;
    if (DISJOINT) promise.emplace();
    store(parts + program_id(0) * 1024 + lanes, lanes + salt);
  }
  if_then(atomic_add(ticket, 1) == num_programs(0) - 1, [&] {
    Var total = zeros({1024}, i64);
    for (const Value part : range(0, num_programs(0)))
      total += load(parts + part * 1024 + (1023 - lanes)) - salt;
    store(y + lanes, total);
    store(ticket, 0);
  });
}

CONTENTION_TEST("an atomic's order covers all of a program's accesses") {
  const int programs = std::min(Contention::programs(), 64);
  const Tensor parts = Tensor::empty({programs * 1024}, i32);
  const Tensor ticket = Tensor::zeros({1}, i32);
  const Tensor y = Tensor::empty({1024}, i32);
  Values want(1024);
  for (int i = 0; i < 1024; ++i) want[i] = programs * (1023 - i);
  int salt = 0;
  for (const bool disjoint : {false, true})
    Contention::check(y, want, [&] { sum_by_last[programs](parts, ticket, y, ++salt, disjoint); });
}

/// Two exchanges follow each other, and the backward makes more in a loop.
KILN_FORMULA(recentred, Value x, Value weight) {
  const Value lifted = x - min(x);
  return lifted * weight + sum(lifted);
}

// Every sum is of small whole numbers, and differs from row to row and from launch to launch.
CONTENTION_TEST("clusters and split rows combine all of their parts") {
  const bool is_gpu = default_device().is_gpu();
  // The last case is stored in columns, whose parts are combined by a launch of their own.
  constexpr int num_columns = 70;
  for (const auto [rows, length] :
       {std::array{301, 20'001}, {21, 262'144}, {3, 270'001}, {num_columns, 20'001}}) {
    if (!is_gpu && rows != 3) continue;
    INFO(length);
    std::vector<Tensor> inputs;
    Values want;
    for (const int salt : {0, 5}) {
      Values x;
      want.clear();
      for (int row = 0; row < rows; ++row) {
        const std::size_t first = x.size();
        for (int i = 0; i < length; ++i) x.push_back((i + row) % (row % 5 + 2));
        const double total = std::reduce(x.begin() + std::ptrdiff_t(first), x.end());
        for (double& value : std::span(x).subspan(first))
          want.push_back(2 * std::exchange(value, value + salt + row) + total);
      }
      const Tensor input = Tensor::from<double>(x, f32).reshape({rows, length});
      inputs.push_back(rows == num_columns ? input.transpose(0, 1).clone().transpose(0, 1) : input);
    }
    const Tensor weight = Tensor::full({length}, 2, f32);
    const Tensor y = Tensor::empty({rows, length}, f32);
    int turn = 0;
    Contention::check(y, want, [&] { recentred.into(y)(inputs[turn++ % 2], weight); });
    if (!is_gpu) continue;

    // The weight's gradient makes each cluster loop over rows.
    const Tensor ones = Tensor::full({rows, length}, 1, f32);
    const Tensor grad_weight = Tensor::empty_like(weight);
    const Tensor lifted = ops::sum(inputs[0], 0);
    Values sums(lifted);
    for (double& value : sums) value -= rows * (rows - 1) / 2.0;
    Contention::check(grad_weight, sums, [&] {
      recentred.into(y, grad_weight).backward(ones, inputs[turn++ % 2], weight);
    });
  }
}

CONTENTION_TEST("a product that is split along K adds all of its ranges") {
  const ScopedSettings pinned([](Settings& changed) { changed.autotune = false; });
  const DType dtype = default_device().is_gpu() ? f16 : f32;
  const std::array a{Tensor::full({2, 70'000}, 1, dtype), Tensor::full({2, 70'000}, 2, dtype)};
  const Tensor b = Tensor::full({64, 70'000}, 1, dtype);
  const Tensor y = Tensor::empty({2, 64}, f32);
  Contention::check(y, {140'000}, [&] {
    // It leaves other accumulators in the memory that the next product is given.
    ops::linear(a[0], b);
    ops::linear.into(y)(a[1], b);
  });
}

/// Each program reads what another one of the kernel before has written.
KILN_KERNEL(reverse_and_add, Ptr x, Ptr y, Index added) {
  const Value offsets = program_id(0) * 512 + arange(0, 512);
  store(y + offsets, load(x + (num_programs(0) * 512 - 1 - offsets)) + added);
}

/// Launches Kiln's kernels and, on a GPU, foreign ones that use PDL as well.
CONTENTION_TEST("a chain of PDL launches is in order") {
  const int programs = Contention::programs();
  const Tensor zeros = Tensor::zeros({programs * 512}, f16);
  const Tensor a = Tensor::empty_like(zeros);
  const Tensor b = Tensor::empty_like(zeros);
  std::optional<ForeignKernel> add_one;
  if (default_device().is_gpu()) {
    add_one.emplace(R"(
      .reg .u32 index, lane;
      .reg .b16 v, one;
      griddepcontrol.launch_dependents;
      griddepcontrol.wait;
      mov.u32 index, %ctaid.x;
      mov.u32 lane, %tid.x;
      mad.lo.u32 index, index, 512, lane;
      mad.wide.u32 a, index, 2, a;
      ld.global.b16 v, [a];
      mov.b16 one, 0x3c00;
      add.f16 v, v, one;
      st.global.b16 [a], v;)");
  }
  const double steps = add_one ? 3 : 2;
  const Tensor ones = Tensor::full({64, 64}, 1, f16);
  const Tensor y = Tensor::empty({programs * 8, 64}, f32);
  const ScopedSettings pinned([](Settings& changed) { changed.autotune = false; });
  for (const bool pdl : {true, false}) {
    Contention::check(y, {64 * steps}, [&] {
      reverse_and_add[programs](zeros, b, 1);
      if (add_one) add_one->launch(nullptr, b, b, {static_cast<unsigned>(programs), 512, true});
      reverse_and_add[programs].pdl(pdl)(b, a, 1);
      // TMA reads what plain stores have written, and a plain store then overwrites it.
      ops::matmul.into(y)(a.reshape({-1, 64}), ones);
      reverse_and_add[programs](zeros, a, 100);
    });
  }
}

}  // namespace
}  // namespace kiln::test
