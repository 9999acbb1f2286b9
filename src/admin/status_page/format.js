// Numbers and names as the page writes them. A value that is not known is a dash.

const UNKNOWN = "–";

const orUnknown = (format) => (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);
const formatWith = (options) => orUnknown(new Intl.NumberFormat("en", options).format);

const count = formatWith({ maximumFractionDigits: 0 });
const rounded = formatWith({ maximumSignificantDigits: 3 });
const abbreviated = formatWith({ maximumSignificantDigits: 3, notation: "compact" });
const compact = (value) => (value < 100 ? rounded : value < 10_000 ? count : abbreviated)(value);
const percent = orUnknown((share) => `${share > 0 && share < 0.005 ? "<1" : Math.round(100 * share)}\u00a0%`);
// Rounded down, so that a share just under the goal never reads as the goal.
const strictPercent = orUnknown((share) => `${Math.floor(1000 * share + 1e-9) / 10}\u00a0%`);

const duration = orUnknown((seconds) => {
  if (seconds < 0.01) return `${Number((1000 * seconds).toFixed(1))}\u00a0ms`;
  if (seconds < 0.9995) return `${count(1000 * seconds)}\u00a0ms`;
  if (seconds < 120) return `${rounded(seconds)}\u00a0s`;
  return seconds < 7200 ? `${count(seconds / 60)}\u00a0min` : `${count(seconds / 3600)}\u00a0h`;
});
const roughDuration = (seconds) =>
  seconds < 120 ? `${count(seconds)}\u00a0s` : duration(seconds);
const clockTime = (date) => date.toLocaleTimeString("en-GB");

const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const isOrAre = (number) => (number === 1 ? "is" : "are");
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

// "a, b and c", or "a, b, c and 997 more".
function listOf(items) {
  const parts = items.length > 4 ? [...items.slice(0, 3), `${count(items.length - 3)} more`] : items;
  return parts.map((part, index) => [index === 0 ? "" : index < parts.length - 1 ? ", " : " and ", part]);
}

const address = (url) => url.replace(/^\w+:\/\//, "");
const place = (at) => named(address(at.worker) + (at.rank == null ? "" : ` rank ${at.rank}`));

// A Map and not an object, because a model may be called "__proto__".
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
