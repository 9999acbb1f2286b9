"use strict";

// Whatever comes from the daemon goes onto the page as text nodes, never as markup.

const INTERVAL_MS = 2000;
const KEPT_SAMPLES = 150;
const SVG = "http://www.w3.org/2000/svg";

const ALERTS = {
  no_events: "it publishes no KV events, so its cache is only modelled",
  hit_shortfall: "it reports smaller cache hits than predicted",
  events_silent: "its KV events have stopped",
  block_size_mismatch: "its KV events have another block size than it reports",
};

const REASONS = {
  only_candidate: "No other rank could take it.",
  cache: "This rank held more of the prompt than the runner-up.",
  load: "No rank held more, and this one had the least to do.",
  load_over_cache: "Another rank held more, but was too busy.",
  shared_prefix: "Its prefix is in such demand that this rank got a copy.",
  served_alone: "This rank held so much of it that there was no hand-off.",
  fetched: "Another rank held more, and fetching that was the cheapest way.",
  tie: "The ranks were level, and it was this one's turn.",
};

const byId = (id) => document.getElementById(id);
const count = (value) => (value == null ? "" : Math.round(value).toLocaleString("en"));
const rate = (value) => (value < 10 ? value.toFixed(1) : count(value));
const percent = (share) => `${Math.round(100 * share)} %`;
const time = (s) => (s == null ? "" : s < 1 ? `${rate(1000 * s)} ms` : `${rate(s)} s`);
const place = (at) => (at ? at.worker.split("//")[1] + (at.rank == null ? "" : ` / ${at.rank}`) : "");

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A column is its title, what a row shows in it, and its class.
function fillTable(table, columns, rows) {
  const line = (tag, content) =>
    element("tr", {}, ...columns.map((c) => element(tag, { className: c[2] ?? "" }, content(c))));
  table.replaceChildren(
    line("th", (column) => column[0]),
    ...rows.map((row) => line("td", (column) => column[1](row) ?? "")),
  );
  return table;
}

async function ask(path) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(path, { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// Plots

const samples = [];

// Each metric's sum over its labels.
function readMetrics(text) {
  const sums = { at: performance.now() / 1000 };
  for (const [, name, value] of text.matchAll(/^(\w+)(?:\{.*\})? (\S+)$/gm)) {
    sums[name] = (sums[name] ?? 0) + Number(value);
  }
  return sums;
}

const now = (name) => (_, after) => after[name] ?? 0;
const growth = (name) => (before, after) => Math.max(0, (after[name] ?? 0) - (before[name] ?? 0));
const ratio = (top, bottom) => (...pair) => growth(top)(...pair) / growth(bottom)(...pair);
const mean = (name) => ratio(`${name}_sum`, `${name}_count`);

const PLOTS = [
  ["Requests", count, { "in flight": now("baton_requests_in_flight"), held: now("baton_waiting_requests") }],
  ["Output tokens a second", rate, { "": ratio("baton_completion_tokens_total", "at") }],
  ["Mean time to first token", time, { "": mean("baton_time_to_first_token_seconds") }],
  ["Mean token gap", time, { "": mean("baton_token_gap_seconds") }],
  ["Cache hits", percent, {
    real: ratio("baton_cached_tokens_total", "baton_prompt_tokens_total"),
    predicted: ratio("baton_predicted_cached_tokens_total", "baton_prompt_tokens_total"),
  }],
];

function drawPlot([title, format, lines]) {
  const series = Object.values(lines).map((line) => samples.slice(1).map((s, i) => line(samples[i], s)));
  const peak = Math.max(0, ...series.flat().filter(Number.isFinite));
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${Math.max(samples.length - 2, 1)} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  const latest = series.map((values, index) => {
    const className = ["first", "second"][index];
    // A stretch with no request has no mean, and the line passes over it.
    const points = values.flatMap((y, x) => (Number.isFinite(y) ? `${x},${1 - y / (peak || 1)}` : []));
    const path = document.createElementNS(SVG, "path");
    path.setAttribute("class", className);
    if (points.length) path.setAttribute("d", `M${points.join(" ")} h0`);
    svg.prepend(path);
    const value = values.findLast(Number.isFinite);
    const label = element("small", {}, ` ${Object.keys(lines)[index]}`);
    return element("b", { className }, value === undefined ? "–" : format(value), label);
  });
  const scale = element("small", { className: "faint" }, `0 to ${format(peak)}`);
  return element("figure", {}, element("figcaption", {}, title), ...latest, svg, scale);
}

// The fleet

function memoryUse({ worker, rank }) {
  if (!worker.cache_tokens || worker.role === "prefill") return "";
  const meter = element("meter", { max: worker.cache_tokens, value: rank.decode_tokens });
  return element("span", {}, count(rank.decode_tokens), meter);
}

const once = (cell) => (row) => (row.index === 0 ? cell(row.worker) : "");
const FLEET_COLUMNS = [
  ["Model", once((worker) => worker.model)],
  ["Worker", once((worker) => place({ worker: worker.url }))],
  ["Role", once((worker) => worker.role)],
  ["State", once((w) => element("span", { className: { up: "good", down: "bad" }[w.state] ?? "" }, w.state))],
  ["Rank", (row) => (row.worker.ranks.length ? row.index : ""), "number"],
  ["Running", ({ rank }) => count(rank.requests), "number"],
  ["Held", ({ rank }) => count(rank.waiting), "number"],
  ["To prefill", ({ rank }) => count(rank.prefill_tokens), "number"],
  ["Decoding", memoryUse, "number"],
  ["Cached blocks", ({ rank }) => count(rank.indexed_blocks), "number"],
  ["Routed", ({ rank }) => count(rank.routed), "number"],
];

function warningsOf(worker) {
  const problems = [...(worker.warnings ?? [])];
  if (worker.state === "down") problems.push(`it is down: ${worker.down_because}`);
  worker.ranks.forEach((rank, index) => {
    problems.push(...rank.alerts.map((alert) => `rank ${index}: ${ALERTS[alert] ?? alert}`));
  });
  return problems.map((problem) => element("li", {}, element("b", {}, worker.url), ` ${problem}`));
}

function showFleet(workers) {
  const rows = workers.flatMap((worker) =>
    (worker.ranks.length ? worker.ranks : [{}]).map((rank, index) => ({ worker, rank, index })),
  );
  fillTable(byId("fleet"), FLEET_COLUMNS, rows);
  byId("warnings").replaceChildren(...workers.flatMap(warningsOf));
}

// Requests

const REQUEST_COLUMNS = [
  ["Request", (r) => element("a", { href: `#${r.id}` }, r.id.slice(0, 12))],
  ["Age", (r) => `${count(r.age_s)} s`, "number"],
  ["Outcome", (r) => element("span", { className: r.outcome === "ok" ? "good" : "bad" }, r.outcome)],
  ["Way", (r) => r.way],
  ["Prefill", (r) => place(r.prefill)],
  ["Reason", (r) => r.reason],
  ["Prompt", (r) => count(r.prompt_tokens), "number"],
  ["Cached", (r) => count(r.reported_hit), "number"],
  ["Output", (r) => count(r.completion_tokens), "number"],
  ["Queue", (r) => time(r.phases_s.queue), "number"],
  ["First token", (r) => time(r.phases_s.first_token), "number"],
];

const CANDIDATE_COLUMNS = [
  ["Candidate", place],
  ["Cached tokens", (c) => count(c.overlap_tokens), "number"],
  ["Running", (c) => count(c.requests), "number"],
  ["Held", (c) => count(c.waiting), "number"],
  ["Wait", (c) => time(c.wait_s), "number"],
  ["Prefill", (c) => time(c.prefill_s), "number"],
  ["Cost", (c) => c.cost.toPrecision(3), "number"],
];

const WAY_COLUMNS = [
  ["Way", (c) => (c.taken ? element("b", {}, c.way) : c.way)],
  ["Fetches", (c) => (c.fetch ? `${count(c.fetch.tokens)} tokens from ${place(c.fetch)}` : "")],
  ...CANDIDATE_COLUMNS,
];

function waysOf(request) {
  const open = Object.entries(request.ways).filter(([, cheapest]) => cheapest);
  return open.map(([way, cheapest]) => ({ way, taken: way === request.way, ...cheapest }));
}

function explain(request) {
  const failure = `It ended as ${request.outcome}. ${request.error ?? ""}`;
  const error = request.outcome === "ok" ? [] : [element("p", { className: "bad" }, failure)];
  if (!request.prefill) return [...error, element("p", {}, "It was not routed.")];
  const phases = Object.entries(request.phases_s).filter(([, seconds]) => seconds != null);
  return [
    ...error,
    element("p", {}, `Prefill on ${place(request.prefill)}, decode on ${place(request.decode)}. `,
      `${REASONS[request.reason]} Of ${count(request.prompt_tokens)} prompt tokens, `,
      `${count(request.predicted_hit)} were predicted to be cached, and the worker reported `,
      `${count(request.reported_hit) || "nothing"}. `,
      `It leaves the best cached prefix at token ${count(request.diverges_at)}.`),
    element("p", { className: "faint" }, phases.map(([name, s]) => `${name} ${time(s)}`).join(", ")),
    element("div", { className: "scrolls" }, fillTable(element("table"), WAY_COLUMNS, waysOf(request))),
    element("div", { className: "scrolls" }, fillTable(element("table"), CANDIDATE_COLUMNS, request.candidates)),
  ];
}

async function showExplanation() {
  const id = location.hash.slice(1);
  const section = byId("explanation");
  section.hidden = !id;
  // An id is always plain, so anything else is no request's.
  if (!/^[\w.:-]+$/.test(id)) return section.replaceChildren();
  const body = await ask(`/requests/${id}`)
    .then(async (response) => explain(await response.json()))
    .catch((error) => [element("p", { className: "bad" }, error.message)]);
  section.replaceChildren(element("h2", {}, `Request ${id} `, element("a", { href: "#" }, "close")), ...body);
}

async function refresh() {
  const summary = byId("summary");
  try {
    const { workers } = await (await ask("/workers")).json();
    const { requests } = await (await ask("/requests")).json();
    samples.push(readMetrics(await (await ask("/metrics")).text()));
    samples.splice(0, samples.length - KEPT_SAMPLES);
    showFleet(workers);
    byId("plots").replaceChildren(...PLOTS.map(drawPlot));
    fillTable(byId("requests"), REQUEST_COLUMNS, requests);
    summary.className = "";
    summary.textContent = `${workers.filter((w) => w.up).length} of ${workers.length} workers are up`;
  } catch (error) {
    summary.className = "bad";
    summary.textContent = `Not up to date: ${error.message}`;
  }
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, INTERVAL_MS);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  refresh().then(showExplanation);
});
addEventListener("hashchange", async () => {
  await showExplanation();
  byId("explanation").scrollIntoView({ block: "nearest" });
});
keepRefreshing();
showExplanation();
