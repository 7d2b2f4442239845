#include "apps/loss_curve.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <vector>

namespace app {
namespace {

// The edges of the plot, in a picture of 720 by 420.
constexpr double left = 64;
constexpr double right = 696;
constexpr double top = 48;
constexpr double bottom = 364;
constexpr std::size_t most_points = 400;

struct Point {
  double step = 0;
  double loss = 0;
};

// From values to pixels, over a range that is widened to round numbers.
class Scale {
 public:
  Scale(double low, double high, double least_gap, double from, double to) : from_(from), to_(to) {
    const double rough = std::max((high - low) / 8, least_gap);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double gap = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    for (auto i = static_cast<std::int64_t>(std::floor(low / gap)); ticks.size() < 2 || ticks.back() < high; ++i) {
      ticks.push_back(static_cast<double>(i) * gap);
    }
  }

  double operator()(double value) const {
    return std::round(10 * std::lerp(from_, to_, (value - ticks.front()) / (ticks.back() - ticks.front()))) / 10;
  }

  std::vector<double> ticks;

 private:
  double from_;
  double to_;
};

// The means of neighbours, so that a long run makes neither a blur nor a large file.
std::vector<Point> thinned(const Losses& losses) {
  const std::size_t group = losses.size() / most_points + 1;
  std::vector<Point> points;
  std::size_t seen = 0;
  for (const auto& [step, loss] : losses) {
    if (seen % group == 0) points.emplace_back();
    const auto count = static_cast<double>(seen++ % group + 1);
    points.back().step += (static_cast<double>(step) - points.back().step) / count;
    points.back().loss += (loss - points.back().loss) / count;
  }
  return points;
}

// XML has no way to spell control characters.
std::string escaped(const std::string& text) {
  std::string xml;
  for (const unsigned char byte : text) {
    if (byte == '&' || byte == '<' || byte == '>') {
      xml += "&#" + std::to_string(byte) + ";";
    } else {
      xml += byte < ' ' ? ' ' : static_cast<char>(byte);
    }
  }
  return xml;
}

}  // namespace

std::string draw_loss_curve(const std::string& title, const Losses& training, const Losses& held_back) {
  const std::vector<Point> noisy = thinned(training);
  const std::vector<Point> checked = thinned(held_back);
  std::vector<Point> all = noisy;
  all.insert(all.end(), checked.begin(), checked.end());
  if (all.empty()) all.emplace_back();
  const auto [best, worst] = std::ranges::minmax(all, {}, &Point::loss);
  const Scale x(0, std::ranges::max(all, {}, &Point::step).step, 1, left, right);
  const Scale y(best.loss, worst.loss, std::max(0.01, worst.loss / 1000), bottom, top);

  std::ostringstream svg;
  svg.precision(10);
  const auto label = [&](double across, double down, const char* anchor, const auto& text, const char* more = "") {
    svg << "<text x='" << across << "' y='" << down << "' text-anchor='" << anchor << "' " << more << ">" << text
        << "</text>\n";
  };
  const auto curve = [&](const std::vector<Point>& points, const char* style) {
    svg << "<polyline fill='none' stroke-linejoin='round' " << style << " points='";
    for (const Point& point : points) svg << x(point.step) << ',' << y(point.loss) << ' ';
    svg << "'/>\n";
  };

  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='420' viewBox='0 0 720 420' "
         "font-family='sans-serif' font-size='13' fill='#333'>\n<rect width='720' height='420' fill='white'/>\n";
  label(left, top - 20, "start", escaped(title), "font-size='16'");
  for (const double loss : y.ticks) {
    curve({{0, loss}, {x.ticks.back(), loss}}, "stroke='#ddd'");
    label(left - 8, y(loss) + 4, "end", loss);
  }
  for (const double step : x.ticks) label(x(step), bottom + 20, "middle", step);
  label((left + right) / 2, bottom + 42, "middle", "step");
  label(-(top + bottom) / 2, 18, "middle", "loss, in nats a token", "transform='rotate(-90)'");
  curve(noisy, "stroke='#0072b2'");
  curve(checked, "stroke='#d55e00' stroke-width='2.5'");
  label(right - 90, bottom + 42, "end", "training", "fill='#0072b2'");
  label(right, bottom + 42, "end", "held back", "fill='#d55e00' font-weight='bold'");
  svg << "</svg>\n";
  return svg.str();
}

}  // namespace app
