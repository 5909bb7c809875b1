// From a launch's arguments to its code. When that is in memory, nothing here allocates or takes a
// lock.
#include <kiln/cache.h>
#include <kiln/settings.h>

#include "compiler/launch_needs.h"
#include "runtime/cache/code_cache.h"
#include "runtime/launch/attempt.h"
#include "runtime/launch/hoisted_arguments.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/background.h"
#include "runtime/support/log.h"

namespace kiln {
namespace {

using Code = std::shared_ptr<const Executable>;

/// Aligned code may have TMA read a descriptor's tensor, ahead of the program's writes.
bool suits_tma(std::span<const Argument> arguments, const Specialization& specialization) {
  const auto& [bases, extents, strides] = specialization.described;
  for (std::size_t i = 0; bases.any() && i < arguments.size(); ++i) {
    const std::uint64_t number = arguments[i].number.encode(u64);
    if ((extents[i] && number >= TensorMap::extent_limit) ||
        (strides[i] && number >= TensorMap::stride_limit))
      return false;
    for (std::size_t j = 0; bases[i] && j < arguments.size(); ++j) {
      if (specialization.written[j] &&
          (arguments[j].is_list || arguments[j].tensor->data() == arguments[i].tensor->data()))
        return false;
    }
  }
  return true;
}

ExecutableKey key_of(const Specialization& specialization, VariantGuard::Choice choice,
                     Device device, const LaunchOptions& options) {
  const Settings& defaults = settings();
  return {device, options.num_warps.value_or(specialization.default_num_warps), choice,
          options.fuse_multiply_add.value_or(defaults.fuse_multiply_add), defaults.line_info};
}

ExecutableKey key_of(const Specialization& specialization, const Call& call, Device device,
                     const LaunchOptions& options) {
  const Alignment best =
      suits_tma(call.arguments(), specialization) ? Alignment::full : Alignment::none;
  return key_of(specialization, specialization.guard.choose(call.words(), call.grid(), best),
                device, options);
}

/// The variants of one trace.
struct Variants {
  /// Null unless it is in memory. It does not wait for a thread that is loading it.
  const Code* find(const ExecutableKey& key) const {
    const Code* found = specialization.executables.find(0, key);
    if (found != nullptr && logging(LogLevel::all)) [[unlikely]] {
      log_event("hit", 0,
                fmt::format("{}({})", kernel.definition.name,
                            kernel.definition.describe(recipe(key).variant.bindings)),
                "in memory");
    }
    return found;
  }

  const Code& load(const ExecutableKey& key) const {
    return specialization.executables.get(0, key, [&] {
      return with_hoisted_arguments(Backend::of(key.device).load(recipe(key)),
                                    specialization.trace);
    });
  }

  /// Null where `load` would throw a `CacheMiss`. That is remembered until the settings change, as
  /// finding it out takes far longer than a launch. A variant that `is_needed` is compiled if it
  /// can be, and its miss is logged and recorded.
  const Code* try_load(const ExecutableKey& key, bool is_needed = true) const {
    if (const Code* found = specialization.executables.find(0, key)) return found;
    std::atomic<const Settings*>& missed =
        *specialization.missed.get(0, key, std::make_unique<std::atomic<const Settings*>>);
    const Settings& current = settings();
    if (missed == &current) return nullptr;
    // The message of a `CacheMiss` takes a scan of the whole cache.
    const bool is_reported = logging() || !current.record_file.empty();
    const bool loads = is_needed && (!current.frozen || is_reported || !compiles_for(key.device));
    const Code* loaded = nullptr;
    try {
      if (loads || is_cached(describe(recipe(key)))) loaded = &load(key);
    } catch (const CacheMiss&) {
      loaded = nullptr;
    }
    if (loaded == nullptr) missed = &current;
    return loaded;
  }

  /// The variant itself, or else one that assumes less; null if this process can have neither.
  const Code* exact_or_weaker(const ExecutableKey& key) const {
    if (const Code* exact = try_load(key)) return exact;
    for (const Alignment alignment : {Alignment::full, Alignment::pointers, Alignment::none}) {
      for (const IndexForm indices : {IndexForm::regular, IndexForm::narrow, IndexForm::wide}) {
        if (alignment < key.choice.alignment || indices < key.choice.indices) continue;
        if (const Code* other = try_load(with(key, {alignment, indices}), /*is_needed=*/false)) {
          ++counters.fallbacks;
          return other;
        }
      }
    }
    return nullptr;
  }

  const Code& insist_on(const ExecutableKey& key) const {
    const Code* found = exact_or_weaker(key);
    return found != nullptr ? *found : load(key);
  }

  ExecutableKey with(ExecutableKey key, VariantGuard::Choice choice) const {
    key.choice = specialization.guard.canonical(choice);
    return key;
  }

  Recipe recipe(const ExecutableKey& key) const {
    return kernel.recipe({{bindings.begin(), bindings.end()},
                          Backend::of(key.device).target(),
                          key.choice.alignment,
                          key.num_warps,
                          key.fuse_multiply_add,
                          key.line_info,
                          key.choice.indices},
                         at);
  }

  Kernel::State& kernel;
  std::span<const std::int64_t> bindings;
  Location at;
  Specialization& specialization = kernel.specialize(bindings);
};

/// `key` is nothing if the kernel has yet to be traced. That takes milliseconds too.
[[gnu::cold]] void compile_in_background(Kernel::State& kernel, const Call& call, Device device,
                                         LaunchOptions options,
                                         const std::optional<ExecutableKey>& key) {
  const std::vector bindings(call.bindings().begin(), call.bindings().end());
  std::vector<std::int64_t> name = bindings;
  name.insert(name.end(), {static_cast<int>(device.kind()), device.index()});
  if (key) {
    name.insert(name.end(), {key->num_warps, static_cast<int>(key->choice.alignment),
                             static_cast<int>(key->choice.indices), key->fuse_multiply_add});
  }
  options.stream.reset();
  background::request(
      &kernel, std::move(name),
      [=, &kernel, grid = call.grid(),
       words = std::vector(call.words().begin(), call.words().end())] {
        const Variants variants{kernel, bindings, grid.location};
        const Specialization& traced = variants.specialization;
        variants.try_load(key.value_or(
            key_of(traced, traced.guard.choose(words, grid, Alignment::full), device, options)));
      });
}

}  // namespace

Attempt*& Attempt::current() {
  static constinit thread_local Attempt* attempt = nullptr;
  return attempt;
}

const Code& Kernel::State::executable(const Call& call, Device device,
                                      const LaunchOptions& options) {
  const Variants variants{*this, call.bindings(), call.grid().location};
  return variants.insist_on(key_of(variants.specialization, call, device, options));
}

const Code* Kernel::State::code_for_launch(const Call& call, Device device,
                                           const LaunchOptions& options) {
  Attempt* const attempt = Attempt::current();
  const bool defers = defers_compiles(device);
  const auto leave_out = [&] {
    attempt->has_failed = true;
    return nullptr;
  };
  const bool is_left_out = attempt != nullptr && attempt->has_failed;
  if (is_left_out && !defers) return nullptr;
  if (const IntegersView bindings{call.bindings()};
      defers && attempt != nullptr && specializations_.find(bindings.hash(), bindings) == nullptr) {
    compile_in_background(*this, call, device, options, std::nullopt);
    return leave_out();
  }

  const Variants variants{*this, call.bindings(), call.grid().location};
  const ExecutableKey key = key_of(variants.specialization, call, device, options);
  if (const Code* exact = variants.find(key)) return is_left_out ? nullptr : exact;
  if (attempt != nullptr) {
    if (defers) compile_in_background(*this, call, device, options, key);
    const Code* found = defers ? nullptr : variants.exact_or_weaker(key);
    return found != nullptr ? found : leave_out();
  }
  // The variant that assumes nothing is a block kernel's generic one.
  const ExecutableKey general = variants.with(key, {Alignment::none, IndexForm::wide});
  const Code* stand_in = defers && general != key ? variants.try_load(general) : nullptr;
  if (stand_in == nullptr) return &variants.insist_on(key);
  compile_in_background(*this, call, device, options, key);
  ++counters.fallbacks;
  return stand_in;
}

void Kernel::State::preload(const Variant& variant, Device device) {
  std::vector<std::int64_t> bindings(variant.bindings.size());
  std::ranges::transform(variant.bindings, bindings.begin(), &Binding::value);
  const Variants variants{*this, bindings, definition.location};
  LaunchOptions options;
  options.num_warps = variant.num_warps;
  const Specialization& traced = variants.specialization;
  variants.try_load(key_of(
      traced,
      traced.guard.canonical({variant.alignment, variant.indices.value_or(IndexForm::regular)}),
      device, options));
}

}  // namespace kiln
