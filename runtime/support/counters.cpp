#include "runtime/support/counters.h"

#include <kiln/settings.h>

namespace kiln {

Stats stats() {
  return {counters.traces, counters.compiles, counters.disk_hits, counters.tunings,
          counters.fallbacks};
}

}  // namespace kiln
