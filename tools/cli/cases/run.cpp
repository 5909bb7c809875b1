#include "tools/cli/cases/run.h"

#include <kiln/settings.h>

#include <algorithm>
#include <charconv>

#include "dsl/format.h"
#include "tools/cli/cases/data.h"
#include "tools/cli/failure.h"
#include "tools/cli/variant_options.h"

namespace kiln::cli {
namespace {

using Kind = Decision::Kind;

/// Names go into commands and file names as they are.
void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain))
    fail("the name '{}' must consist of letters, digits and underscores", name);
}

}  // namespace

void set_default_device(Device device) {
  if (settings().device == device) return;
  Settings changed = settings();
  changed.device = device;
  configure(changed);
}

std::string Run::Named::element(std::size_t index) const {
  return fmt::format("{} of '{}'", tensor.shape().coordinates_of(index).to_string(), name);
}

Run::Run(const CaseSetup& setup, Chooser chooser, Options options)
    : setup_(setup), chooser_(std::move(chooser)), options_(options) {}

void Run::execute(Device device) {
  set_default_device(device);
  setup_.definition->body(*this);
  is_repeat_ = true;
}

std::vector<Rehearsed> Run::rehearse(const std::string& target) {
  return kiln::rehearse([&] { execute(Device::meta()); }, target);
}

std::int64_t Run::bytes_moved() const {
  std::int64_t bytes = 0;
  for (const Named& named : tensors_) {
    const int passes = named.role == Role::scratch ? 0 : named.role == Role::in_place ? 2 : 1;
    bytes += passes * named.tensor.numel() * named.tensor.dtype().size();
  }
  return bytes;
}

void Run::limit(Decision& decision, const std::vector<std::string>& texts) const {
  const auto refuse = [&](const std::string& allowed) {
    throw Failure(exit_usage,
                  fmt::format("in the case '{}', {} takes {}, not '{}'", setup_.definition->name,
                              decision.name, allowed, fmt::join(texts, ",")));
  };
  if (decision.kind != Kind::size) {
    const std::vector<std::string> all = decision.options;
    std::erase_if(decision.options, [&](const std::string& option) {
      return std::ranges::none_of(texts, [&](const auto& text) { return means(text, option); });
    });
    if (decision.options.empty()) refuse(fmt::format("one of {}", fmt::join(all, ", ")));
    decision.max = std::ssize(decision.options) - 1;
    return;
  }
  std::int64_t value = -1;
  const std::string& text = texts[0];
  const char* end = text.data() + text.size();
  if (texts.size() != 1 || std::from_chars(text.data(), end, value).ptr != end ||
      decision.at_most(value) != value) {
    refuse(fmt::format("one integer from {} to {}{}", decision.min, decision.max,
                       decision.step == 1 ? "" : fmt::format(" in steps of {}", decision.step)));
  }
  decision.min = decision.max = value;
}

const Decision& Run::decide(Decision decision) {
  if (const auto made = std::ranges::find(decisions_, decision.name, &Decision::name);
      made != decisions_.end()) {
    if (is_repeat_ || decision.kind == Kind::data) return *made;
    fail("the name '{}' is used twice", decision.name);
  }
  if (const auto texts = setup_.limits.find(decision.name); texts != setup_.limits.end())
    limit(decision, texts->second);
  decision.value = chooser_(decision);
  return decisions_.emplace_back(std::move(decision));
}

const Decision& Run::decide(const std::string& name, Kind kind,
                            const std::vector<std::string>& options) {
  if (options.empty()) fail("'{}' has nothing to choose from", name);
  return decide({name, kind, 0, std::ssize(options) - 1, 1, options});
}

std::int64_t Run::size(const std::string& name, std::int64_t min, std::int64_t max,
                       std::int64_t step) {
  check_name(name);
  constexpr std::int64_t most = std::int64_t{1} << 48;
  if (min < 0 || min > max || max > most || step < 1 || step > most) {
    fail(
        "the size '{}' goes from {} to {} in steps of {}; it needs 0 <= min <= max <= 2^48 and a "
        "positive step",
        name, min, max, step);
  }
  return decide({name, Kind::size, min, max - (max - min) % step, step}).value;
}

std::size_t Run::pick(const std::string& name, const std::vector<std::string>& options) {
  check_name(name);
  return std::ranges::find(options, decide(name, Kind::option, options).text()) - options.begin();
}

DType Run::dtype(const std::vector<DType>& allowed) {
  if (dtype_ && !allowed.empty() && allowed != dtypes_)
    fail(
        "the dtype has been chosen already; call dtype once, before the first tensor that takes "
        "it");
  if (dtype_) return *dtype_;
  if (!allowed.empty()) dtypes_ = allowed;
  std::vector<std::string> names;
  names.reserve(dtypes_.size());
  for (const DType dtype : dtypes_) names.emplace_back(dtype.name());
  return dtype_.emplace(dtypes_[pick("dtype", names)]);
}

void Run::offsets(const std::vector<std::int64_t>& allowed) {
  offsets_.clear();
  for (const std::int64_t offset : allowed) {
    if (offset < 0) fail("the offset {} is negative", offset);
    offsets_.push_back(std::to_string(offset));
  }
}

Run::Named* Run::find(const std::string& name) {
  const auto found = std::ranges::find(tensors_, name, &Named::name);
  return found == tensors_.end() ? nullptr : &*found;
}

Run::Named& Run::find_output(const std::string& name) {
  Named* named = find(name);
  if (named == nullptr || !named->is_output()) fail("there is no output '{}' so far", name);
  return *named;
}

void Run::initialise(Named& named, const Request& request, bool has_ties) const {
  if (request.role == Role::output) {
    if (options_.poison) bytes_of(named.tensor).fill(*options_.poison);
    return;
  }
  const bool is_stored = setup_.inputs != nullptr && request.role != Role::scratch;
  if (is_stored) {
    named.tensor.copy_from(setup_.inputs->at(request.name));
  } else {
    fill_input(named.tensor, request, setup_.seed, has_ties);
  }
  if (options_.poison) named.initial = named.tensor.to(Device::cpu());
}

Tensor Run::make(const Request& request) {
  if (const Named* named = find(request.name)) {
    if (is_repeat_) return named->tensor;
    fail("the name '{}' is used twice", request.name);
  }
  check_name(request.name);
  const bool has_ties = request.role != Role::output && request.dtype.is_float() &&
                        decide("input.data", Kind::data, {"normal", "ties"}).text() == "ties";
  const std::int64_t offset =
      std::stoll(decide(request.name + ".offset", Kind::offset, offsets_).text());
  // The meta device refuses a shape that is negative or too large, and allocates nothing.
  const std::int64_t count = Tensor::empty(request.shape, request.dtype, Device::meta()).numel();
  const Tensor tensor = Tensor::empty({offset + count}, request.dtype)
                            .slice(0, offset, offset + count)
                            .reshape(request.shape);
  Named& named = tensors_.emplace_back(Named{request.name, request.role, tensor, request.at});
  if (tensor.device() != Device::meta() && count != 0) initialise(named, request, has_ties);
  return tensor;
}

void Run::result(const std::string& name, const Tensor& tensor, Location at) {
  if (is_repeat_) return;
  check_name(name);
  if (find(name) != nullptr) fail("the name '{}' is used twice", name);
  tensors_.push_back({name, Role::result, tensor, at});
}

void Run::expect(const std::string& output, const std::function<std::vector<double>()>& reference,
                 std::optional<testing::Tolerance> tolerance, Location at) {
  Named& named = find_output(output);
  if (options_.computes_references)
    named.expected = {reference(), setup_.tolerance ? setup_.tolerance : tolerance, at};
}

void Run::may_vary(const std::string& output) { find_output(output).may_vary = true; }

}  // namespace kiln::cli
