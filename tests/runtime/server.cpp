// What a server does with the library's operators. Each argument is a step, as in child.cpp.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <kiln/kiln.h>
#include <kiln/operator.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <deque>
#include <fstream>
#include <map>
#include <numeric>
#include <random>
#include <ranges>
#include <set>
#include <sstream>

using namespace kiln;

namespace {

using Extents = std::vector<std::int64_t>;

std::mt19937 dice(1);
DType common_dtype = bf16;
std::string names = "*";

std::int64_t between(std::int64_t low, std::int64_t high) {
  return std::uniform_int_distribution(low, high)(dice);
}

void report(int wrong) {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  fmt::print("wrong={} compiles={} compiler={} fallbacks={}\n", wrong, stats().compiles,
             maps.str().find("libkiln_compiler") != std::string::npos, stats().fallbacks);
  std::fflush(stdout);
}

/// An encoded dtype gets bytes that stand for moderate numbers.
Tensor with_values(const std::vector<double>& values, DType dtype) {
  if (!dtype.is_encoded()) return Tensor::from(values, dtype);
  std::vector<std::uint8_t> bytes(values.size());
  std::ranges::transform(values, bytes.begin(), [](double x) { return 125 + 2 * x; });
  return Tensor::borrow(bytes.data(), {bytes.size()}, dtype, Device::interpreter())
      .to(default_device());
}

/// Its dimensions lie in any order, with gaps, steps and an offset.
Tensor scattered(const Extents& extents, DType dtype, double low, double high) {
  const int rank = static_cast<int>(extents.size());
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (between(0, 2) == 0) std::ranges::shuffle(order, dice);
  Extents stored;
  Extents steps;
  std::int64_t size = Shape(extents).numel();
  for (const int dim : order) {
    // Gaps in several short dimensions would otherwise multiply into gigabytes.
    const bool has_room = size < 1'000'000;
    steps.push_back(has_room && between(0, 9) == 0 ? 2 : 1);
    stored.push_back(extents[dim] * steps.back() +
                     (has_room && between(0, 4) == 0 ? between(1, 8) : 0));
    size = size / extents[dim] * stored.back();
  }
  const std::int64_t offset = between(0, 2) == 0 ? between(1, 8) : 0;
  std::vector<double> values(offset + Shape(stored).numel());
  for (double& value : values) value = std::uniform_real_distribution(low, high)(dice);
  if (dtype.is_integer()) std::ranges::transform(values, values.begin(), ::floorl);
  Tensor view = with_values(values, dtype).slice(0, offset, std::ssize(values)).reshape(stored);
  for (int dim = 0; dim < rank; ++dim)
    view = view.slice(dim, 0, extents[order[dim]] * steps[dim], steps[dim]);
  for (int dim = 0; dim < rank; ++dim) {
    const auto from = static_cast<int>(std::ranges::find(order, dim) - order.begin());
    view = view.transpose(dim, from);
    std::swap(order[dim], order[from]);
  }
  return view;
}

Extents random_extents() {
  Extents extents(between(1, 4));
  std::int64_t room = between(0, 30) == 0 ? 400'000 : 20'000;
  std::int64_t size = 1;
  for (std::int64_t& extent : extents | std::views::reverse) {
    const double share = std::uniform_real_distribution(0.0, 1.0)(dice);
    extent = std::llround(std::pow(room, share));
    if (between(0, 2) == 0 && size <= 32'000) extent = std::max<std::int64_t>(extent / 32, 1) * 32;
    size *= extent;
    room = std::max<std::int64_t>(room / extent, 1);
  }
  if (between(0, 3) == 0) std::ranges::shuffle(extents, dice);
  return extents;
}

/// A shape that an operator may take beside `whole`.
Extents companion(Extents whole) {
  const std::int64_t last = whole.back();
  switch (between(0, 8)) {
    case 0: return {};
    case 1: return {last};
    case 2: return {whole[whole.size() > 1 ? 1 : 0]};
    case 3: return {whole.begin(), whole.end() - 1};
    case 4: return {between(1, 70), last};
    case 5: return {last, between(1, 70)};
    case 6: whole.back() = std::max<std::int64_t>(last >> between(1, 5), 1); return whole;
    case 7: whole[between(0, std::ssize(whole) - 1)] = 1; return whole;
    default: return whole;
  }
}

DType dtype_of(const Operator& op, const std::string& tensor) {
  static const std::map<std::string, DType> special{{"cross_entropy target", i64},
                                                    {"dropout seed", i64},
                                                    {"dropout seed_offset", i64},
                                                    {"from_fp8 x", f8e4m3},
                                                    {"dequantise x", f8e4m3},
                                                    {"dequantise scale", f32},
                                                    {"dequantise_mx x", f4e2m1x2},
                                                    {"dequantise_mx scale", f8e8m0},
                                                    {"dequantise_nvfp4 x", f4e2m1x2},
                                                    {"dequantise_nvfp4 scale", f8e4m3},
                                                    {"dequantise_nvfp4 global_scale", f32},
                                                    {"quantise_nvfp4 global_scale", f32}};
  const auto found = special.find(op.name + " " + tensor);
  return found != special.end() ? found->second : common_dtype;
}

bool agree(const Tensor& got, const Tensor& want) {
  const auto values = [](const Tensor& tensor) {
    const Tensor dense = tensor.to(Device::interpreter());
    return (dense.dtype().is_encoded()
                ? Tensor::borrow(dense.data(), dense.shape(), u8, dense.device())
                : dense)
        .to_vector<double>();
  };
  const std::vector<double> a = values(got);
  const std::vector<double> b = values(want);
  // An approximation may round a few bytes the other way.
  std::size_t allowed = got.dtype().size() == 1 ? 2 + a.size() / 50 : 0;
  const double tolerance = got.dtype().size() == 1 ? 0 : common_dtype.size() == 2 ? 0x1p-6 : 1e-3;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool is_close = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ||
                          std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]));
    if (!is_close && allowed-- == 0) return false;
  }
  return true;
}

/// Whether the device agrees with the interpreter on dense copies; nothing if the call is refused.
std::optional<bool> random_call(const Operator& op) {
  const Extents whole = random_extents();
  std::vector<std::optional<Extents>> shapes;
  std::vector<Argument> arguments;
  std::deque<Tensor> tensors;
  for (const Parameter& parameter : op.parameters) {
    const auto left = static_cast<std::ptrdiff_t>(op.parameters.size() - arguments.size());
    const bool has_default = left <= std::ssize(op.defaults);
    shapes.emplace_back();
    arguments.push_back(has_default ? op.defaults.end()[-left] : 1);
    if (parameter.name == "dim") arguments.back() = between(0, std::ssize(whole) - 1);
    if (parameter.kind != Parameter::Kind::pointer) continue;
    arguments.back() = nullptr;
    if ((has_default || parameter.is_optional) && between(0, 2) == 0) continue;
    shapes.back() = arguments.size() == 1 ? whole : companion(whole);
    arguments.back() = tensors.emplace_back(
        Tensor::empty(*shapes.back(), dtype_of(op, parameter.name), Device::meta()));
  }
  try {
    // The first tensor has the call's shape, so that no result is far larger than it.
    if (op.run({arguments})[0].numel() > 70 * Shape(whole).numel()) return std::nullopt;
  } catch (const ArgumentError&) {
    return std::nullopt;
  } catch (const KernelError&) {
    return std::nullopt;
  }
  std::vector<Argument> dense = arguments;
  std::vector<std::string> layouts;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i]) continue;
    const Tensor& tensor = tensors.emplace_back(
        scattered(*shapes[i], arguments[i].tensor->dtype(), i == 0 ? -2 : 0.125, i == 0 ? 2 : 1));
    arguments[i] = tensor;
    layouts.push_back(tensor.shape().to_string() + tensor.strides().to_string());
    dense[i] = tensors.emplace_back(tensor.to(Device::interpreter()));
  }
  const bool is_right = std::ranges::equal(op.run({arguments}), op.run({dense}), agree);
  if (!is_right) fmt::print("{} of {} is wrong\n", op.name, fmt::join(layouts, ", "));
  return is_right;
}

void random_calls(const std::string& count) {
  std::map<std::string, Operator> operators;
  for (const Formula* formula : all_formulas()) operators[formula->name()] = as_operator(*formula);
  for (const RegisteredOperator* each : registered_operators())
    operators[each->describe().name] = each->describe();
  std::erase_if(operators, [](const auto& named) {
    return fnmatch(names.c_str(), named.first.c_str(), FNM_EXTMATCH) != 0;
  });
  int wrong = 0;
  std::set<std::string> called;
  for (int made = 0; made < std::stoi(count);) {
    const Operator& op =
        std::next(operators.begin(), between(0, std::ssize(operators) - 1))->second;
    std::optional<bool> is_right;
    for (int tries = 0; tries < 300 && !is_right; ++tries) is_right = random_call(op);
    if (!is_right) continue;
    ++made;
    wrong += *is_right ? 0 : 1;
    called.insert(op.name);
  }
  fmt::print("operators={} ", called.size());
  report(wrong);
}

/// Attention with one head over the first `length` keys, which gives each value its mean.
Tensor attend(std::int64_t length) {
  static const Tensor keys = Tensor::full({4096, 64}, 0.25, f32);
  const Tensor seen = keys.slice(0, 0, length);
  const Tensor query = ops::rms_norm(keys.slice(0, 0, 1));
  return ops::matmul(ops::softmax(ops::linear(query, seen)), seen);
}

bool is_mean(const Tensor& attended) {
  return std::ranges::all_of(attended.to_vector<float>(),
                             [](float x) { return std::abs(x - 0.25) < 1e-4; });
}

/// Takes the lengths, separated by commas.
void decode(const std::string& lengths) {
  int wrong = 0;
  std::istringstream list(lengths);
  for (std::string length; std::getline(list, length, ',');)
    wrong += is_mean(attend(std::stoi(length))) ? 0 : 1;
  report(wrong);
}

void capture(const std::string& length) {
  std::optional<Tensor> attended;
  const Graph graph = Graph::capture([&] { attended = attend(std::stoi(length)); });
  cache::wait_for_compiles();
  graph.replay();
  report(is_mean(*attended) ? 0 : 1);
}

/// Softmax at every `step`th length, given as "first,last,step".
void softmax_lengths(const std::string& given) {
  std::array<int, 3> numbers{};
  std::istringstream list(given);
  for (int& number : numbers) (list >> number).ignore();
  int wrong = 0;
  for (int length = numbers[0]; length <= numbers[1]; length += numbers[2]) {
    const std::vector<float> got =
        ops::softmax(Tensor::full({3, length}, 1, f32)).to_vector<float>();
    wrong +=
        std::ranges::all_of(got, [&](double x) { return std::abs(x * length - 1) < 1e-5; }) ? 0 : 1;
  }
  report(wrong);
}

/// The rest of the steps run in the child.
void fork_child(const std::string&) {
  if (fork() == 0) return void(alarm(120));
  int status = 0;
  wait(&status);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const std::string&)> steps{
      {"seed", [](const std::string& seed) { dice.seed(std::stoi(seed)); }},
      {"dtype", [](const std::string& name) { common_dtype = DType::parse(name); }},
      {"names", [](const std::string& pattern) { names = pattern; }},
      {"calls", random_calls},
      {"decode", decode},
      {"capture", capture},
      {"softmax", softmax_lengths},
      {"wait", [](const std::string&) { cache::wait_for_compiles(); }},
      {"fork", fork_child}};
  for (const std::string argument : std::span(argv + 1, argv + argc)) {
    const std::size_t equals = argument.find('=');
    steps.at(argument.substr(0, equals))(equals == std::string::npos ? ""
                                                                     : argument.substr(equals + 1));
  }
} catch (const Error& error) {
  fmt::print("error: {}\n", error.what());
  return 1;
}
