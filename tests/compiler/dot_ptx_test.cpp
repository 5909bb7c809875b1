// The instructions of a matmul on each GPU.
#include <regex>

#include "examples/attention.h"
#include "tests/compiler/ptx.h"

namespace kiln::test {
namespace {

/// `relu.matmul` on aligned operands. ACCESS says that the columns of `b` are contiguous.
std::string matmul_ptx(DType dtype, const std::string& architecture,
                       const std::vector<std::int64_t>& tiles, int num_warps,
                       Precision precision = Precision::ieee,
                       Alignment alignment = Alignment::full) {
  const Kernel& kernel = find_kernel("relu.matmul");
  std::vector<Binding> bindings{dtype, dtype, dtype == i8 ? i32 : dtype};
  bindings.resize(kernel.definition().parameters.size() - 10);
  for (const std::int64_t constant : {0, 1, static_cast<int>(precision), 343})
    bindings.emplace_back(constant);
  bindings.insert(bindings.end(), tiles.begin(), tiles.end());
  return kernel.emit({bindings, architecture, alignment, num_warps}, Stage::assembly);
}

void check_assembles(const std::string& ptx, const std::string& architecture) {
  const std::string report = assemble(ptx, architecture);
  CHECK_MESSAGE(has(report, " 0 bytes spill stores"), report);
  // It says so where it has to serialise `wgmma`, or to ignore `setmaxnreg`.
  CHECK_MESSAGE(!has(report, "Potential Performance Loss"), report);
}

const std::vector<std::int64_t> small{64, 64, 64, 3, 0, 0};

enum class Wait : std::uint8_t { never, by_atomic, by_load };

KILN_KERNEL(one_tile, Ptr a, Ptr c, Ptr flag, Index k, int M, int N, int REGISTERS, Wait WAIT) {
  if (REGISTERS != 0) limit_registers(REGISTERS);
  if (WAIT != Wait::never)
    while_loop(
        [&] {
          return (WAIT == Wait::by_atomic ? atomic_add(flag, 0)
                                          : load(flag, true, 0, Cache::uncached)) == 0;
        },
        [] {});
  Var sums = zeros({M, N}, f32);
  for (const Value start : range(0, k, 32)) {
    const auto block = [&](int rows) {
      return make_tensor_descriptor(a, {k, k}, {k, 1}, {rows, 32}).load({rows, start});
    };
    sums = dot(block(M), trans(block(N)), sums);
  }
  make_tensor_descriptor(c, {M, N}, {N, 1}, {M, N}).store({0, 0}, sums);
}

std::string one_tile_ptx(int m, int n, int num_warps, int registers, Wait wait = Wait::never) {
  return one_tile.emit({{f16, f16, i32, {}, m, n, registers, static_cast<int>(wait)},
                        "sm_90",
                        Alignment::full,
                        num_warps},
                       Stage::assembly);
}

TEST_SUITE("ptx") {
  TEST_CASE("from sm_80 on, a matmul has mma.sync, ldmatrix and cp.async") {
    for (const auto& [dtype, architecture, mma] :
         {std::tuple(f16, "sm_80", "m16n8k16.row.col.f32.f16.f16.f32"),
          {bf16, "sm_89", "m16n8k16.row.col.f32.bf16.bf16.f32"},
          {f32, "sm_100", "m16n8k8.row.col.f32.tf32.tf32.f32"},
          {i8, "sm_120", "m16n8k32.row.col.s32.s8.s8.s32"}}) {
      const std::string ptx = matmul_ptx(dtype, architecture, small, 4, Precision::tf32);
      CHECK(has(ptx, std::string("mma.sync.aligned.") + mma));
      CHECK(has(ptx, "ldmatrix.sync.aligned.m8n8.x4"));
      CHECK(has(ptx, "cp.async.cg.shared.global"));
      CHECK(has(ptx, "cp.async.wait_group 1;"));
      check_assembles(ptx, architecture);
    }
  }

  TEST_CASE("on sm_90, a matmul has wgmma and TMA") {
    const std::string large = matmul_ptx(f16, "sm_90", {128, 256, 128, 4, 0, 1}, 8);
    for (const std::string part :
         {".target sm_90a", "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16",
          "wgmma.wait_group.sync.aligned 1;", "cp.async.bulk.tensor.2d", "setmaxnreg.inc",
          "st.global.v4.b32"})
      CHECK_MESSAGE(has(large, part), part);
    check_assembles(large, "sm_90a");
    for (const auto& [dtype, form] :
         {std::pair(i8, "m64n64k32.s32.s8.s8"), {f32, "m64n64k8.f32.tf32.tf32"}}) {
      const std::string ptx = matmul_ptx(dtype, "sm_90", small, 4, Precision::tf32);
      CHECK(has(ptx, form));
      check_assembles(ptx, "sm_90a");
    }
  }

  TEST_CASE("independent tiles run on two consumer warp groups") {
    const std::string ptx = matmul_ptx(bf16, "sm_90", {128, 128, 128, 6, 1, 1}, 4);
    CHECK(has(ptx, ".reqntid 384"));
    check_assembles(ptx, "sm_90a");
  }

  TEST_CASE("TMA is given only tensors that the launch has vouched for") {
    const std::string ptx = matmul_ptx(f16, "sm_90", small, 4, Precision::ieee, Alignment::none);
    CHECK(has(ptx, "wgmma.mma_async"));
    CHECK(!has(ptx, "cp.async.bulk"));
    check_assembles(ptx, "sm_90a");
  }

  TEST_CASE("TMA does not run ahead of a wait for a flag") {
    CHECK(has(one_tile_ptx(64, 64, 4, 0), "cp.async.bulk"));
    for (const Wait wait : {Wait::by_atomic, Wait::by_load})
      CHECK(!has(one_tile_ptx(64, 64, 4, 0, wait), "cp.async.bulk"));
  }

  TEST_CASE("wgmma is taken only where its sums fit the registers") {
    for (const auto [m, n, num_warps, registers, fits] : {std::array{64, 256, 4, 0, 1},
                                                          {256, 128, 16, 0, 1},
                                                          {256, 256, 16, 0, 0},
                                                          {256, 128, 32, 0, 0},
                                                          {64, 256, 4, 128, 0}}) {
      const std::string ptx = one_tile_ptx(m, n, num_warps, registers);
      CHECK(has(ptx, "wgmma.mma_async") == (fits == 1));
      CHECK(has(assemble(ptx, "sm_90a"), " registers"));
    }
  }

  TEST_CASE("a product that goes through a branch into another stays in registers") {
    const std::string ptx = example::causal_attention.emit(
        {{f16, f16, f16, f16, {}, {}, {}, {}, 64, 128, 64}, "sm_90", Alignment::full, 8},
        Stage::assembly);
    // The sums, and then A as a list of registers.
    CHECK(std::regex_search(ptx, std::regex(R"(wgmma\.mma_async[^;]*\}, \{%r)")));
    check_assembles(ptx, "sm_90a");
  }

  TEST_CASE("sm_75 and exact f32 take multiply-adds") {
    for (const auto& [dtype, architecture] : {std::pair(f16, "sm_75"), {f32, "sm_80"}}) {
      const std::string ptx = matmul_ptx(dtype, architecture, small, 4);
      CHECK(has(ptx, "fma.rn.f32"));
      CHECK(!has(ptx, "mma."));
      check_assembles(ptx, architecture);
    }
  }
}

}  // namespace
}  // namespace kiln::test
