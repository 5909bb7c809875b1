#include "kernels/common.h"

#include <fmt/format.h>

namespace kiln::ops {

void check_inputs(std::string_view op, std::initializer_list<Input> inputs, Takes takes) {
  const Input& first = *inputs.begin();
  for (const Input& input : inputs) {
    const Tensor& tensor = input.tensor;
    const auto refuse = [&](const std::string& problem) {
      throw Error(fmt::format("ops::{}: '{}' {}", op, input.name, problem));
    };
    const auto differs = [&](std::string_view verb, std::string_view own,
                             std::string_view expected) {
      refuse(fmt::format("{0} {1}, but '{2}' {0} {3}", verb, own, first.name, expected));
    };

    const DType dtype = tensor.dtype();
    const bool takes_integers = takes == Takes::floats_and_integers;
    if (dtype.is_float() ? dtype.is_fp8() : !(takes_integers && dtype.is_integer())) {
      refuse(fmt::format("is {}, but must be f16, bf16, f32 or f64{}", dtype.name(),
                         takes_integers ? ", or an integer type" : ""));
    }
    if (dtype != first.tensor.dtype()) differs("is", dtype.name(), first.tensor.dtype().name());
    if (tensor.shape() != first.tensor.shape()) {
      differs("has the shape", tensor.shape().to_string(), first.tensor.shape().to_string());
    }
    if (tensor.device() != first.tensor.device()) {
      differs("is on", tensor.device().to_string(), first.tensor.device().to_string());
    }
    if (!tensor.is_contiguous()) {
      refuse(
          fmt::format("must be contiguous, but its shape {} has the strides {}; clone() it first",
                      tensor.shape().to_string(), tensor.strides().to_string()));
    }
  }
}

}  // namespace kiln::ops
