// The test that sizes, offsets and strides change nothing. Every tensor is a view in the middle of
// a larger buffer, whose other bytes are NaN around an input and a guard pattern around an output.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "dsl/format.h"
#include "kernels/testing/subject.h"

namespace kiln::testing {
namespace {

using std::int64_t;

/// Wide enough for a kernel that forgets its mask to land in.
constexpr int64_t margin = 8192;
constexpr std::uint8_t guard = 0xa5;

struct Placement {
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

struct Layout {
  std::string name;
  /// Without rows, the tensors have one dimension.
  int64_t rows;
  int64_t columns;
  Placement inputs = {};
  Placement last_input = inputs;
  Placement outputs = inputs;

  int64_t numel() const { return std::max<int64_t>(rows, 1) * columns; }
};

std::vector<Layout> layouts_for(const Subject& subject) {
  std::vector<Layout> layouts;
  for (const int64_t n : {0, 1, 3, 7, 8, 17, 255, 1023, 1024, 1025, 2047, 2048, 2049, 4099})
    layouts.push_back({fmt::format("{} elements", n), 0, n});
  layouts.push_back({"all offset by 1", 0, 4099, {1}});
  layouts.push_back({"the inputs offset by 1", 0, 4099, {1}, {1}, {0}});
  layouts.push_back({"the outputs offset by 3", 0, 4099, {0}, {0}, {3}});
  if (!subject.takes_strides) return layouts;
  layouts.push_back({"rows with gaps", 37, 72, {0, 96}});
  layouts.push_back({"every second column", 37, 71, {0, 150, 2}});
  layouts.push_back({"the last input transposed", 37, 71, {0, 71}, {0, 1, 37}});
  layouts.push_back({"the last input broadcast", 37, 72, {0, 72}, {0, 0, 1}});
  return layouts;
}

/// A tensor and the buffer around it, with a copy on the host.
class Embedded {
 public:
  Embedded(const Layout& layout, const Placement& placement, DType dtype, std::uint8_t filling)
      : layout_(layout),
        placement_(placement),
        dtype_(dtype),
        bytes_((position(std::max<int64_t>(layout.numel() - 1, 0)) + margin) * dtype.size(),
               filling) {}

  double get(int64_t element) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes_[position(element) * dtype_.size()], dtype_.size());
    return Number::decode(bits, dtype_).to_double();
  }

  void set(int64_t element, double value) {
    const std::uint64_t bits = Number(value).encode(dtype_);
    std::memcpy(&bytes_[position(element) * dtype_.size()], &bits, dtype_.size());
  }

  Tensor upload(Device device) {
    buffer_ = Tensor::from(bytes_, u8, device);
    const auto* first =
        static_cast<const std::uint8_t*>(buffer_->data()) + position(0) * dtype_.size();
    if (layout_.rows == 0) return Tensor::borrow(first, {layout_.columns}, dtype_, device);
    return Tensor::borrow(first, {layout_.rows, layout_.columns},
                          {placement_.row_stride, placement_.column_stride}, dtype_, device);
  }

  void download() { bytes_ = buffer_->to_vector<std::uint8_t>(); }

  /// The offset from the tensor's start of the first element that is not its own and has changed.
  std::optional<int64_t> find_trespass() const {
    std::vector<std::uint8_t> rest = bytes_;
    for (int64_t i = 0; i < layout_.numel(); ++i)
      std::memset(&rest[position(i) * dtype_.size()], guard, dtype_.size());
    const auto changed =
        std::ranges::find_if(rest, [](std::uint8_t byte) { return byte != guard; });
    if (changed == rest.end()) return std::nullopt;
    return (changed - rest.begin()) / dtype_.size() - position(0);
  }

 private:
  int64_t position(int64_t element) const {
    const int64_t columns = std::max<int64_t>(layout_.columns, 1);
    return margin + placement_.offset + element / columns * placement_.row_stride +
           element % columns * placement_.column_stride;
  }

  const Layout& layout_;
  Placement placement_;
  DType dtype_;
  std::vector<std::uint8_t> bytes_;
  std::optional<Tensor> buffer_;
};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

void try_layout(const Subject& subject, const Layout& layout, Sampler& sampler, Device device,
                Finding& finding) {
  const auto fault = [&](const std::string& problem) {
    if (finding.failed++ == 0) finding.worst = fmt::format("with {}, {}", layout.name, problem);
  };
  // The expected results come from a launch with room for whole blocks.
  Columns columns = sampler.ordinary(margin);
  std::vector<Embedded> buffers;
  buffers.reserve(subject.inputs.size() + subject.outputs.size());
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    Embedded& input =
        buffers.emplace_back(layout, i + 1 == columns.size() ? layout.last_input : layout.inputs,
                             subject.inputs[i].dtype, 0xff);
    for (int64_t element = 0; element < layout.numel(); ++element)
      input.set(element, columns[i][element]);
    for (int64_t element = 0; element < layout.numel(); ++element)
      columns[i][element] = input.get(element);
    inputs.push_back(input.upload(device));
  }
  outputs.reserve(subject.outputs.size());
  for (const Subject::Part& output : subject.outputs)
    outputs.push_back(
        buffers.emplace_back(layout, layout.outputs, output.dtype, guard).upload(device));
  const Columns want = subject.run(columns, device);
  try {
    subject.launch(inputs, outputs);
  } catch (const Error& error) {
    return fault(error.what());
  }

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, dtype] = subject.outputs[i];
    Embedded& output = buffers[inputs.size() + i];
    output.download();
    if (const auto offset = output.find_trespass())
      fault(fmt::format("offset {} of {} was written, which is outside it", *offset, name));
    for (int64_t element = 0; element < layout.numel(); ++element, ++finding.compared) {
      if (same(output.get(element), want[i][element])) continue;
      fault(fmt::format("element {} of {} is {}, but {} in a plain launch ({})", element, name,
                        show(output.get(element), dtype), show(want[i][element], dtype),
                        subject.describe(columns, element)));
    }
  }
}

}  // namespace

Finding test_layouts(const Subject& subject, const CheckOptions& options) {
  Finding finding{subject.prefix + "layouts", subject.dtype};
  Sampler sampler(subject, options);
  for (const Layout& layout : layouts_for(subject))
    try_layout(subject, layout, sampler, options.device, finding);
  return finding;
}

}  // namespace kiln::testing
