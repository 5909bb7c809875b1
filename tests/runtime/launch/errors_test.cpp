// The class of each kind of error, and the names that people write.
#include "runtime/devices/architecture.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

template <class Class>
Class caught(const std::function<void()>& action) {
  try {
    action();
  } catch (const Class& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

KILN_KERNEL(fill_block, Ptr x, int BLOCK_SIZE) { store(x + arange(0, BLOCK_SIZE), 1); }

TEST_CASE("a mistake in a kernel is a KernelError, wherever it is found") {
  const Tensor x = Tensor::zeros({4}, f32, Device::interpreter());
  CHECK(caught<KernelError>([&] { fill_block[1](x, 3); }).kernel() == "fill_block");
  CHECK(caught<KernelError>([&] { fill_block[1](x, 8); }).kernel() == "fill_block");
  const Variant huge{{f32, 1 << 20}, "sm_90", Alignment::full, 1};
  CHECK(caught<KernelError>([&] { fill_block.emit(huge, Stage::mlir); }).kernel() == "fill_block");
}

TEST_CASE("a bad argument is an ArgumentError with its name") {
  const Tensor x = Tensor::zeros({2, 4}, f32, Device::interpreter());
  const Tensor three = Tensor::zeros({3}, f32, Device::interpreter());
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[&] { fill_block[1](x, 1LL << 40); }, "BLOCK_SIZE"},
      {[&] { fill_block[-1](x, 4); }, "grid"},
      {[&] { fill_block[1].num_warps(3)(x, 4); }, "num_warps"},
      {[&] { fill_block.emit({{f32, 4}, "sm_61"}, Stage::mlir); }, "target"},
      {[&] { ops::silu_mul(x, three); }, "up"},
      {[&] { ops::relu.into(three)(x); }, "into"},
      {[&] { ops::softshrink(x, -1); }, "lambd"},
      {[&] { ops::softmax(x, 2); }, "dim"},
      {[&] { ops::rms_norm(x, {three}); }, "weight"},
      {[&] {
         ops::rotary_embedding(x, x.slice(1, 0, 2), x.slice(1, 0, 2), static_cast<ops::Split>(7));
       },
       "split"},
      {[&] { ops::linear(x, three); }, "x"},
      {[&] { x.reshape({5}); }, "shape"}};
  for (const auto& [call, name] : cases) CHECK(caught<ArgumentError>(call).argument() == name);
}

TEST_CASE("renaming an ArgumentError changes names, and no other text") {
  const ArgumentError error = ArgumentError::naming({"f: ", "x", " is not 'x', unlike ", "y"});
  const ArgumentError renamed = error.renamed([](const std::string& name) { return name + "_"; });
  CHECK(renamed.argument() == "x_");
  CHECK(std::string(renamed.what()) == "f: 'x_' is not 'x', unlike 'y_'");
}

TEST_CASE("a device that is absent or full is a DeviceError") {
  CHECK_THROWS_AS(Tensor::empty({1}, f32, Device::cuda(99)), DeviceError);
  CHECK_THROWS_AS(Tensor::empty({1LL << 55}, u8, Device::cpu()), DeviceError);
}

TEST_CASE("an internal fault says whose it is, and how to report it") {
  CHECK_ERROR(throw InternalError("a pass failed"), "a pass failed", "a fault in Kiln 0.",
              "kiln doctor");
}

TEST_CASE("a dtype and an architecture are read as other libraries write them") {
  for (const char* name : {"f16", "float16", "half", "FP16", " torch.float16", "np.half"})
    CHECK(DType::parse(name) == f16);
  for (const char* name : {"BF16", "bfloat16", "tl.bfloat16"}) CHECK(DType::parse(name) == bf16);
  CHECK(DType::parse("float8_e4m3fn") == f8e4m3);
  CHECK(DType::parse("bool") == boolean);
  for (const char* name : {"", "float", "float8_e4m3", "float16 fp16"})
    CHECK_THROWS_AS(DType::parse(name), ArgumentError);

  for (const char* name : {"sm_90", "sm_90a", "SM90", "90", "9.0", " 9.0a+PTX", "compute_90"})
    CHECK(parse_capability(name) == 90);
  CHECK(parse_capability("12.0f") == 120);
  for (const char* name : {"", "sm_", "9", "9.00", "sm_90,sm_80", "cpu"})
    CHECK(!parse_capability(name));
  CHECK(fill_block.emit({{f32, 4}, "9.0"}, Stage::mlir) ==
        fill_block.emit({{f32, 4}, "sm_90"}, Stage::mlir));
}

KILN_KERNEL(gathering, Ptr x) {
  const Value lanes = arange(0, 32768);
  store(x + lanes, gather(load(x + lanes), load(x + 32768 + lanes), 0));
}

TEST_CASE("sm_88 has less shared memory than sm_87") {
  CHECK_NOTHROW(gathering.emit({{i32}, "sm_87"}, Stage::llvm));
  CHECK_ERROR(gathering.emit({{i32}, "sm_88"}, Stage::llvm), "the limit is 101376");
}

}  // namespace
}  // namespace kiln::test
