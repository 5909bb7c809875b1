#include "tests/support/testing.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>

namespace kiln::test {

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

bool operator==(const Values& a, const Values& b) { return std::ranges::equal(a, b, same); }

std::ostream& operator<<(std::ostream& out, const Values& values) {
  const std::span shown(values.data(), std::min<std::size_t>(values.size(), 40));
  return out << fmt::format("[{}{}]", fmt::join(shown, ", "),
                            shown.size() < values.size() ? ", ..." : "");
}

double ulp_error(long double got, long double want, DType dtype) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) == std::isnan(want) ? 0 : inf;
  const int precision = dtype == f16 ? 11 : dtype == bf16 ? 8 : dtype == f32 ? 24 : 53;
  const int max_exponent = dtype == f16 ? 15 : dtype == f64 ? 1023 : 127;
  // Infinity stands for the first power of two that is too large, and for all beyond it.
  const long double limit = std::ldexp(1.0L, max_exponent + 1);
  got = std::clamp(got, -limit, limit);
  want = std::clamp(want, -limit, limit);
  if (got == want) return std::signbit(got) == std::signbit(want) ? 0 : inf;
  const int exponent = std::clamp(std::ilogb(want), 1 - max_exponent, max_exponent);
  return static_cast<double>(std::ldexp(std::abs(got - want), precision - 1 - exponent));
}

Tensor from_bits(const std::vector<std::uint64_t>& bits, DType dtype, Device device) {
  const std::size_t size = dtype.size();
  std::vector<std::uint64_t> packed(bits.size());
  for (std::size_t i = 0; i < bits.size(); ++i) {
    std::memcpy(reinterpret_cast<char*>(packed.data()) + i * size, &bits[i], size);
  }
  return Tensor::borrow(packed.data(), {bits.size()}, dtype, Device::cpu()).to(device);
}

std::vector<std::uint64_t> bits_of(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  const std::size_t size = tensor.dtype().size();
  std::vector<std::uint64_t> bits(tensor.numel());
  for (std::size_t i = 0; i < bits.size(); ++i) {
    std::memcpy(&bits[i], static_cast<const char*>(host.data()) + i * size, size);
  }
  return bits;
}

Tensor random_normal(const Shape& shape, DType dtype, unsigned seed, double deviation) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal(0, deviation);
  std::vector<double> values(shape.numel());
  for (double& value : values) value = normal(generator);
  return Tensor::from(values, dtype).reshape(shape);
}

Message::Message(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    text = error.what();
  }
}

bool operator==(const Message& message, const std::vector<std::string>& parts) {
  return std::ranges::all_of(
      parts, [&](const std::string& part) { return message.text.find(part) != std::string::npos; });
}

ScopedSettings::ScopedSettings(const std::function<void(Settings&)>& change) {
  Settings changed = saved_;
  change(changed);
  configure(changed);
}

void run_on(Device device, void (*body)()) {
  const ScopedSettings scope([&](Settings& changed) { changed.device = device; });
  body();
  device.synchronize();
}

Tensor apply(const std::function<Value(const std::vector<Value>&)>& function,
             const std::vector<Tensor>& inputs, DType result) {
  constexpr int block_size = 512;
  std::vector<Parameter> parameters{{"n", Parameter::Kind::index}, {"y", Parameter::Kind::pointer}};
  parameters.resize(2 + inputs.size(), {"x", Parameter::Kind::pointer});
  const Kernel kernel(
      {"apply", parameters, [&](std::span<const Binding>, std::span<const Value> values) {
         const Value offsets = program_id(0) * block_size + arange(0, block_size);
         const Value mask = offsets < values[0];
         std::vector<Value> loaded;
         for (const Value& x : values.subspan(2)) loaded.push_back(load(x + offsets, mask));
         store(values[1] + offsets, function(loaded), mask);
       }});
  Tensor y = Tensor::empty(inputs[0].shape(), result);
  std::vector<Argument> arguments{y.numel(), y};
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  kernel.launch(cdiv(y.numel(), block_size), arguments);
  return y;
}

std::string beside_this_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace kiln::test
