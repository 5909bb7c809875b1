// Type rules, errors and what is derived from a trace. No kernel runs here.
#include <kiln/trace.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Kind = Parameter::Kind;

/// The parameters that every traced snippet gets.
struct With {
  Ptr x;
  Ptr y;
  Index n;
  Index stride;
  Scalar scalar;
};

Trace traced(const std::function<void(const With&)>& body) {
  const KernelDefinition definition{"snippet",
                                    {{"x", Kind::pointer},
                                     {"y", Kind::pointer},
                                     {"n", Kind::index},
                                     {"stride", Kind::index},
                                     {"scalar", Kind::scalar}},
                                    [&](std::span<const Binding>, std::span<const Value> v) {
                                      body({v[0], v[1], v[2], v[3], v[4]});
                                    }};
  return trace_kernel(definition, std::vector<Binding>{bf16, f32, {}, {}, {}});
}

Value tile(DType dtype) { return zeros({8}, dtype); }

#define CHECK_TRACE_ERROR(statement, ...)                                   \
  CHECK_ERROR(traced([]([[maybe_unused]] const With& with) { statement; }), \
              fmt::format("trace_test.cpp:{}: in kernel 'snippet'", __LINE__), __VA_ARGS__)

template <class T>
concept Branches = requires(T value) { value ? 1 : 0; };
template <class T>
concept ShortCircuits =
    requires(T value) { value && value; } || requires(T value) { value || true; };
template <class T>
concept HasMaximum = requires(T value) { maximum(value, 0); };
static_assert(Branches<int> && !Branches<Value> && !Branches<Ptr>);
static_assert(ShortCircuits<int> && !ShortCircuits<Value>);
static_assert(HasMaximum<Value> && !HasMaximum<int>);

TEST_CASE("tensors promote as in PyTorch") {
  CHECK(promote(f16, bf16) == f32);
  CHECK(promote(i64, f16) == f16);
  CHECK(promote(f32, f64) == f64);
  CHECK(promote(boolean, u8) == u8);
  CHECK(promote(i8, u8) == i16);
  CHECK(promote(u32, i8) == i64);
  CHECK(promote(u8, i32) == i32);
  CHECK(promote(u16, u64) == u64);
  CHECK_ERROR(promote(u64, i8), "u64", "i8");
}

TEST_CASE("result types") {
  traced([](const With& with) {
    CHECK((tile(f16) + full({}, 1, f64)).dtype() == f64);  // A scalar is not weak.
    CHECK((tile(i32) + with.n).dtype() == i64);
    CHECK((tile(bf16) * 0.5).dtype() == bf16);
    CHECK((tile(bf16) * (1 - exp(with.scalar))).dtype() == bf16);
    CHECK((tile(bf16) * cast(with.scalar, f64)).dtype() == f64);
    CHECK((tile(bf16) * where(tile(boolean), 1, with.scalar)).dtype() == bf16);
    CHECK((with.scalar * with.scalar).dtype() == f64);
    CHECK((tile(i8) + 1).dtype() == i8);
    CHECK((tile(i64) * with.scalar).dtype() == f32);
    CHECK((tile(boolean) + 1).dtype() == i64);
    CHECK((tile(boolean) + tile(boolean)).dtype() == boolean);
    CHECK((tile(i8) << tile(i64)).dtype() == i8);
    CHECK((1 << tile(u16)).dtype() == u16);
    CHECK(exp(tile(i32)).dtype() == f32);
    CHECK(floor(tile(i32)).dtype() == i32);
    CHECK(pow(tile(i16), 2).dtype() == i16);
    CHECK((tile(f16) < 1).dtype() == boolean);
    CHECK((with.x + arange(0, 8)).is_pointer());
    CHECK((zeros({1}, f32) + tile(f32)).shape() == Shape{8});
    CHECK(load(with.x).shape() == Shape{});
  });
}

TEST_CASE("an error names the kernel, the line and what is at fault") {
  CHECK_TRACE_ERROR(arange(0, 352), "power of two", "352", "x=bf16, y=f32");
  CHECK_TRACE_ERROR(arange(0, 0), "power of two", "not 0");
  CHECK_TRACE_ERROR(arange(INT64_MIN, INT64_MAX), "too long");
  CHECK_TRACE_ERROR(zeros({1 << 21}, f32), "1048576");
  CHECK_TRACE_ERROR(program_id(3), "0, 1 or 2");
  CHECK_TRACE_ERROR(arange(0, 4) + arange(0, 8), "operator +", "[4]", "[8]");
  CHECK_TRACE_ERROR(tile(u64) * tile(i8), "u64", "i8");
  CHECK_TRACE_ERROR(tile(f8e4m3) + 1, "f8e4m3", "storage");
  CHECK_TRACE_ERROR(tile(i8) + 128, "128", "i8");
  CHECK_TRACE_ERROR((void)(tile(u32) < -1), "-1", "u32");
  CHECK_TRACE_ERROR(tile(i8) + where(tile(boolean), 1, 300), "300", "i8");
  CHECK_TRACE_ERROR(tile(f32) & 1, "operator &", "f32");
  CHECK_TRACE_ERROR(tile(f32) << 1, "shift", "f32");
  CHECK_TRACE_ERROR(-tile(boolean), "booleans");
  CHECK_TRACE_ERROR(cdiv(tile(f32), 2), "cdiv", "f32");
  CHECK_TRACE_ERROR(with.x + 0.5, "bf16*", "f64");
  CHECK_TRACE_ERROR(with.x - with.y, "bf16*", "f32*");
  CHECK_TRACE_ERROR(exp(with.x), "exp", "pointer");
  CHECK_TRACE_ERROR(load(with.n), "i64 is not a pointer");
  CHECK_TRACE_ERROR(load(with.x + arange(0, 8), tile(i32)), "mask", "i32[8]");
  CHECK_TRACE_ERROR(load(with.x + arange(0, 4), tile(boolean)), "[4]", "[8]");
  CHECK_TRACE_ERROR(store(with.x, tile(f32)), "value", "[8]", "[]");
  CHECK_TRACE_ERROR(where(tile(f32), 1, 0), "condition", "f32[8]");
  CHECK_TRACE_ERROR(where(tile(boolean), with.x, with.y), "bf16*", "f32*");
  CHECK_TRACE_ERROR(bitcast(tile(f32), i16), "32 bits", "16");
  CHECK_TRACE_ERROR(load(Ptr()), "absent");
  CHECK_TRACE_ERROR(Index(tile(i64)).dtype(), "i64 scalar");
  CHECK_TRACE_ERROR(require(with.x.dtype() == f32, "x must be f32"), "x must be f32", "x=bf16");
}

TEST_CASE("values do not outlive their trace") {
  static Value kept;
  traced([](const With& with) { kept = with.n; });
  CHECK_TRACE_ERROR(kept + 1, "another trace");
  CHECK_ERROR(kept + 1, "inside a kernel", "trace_test.cpp");
  CHECK_ERROR(program_id(0), "inside a kernel");
}

TEST_CASE("a loop that never ends is stopped") {
  CHECK_TRACE_ERROR(for (Value v = with.n;;) v += 1, "more than 200000 operations");
}

TEST_CASE("a long chain of weak choices is traced") {
  traced([](const With& with) {
    Value table = where(with.n == 0, 0.0, 1.0);
    for (int i = 1; i < 20'000; ++i) table = where(with.n == i, i * 0.5, table);
    CHECK((tile(f16) * table).dtype() == f16);
  });
}

TEST_CASE("written pointers and strides are derived") {
  const Trace copy = traced([](const With& with) {
    const Value columns = arange(0, 8);
    store(with.y + columns,
          load(with.x + program_id(0) * with.stride + columns, columns * with.n < 9));
  });
  CHECK(copy.written() == ParameterSet(0b00010));
  CHECK(copy.strides() == ParameterSet(0b01000));

  const Trace either = traced([](const With& with) {
    store(
        where(with.n > 0, pointer_cast(with.x, f32), with.y) + (with.n - 1) + 64 / with.stride * 2,
        0);
  });
  CHECK(either.written() == ParameterSet(0b00011));
  CHECK(either.strides().none());
}

TEST_CASE("a trace's text has its meaning and not its lines") {
  const auto text = [](double value, bool fast) {
    return traced([&](const With& with) {
             const FastMath mode(fast);
             store(with.y, exp(load(with.y)) * value);
           })
        .to_string();
  };
  const Trace elsewhere = traced([](const With& with) { store(with.y, exp(load(with.y)) * 0.0); });
  CHECK(text(0.0, false) == elsewhere.to_string());
  CHECK(text(0.0, false) != text(-0.0, false));
  CHECK(text(0.0, false) != text(0.0, true));
  const Trace rounded = traced([](const With& with) {
    const FastMath exact(false);
    store(with.x, exp(load(with.y)));
  });
  CHECK(rounded.to_string().find("exact exp") != std::string::npos);
  CHECK(elsewhere.to_string(true).find("trace_test.cpp") != std::string::npos);
}

enum class Mode : std::uint8_t { plain, doubled };

KILN_KERNEL(declared, const kiln::Ptr& x, Index, std::conditional_t<true, short, long> TILE,
            Mode mode, DType working, bool flag) {
  store(x + arange(0, TILE), full({}, mode == Mode::doubled && flag ? 2 : 1, working));
}

TEST_CASE("KILN_KERNEL records names and kinds") {
  const KernelDefinition& definition = declared.definition();
  CHECK(definition.signature() ==
        "declared(Ptr x, Index arg1, int TILE, int mode, DType working, bool flag)");
  CHECK(definition.describe(std::vector<Binding>{f16, {}, 4, 1, f32, 1}) ==
        "x=f16, TILE=4, mode=1, working=f32, flag=true");
  CHECK(parse_binding(definition.parameters[2], "-5") == Binding(-5));
  CHECK_ERROR(parse_binding(definition.parameters[2], "40000"), "TILE", "32767");
  CHECK_ERROR(parse_binding(definition.parameters[0], "float"), "'float'", "bf16");
  CHECK(&find_kernel("declared") == &declared);
}

}  // namespace
}  // namespace kiln::test
