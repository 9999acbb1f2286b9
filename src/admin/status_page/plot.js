// Line plots and bars. Positions are percentages, so nothing is drawn again when the window is resized.

const asPercentage = (share) => `${(100 * share).toFixed(2)}%`;

// The number beside a bar says the same, so screen readers skip the bar.
const bar = (share) =>
  svg("svg", { class: "bar series-0", "aria-hidden": true },
    svg("rect", { width: asPercentage(Math.min(share, 1) || 0), height: "100%" }));

const swatch = (shape) => svg("svg", { class: "swatch", "aria-hidden": true }, shape);

// The lowest round number from `peak` up whose half is round too.
function axisTop(peak) {
  if (!(peak > 0)) return 2;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= peak);
}

// The line breaks where a value is not known. "h0" draws a point that stands alone as a dot.
function pathOf(points, spanSeconds, top) {
  const position = ({ age, value }) => `${(1 - age / spanSeconds).toFixed(4)},${(1 - value / top).toFixed(4)}`;
  const isKnown = (point) => Number.isFinite(point?.value);
  return points
    .map((point, i) => (isKnown(point) ? `${isKnown(points[i - 1]) ? "L" : "M"}${position(point)}h0` : ""))
    .join("");
}

function axes(spanSeconds, top) {
  const level = (share) => {
    const y = asPercentage(1 - share);
    return [
      svg("line", { class: "grid", x1: 0, x2: "100%", y1: y, y2: y }),
      svg("text", { x: -8, y, dy: 4, "text-anchor": "end" }, compact(share * top)),
    ];
  };
  const moment = (anchor, index) =>
    svg("text", { x: asPercentage(index / 2), y: "100%", dy: 17, "text-anchor": anchor },
      index === 2 ? "now" : `${roughDuration(spanSeconds * (1 - index / 2))} ago`);
  return [[0, 0.5, 1].map(level), ["start", "middle", "end"].map(moment)];
}

function describeSeries({ name, points }, unit) {
  const values = points.map((point) => point.value).filter(Number.isFinite);
  if (!values.length) return `${name}: no data.`;
  const range = `between ${rounded(Math.min(...values))} and ${rounded(Math.max(...values))}`;
  return `${name}: ${range}, and last ${rounded(values.at(-1))} ${unit}.`;
}

// Each series is {name, points}, and a point is {age, value}, oldest first.
// `top` fixes the top of the axis, which otherwise follows the values and the `target`.
function plot({ title, unit, series, spanSeconds, target, top, lowestTop = 0 }) {
  const values = series.flatMap(({ points }) => points.map((point) => point.value)).filter(Number.isFinite);
  top ??= axisTop(Math.max(lowestTop, target ?? 0, ...values));
  const key = (className, ...text) =>
    html("li", {}, swatch(svg("line", { class: className, x1: 1, x2: 15, y1: 5, y2: 5 })), text);
  const latest = ({ name, points }, index) => {
    const value = points.at(-1)?.value;
    return key(`line series-${index}`, Number.isFinite(value) && html("b", {}, `${compact(value)} `), name);
  };
  const line = ({ points }, index) =>
    svg("path", { class: `line series-${index}`, d: pathOf(points, spanSeconds, top) });
  const description = series.map((each) => describeSeries(each, unit)).join(" ");
  const y = asPercentage(1 - target / top);
  return html("figure", { class: "card" },
    html("figcaption", {}, title, html("span", { class: "faint" }, `, ${unit}`)),
    html("ul", { class: "legend" }, series.map(latest), target != null && key("goal", `${compact(target)} target`)),
    svg("svg", { class: "plot", role: "img",
      "aria-label": `${title}, over ${roughDuration(spanSeconds)}. ${description}` },
      axes(spanSeconds, top),
      values.length === 0 && svg("text", { x: "50%", y: "75%", dy: 4, "text-anchor": "middle" }, "No data yet"),
      target != null && svg("line", { class: "goal", x1: 0, x2: "100%", y1: y, y2: y }),
      svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true }, series.map(line))));
}
