#include <kiln/kernel.h>
#include <kiln/language.h>
#include <kiln/tensor_list.h>

#include <algorithm>

#include "dsl/format.h"
#include "runtime/devices/stream_access.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

constexpr int words_a_launch = max_parameters - 2;

/// Unlike a copy from the host, a launch neither waits nor breaks the capture of a graph.
KernelDefinition define_fill_table() {
  std::vector<Parameter> parameters{{"table", Parameter::Kind::pointer},
                                    {"count", Parameter::Kind::index}};
  for (int i = 0; i < words_a_launch; ++i)
    parameters.push_back({fmt::format("word{}", i), Parameter::Kind::index});
  return {"kiln.fill_table", parameters,
          [](std::span<const Binding>, std::span<const Value> values) {
            for (int i = 0; i < words_a_launch; ++i)
              store(values[0] + i, values[2 + i], i < values[1]);
          }};
}

const Kernel fill_table(define_fill_table());

/// A table holds the number of tensors, then the address and the length of each, and then how many
/// elements come before each.
Tensor make_table(const std::shared_ptr<const std::vector<Tensor>>& tensors) {
  if (tensors->empty()) refuse("tensors", "TensorList: a list needs at least one tensor");
  const Tensor& first = tensors->front();
  std::vector<std::int64_t> words{std::ssize(*tensors)};
  bool aligned = true;
  for (const Tensor& tensor : *tensors) {
    const std::size_t index = words.size() / 2;
    if (tensor.dtype() != first.dtype() || tensor.device() != first.device()) {
      refuse("tensors", "TensorList: tensor {} is {} on {}, but the first is {} on {}", index,
             tensor.dtype(), tensor.device().to_string(), first.dtype(),
             first.device().to_string());
    }
    if (!tensor.is_contiguous())
      refuse("tensors", "TensorList: tensor {} is not contiguous", index);
    words.insert(words.end(), {static_cast<std::int64_t>(address_of(tensor)), tensor.numel()});
    aligned = aligned && (address_of(tensor) % 16 == 0 || tensor.numel() == 0);
  }
  for (std::int64_t before = 0; const Tensor& tensor : *tensors)
    words.push_back(std::exchange(before, before + tensor.numel()));

  // The list may be used before the graph first runs, so its table is no part of the graph.
  std::optional<StreamGuard> outside;
  if (const auto capture = StreamAccess::capture(Stream::current(first.device())))
    outside.emplace(capture->outer);
  // The table is 16-byte aligned only if every tensor is, so a launch picks its variant as usual.
  const Tensor memory = Tensor::empty({words.size() + 1}, i64, first.device());
  const std::int64_t start = aligned == (address_of(memory) % 16 == 0) ? 0 : 1;
  for (std::int64_t done = 0; done < std::ssize(words); done += words_a_launch) {
    const Tensor rest = memory.slice(0, start + done, memory.numel());
    std::vector<Argument> arguments{rest, std::ssize(words) - done};
    for (std::int64_t i = done; i < done + words_a_launch; ++i)
      arguments.emplace_back(i < std::ssize(words) ? words[i] : 0);
    LaunchOptions options;
    options.num_warps = 1;
    fill_table.launch(1, arguments, options);
  }
  const Tensor table =
      Tensor::borrow(memory.slice(0, start, memory.numel()).data(),
                     {8 * words.size() / first.dtype().size()}, first.dtype(), first.device());
  return TensorAccess::owned_by(
      table, std::make_shared<std::pair<Tensor, std::shared_ptr<const void>>>(memory, tensors));
}

}  // namespace

TensorList::Contents::Contents(std::vector<Tensor> given) : tensors(std::move(given)) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::uintptr_t begin = address_of(tensors[i]);
    if (tensors[i].numel() != 0) extents.push_back({begin, begin + tensors[i].span_bytes(), i});
    numel += tensors[i].numel();
  }
  std::ranges::sort(extents, {}, &Extent::begin);
}

std::optional<std::pair<std::size_t, std::size_t>> TensorAccess::overlap_within(
    const TensorList& list) {
  const auto& extents = extents_of(list);
  const auto found = std::ranges::adjacent_find(
      extents, [](const auto& earlier, const auto& later) { return later.begin < earlier.end; });
  if (found == extents.end()) return std::nullopt;
  return std::pair(found[0].index, found[1].index);
}

TensorList::TensorList(std::vector<Tensor> tensors)
    : contents_(std::make_shared<const Contents>(std::move(tensors))),
      table_(make_table({contents_, &contents_->tensors})) {}

}  // namespace kiln
