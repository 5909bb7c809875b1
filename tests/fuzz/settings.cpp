// The input is the value of every variable in turn.
#include <kiln/settings.h>

#include "runtime/support/environment.h"
#include "runtime/support/units.h"
#include "tests/fuzz/fuzz.h"

void kiln::fuzz::parse(const std::string& input) {
  // The first variable that is refused would hide the rest, so each run has one.
  int count = 0;
  read_settings([&](const char*) { return ++count, nullptr; });
  for (int chosen = 0; chosen < count; ++chosen) {
    int next = 0;
    may_refuse([&] {
      read_settings([&](const char*) { return next++ == chosen ? input.c_str() : nullptr; });
    });
  }
  may_refuse([&] { format_size(parse_size(input)); });
  may_refuse([&] { format_age(parse_age(input)); });
}
