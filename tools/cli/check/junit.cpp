#include <fmt/format.h>

#include "tools/cli/check/outcome.h"
#include "tools/cli/xml.h"

namespace kiln::cli {

std::string to_junit(const std::vector<Outcome>& outcomes) {
  using enum Outcome::Status;
  std::string xml = fmt::format(
      "<?xml version='1.0' encoding='UTF-8'?>\n<testsuites>\n"
      "<testsuite name='kiln check' tests='{}' failures='{}' skipped='{}'>\n",
      outcomes.size(), std::ranges::count(outcomes, failed, &Outcome::status),
      std::ranges::count(outcomes, not_checked, &Outcome::status));
  for (const Outcome& outcome : outcomes) {
    const std::string body = escape_xml(outcome.text);
    const std::string inner =
        outcome.status == passed
            ? fmt::format("<system-out>{}</system-out>", body)
            : fmt::format("<{0} message='{1}'>{2}</{0}>",
                          outcome.status == failed ? "failure" : "skipped",
                          escape_xml(outcome.text.substr(0, outcome.text.find('\n'))), body);
    xml += fmt::format("<testcase classname='kiln' name='{}' time='{:.3f}'>{}</testcase>\n",
                       escape_xml(outcome.name), outcome.seconds, inner);
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace kiln::cli
