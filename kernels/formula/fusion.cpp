#include "kernels/formula/state.h"
#include "runtime/support/roster.h"

namespace kiln {

Fusion::Fusion(std::string suffix, Make make) : suffix_(std::move(suffix)), make_(std::move(make)) {
  Roster<Fusion>::add(this);
}

Fusion::~Fusion() { Roster<Fusion>::remove(this); }

const Fusion::Fused& Fusion::with(const Formula& formula) const {
  return *formula.state().fused.get(0, suffix_, [&] { return make_(formula); });
}

const Fusion* find_fusion(std::string_view suffix) {
  return Roster<Fusion>::with_all([&](const auto& all) {
    const auto found = std::ranges::find(all, suffix, &Fusion::suffix);
    return found == all.end() ? nullptr : *found;
  });
}

}  // namespace kiln
