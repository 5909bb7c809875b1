// Declares parameters, and reads arguments that have been checked against them.
#pragma once

#include <kiln/launch.h>

#include <optional>
#include <vector>

namespace kiln {

/// Makes parameters of these C++ types. `names` is their declaration, such as "Ptr x, int dim".
template <class... Types>
std::vector<Parameter> parameters_of(std::string_view names) {
  std::vector<Parameter> parameters{detail::parameter_of<Types>()...};
  detail::name_parameters(parameters, names);
  return parameters;
}

inline const Tensor& tensor_of(const Argument& argument) { return *argument.tensor; }
inline std::optional<Tensor> optional_of(const Argument& argument) {
  return argument.tensor != nullptr ? std::optional(*argument.tensor) : std::nullopt;
}
inline std::int64_t integer_of(const Argument& argument) {
  return static_cast<std::int64_t>(argument.number.encode(i64));
}

}  // namespace kiln
