#include <kiln/case.h>

#include "runtime/support/roster.h"

namespace kiln::testing {

CaseDefinition::CaseDefinition(const char* name, void (*body)(Case&), Location at)
    : name(name), body(body), location(at) {
  Roster<CaseDefinition>::add(this);
}

CaseDefinition::~CaseDefinition() { Roster<CaseDefinition>::remove(this); }

std::vector<const CaseDefinition*> all_cases() {
  return Roster<CaseDefinition>::with_all(std::identity());
}

}  // namespace kiln::testing
