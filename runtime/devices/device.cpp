#include <kiln/device.h>
#include <kiln/settings.h>

#include <charconv>
#include <ostream>

#include "dsl/format.h"
#include "dsl/text.h"
#include "runtime/devices/backend.h"
#include "runtime/devices/cuda/driver.h"
#include "runtime/devices/cuda/gpus.h"
#include "runtime/devices/host/cpu_backend.h"
#include "runtime/devices/interpreter/interpreter.h"
#include "runtime/devices/meta/meta_backend.h"
#include "runtime/support/log.h"
#include "runtime/support/once_map.h"

namespace kiln {
namespace {

constinit Once<Device> best;

Device best_device() {
  const cuda::Survey& survey = cuda::survey();
  if (!survey.usable.empty()) return survey.usable.front();
  // Running on the CPU beside a GPU should not go unnoticed.
  if (survey.has_gpu)
    warn_once("gpu", fmt::format("using the cpu device, because {}", survey.problem));
  return Device::cpu();
}

}  // namespace

Backend& Backend::of(Device device) {
  if (device.is_gpu()) return cuda::backend(device.index());
  if (device == Device::meta()) return meta_backend();
  if (device == Device::emulator()) return emulator_backend();
  return device == Device::cpu() ? cpu_backend() : interpreter_backend();
}

Device Device::parse(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  const std::string_view name = lower;
  if (name == "cpu") return cpu();
  if (name == "emulator") return emulator();
  if (name == "interpreter") return interpreter();
  if (name == "cuda") return cuda();
  if (name.starts_with("cuda:")) {
    int index = -1;
    const auto [end, error] = std::from_chars(name.begin() + 5, name.end(), index);
    if (error == std::errc{} && end == name.end() && index >= 0) return cuda(index);
  }
  refuse("device",
         "'{}' is not a device; the devices are cuda, cuda:N, cpu, emulator and interpreter", text);
}

std::string Device::to_string() const {
  if (is_gpu()) return fmt::format("cuda:{}", index_);
  if (kind_ == Kind::meta) return "meta";
  if (kind_ == Kind::emulator) return "emulator";
  return kind_ == Kind::cpu ? "cpu" : "interpreter";
}

std::string Device::description() const { return Backend::of(*this).description(); }
std::string Device::target() const { return Backend::of(*this).target(); }
int Device::num_processors() const { return Backend::of(*this).num_processors(); }
void Device::synchronize() const { Backend::of(*this).synchronize(); }

Device default_device() {
  if (settings().rehearsed_capability) return Device::meta();
  const std::optional<Device>& chosen = settings().device;
  const Device device = chosen ? *chosen : best.get(best_device);
  return device.is_gpu() && cuda::driver_has_shut_down() ? Device::cpu() : device;
}

std::vector<Device> devices() {
  std::vector<Device> all = cuda::survey().usable;
  all.insert(all.end(), {Device::cpu(), Device::emulator(), Device::interpreter()});
  return all;
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.to_string(); }

}  // namespace kiln
