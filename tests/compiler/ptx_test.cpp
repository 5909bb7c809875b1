// The GPU's code, as far as it can be judged without a GPU.
#include "tests/compiler/ptx.h"

#include <regex>

#include "runtime/devices/meta/meta_backend.h"
#include "tests/compiler/random_program.h"

namespace kiln::test {
namespace {

constexpr std::array architectures{"sm_75", "sm_80", "sm_90", "sm_100", "sm_120"};

std::string ptx_of(const std::string& name, DType dtype, const std::string& architecture,
                   Alignment alignment = Alignment::full, bool line_info = false) {
  const Kernel& kernel = find_kernel(name);
  std::vector<Binding> bindings;
  for (const Parameter& parameter : kernel.definition().parameters) {
    const std::int64_t constant = parameter.name == "BLOCK_SIZE" ? 4096 / dtype.size()
                                  : parameter.is_constant() ? kernel.presets().at(0)[parameter.name]
                                                            : 0;
    bindings.push_back(parameter.kind == Parameter::Kind::pointer ? Binding(dtype)
                                                                  : Binding(constant));
  }
  return kernel.emit({bindings, architecture, alignment, std::nullopt, true, line_info},
                     Stage::assembly);
}

TEST_SUITE("ptx") {
  TEST_CASE("library kernels assemble, with 16-byte accesses and no spills") {
    for (const std::string name : {"relu", "relu.backward_from_output", "leaky_relu", "sigmoid",
                                   "exp", "silu_mul", "silu_mul.backward"}) {
      std::vector<DType> dtypes(float_dtypes.begin(), float_dtypes.end());
      if (name == "relu") dtypes.insert(dtypes.end(), integer_dtypes.begin(), integer_dtypes.end());
      for (const DType dtype : dtypes) {
        for (const std::string architecture : architectures) {
          INFO(name, " ", dtype, " ", architecture);
          const std::string ptx = ptx_of(name, dtype, architecture);
          CHECK(has(ptx, "ld.global.v4.b32"));
          CHECK(has(ptx, "st.global.v4.b32"));
          CHECK(has(assemble(ptx, architecture), " 0 bytes stack frame, 0 bytes spill stores"));
        }
      }
    }
  }

  TEST_CASE("every formula of the library and its backward assemble with no spills") {
    for (std::size_t turn = 0; const Formula* formula : all_formulas()) {
      if (has(formula->definition().location.file_name(), "tests/") ||
          formula->definition().reduces)
        continue;
      const bool is_random = formula->name() == "dropout" || formula->name() == "adamw_stochastic";
      for (std::string name : {formula->name(), formula->name() + ".backward"}) {
        if (is_random) name += ".indexed";
        const std::string architecture = architectures[turn++ % architectures.size()];
        INFO(name, " ", architecture);
        const std::string ptx = ptx_of(name, bf16, architecture);
        CHECK(has(ptx, "ld.global.v4.b32"));
        CHECK(has(assemble(ptx, architecture), " 0 bytes stack frame, 0 bytes spill stores"));
      }
    }
  }

  TEST_CASE("the operators that reduce keep their vectors in each schedule, with no spills") {
    const auto meta = [](const Shape& shape) { return Tensor::empty(shape, bf16, Device::meta()); };
    const std::vector<Rehearsed> launches = rehearse([&] {
      for (const Tensor& x :
           {meta({4096, 128}), meta({4096, 4096}), meta({2048, 1 << 17}), meta({2, 1 << 20})}) {
        ops::softmax_backward(ops::softmax(x), x);
        ops::layer_norm_backward(x, x, {.weight = meta({x.size(1)})});
        ops::add_rms_norm_quantise(x, x, meta({x.size(1)}), 1e-6, 64);
        ops::silu_and_mul_quantise(x, ops::Split::halves, 64);
        ops::variance(x, 0);
      }
      ops::softmax(meta({4096, 4100}));
      ops::masked_softmax(meta({8, 16, 512, 512}), meta({8, 1, 512, 512}));
      ops::softmax(meta({32, 21, 256, 256}), 1);
    });
    REQUIRE(launches.size() > 23);
    for (std::size_t turn = 0; auto [name, variant, definition, trace, programs] : launches) {
      const Kernel& kernel = find_kernel(name);
      variant.target = architectures[turn++ % architectures.size()];
      const std::string described = kernel.definition().describe(variant.bindings);
      INFO(name, " ", variant.target, " ", described);
      const std::string ptx = kernel.emit(variant, Stage::assembly);
      // A launch that only finishes the sums of parts reads no row.
      CHECK((has(ptx, "ld.global.v") || (name == "variance.columns" && has(described, "PASS=1"))));
      CHECK(has(assemble(ptx, variant.target), " 0 bytes stack frame, 0 bytes spill stores"));
    }
  }

  TEST_CASE("on sm_90 a long row is read once, by a cluster that orders its exchanges") {
    const auto meta = [](const Shape& shape) { return Tensor::empty(shape, bf16, Device::meta()); };
    const auto calls = [&] {
      ops::softmax(meta({8, 50'257}));
      ops::softmax(meta({8, 262'144}));
      ops::log_softmax_backward(meta({8, 65'536}), meta({8, 65'536}));
    };
    const std::vector<Rehearsed> launches = rehearse(calls, "sm_90");
    REQUIRE(launches.size() == 3);
    for (auto [name, variant, definition, trace, programs] : launches) {
      const Kernel& kernel = find_kernel(name);
      INFO(name);
      CHECK_FALSE(has(kernel.definition().describe(variant.bindings), "WHOLE=-1"));
      variant.target = "sm_90";
      const std::string ptx = kernel.emit(variant, Stage::assembly);
      std::size_t position = 0;
      for (const char* step :
           {"mbarrier.init", "fence.mbarrier_init.release.cluster", "barrier.cluster.arrive",
            "barrier.cluster.wait", "st.async", "mbarrier.try_wait"}) {
        position = ptx.find(step, position);
        CHECK_MESSAGE(position != std::string::npos, std::string(step));
      }
      // Their caps on registers are worth a few words of spills.
      const std::string report = assemble(ptx, "sm_90");
      CHECK(std::stoi(report.substr(report.find("stack frame, ") + 13)) <= 32);
      variant.target = "sm_80";
      CHECK_ERROR(kernel.emit(variant, Stage::assembly), "clusters", "sm_90");
    }
  }

  TEST_CASE("atomics, printing, assertions and tables assemble") {
    const Kernel kernel(
        {"effects", {{"x", Parameter::Kind::pointer}}, [](auto, std::span<const Value> x) {
           const Value pointers = x[0] + arange(0, 8);
           const Value old = atomic_add(pointers, lookup({1, 2}, f16, arange(0, 8)));
           device_print("old", atomic_cas(pointers, old,
                                          atomic_max(pointers, old, true, MemoryOrder::relaxed,
                                                     MemoryScope::system)));
           device_assert(
               atomic_xchg(x[0], 1, true, MemoryOrder::acquire, MemoryScope::program) == 0,
               "taken");
         }});
    for (std::size_t turn = 0; const DType dtype : {bf16, f16, bf16, f32, f64, i16, u32, i64}) {
      const std::string architecture = architectures[turn++ % architectures.size()];
      INFO(dtype, " ", architecture);
      const std::string ptx = kernel.emit({{dtype}, architecture}, Stage::assembly);
      CHECK(has(ptx, "atom.acq_rel.gpu.global."));
      assemble(ptx, architecture);
    }
  }

  TEST_CASE("loops and sums assemble") {
    Rehearsed launch =
        rehearse([] { ops::sum(Tensor::empty({4096, 10'000}, f64, Device::meta()), 1); }).at(0);
    for (const std::string architecture : architectures) {
      launch.variant.target = architecture;
      const std::string ptx = find_kernel(launch.kernel).emit(launch.variant, Stage::assembly);
      CHECK(has(ptx, "shfl.sync.bfly"));
      CHECK(has(assemble(ptx, architecture), " bytes smem"));
    }
  }

  KILN_KERNEL(scatter, Ptr x, Ptr y, Index stride, bool promises, int registers) {
    limit_registers(registers);
    std::optional<DisjointLanes> disjoint;
    if (promises) disjoint.emplace();
    store(y + arange(0, 256) * stride, load(x + arange(0, 256)));
  }

  TEST_CASE("hints drop barriers and cap registers") {
    const auto ptx = [](bool promises, int registers) {
      return scatter.emit({{f32, f32, {}, promises ? 1 : 0, registers}, "sm_90"}, Stage::assembly);
    };
    CHECK(has(ptx(false, 40), "bar.sync"));
    CHECK_FALSE(has(ptx(true, 40), "bar.sync"));
    CHECK(has(ptx(true, 40), ".maxnreg 40"));
    CHECK_ERROR(ptx(true, 8), "from 24 to 255, not 8");
  }

  TEST_CASE("random programs assemble") {
    for (std::uint64_t seed = 0; seed < 50; ++seed) {
      const std::string architecture = seed % 6 == 5 ? "sm_89" : architectures[seed % 6];
      INFO("seed ", seed, " for ", architecture);
      assemble(RandomProgram(seed).emit(architecture, Stage::assembly), architecture);
    }
  }

  KILN_KERNEL(every_function, Ptr x, bool fast) {
    const FastMath mode(fast);
    Value v = load(x);
    for (const auto function :
         {sqrt, rsqrt, exp, exp2, expm1, log, log2, log1p, sin, cos, tanh, erf, erfc, sigmoid}) {
      v = maximum(function(v, Location::current()), fmin(v, 1));
    }
    using Unary = Value (*)(const Operand&);
    for (const Unary function : std::initializer_list<Unary>{
             kiln::tan,        kiln::asin,      kiln::acos,      kiln::sinh,      kiln::cosh,
             kiln::asinh,      kiln::acosh,     kiln::atanh,     kiln::cbrt,      kiln::log10,
             kiln::lgamma,     kiln::tgamma,    kiln::trunc,     kiln::logb,      math::sinc,
             math::erfinv,     math::erfcx,     math::ndtr,      math::ndtri,     math::digamma,
             math::bessel_j0,  math::bessel_j1, math::bessel_y0, math::bessel_y1, math::bessel_i0e,
             math::bessel_i1e, math::bessel_k0, math::bessel_k1}) {
      v = function(v);
    }
    v = remainder(atan2(v, hypot(v, 2)), nextafter(v, 0));
    store(x, pow(v, v) / v % v);
  }

  TEST_CASE("every maths function assembles") {
    for (const std::string architecture : {"sm_75", "sm_90", "sm_120"}) {
      for (const std::vector<Binding>& bindings :
           {std::vector<Binding>{f32, 0}, {f32, 1}, {f64, 0}}) {
        const std::string ptx = every_function.emit({bindings, architecture}, Stage::assembly);
        CHECK_FALSE(has(ptx, ".extern"));
        assemble(ptx, architecture);
      }
    }
  }

  /// The code of the one launch that `call` makes on the meta device.
  std::string ptx_of_call(const std::function<void()>& call) {
    std::vector<Rehearsed> launches = rehearse(call);
    REQUIRE(launches.size() == 1);
    launches[0].variant.target = "sm_90";
    const std::string ptx =
        find_kernel(launches[0].kernel).emit(launches[0].variant, Stage::assembly);
    CHECK(has(assemble(ptx, "sm_90"), " 0 bytes spill stores"));
    return ptx;
  }

  KILN_FORMULA(dropped_norm, Value x) {
    return ops::formulas::rms_norm(ops::formulas::dropout(x, 0.25, 1));
  }

  TEST_CASE("four neighbours share the words of one Philox") {
    const auto products = [](const std::function<void()>& call) {
      const std::string ptx = ptx_of_call(call);
      const std::regex first_factor("3528531795|-766435501");
      return std::distance(std::sregex_iterator(ptx.begin(), ptx.end(), first_factor), {});
    };
    const Tensor x = Tensor::empty({64, 4096}, bf16, Device::meta());
    const auto alone = products([&] { ops::dropout(x.transpose(0, 1), 0.1, 1); });
    CHECK(alone >= 8 * 9);
    CHECK(3 * products([&] { ops::dropout(x.reshape({-1}).slice(0, 0, 9999), 0.1, 1); }) < alone);
    CHECK(3 * products([&] { ops::dropout(x.slice(1, 0, 2048), 0.1, 1); }) < alone);
    // A thread of this one has four times as many elements.
    CHECK(3 * products([&] { dropped_norm(x); }) < 4 * alone);
  }

  TEST_CASE("lists and packed pairs are accessed in vectors") {
    const Tensor x = Tensor::empty({4096, 4096}, bf16, Device::meta());
    const TensorList list({x});
    const std::string on_lists = ptx_of_call([&] { ops::relu.into(list)(list); });
    CHECK((has(on_lists, "ld.global.v4.") && has(on_lists, "st.global.v4.")));
    const auto packed = ops::quantise_mx(x, f4e2m1x2);
    for (const std::string& ptx : {ptx_of_call([&] { ops::quantise_mx(x, f4e2m1x2); }),
                                   ptx_of_call([&] { ops::quantise_nvfp4(x); })})
      CHECK((has(ptx, "ld.global.v4.") && has(ptx, "st.global.b32")));
    CHECK(has(ptx_of_call([&] { ops::dequantise_mx(packed[0], packed[1]); }), "st.global.v4."));
  }

  TEST_CASE("nothing is read or written before the wait for the kernel before") {
    const std::string ptx = ptx_of("silu_mul", bf16, "sm_90");
    const std::size_t wait = ptx.find("griddepcontrol.wait");
    CHECK(wait < ptx.find("griddepcontrol.launch_dependents"));
    CHECK(wait < ptx.find("ld.global"));
    CHECK_FALSE(has(ptx, ".nc"));
    CHECK_FALSE(has(ptx_of("silu_mul", bf16, "sm_80"), "griddepcontrol"));
  }

  TEST_CASE("unaligned pointers get vectors only in a formula, which shifts them") {
    CHECK_FALSE(has(ptx_of("block_relu", bf16, "sm_90", Alignment::none), ".v4."));
    const std::string ptx = ptx_of("relu", bf16, "sm_90", Alignment::none);
    CHECK((has(ptx, "ld.global.v2.") && has(ptx, "st.global.v4.")));
  }

  TEST_CASE(
      "PTX has a version that admits the instructions of inline_ptx, and a newer GPU gets the "
      "newest target") {
    CHECK(has(ptx_of("relu", f32, "sm_75"), ".version 8.3\n.target sm_75\n"));
    CHECK(has(ptx_of("relu", f32, "sm_90"), ".version 8.3\n.target sm_90\n"));
    CHECK(has(ptx_of("relu", f32, "sm_150"), ".target sm_121\n"));
    CHECK_ERROR(ptx_of("relu", f32, "sm_70"), "sm_70", "sm_75 or later");
  }

  TEST_CASE("line info maps code to the C++ source, and only on request") {
    const std::string ptx = ptx_of("exp", f32, "sm_90", Alignment::full, /*line_info=*/true);
    CHECK(has(ptx, "smooth_activations.cpp"));
    CHECK(has(ptx, ".loc"));
    CHECK_FALSE(has(ptx, ", debug"));
    assemble(ptx, "sm_90");
    CHECK_FALSE(has(ptx_of("exp", f32, "sm_90"), "smooth_activations.cpp"));
  }
}

}  // namespace
}  // namespace kiln::test
