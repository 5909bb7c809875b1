// Runs operators of the library in each float dtype, and checks them against plain C++.
#include <kiln/kiln.h>

#include <cmath>
#include <cstdio>
#include <functional>
#include <random>
#include <vector>

using namespace kiln;

namespace {

constexpr int n = 100'003;

struct Operator {
  const char* name;
  std::function<Tensor(const Tensor&, const Tensor&)> run;
  std::function<double(double, double)> reference;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<Operator> operators() {
  using T = const Tensor&;
  return {
      {"relu", [](T a, T) { return ops::relu(a); }, [](double a, double) { return a > 0 ? a : 0; }},
      {"relu backward", [](T a, T b) { return ops::relu.backward_from_output(a, b)[0]; },
       [](double a, double b) { return b > 0 ? a : 0; }},
      {"leaky_relu_", [](T a, T) { return ops::leaky_relu_(a.clone()); },
       [](double a, double) { return a > 0 ? a : 0.01 * a; }},
      {"sigmoid", [](T a, T) { return ops::sigmoid(a); },
       [](double a, double) { return logistic(a); }},
      {"exp", [](T a, T) { return ops::exp(a); }, [](double a, double) { return std::exp(a); }},
      {"gelu", [](T a, T) { return ops::gelu(a); },
       [](double a, double) { return a * std::erfc(-a / std::sqrt(2)) / 2; }},
      {"silu_mul", [](T a, T b) { return ops::silu_mul(a, b); },
       [](double a, double b) { return a * logistic(a) * b; }},
      {"silu_mul backward (gate)", [](T a, T b) { return ops::silu_mul.backward(b, a, b)[0]; },
       [](double a, double b) { return b * b * logistic(a) * (1 + a * logistic(-a)); }},
      {"silu_mul backward (up)", [](T a, T b) { return ops::silu_mul.backward(b, a, b)[1]; },
       [](double a, double b) { return b * a * logistic(a); }},
  };
}

Tensor random_tensor(DType dtype, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values(n);
  for (double& value : values) value = normal(generator);
  return Tensor::from(values, dtype);
}

bool is_right(const Operator& op, DType dtype, double tolerance) {
  const Tensor a = random_tensor(dtype, 1);
  const Tensor b = random_tensor(dtype, 2);
  const auto as = a.to_vector<double>();
  const auto bs = b.to_vector<double>();
  const auto got = op.run(a, b).to_vector<double>();
  for (int i = 0; i < n; ++i) {
    const double want = op.reference(as[i], bs[i]);
    if (!(std::abs(got[i] - want) <= tolerance * (1 + std::abs(want)))) return false;
  }
  return true;
}

}  // namespace

int main() {
  const Device device = default_device();
  std::printf("Running on %s (%s)\n", device.to_string().c_str(), device.description().c_str());
  bool all_right = true;
  for (const Operator& op : operators()) {
    std::printf("%-26s", op.name);
    for (const auto& [dtype, tolerance] :
         {std::pair{f16, 1e-3}, {bf16, 8e-3}, {f32, 4e-6}, {f64, 1e-14}}) {
      const bool right = is_right(op, dtype, tolerance);
      std::printf("  %s %s", std::string(dtype.name()).c_str(), right ? "ok" : "WRONG");
      all_right = all_right && right;
    }
    std::printf("\n");
  }
  return all_right ? 0 : 1;
}
