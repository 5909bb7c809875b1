#include "tools/cli/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "tools/cli/xml.h"

namespace kiln::cli {
namespace {

constexpr int left = 80;
constexpr int right = 780;
constexpr int top = 40;
constexpr int bottom = 400;
constexpr int line_height = 18;
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#000000"};

/// A range with round ends, and the pixels that it covers.
struct Axis {
  Axis(double min, double max, int from, int to, double least_step) : from(from), to(to) {
    if (min > max) min = max = 0;
    const double span = max > min ? max - min : std::max(std::abs(max), 1.0);
    const double power = std::pow(10, std::floor(std::log10(span / 2)));
    step = std::max(least_step, power * (span > 10 * power ? 2 : span < 4 * power ? 0.5 : 1));
    low = std::floor(min / step) * step;
    steps = std::max(1, static_cast<int>(std::ceil((max - low) / step)));
  }

  double tick(int index) const { return std::round(low / step + index) * step; }
  int pixel(double value) const {
    return from + static_cast<int>(std::lround((to - from) * (value - low) / (steps * step)));
  }

  int from;
  int to;
  double low;
  double step;
  int steps;
};

std::string text(int x, int y, std::string_view anchor, const std::string& words,
                 std::string_view more = "") {
  return fmt::format("<text x='{}' y='{}' text-anchor='{}' {}>{}</text>\n", x, y, anchor, more,
                     escape_xml(words));
}

std::string frame(const Plot& plot, const Axis& x, const Axis& y) {
  std::string svg =
      text((left + right) / 2, 24, "middle", plot.title, "font-weight='bold'") +
      text((left + right) / 2, bottom + 38, "middle", plot.x_label) +
      text(-(top + bottom) / 2, 18, "middle", plot.y_label, "transform='rotate(-90)'");
  for (int i = 0; i <= x.steps; ++i) {
    const int at = x.pixel(x.tick(i));
    svg += fmt::format("<path d='M{} {}V{}' stroke='#ddd'/>\n", at, top, bottom) +
           text(at, bottom + 18, "middle",
                fmt::format("{:.4g}", plot.is_curve ? std::pow(10, x.tick(i)) : x.tick(i)));
  }
  for (int i = 0; i <= y.steps; ++i) {
    const int at = y.pixel(y.tick(i));
    svg += fmt::format("<path d='M{} {}H{}' stroke='#ddd'/>\n", left, at, right) +
           text(left - 6, at + 4, "end", fmt::format("{:.4g}", y.tick(i)));
  }
  return svg;
}

}  // namespace

std::string to_svg(const Plot& plot) {
  std::vector<Series> all = plot.series;
  std::array<double, 3> ends{HUGE_VAL, -HUGE_VAL, 0};
  for (Series& series : all) {
    for (auto& [x, y] : series.points) x = plot.is_curve ? std::log10(x) : x;
    // Beyond this, the width of an axis might overflow.
    const auto dropped = std::erase_if(series.points, [](const auto& point) {
      return !(std::abs(point.first) < 1e300 && std::abs(point.second) < 1e300);
    });
    if (dropped != 0) series.name += fmt::format(" ({} points are not finite)", dropped);
    for (const auto& [x, y] : series.points)
      ends = {std::min(ends[0], x), std::max(ends[1], x), std::max(ends[2], y)};
  }
  const Axis x(ends[0], ends[1], left, right, plot.is_curve ? 1 : 1e-300);
  const Axis y(0, ends[2], bottom, top, 1e-300);
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n{}",
      right + 40, bottom + 60 + line_height * all.size(), frame(plot, x, y));
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::set<std::pair<int, int>> pixels;
    for (const auto& [across, up] : all[i].points) pixels.emplace(x.pixel(across), y.pixel(up));
    std::string path;
    for (const auto& [across, up] : pixels)
      path += fmt::format("{}{} {}h0", plot.is_curve && !path.empty() ? 'L' : 'M', across, up);
    const char* colour = colours[i % colours.size()];
    svg += fmt::format(
               "<path d='{}' fill='none' stroke='{}' stroke-width='2' stroke-linecap='round'/>\n",
               path, colour) +
           text(left, bottom + 62 + line_height * static_cast<int>(i), "start", all[i].name,
                fmt::format("fill='{}'", colour));
  }
  return svg + "</svg>\n";
}

}  // namespace kiln::cli
