// The list of recent requests.

const REQUEST_LINK = "#request/";
const KEPT_TROUBLES = 200;

const missedTargets = (request) =>
  Object.keys(TARGET_NAMES).filter((name) => request.meets_targets[name] === false);
const isTrouble = (request) => request.outcome !== "ok" || missedTargets(request).length > 0;

// The daemon lists only its last 50 requests, so the page keeps the misses and errors that it has seen.
function keepTroubles(kept, latest) {
  const ids = new Set(latest.map((request) => request.id));
  return [...latest.filter(isTrouble), ...kept.filter((request) => !ids.has(request.id))].slice(0, KEPT_TROUBLES);
}

function resultOf(request) {
  const missed = missedTargets(request).map((name) => name.replace("_", " "));
  if (request.outcome !== "ok")
    return html("span", { class: FAILURES.includes(request.outcome) ? "bad" : "warn" }, request.outcome);
  return missed.length ? html("span", { class: "bad" }, `missed ${missed.join(", ")}`) : "ok";
}

function requestsView({ requests, troubles, models }) {
  const onlyTrouble = byId("only-trouble").checked;
  const rows = onlyTrouble ? troubles : requests;
  if (!rows.length && onlyTrouble) return paragraph("This page has seen no request miss a target or fail.");
  if (!rows.length) return paragraph("No request has ended yet.");
  const columns = [
    textColumn("Request", (r) => html("a", { href: REQUEST_LINK + encodeURIComponent(r.id) }, code(r.id))),
    textColumn("Result", resultOf),
    numberColumn("First token", (r) => duration(r.first_token_s)),
    numberColumn("Of it waiting", (r) => duration(r.phases_s.queue)),
    numberColumn("Token gap", (r) => duration(r.token_gap_s)),
    numberColumn("Prompt", (r) => count(r.prompt_tokens)),
    numberColumn("Cached", (r) => percent((r.reported_hit ?? NaN) / r.prompt_tokens)),
    numberColumn("Output", (r) => count(r.completion_tokens)),
    textColumn("Way", (r) => r.way ?? UNKNOWN),
    rows.some((r) => r.tenant) && textColumn("Tenant", (r) => named(r.tenant ?? UNKNOWN)),
    models.length > 1 && textColumn("Model", (r) => named(r.model ?? UNKNOWN)),
    numberColumn("Arrived", (r) => clockTime(r.arrived)),
  ];
  const troubled = requests.filter(isTrouble).length;
  const overview = onlyTrouble
    ? "These are the misses and errors that this page has seen. "
    : rows.length > 1 &&
      `Of the last ${rows.length} requests, ${troubled || "none"} missed a target or ended in an error. `;
  return [
    paragraph(overview, html("span", { class: "faint" }, "Open a request for its explanation.")),
    shortened("requests", rows, 8, (shown) => table("Recent requests", columns, shown)),
  ];
}
