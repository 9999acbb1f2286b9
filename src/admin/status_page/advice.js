// What an operator should change. Each piece of advice is {urgency, title, details}.

const URGENCIES = {
  now: { order: 0, level: "bad", word: "Now" },
  soon: { order: 1, level: "warn", word: "Soon" },
  note: { order: 2, level: "faint", word: "Note" },
};

const STALL_S = 120;

const CACHE_ALERTS = {
  no_events: "No KV events are published, so the cache is only modelled",
  hit_shortfall: "Cache hits are smaller than predicted",
  events_silent: "KV events have stopped",
  block_size_mismatch: "KV events have another block size than the worker reports",
};

// A counter that should stand still, its urgency, what it counts, and what to do.
const WATCHED_COUNTERS = [
  ["baton_broken_invariants_total", {}, "soon", "Bugs that baton noticed in itself",
    "Its log names each one. Please report that line."],
  ["baton_reloads_total", { outcome: "failed" }, "soon", "Failed reloads",
    "baton kept the config that it had. Its log gives the cause."],
  ["baton_missing_handoffs_total", {}, "soon", "Prompts that decode computed again",
    "Prefill handed over no cache. Check the engines' KV transfer."],
  ["baton_retries_total", { way: "over_budget" }, "soon", "Retries that were not made",
    "Workers fail more often than retries.budget allows for."],
  ["baton_dropped_log_lines_total", {}, "soon", "Dropped log lines",
    "The log's reader is too slow, so a bill from the log would be short."],
  ["baton_dropped_spans_total", {}, "note", "Dropped spans", "The collector is slow, away, or rejects them."],
  ["baton_recorded_requests_total", { outcome: ["dropped", "failed"] }, "note",
    "Requests missing from the recording", "The disk is slow or full, or the file cannot be written."],
  ["baton_http_responses_total", { status: "401" }, "note", "Requests with a missing or wrong key",
    "A client may still use a key that was removed."],
];

const advise = (urgency, title, ...details) => ({ urgency, title, details });
const ofModel = ({ models }, model) => models.length > 1 && model !== "" && [" for ", named(model)];
const addressesOf = (workers) => listOf(distinctWorkers(workers).map((worker) => named(address(worker.url))));

function adviseOnFailures(state) {
  const notReady = modelsNotReady(state.history).map((model) =>
    advise("now", ["Bring up workers for ", named(model)],
      "It needs a prefill and a decode worker that can pair, or a worker that does both."));
  const failing = failingModels(state.history).map(({ model, failures, failed, all }) => {
    const share = `${count(failed)} of ${plural(all, "request")}`;
    const kinds = failures.map(({ labels, value }) => `${count(value)} ${labels.outcome}`);
    return advise("now", [share, ofModel(state, model), ` failed ${state.history.period}`],
      [listOf(kinds), ". Open one below for its error."]);
  });
  return [...notReady, ...failing];
}

// Only requests that end count towards a target, so a fleet that hangs would look well.
function adviseOnStalls(state) {
  const { steps } = state.history;
  const first = steps.findLastIndex((step) => steps.at(-1).to - step.from >= STALL_S);
  if (first < 0) return [];
  const sharers = sharersByModel(state.workers);
  const isStalled = (model) =>
    steps.slice(first).every(({ load, growth }) => {
      const { running = 0, waiting = 0 } = load.get(model) ?? {};
      const hasServed = (each) => growth.sum("baton_requests_total", { model: each, outcome: "ok" });
      return running + waiting > 0 && !(sharers.get(model) ?? [model]).some(hasServed);
    });
  return state.models.filter(isStalled).map((model) =>
    advise("soon", ["No request", ofModel(state, model), ` has been served for over ${roughDuration(STALL_S)}`],
      "Some were in flight all that time. Unless their replies are that long, a worker hangs."));
}

// Workers with the same trouble share one entry, so that a large fleet does not fill the page.
function adviseOnWorkers({ workers }) {
  const grouped = (textsOf) => {
    const pairs = workers.flatMap((worker) => [...new Set(textsOf(worker))].map((text) => ({ worker, text })));
    return [...groupBy(pairs, (pair) => pair.text)].map(([text, own]) => [text, own.map((pair) => pair.worker)]);
  };
  const down = workersThatAre("down", workers);
  const causes = down.slice(0, 3).map((worker) => [named(address(worker.url)), ": ", named(worker.down_because)]);
  const drained = workers.filter((worker) => worker.state === "drained");
  return [
    down.length > 0 && advise("now", `${plural(down.length, "worker")} ${isOrAre(down.length)} down`,
      ...causes, down.length > causes.length && "The table of workers has the others."),
    ...grouped((worker) => worker.ranks.flatMap((rank) => rank.alerts)).map(([alert, own]) =>
      advise("soon", CACHE_ALERTS[alert] ?? alert,
        ["On ", addressesOf(own), ". ", code("baton check"), " says what to change."])),
    ...grouped((worker) => worker.warnings ?? []).map(([warning, own]) =>
      advise("note", ["Check the settings of ", addressesOf(own)], named(warning))),
    drained.length > 0 && advise("note", ["You can stop ", addressesOf(drained)], "Draining has ended."),
  ];
}

// Only one is named, because each removal changes what the next would lose.
function bestToRemove(workers, model, role) {
  const [best] = workers
    .filter((w) => w.model === model && w.role === role && w.state === "up" && w.cache_loss_tokens != null)
    .sort((a, b) => a.cache_loss_tokens - b.cache_loss_tokens);
  return best && [`Of the ${role} workers, drain `, named(address(best.url)),
    ` first: it loses the least cache, ${plural(best.cache_loss_tokens, "token")}.`];
}

// The daemon's explanation gives the share within the targets at the desired size.
function compareReplays({ at_current: before, at_desired: after }) {
  if (!before || !after) return null;
  const [from, to] = [before, after].map((figures) => percent(figures.hit_rate));
  return [
    `The present fleet has ${strictPercent(before.within_targets)} within the targets in that replay.`,
    from !== to && ` Scaling would take cache hits from ${from} to ${to}.`,
  ];
}

function adviseOnSize(state, sizing) {
  const { model, basis, current, desired } = sizing;
  const which = ofModel(state, model);
  const explanation = named(sizing.explanation);
  // Its counts cannot be compared with the fleet's, which serves the other routers too.
  if (sizing.other_routers && Object.keys(desired ?? {}).length > 0) {
    const needs = Object.entries(desired).map(([role, wanted]) => `${count(wanted)} ${role}`);
    return advise("note", ["This router's requests need ", listOf(needs), " workers", which],
      "Add up baton_desired_workers over all routers before you scale.", explanation);
  }
  const changes = Object.entries(desired ?? {})
    .map(([role, wanted]) => ({ role, wanted, more: wanted - current[role] }))
    .filter(({ more }) => more);
  const steps = changes.map(({ role, wanted }) =>
    `${role} workers from ${count(current[role])} to ${count(wanted)}`);
  if (basis === "unreachable") {
    return advise("soon", ["More workers would not meet the targets", which],
      changes.length > 0 ? ["Scale ", listOf(steps), "."] : "Keep the number of workers.", explanation);
  }
  if (!changes.length) {
    const title = basis === "replay" ? "Keep the number of workers" : "No advice on the number of workers";
    return advise("note", [title, which], explanation);
  }
  const isMissed = state.verdicts.some((verdict) => verdict.model === model && verdict.isMissed);
  const urgency = changes.every(({ more }) => more < 0) ? "note" : isMissed ? "now" : "soon";
  return advise(urgency, ["Scale ", listOf(steps), which], explanation, compareReplays(sizing),
    ...changes.filter(({ more }) => more < 0).map(({ role }) => bestToRemove(state.workers, model, role)));
}

function adviseOnSizes(state) {
  if (state.sizing) return state.sizing.map((sizing) => adviseOnSize(state, sizing));
  if (!state.verdicts.length) return [];
  return [advise("note", "No advice on the number of workers", "/sizing did not answer.")];
}

function adviseOnLimits({ history }) {
  const limited = history.recent
    .series("baton_tenant_requests_total", { outcome: "rate_limited" })
    .sort((a, b) => b.value - a.value);
  const tenants = limited.map(({ labels }) => named(labels.tenant));
  const isCutOff = history.totals.series("baton_shared_limits_up").some(({ value }) => !value);
  const queued = history.totals.sum("baton_slot_queue");
  return [
    queued > 0 && advise("soon", `${plural(queued, "request")} ${isOrAre(queued)} waiting for a slot`,
      ["As many are running as ", code("limits.concurrency"), " or the workers' own limits allow."]),
    limited.length > 0 && advise("note", ["Limits turn away ", listOf(tenants)],
      `${plural(sum(limited, (series) => series.value), "request")} got a 429 ${history.period}.`),
    isCutOff && advise("soon", "The server that shares tenants' limits does not answer",
      "This router keeps to its own share of each limit. Its log gives the cause."),
  ];
}

// What happened before the page was opened may be long over, so it is only a note.
function adviseOnCounters({ history }) {
  return WATCHED_COUNTERS.map(([name, labels, urgency, what, remedy]) => {
    const [recent, total] = [history.recent, history.totals].map((counts) => counts.sum(name, labels));
    if (recent) return advise(urgency, `${what}: ${count(recent)} ${history.period}`, remedy);
    return total > 0 && urgency !== "note" &&
      advise("note", `${what}: ${count(total)} since baton started`, remedy);
  });
}

function adviceView(state) {
  const all = [adviseOnFailures, adviseOnStalls, adviseOnSizes, adviseOnWorkers, adviseOnLimits, adviseOnCounters]
    .flatMap((source) => source(state))
    .filter(Boolean)
    .sort((a, b) => URGENCIES[a.urgency].order - URGENCIES[b.urgency].order);
  if (!all.length) return paragraph("Nothing that baton can see.");
  const item = ({ urgency, title, details }) => {
    const { level, word } = URGENCIES[urgency];
    return html("li", {}, finding(level, word, title, details.filter(Boolean).map((detail) => aside(detail))));
  };
  const urgent = all.filter(({ urgency }) => urgency === "now").length;
  return shortened("advice", all, Math.min(Math.max(urgent, 3), 8),
    (shown) => html("ul", { class: "items" }, shown.map(item)));
}
