#include "baton/replay/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "axis.h"

namespace baton::replay {
namespace {

// Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
constexpr std::array<std::string_view, 8> kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                   "#e69f00", "#56b4e9", "#000000", "#999999"};
constexpr std::array<std::string_view, 4> kDashes{"none", "8 4", "2 3", "10 3 2 3"};
static_assert(kColours.size() * kDashes.size() == kMaxChartLines);

// In pixels. There are two plots side by side, and the legend is under them.
constexpr double kPlotWidth = 400;
constexpr double kPlotHeight = 300;
constexpr double kPlotTop = 40;
constexpr double kPlotBottom = kPlotTop + kPlotHeight;
constexpr double kMargin = 70;
constexpr double kWidth = 2 * (kMargin + kPlotWidth) + 30;
constexpr double kLegendTop = kPlotBottom + 70;
constexpr double kLegendRow = 20;

struct Line {
  std::string label;
  std::map<double, Report> by_speed;
  std::string_view colour;
  std::string_view dashes;
};

std::string policy_label(const routing::Settings& settings) {
  const std::string_view name = to_string(settings.policy);
  if (settings.policy != routing::Policy::dynamo) return std::string(name);
  return fmt::format("{} (weight {})", name, settings.dynamo.weight);
}

// Where it fits, a colour is a policy and a dash is a fleet.
void assign_styles(std::span<Line> lines, std::size_t policies) {
  const bool fits =
      policies > 1 && policies <= kColours.size() && lines.size() <= policies * kDashes.size();
  const std::size_t colours = fits ? policies : kColours.size();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    lines[i].colour = kColours[i % colours];
    lines[i].dashes = kDashes[i / colours % kDashes.size()];
  }
}

std::vector<Line> to_lines(std::span<const Run> runs) {
  std::vector<Line> lines;
  std::set<std::string> policies;
  for (const auto& [scenario, report, shows_targets] : runs) {
    const std::string policy = policy_label(scenario.routing);
    policies.insert(policy);
    const std::string label = fmt::format("{}, {} prefill, {} decode", policy,
                                          scenario.prefill_ranks, scenario.decode_ranks);
    auto line = std::ranges::find(lines, label, &Line::label);
    if (line == lines.end()) line = lines.insert(line, {.label = label});
    // A run that served nothing has no latency, and a trace of one instant has no rate.
    const bool has_point = report.ttft.mean > 0 && report.requests_per_second > 0;
    if (has_point) line->by_speed.emplace(scenario.speed, report);
  }
  assign_styles(lines, policies.size());
  return lines;
}

class Drawing {
 public:
  explicit Drawing(std::vector<Line> lines) : lines_(std::move(lines)) {}

  std::string draw() && {
    const std::size_t legend_rows = (lines_.size() + 1) / 2;
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="13">)",
        kWidth, kLegendTop + kLegendRow * static_cast<double>(legend_rows));
    add(R"(<rect width="100%" height="100%" fill="white"/>)");
    plot(kMargin, "Mean", &Latency::mean);
    plot(2 * kMargin + kPlotWidth, "p99", &Latency::p99);
    legend(legend_rows);
    add("</svg>");
    return std::move(svg_);
  }

 private:
  void plot(double left, std::string_view name, double Latency::* figure) {
    std::vector<double> loads;
    std::vector<double> latencies;
    for (const Line& line : lines_) {
      for (const auto& [speed, report] : line.by_speed) {
        loads.push_back(report.requests_per_second);
        latencies.push_back(report.ttft.*figure);
      }
    }
    const Axis x = Axis::linear(loads, left, left + kPlotWidth);
    // An overloaded fleet is a hundred times slower, and would flatten the rest of a linear axis.
    const Axis y = Axis::logarithmic(latencies, kPlotBottom, kPlotTop);

    const double middle = left + kPlotWidth / 2;
    text(middle, kPlotTop - 16, "middle", fmt::format("{} time to first token, seconds", name));
    text(middle, kPlotBottom + 40, "middle", "Requests a second");
    for (const double tick : x.ticks()) {
      grid_line(x.pixel(tick), kPlotTop, x.pixel(tick), kPlotBottom);
      text(x.pixel(tick), kPlotBottom + 18, "middle", fmt::format("{:g}", tick));
    }
    for (const double tick : y.ticks()) {
      grid_line(left, y.pixel(tick), left + kPlotWidth, y.pixel(tick));
      text(left - 8, y.pixel(tick) + 4, "end", fmt::format("{:g}", tick));
    }

    for (const Line& line : lines_) {
      std::string points;
      for (const auto& [speed, report] : line.by_speed) {
        const double across = x.pixel(report.requests_per_second);
        const double down = y.pixel(report.ttft.*figure);
        points += fmt::format("{:.1f},{:.1f} ", across, down);
        add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}">)"
            "<title>{}, speed {}: {:.3f} s</title></circle>",
            across, down, line.colour, line.label, speed, report.ttft.*figure);
      }
      stroke(line, points);
    }
  }

  void legend(std::size_t rows) {
    for (std::size_t i = 0; i < lines_.size(); ++i) {
      const double left = i < rows ? kMargin : 2 * kMargin + kPlotWidth;
      const double down = kLegendTop + kLegendRow * static_cast<double>(i % rows);
      stroke(lines_[i], fmt::format("{0},{2} {1},{2}", left, left + 36, down));
      text(left + 44, down + 4, "start", lines_[i].label);
    }
  }

  void stroke(const Line& line, std::string_view points) {
    add(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{}"/>)",
        points, line.colour, line.dashes);
  }

  void grid_line(double x1, double y1, double x2, double y2) {
    add(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" stroke="#dddddd"/>)", x1, y1, x2,
        y2);
  }

  // Every word is our own, so none needs escaping.
  void text(double x, double y, std::string_view anchor, std::string_view words) {
    add(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, words);
  }

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    svg_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  std::vector<Line> lines_;
  std::string svg_;
};

}  // namespace

std::vector<double> speeds_around(double speed) {
  std::vector<double> speeds;
  for (const double share : {0.5, 0.625, 0.75, 0.875, 1.0, 1.125, 1.25}) {
    // Rounded, so that the table shows 1.2 and not 1.2000000000000002.
    speeds.push_back(share == 1 ? speed : std::round(speed * share * 1e6) / 1e6);
  }
  return speeds;
}

std::string to_svg(std::span<const Run> runs) {
  return Drawing(to_lines(runs)).draw();
}

}  // namespace baton::replay
