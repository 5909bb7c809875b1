// Records and bundles of version 0.1 name the kernels that it had for dropout and for operators
// along an axis. Their constants tell which calls they served, so those calls are made again on the
// meta device.
#include "kernels/ops/retired.h"

#include <kiln/kiln.h>

#include <map>

#include "dsl/format.h"

namespace kiln::ops {
namespace {

using std::int64_t;

/// A kernel had one variant for any number of rows, where a formula's depend on it.
constexpr std::array<int64_t, 12> row_counts{1, 2, 8, 16, 32, 64, 128, 200, 256, 512, 1024, 4096};

class Recorded {
 public:
  explicit Recorded(const NamedVariant& variant) : variant_(variant) {}

  int64_t constant(const char* name) const {
    const std::string word = text(name);
    return word == "true"    ? 1
           : word == "false" ? 0
                             : parse_binding(detail::parameter_of<int>(), word).value();
  }

  std::optional<Tensor> optional(const char* name, const Shape& shape) const {
    if (text(name) == "none") return std::nullopt;
    return Tensor::empty(shape, DType::parse(text(name)), Device::meta());
  }
  Tensor tensor(const char* name, const Shape& shape) const {
    return Tensor::empty(shape, DType::parse(text(name)), Device::meta());
  }

  /// Calls `run` with some [rows, columns] that the variant had the plan for.
  void for_each_shape(const std::function<void(int64_t, int64_t)>& run) const {
    const int64_t block = constant("BLOCK");
    const int64_t whole = constant("WHOLE");
    const int64_t odd = constant("START") == 0 ? 0 : 1;
    std::vector<int64_t> lengths{whole * block +
                                 (whole == constant("CHUNKS") ? 0 : block - 8 * (block > 8) - odd)};
    if (whole < 0) lengths = {32'000 - odd, 64'000 - odd, 128'000 - odd, 256'000 - odd};
    for (const int64_t columns : lengths) {
      for (const int64_t rows : row_counts) run(rows, std::max<int64_t>(columns, 1));
    }
  }

 private:
  std::string text(const char* name) const {
    const std::optional<std::string> found = value_of(variant_.dtypes + variant_.constants, name);
    if (!found) refuse(name, "the record of {} lacks '{}'", variant_.kernel, name);
    return *found;
  }

  const NamedVariant& variant_;
};

void redo_softmax(const Recorded& old, bool is_backward) {
  old.for_each_shape([&](int64_t rows, int64_t columns) {
    const FormulaOf<1>& formula =
        old.constant("LOG") != 0 ? formulas::log_softmax : formulas::softmax;
    const Tensor x = old.tensor("x", {rows, columns});
    is_backward ? void(formula.backward(old.tensor("grad", x.shape()), x)) : void(formula(x));
  });
}

void redo_norm(const Recorded& old, bool is_backward) {
  old.for_each_shape([&](int64_t rows, int64_t columns) {
    const Tensor x = old.tensor("x", {rows, columns});
    const std::optional<Tensor> residual = old.optional("residual", x.shape());
    const std::optional<Tensor> weight = old.optional("weight", {columns});
    // A backward's record says only whether the bias got a gradient.
    std::optional<Tensor> bias = old.optional(is_backward ? "bias_sums" : "bias", {columns});
    if (is_backward && bias) bias = Tensor::empty_like(weight.value_or(x.slice(0, 0, 1)));
    const Formula& formula = residual ? formulas::add_rms_norm
                             : old.constant("CENTRED") != 0
                                 ? static_cast<const Formula&>(formulas::layer_norm)
                                 : formulas::rms_norm;
    std::vector<Argument> arguments{x, weight, bias, 1.0};
    if (residual) arguments.insert(arguments.begin() + 1, *residual);
    if (!is_backward) return void(formula.call(arguments));

    FormulaOptions options{.only = std::vector<std::string>()};
    for (const auto& [written, name] : {std::pair{"grad_x", "x"},
                                        {"grad_residual", "residual"},
                                        {"weight_sums", "weight"},
                                        {"bias_sums", "bias"}}) {
      if (old.optional(written, {})) options.only->emplace_back(name);
    }
    const Tensor grad = old.tensor("grad", x.shape());
    arguments.insert(arguments.begin(), grad);
    if (residual) {
      // PyTorch gave zeros for a sum that was not used, and now gives nothing.
      arguments.insert(arguments.begin() + 1, nullptr);
      formula.derivative().call(arguments, options);
      arguments[1] = grad;
    }
    formula.derivative().call(arguments, options);
  });
}

void redo_cross_entropy(const Recorded& old, bool is_backward) {
  old.for_each_shape([&](int64_t rows, int64_t columns) {
    const Tensor x = old.tensor("x", {rows, columns});
    const Tensor target = old.tensor("target", {rows});
    for (const Reduction reduction : {Reduction::none, Reduction::mean, Reduction::sum}) {
      const Tensor loss = cross_entropy(x, target, -100, reduction);
      if (is_backward) cross_entropy_backward(loss, x, target, -100, reduction);
    }
  });
}

void redo_axis(const Recorded& old, bool) {
  const int64_t inner = old.constant("INNER");
  const int64_t tall = old.constant("LENGTH");
  // A tile that took several rows held all of each.
  for (int64_t length = tall; length <= (old.constant("OUTER") == 1 ? 1 << 20 : tall);
       length *= 2) {
    for (const int64_t outer : {1, 8, 4096}) {
      const Tensor x = old.tensor("x", {outer, length, inner});
      old.constant("MAX") != 0 ? max(x, 1) : sum(x, 1);
    }
  }
}

/// These two finished the sums of a backward.
void redo_sums(const Recorded& old, bool is_rows) {
  const Formula& finish = find_formula("kiln.sum");
  for (int64_t length = 2; length <= 1 << 14; length *= 2) {
    const Tensor partial = old.tensor("x", {length, 4096});
    const Tensor terms = is_rows ? partial.reshape({4096, length}) : partial;
    finish.call(std::array<Argument, 1>{terms},
                {.dtype = old.tensor("y", {}).dtype(), .over = is_rows ? 1 : 0});
  }
}

void redo_dropout(const Recorded& old, bool) {
  for (const int64_t length : {4096, 4099}) {
    const Tensor x = old.tensor("x", {length});
    dropout(x, 0.5, 0);
    dropout(x, 0.5, Tensor::empty({}, i64, Device::meta()));
  }
}

}  // namespace

std::optional<std::vector<Rehearsed>> successors_of(const NamedVariant& recorded) {
  using Redo = std::pair<void (*)(const Recorded&, bool), bool>;
  static const std::map<std::string, Redo> retired{
      {"softmax_rows", {redo_softmax, false}},
      {"softmax_backward_rows", {redo_softmax, true}},
      {"norm_rows", {redo_norm, false}},
      {"norm_backward_rows", {redo_norm, true}},
      {"cross_entropy_rows", {redo_cross_entropy, false}},
      {"cross_entropy_backward_rows", {redo_cross_entropy, true}},
      {"dropout", {redo_dropout, false}},
      {"reduce_axis", {redo_axis, false}},
      {"sum_columns", {redo_sums, false}},
      {"sum_rows", {redo_sums, true}}};
  // These were steps of other operators, and do not tell of which.
  constexpr std::array steps{"cross_entropy_finish",
                             "one_hot",
                             "at_highest",
                             "quotient",
                             "add",
                             "multiply",
                             "affine",
                             "log",
                             "rsqrt",
                             "weigh"};
  constexpr std::string_view prefix = "kiln.";
  if (!recorded.kernel.starts_with(prefix)) return std::nullopt;
  const std::string name = recorded.kernel.substr(
      prefix.size(), recorded.kernel.find('.', prefix.size()) - prefix.size());
  if (std::ranges::count(steps, name) != 0) return std::vector<Rehearsed>();
  const auto found = retired.find(name);
  if (found == retired.end()) return std::nullopt;
  return rehearse([&] { found->second.first(Recorded(recorded), found->second.second); },
                  recorded.target);
}

}  // namespace kiln::ops
