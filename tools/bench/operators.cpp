// The library's operators, as users call them, behind a C function for bench.py.
#include <kiln/kiln.h>

#include <span>
#include <string>
#include <vector>

using namespace kiln;

namespace {

// One program a row, with `gate` and `up` side by side in it.
KILN_KERNEL(silu_mul_rows, Ptr x, Ptr y, Index width, int BLOCK_SIZE) {
  const FastMath fast(y.dtype().bits() == 16);
  auto row = program_id(0);
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto gate = cast(load(x + row * 2 * width + columns, mask), f32);
  auto up = load(x + row * 2 * width + width + columns, mask);
  store(y + row * width + columns, gate * sigmoid(gate) * up, mask);
}

/// Gives an operator the benchmark's buffers as its outputs, so that every contender writes to the
/// same memory.
class GivenOutputs : public Allocator {
 public:
  explicit GivenOutputs(void* const* outputs) : next_(outputs) {}
  void* allocate(std::size_t, const Stream&) override { return *next_++; }
  void deallocate(void*, std::size_t, const Stream&) noexcept override {}

 private:
  void* const* next_;
};

void run(std::string_view name, DType dtype, const Shape& shape, void* const* inputs,
         void* const* outputs) {
  const Device device = Device::cuda();
  const auto input = [&](int i) { return Tensor::borrow(inputs[i], shape, dtype, device); };
  set_allocator(device, std::make_shared<GivenOutputs>(outputs));
  if (name == "relu") {
    ops::relu(input(0));
  } else if (name == "relu_backward") {
    ops::relu_backward(input(0), input(1));
  } else if (name == "silu_mul") {
    ops::silu_mul(input(0), input(1));
  } else if (name == "silu_mul_backward") {
    ops::silu_mul_backward(input(0), input(1), input(2));
  } else if (name == "silu_mul_rows") {
    const std::int64_t width = shape[1] / 2;
    silu_mul_rows[shape[0]](input(0), Tensor::empty({shape[0], width}, dtype), width,
                            next_power_of_2(width));
  } else {
    throw Error("the benchmark has no operator " + std::string(name));
  }
}

}  // namespace

/// Returns an error message, or null.
extern "C" const char* kiln_bench_run(const char* name, const char* dtype,
                                      const std::int64_t* shape, std::size_t rank,
                                      void* const* inputs, void* const* outputs,
                                      CUstream_st* stream, bool pdl) {
  static std::string message;
  try {
    if (Settings changed = settings(); std::exchange(changed.pdl, pdl) != pdl) configure(changed);
    const StreamGuard guard(stream);
    run(name, DType::parse(dtype), std::span(shape, rank), inputs, outputs);
    return nullptr;
  } catch (const Error& error) {
    message = error.what();
    return message.c_str();
  }
}
