#include <kiln/c_api.h>
#include <kiln/operator.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// A tensor as C describes it.
struct Described {
  explicit Described(const Tensor& source)
      : tensor(source),
        dtype(source.dtype().name()),
        c{tensor.data(), dtype.c_str(), tensor.rank(), tensor.shape().begin(),
          tensor.strides().begin()} {}

  kiln_argument argument() const { return {KILN_TENSOR, &c, 0, 0, nullptr}; }

  Tensor tensor;
  std::string dtype;
  kiln_tensor c;
};

constexpr kiln_argument absent{KILN_TENSOR, nullptr, 0, 0, nullptr};

kiln_status call(const char* name, const std::vector<kiln_argument>& arguments,
                 const std::vector<kiln_tensor>& outputs) {
  const kiln_operator* op = nullptr;
  const std::string device = default_device().to_string();
  const kiln_place place{device.c_str(), nullptr};
  if (const kiln_status status = kiln_find_operator(name, &op)) return status;
  return kiln_call(op, arguments.data(), arguments.size(), outputs.data(), outputs.size(), &place);
}

bool last_error_has(std::string_view text) {
  return std::string_view(kiln_last_error()).find(text) != std::string_view::npos;
}

DEVICE_TEST("an operator called from C fills outputs of any layout") {
  const Described x(Tensor::randn({5, 33}, f32, 1));
  const std::vector<float> want = ops::silu(x.tensor).to_vector<float>();
  for (const Tensor& output :
       {Tensor::empty({5, 33}, f32), Tensor::empty({33, 5}, f32).transpose(0, 1), x.tensor}) {
    REQUIRE(call("silu", {x.argument()}, {Described(output).c}) == KILN_OK);
    CHECK(output.to_vector<float>() == want);
  }
}

DEVICE_TEST("an operator called from C keeps its outputs apart") {
  const Described x(Tensor::randn({5, 33}, f32, 1));
  const Described residual(Tensor::randn({5, 33}, f32, 2));
  const auto [normed, sum] = ops::add_rms_norm(x.tensor, residual.tensor, {.eps = 1e-5});
  // The first cannot be handed to the operator, which then takes the second for its first result.
  const Described first(Tensor::empty({33, 5}, f32).transpose(0, 1));
  const Described second(Tensor::empty({5, 33}, f32));
  const kiln_argument one{KILN_INTEGER, nullptr, 1, 0, nullptr};
  const kiln_argument eps{KILN_REAL, nullptr, 0, 1e-5, nullptr};
  REQUIRE(call("add_rms_norm", {x.argument(), residual.argument(), one, absent, eps},
               {first.c, second.c}) == KILN_OK);
  CHECK(first.tensor.to_vector<float>() == normed.to_vector<float>());
  CHECK(second.tensor.to_vector<float>() == sum.to_vector<float>());
}

TEST_CASE("an operator called from C can be rehearsed") {
  const Described x(Tensor::empty({4}, f32, Device::meta()));
  const Settings& before = settings();
  Settings rehearsing = before;
  rehearsing.rehearsed_capability = 90;
  const kiln_operator* relu = nullptr;
  REQUIRE(kiln_find_operator("relu", &relu) == KILN_OK);
  const kiln_argument input = x.argument();
  configure(rehearsing);
  CHECK(kiln_call(relu, &input, 1, &x.c, 1, nullptr) == KILN_OK);
  configure(before);
}

TEST_CASE("no operator called from C trips over absent tensors") {
  const Described x(Tensor::zeros({4, 4}, f32));
  for (const RegisteredOperator* registered : registered_operators()) {
    const Operator described = registered->describe();
    std::vector<kiln_argument> arguments;
    arguments.reserve(described.parameters.size());
    for (const Parameter& parameter : described.parameters) {
      arguments.push_back(parameter.kind == Parameter::Kind::pointer ? absent
                          : parameter.kind == Parameter::Kind::dtype
                              ? kiln_argument{KILN_DTYPE, nullptr, 0, 0, "f32"}
                              : kiln_argument{KILN_INTEGER, nullptr, 1, 0, nullptr});
    }
    CAPTURE(described.name);
    CHECK(call(described.name.c_str(), arguments, std::vector(described.num_outputs, x.c)) ==
          KILN_BAD_ARGUMENT);
  }
}

TEST_CASE("mistakes from C give a status and a message") {
  const Described x(Tensor::zeros({4}, f32));
  const Described wrong(Tensor::zeros({5}, f32));
  const auto refuses = [](kiln_status status, std::string_view text) {
    CHECK(status == KILN_BAD_ARGUMENT);
    CHECK_MESSAGE(last_error_has(text), std::string(kiln_last_error()));
  };
  refuses(call("rleu", {}, {}), "'rleu'");
  refuses(call("relu", {}, {x.c}), "cannot take 0 arguments");
  refuses(call("relu", {absent}, {x.c}), "'x' cannot be absent");
  refuses(call("softmax", {x.argument(), x.argument()}, {x.c}), "takes a KILN_INTEGER");
  refuses(call("softmax", {x.argument(), {KILN_INTEGER, nullptr, 1LL << 32, 0, nullptr}}, {x.c}),
          "'dim' cannot be 4294967296");
  refuses(call("relu", {x.argument()}, {}), "has 1 outputs");
  refuses(call("relu", {x.argument()}, {wrong.c}), "must be f32 [4], not f32 [5]");
  refuses(call("relu", {{7, nullptr, 0, 0, nullptr}}, {x.c}), "not a kiln_kind");
  refuses(call("relu", {x.argument()}, {{nullptr, "f32", 99, nullptr, nullptr}}), "rank");
  refuses(kiln_find_kernel(nullptr, nullptr), "is null");
  refuses(kiln_launch(nullptr, nullptr, 0, nullptr, 0, nullptr), "kernel is null");
  refuses(kiln_load_library("absent.so"), "absent.so");
  CHECK(kiln_load_bundle("absent.tar", "cpu") != KILN_OK);
  CHECK(last_error_has("absent.tar"));
}

}  // namespace
}  // namespace kiln::test
