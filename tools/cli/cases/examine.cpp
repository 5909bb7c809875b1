#include "tools/cli/cases/examine.h"

#include <kiln/allocator.h>
#include <kiln/settings.h>

#include <algorithm>
#include <cstring>

#include "dsl/format.h"
#include "tools/cli/cases/accesses.h"
#include "tools/cli/cases/compare.h"
#include "tools/cli/cases/data.h"
#include "tools/cli/cases/trials.h"
#include "tools/cli/failure.h"

namespace kiln::cli {
namespace {

using Role = testing::Case::Role;

/// Two runs fill their outputs with these. An element that is never written has one in each.
constexpr std::array<std::uint8_t, 2> poisons{0x5b, 0xc7};

std::vector<std::uint8_t> copy_bytes(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  return bytes_of(dense).to_vector<std::uint8_t>();
}

/// In its scope, the tensors that a case allocates for itself on the interpreter start as poison.
class Poisoning {
 public:
  explicit Poisoning(std::uint8_t poison) {
    set_allocator(Device::interpreter(), std::make_shared<Filling>(poison));
  }
  ~Poisoning() { set_allocator(Device::interpreter(), nullptr); }
  Poisoning(const Poisoning&) = delete;
  Poisoning& operator=(const Poisoning&) = delete;

 private:
  struct Filling : Allocator {
    explicit Filling(std::uint8_t poison) : poison(poison) {}

    void* allocate(std::size_t bytes, const Stream& stream) override {
      void* data = inner->allocate(bytes, stream);
      return data != nullptr ? std::memset(data, poison, bytes) : nullptr;
    }
    void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
      inner->deallocate(data, bytes, stream);
    }

    std::uint8_t poison;
    std::shared_ptr<Allocator> inner = allocator(Device::interpreter());
  };
};

/// A case that has been run twice on one device. On the interpreter, the second run has its
/// programs in the opposite order.
class Twice {
 public:
  Twice(const CaseSetup& setup, const Decisions& decisions, Device device)
      : first(setup, repeat(decisions), {poisons[0], device == Device::interpreter()}),
        second_(setup, repeat(decisions), {poisons[1]}),
        device_(device) {
    {
      AccessChecker checker(first, poisons[0], /*backwards=*/false);
      const Poisoning poisoning(poisons[0]);
      first.execute(device);
      last_writes_ = std::move(checker.last_writes);
    }
    const AccessChecker checker(second_, poisons[1], /*backwards=*/true);
    const Poisoning poisoning(poisons[1]);
    second_.execute(device);
    if (first.tensors().size() != second_.tensors().size())
      fail("the case declares different tensors when it runs again with the same choices");
    for (std::size_t i = 0; i < first.tensors().size(); ++i)
      check(first.tensors()[i], second_.tensors()[i]);
  }

  Run first;

 private:
  void check(const Run::Named& named, const Run::Named& again) const {
    if (named.role == Role::scratch || named.tensor.numel() == 0) return;
    const std::vector<std::uint8_t> bytes = copy_bytes(named.tensor);
    const std::vector<std::uint8_t> other =
        copy_bytes(named.role == Role::input ? *named.initial : again.tensor);
    if (bytes == other) return;
    const std::size_t index =
        (std::ranges::mismatch(bytes, other).in1 - bytes.begin()) / named.tensor.dtype().size();
    if (named.role == Role::input) {
      throw Fault("changed input",
                  fmt::format("{}{} changes on {}, but that is an input", place_of(named),
                              named.element(index), device_.to_string()));
    }
    if (named.role != Role::in_place && bytes.size() == other.size())
      check_written(named, bytes, other);
    if (named.may_vary)
      return compare_runs(first, named, again.tensor, "not repeatable", "in another run");
    throw Fault("not repeatable",
                fmt::format("{}{} is {} in one run on {}, but {} in another", blame(named),
                            named.element(index), values_of(named.tensor).at(index),
                            device_.to_string(), values_of(again.tensor).at(index)));
  }

  void check_written(const Run::Named& named, const std::vector<std::uint8_t>& bytes,
                     const std::vector<std::uint8_t>& other) const {
    const int size = named.tensor.dtype().size();
    std::vector<std::size_t> unwritten;
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      if (std::ranges::count(std::span(bytes).subspan(at, size), poisons[0]) == size &&
          std::ranges::count(std::span(other).subspan(at, size), poisons[1]) == size)
        unwritten.push_back(at / size);
    }
    if (unwritten.empty()) return;
    throw Fault("never written",
                fmt::format("{}{} is never written on {}; {} of {} elements are not", blame(named),
                            named.element(unwritten[0]), device_.to_string(), unwritten.size(),
                            named.tensor.numel()));
  }

  std::string blame(const Run::Named& named) const {
    const auto write = last_writes_.find(named.name);
    return write != last_writes_.end() ? write->second : place_of(named);
  }

  Run second_;
  Device device_;
  AccessChecker::Places last_writes_;
};

std::vector<Series> run_and_compare(const CaseSetup& setup, const Decisions& decisions,
                                    Device device, bool measures_errors) {
  const Twice interpreted(setup, decisions, Device::interpreter());
  for (const Run::Named& named : interpreted.first.tensors()) {
    if (named.expected) compare_with_reference(named, *named.expected, "the reference");
  }
  std::optional<Twice> compiled;
  if (device != Device::interpreter()) compiled.emplace(setup, decisions, device);
  // With no GPU at hand, this finds what only a GPU would refuse or fault on.
  if (device == Device::cpu() && !settings().frozen)
    Run(setup, repeat(decisions), {poisons[0]}).execute(Device::emulator());
  const Run& run = compiled ? compiled->first : interpreted.first;

  std::vector<Series> errors;
  for (std::size_t i = 0; i < run.tensors().size(); ++i) {
    const Run::Named& named = run.tensors()[i];
    const Run::Named& model = interpreted.first.tensors().at(i);
    if (!named.is_output()) continue;
    if (compiled && model.expected) compare_with_reference(named, *model.expected, "the reference");
    if (compiled && !model.expected)
      compare_runs(run, named, model.tensor, "devices differ", "on the interpreter");
    if (measures_errors)
      errors.push_back(
          errors_of(run, named, model.expected ? model.expected->values : values_of(model.tensor)));
  }
  return errors;
}

}  // namespace

std::vector<Series> examine(const CaseSetup& setup, const Decisions& decisions, Device device,
                            bool measures_errors) try {
  Run run(setup, repeat(decisions));
  const Rehearsal rehearsal(run);
  if (device == Device::meta()) return {};
  return run_and_compare(setup, decisions, device, measures_errors);
} catch (const Fault&) {
  throw;
} catch (const Failure&) {
  throw;
} catch (const KernelError& error) {
  const bool is_outside = std::string_view(error.what()).find(" is outside '") != std::string::npos;
  throw Fault(is_outside ? "out of bounds" : "kernel error", error.what());
} catch (const std::exception& error) {
  const auto* refusal = dynamic_cast<const ArgumentError*>(&error);
  if (refusal != nullptr && refusal->argument() == "grid") throw Fault("grid", error.what());
  throw Fault("error", fmt::format("{}: {}", to_string(setup.definition->location), error.what()));
}

}  // namespace kiln::cli
