// From a launch's arguments to its candidate. Once that is chosen, nothing here allocates or locks.
#include <kiln/autotune.h>
#include <kiln/settings.h>

#include <bit>
#include <boost/container/static_vector.hpp>

#include "dsl/format.h"
#include "runtime/launch/attempt.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/background.h"
#include "runtime/tuning/tuner.h"

namespace kiln {
namespace {

using Arguments = boost::container::static_vector<Argument, max_parameters>;
using Kind = Parameter::Kind;

constexpr int unknown = -1;

/// What is known for one device, set of bindings and size bucket.
struct Choice {
  std::atomic<int> winner = unknown;
  std::atomic<int> fallback = unknown;
  /// With compiles in the background: the winner that is on disk, or else the first candidate.
  std::atomic<int> recalled = unknown;
  /// The settings under which choosing threw a `CacheMiss`.
  std::atomic<const Settings*> missed = nullptr;
  /// Tuning allocates, and so may call back into Python, which rules out a `Mutex`. Instead each
  /// `fork_depth` has a lock of its own.
  OnceMap<int, std::unique_ptr<std::mutex>, 1> deciding;
};

/// The exponent of the power of two that a size rounds up to.
int bucket_of(const Argument& argument) {
  const std::int64_t size = argument.tensor != nullptr
                                ? argument.tensor->numel()
                                : static_cast<std::int64_t>(argument.number.encode(i64));
  return static_cast<int>(std::bit_width<std::uint64_t>(std::max<std::int64_t>(size, 1) - 1));
}

bool is_capturing(const Stream& stream, Device device) {
  return StreamAccess::capture(stream) || Backend::of(device).is_capturing(stream.handle());
}

}  // namespace

class Autotuned::State {
 public:
  State(const Kernel& kernel, std::vector<Config> candidates, const std::vector<std::string>& sizes,
        Location at)
      : kernel_(kernel),
        parameters_(kernel.definition().parameters),
        candidates_(std::move(candidates)) {
    check_candidates(at);
    choose_sizes(sizes, at);
    for (const Config& candidate : candidates_) kernel.add_preset(candidate);
  }

  const Config& launch(const GridFunction& grid_of, std::span<const Argument> given,
                       const LaunchOptions& options) {
    const Grid first_grid = grid_of(candidates_[0]);
    if (given.size() + tuned_.count() != parameters_.size()) {
      refuse("", "{}it takes {} arguments besides the constants that are tuned, not {}",
             in_kernel(kernel_.name(), first_grid.location), parameters_.size() - tuned_.count(),
             given.size());
    }
    const Arguments arguments = complete(given, candidates_[0]);
    const Call call(kernel_.definition(), first_grid, view(arguments));
    const Device device = call.device(options.stream);
    const bool is_empty = std::ranges::count(first_grid.size, 0) != 0;
    if (!is_empty) call.check_reach(device, Backend::of(device), options.stream.has_value());

    if (device == Device::meta() && !device.target().empty()) [[unlikely]]
      rehearse_candidates(grid_of, given, options);
    const auto make_tuner = [&] { return tuner(device, call, grid_of, given, options); };
    const int chosen = is_empty ? 0
                                : try_to_choose(choice_for(device, call, arguments, options),
                                                device, options, make_tuner);
    if (chosen == unknown) {
      Attempt::current()->has_failed = true;
      return candidates_[0];
    }
    const Config& config = candidates_[chosen];
    kernel_.launch(grid_of(config), view(complete(given, config)), options_for(config, options));
    return config;
  }

 private:
  static std::span<const Argument> view(const Arguments& arguments) {
    return {arguments.data(), arguments.size()};
  }

  /// Any may win on the real device. Tuning there skips one that cannot be traced.
  void rehearse_candidates(const GridFunction& grid_of, std::span<const Argument> given,
                           const LaunchOptions& options) const {
    for (const Config& config : candidates_) try {
        kernel_.launch(grid_of(config), view(complete(given, config)),
                       options_for(config, options));
      } catch (const Error&) {
        continue;
      }
  }

  void check_candidates(Location at) {
    if (candidates_.empty())
      refuse("candidates", "{}autotuning needs a candidate", in_kernel(kernel_.name(), at));
    for (const Config& candidate : candidates_) kernel_.state().check(candidate, at);
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const auto sets_it = [&](const Config& config) {
        return config.find(parameters_[i].name).has_value();
      };
      tuned_[i] = parameters_[i].is_constant() && std::ranges::any_of(candidates_, sets_it);
      if (tuned_[i] && !std::ranges::all_of(candidates_, sets_it)) {
        refuse("candidates", "{}only some candidates set '{}'; set it in all of them or in none",
               in_kernel(kernel_.name(), at), parameters_[i].name);
      }
    }
  }

  void choose_sizes(const std::vector<std::string>& names, Location at) {
    for (const std::string& name : names) {
      const auto found = std::ranges::find(parameters_, name, &Parameter::name);
      if (found == parameters_.end() ||
          (found->kind != Kind::index && found->kind != Kind::pointer)) {
        refuse("sizes", "{}the size '{}' is neither an Index nor a Ptr of {}",
               in_kernel(kernel_.name(), at), name, kernel_.definition().signature());
      }
      sizes_.set(found - parameters_.begin());
    }
    for (const Kind kind : {Kind::index, Kind::pointer}) {
      if (sizes_.any()) return;
      for (std::size_t i = 0; i < parameters_.size(); ++i) sizes_[i] = parameters_[i].kind == kind;
    }
  }

  Arguments complete(std::span<const Argument> given, const Config& config) const {
    Arguments all;
    auto next = given.begin();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      all.push_back(
          tuned_[i]
              ? std::ranges::find(config.items(), parameters_[i].name, &Config::Item::name)->value
              : *next++);
    }
    return all;
  }

  static LaunchOptions options_for(const Config& config, LaunchOptions options) {
    if (const auto count = config.find("num_warps"); count && !options.num_warps)
      options.num_warps = *count;
    return options;
  }

  Choice& choice_for(Device device, const Call& call, const Arguments& arguments,
                     const LaunchOptions& options) {
    boost::container::static_vector<std::int64_t, 2 * max_parameters + 3> key{
        static_cast<std::int64_t>(device.kind()), device.index(), options.num_warps.value_or(0)};
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      key.push_back(call.bindings()[i]);
      if (sizes_[i]) key.push_back(bucket_of(arguments[i]));
    }
    const IntegersView integers{{key.data(), key.size()}};
    return *choices_.get(integers.hash(), integers, std::make_unique<Choice>);
  }

  /// `choose`, but an `Attempt` gets `unknown` in place of a `CacheMiss` or a wait. Trials would
  /// disturb the launches beside them, so the background never tunes.
  template <class MakeTuner>
  static int try_to_choose(Choice& choice, Device device, const LaunchOptions& options,
                           const MakeTuner& make_tuner) {
    const Settings& current = settings();
    if (current.autotune && choice.winner != unknown) return choice.winner;
    if (Attempt::current() == nullptr) return choose(choice, device, options, make_tuner);
    if (defers_compiles(device)) {
      if (!current.autotune) return 0;
      if (choice.recalled == unknown) {
        background::request(&choice, {}, [&choice, problem = make_tuner().problem()] {
          choice.recalled = static_cast<int>(stored_winner(problem).value_or(0));
        });
      }
      return choice.recalled;
    }
    try {
      return choice.missed == &current ? unknown : choose(choice, device, options, make_tuner);
    } catch (const CacheMiss&) {
      choice.missed = &current;
      return unknown;
    }
  }

  template <class MakeTuner>
  static int choose(Choice& choice, Device device, const LaunchOptions& options,
                    const MakeTuner& make_tuner) {
    const bool tunes = settings().autotune && compiles_for(device);
    if (const int known = tunes ? choice.winner : choice.fallback; known != unknown) return known;

    const std::scoped_lock lock(
        *choice.deciding.get(0, fork_depth(), std::make_unique<std::mutex>));
    if (tunes && choice.winner != unknown) return choice.winner;
    Tuner tuner = make_tuner();
    if (tunes) {
      if (const auto winner = tuner.recall()) return choice.winner = static_cast<int>(*winner);
      const Stream stream = options.stream.value_or(Stream::current(device));
      if (!is_capturing(stream, device)) {
        const StreamGuard guard(stream);
        const Attempt::Scope suspended(nullptr);
        return choice.winner = static_cast<int>(tuner.tune());
      }
    }
    return choice.fallback = static_cast<int>(tuner.fallback());
  }

  Tuner tuner(Device device, const Call& call, const GridFunction& grid_of,
              std::span<const Argument> given, LaunchOptions options) const {
    const std::vector<Binding> bindings(call.bindings().begin(), call.bindings().end());
    const Backend& backend = Backend::of(device);
    TuningResult problem{
        kernel_.name(),  name_dtypes(kernel_.definition(), bindings), {}, {}, backend.model(),
        backend.target()};
    const Arguments first = complete(given, candidates_[0]);
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      if (sizes_[i])
        problem.sizes.push_back({parameter.name, std::to_string(1ULL << bucket_of(first[i]))});
      if (parameter.is_constant() && !tuned_[i])
        problem.constants.push_back({parameter.name, to_string(parameter, bindings[i])});
    }

    options.stream.reset();
    std::vector<Trial> trials;
    for (const Config& config : candidates_) {
      const Arguments arguments = complete(given, config);
      const Trial& trial = trials.emplace_back(
          Trial{{arguments.begin(), arguments.end()}, options_for(config, options)});
      problem.candidates.push_back({name_config(config, trial.options)});
    }
    return {kernel_, device, std::move(problem), std::move(trials),
            [&](std::size_t candidate) { return grid_of(candidates_[candidate]); }};
  }

  NamedValues name_config(const Config& config, const LaunchOptions& options) const {
    NamedValues values;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      if (tuned_[i])
        values.push_back({parameter.name, to_string(parameter, config[parameter.name])});
    }
    if (options.num_warps) values.push_back({"num_warps", std::to_string(*options.num_warps)});
    return values;
  }

  const Kernel& kernel_;
  const std::vector<Parameter>& parameters_;
  const std::vector<Config> candidates_;
  ParameterSet tuned_;
  ParameterSet sizes_;
  OnceMap<std::vector<std::int64_t>, std::unique_ptr<Choice>, 64> choices_;
};

Autotuned::Autotuned(const Kernel& kernel, std::vector<Config> candidates,
                     const std::vector<std::string>& sizes, Location at)
    : state_(new State(kernel, std::move(candidates), sizes, at)), location_(at) {}

Autotuned::~Autotuned() {
  background::cancel();
  if (!has_static_storage(this)) delete state_;
}

const Config& Autotuned::launch(const GridFunction& grid, std::span<const Argument> arguments,
                                const LaunchOptions& options) const {
  if (state_ == nullptr) detail::fail_uninitialised(nullptr);
  return state_->launch(grid, arguments, options);
}

}  // namespace kiln
