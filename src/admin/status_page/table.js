// Tables, and lists that are too long to show at once.

const textColumn = (title, cell) => ({ title, cell, attributes: {} });
const numberColumn = (title, cell) => ({ title, cell, attributes: { class: "number" } });

// A column that is false is left out. The frame takes focus so that the arrow keys can scroll it.
function table(label, columns, rows) {
  const shown = columns.filter(Boolean);
  const head = shown.map((column) => html("th", { scope: "col", ...column.attributes }, column.title));
  const line = (row) => html("tr", {}, shown.map((column) => html("td", column.attributes, column.cell(row))));
  return html("div", { class: "scrolls", role: "group", "aria-label": label, tabindex: 0 },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map(line))));
}

// The names of the lists that the reader has asked to see more of.
const expandedLists = new Set();
// More rows than this would make each refresh slow. A filter finds the others.
const MAX_ROWS = 200;

// Draws the first `few` items, and a button for the rest.
function shortened(name, items, few, draw) {
  if (items.length <= few) return draw(items);
  const isExpanded = expandedLists.has(name);
  const shown = items.slice(0, isExpanded ? MAX_ROWS : few);
  return [
    draw(shown),
    html("p", { class: "controls" },
      html("button", { type: "button", "data-list": name, "aria-expanded": isExpanded },
        isExpanded ? "Show fewer" : "Show more"),
      html("span", { class: "faint" }, `${count(shown.length)} of ${count(items.length)}`)),
  ];
}

// Whether each word of the filter is in one of the texts.
function matchesFilter(filter, ...texts) {
  const all = texts.join(" ").toLowerCase();
  return filter.toLowerCase().split(/\s+/).every((word) => all.includes(word));
}
