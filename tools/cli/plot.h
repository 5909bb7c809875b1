// Plots as SVG.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace kiln::cli {

struct Series {
  std::string name;
  std::vector<std::pair<double, double>> points = {};
};

struct Plot {
  std::string title;
  std::string x_label;
  std::string y_label;
  /// Points joined by lines, on a logarithmic x axis; or else dots, on a linear one.
  bool is_curve;
  std::vector<Series> series = {};
};

/// Points that are not finite are left out, and the legend counts them.
std::string to_svg(const Plot& plot);

}  // namespace kiln::cli
