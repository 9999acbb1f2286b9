// The workers, with a row for each rank.

const ROLE_NAMES = { prefill: "Prefill", decode: "Decode", both: "Prefill and decode" };
const STATE_LEVELS = { up: "good", down: "bad", draining: "warn", drained: "faint" };

const hasAlerts = (worker) => worker.ranks.some((rank) => rank.alerts.length > 0);
// Those that need attention come first. The rest keep the daemon's order, so that rows stay in place.
function attentionOf(worker) {
  if (worker.state === "down") return 3;
  if (hasAlerts(worker)) return 2;
  return worker.state === "up" ? 0 : 1;
}

function describeRoles(workers) {
  const sharers = sharersByModel(workers);
  const describe = ([role, own]) => {
    const counted = own.filter((worker) => sharers.get(worker.model)[0] === worker.model);
    const total = (field) => sum(counted, (worker) => sum(worker.ranks, (rank) => rank[field]));
    const up = workersThatAre("up", own).length;
    return html("li", {}, html("b", {}, ROLE_NAMES[role] ?? named(role)),
      `: ${count(up)} of ${count(distinctWorkers(own).length)} up, with ${plural(total("requests"), "request")} running `,
      `and ${count(total("waiting"))} waiting.`);
  };
  return html("ul", {}, [...groupBy(workers, (worker) => worker.role)].map(describe));
}

function decodingOf({ worker, rank }) {
  if (worker.role === "prefill" || !rank) return UNKNOWN;
  return [count(rank.decode_tokens), worker.cache_tokens > 0 && bar(rank.decode_tokens / worker.cache_tokens)];
}

function fleetColumns({ models, workers }) {
  const once = (cell) => (row) => row.index === 0 && cell(row.worker);
  const ofRank = (field) => (row) => count(row.rank?.[field]);
  const stateOf = (worker) => [
    html("span", { class: STATE_LEVELS[worker.state] }, worker.state),
    hasAlerts(worker) && html("span", { class: "warn" }, ", cache in doubt"),
  ];
  return [
    textColumn("Worker", once((worker) => named(address(worker.url)))),
    textColumn("State", once(stateOf)),
    textColumn("Role", once((worker) => worker.role)),
    models.length > 1 && textColumn("Model", once((worker) => named(worker.model))),
    workers.some((worker) => worker.pod) && textColumn("Pod", once((worker) => named(worker.pod ?? UNKNOWN))),
    numberColumn("Rank", (row) => (row.rank ? count(row.index) : UNKNOWN)),
    numberColumn("Running", ofRank("requests")),
    numberColumn("Waiting", ofRank("waiting")),
    numberColumn("Tokens to prefill", ofRank("prefill_tokens")),
    numberColumn("Tokens in decode", decodingOf),
    numberColumn("Cached blocks", ofRank("indexed_blocks")),
    numberColumn("Tokens only here", once((worker) => count(worker.cache_loss_tokens))),
    numberColumn("Routed", ofRank("routed")),
    workers.some((worker) => worker.down_because) &&
      textColumn("Down because", once((worker) => named(worker.down_because ?? ""))),
  ];
}

function fleetView(state) {
  if (!state.workers.length) return paragraph("baton knows of no worker.");
  const filter = byId("fleet-filter").value;
  const matching = state.workers
    .filter((w) => matchesFilter(filter, w.url, w.model, w.role, w.state, w.pod))
    .sort((a, b) => attentionOf(b) - attentionOf(a));
  if (!matching.length) return aside("No worker matches the filter.");
  // A worker that has never answered has no ranks.
  const rows = matching.flatMap((worker) =>
    (worker.ranks.length ? worker.ranks : [null]).map((rank, index) => ({ worker, rank, index })));
  return [
    describeRoles(matching),
    shortened("fleet", rows, 16, (shown) => table("Workers by rank", fleetColumns(state), shown)),
    aside("“Tokens only here” is the recently used cache that removing the worker would lose."),
  ];
}
