// One request in words: what became of it, what it waited for, its cache hit, and why it went where it did.

const OUTCOMES = {
  waiting: "It is waiting in baton.",
  running: "It is running on a worker.",
  ok: "It was served.",
  cancelled: "Its client left, or stopped reading.",
  invalid: "It was refused as invalid.",
  unauthorized: "It was refused, since its key was missing or wrong.",
  too_slow: "It was refused, since its client took too long to send it.",
  too_large: "It was refused as too large.",
  unsupported: "It was refused, since baton cannot unpack its body.",
  forbidden: "It was refused, since its tenant may not ask for that.",
  not_found: "It asked for a model or a response that baton does not have.",
  rate_limited: "It was refused, since its tenant had reached a limit.",
  unavailable: "It failed, since no worker was up or had room.",
  unreachable: "It failed, since a worker could not be reached.",
  upstream: "It failed on a worker.",
  timeout: "It failed, since it waited too long.",
  internal: "It failed through a fault in baton.",
};

const PHASES = {
  prepare: "reading and tokenizing",
  queue: "waiting in baton",
  first_token: "on workers before any output",
  decode: "decoding",
};

const WAYS = {
  prefill: "Compute on a prefill rank",
  fetch: "Fetch a prefix, then compute",
  decode: "Compute on a decode rank",
};

const REASONS = {
  only_candidate: "No other rank could take it.",
  cache: "That rank held more of the prompt than the runner-up.",
  load: "No rank held more of the prompt, and that one was the least loaded or the fastest.",
  load_over_cache: "Another rank held more of the prompt, but was too busy or too slow.",
  shared_prefix: "Its prefix is in such demand that this rank got a copy.",
  served_alone: "That rank held so much of the prompt that there was no hand-off.",
  fetched: "Another rank held more of the prompt, and fetching that was the cheapest way.",
  tie: "The best ranks cost the same, and it was that one's turn.",
};

// A shorter wait is only the hop between threads.
const NOTABLE_WAIT_S = 0.02;

const isSamePlace = (a, b) => a.worker === b.worker && a.rank === b.rank;
const subheading = (text) => html("h4", {}, text);

function tellOutcome(request) {
  const measured = { first_token: request.first_token_s, token_gap: request.token_gap_s };
  const judge = ([target, isMet]) => {
    const opening = { first_token: "Its first token took", token_gap: "Its mean token gap was" }[target];
    const result = measured[target] == null ? "It got no first token" : `${opening} ${duration(measured[target])}`;
    return html("span", { class: isMet ? "" : "bad" },
      ` ${result}, which ${isMet ? "meets" : "misses"} the target of ${duration(request.targets_s[target])}.`);
  };
  const facts = [
    request.tenant && ["Tenant ", named(request.tenant)],
    request.model && ["Model ", named(request.model)],
    request.route,
    request.status && `Status ${request.status}`,
    request.mode === "passthrough" && "Passthrough",
    request.trace_id && ["Trace ", code(request.trace_id)],
  ];
  return [
    paragraph(html("b", {}, OUTCOMES[request.outcome] ?? `It ended as ${request.outcome}.`),
      Object.entries(request.meets_targets).filter(([, isMet]) => isMet != null).map(judge)),
    request.error && html("p", { class: "bad" }, named(request.error)),
    aside(facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact])),
  ];
}

// Waiting has the colour that it has in the plots.
const phaseColour = (name) => `series-${["first_token", "queue", "prepare", "decode"].indexOf(name)}`;

function phaseBar(phases) {
  const whole = sum(phases, ([, seconds]) => seconds) || 1;
  const part = ([name, seconds], index) =>
    svg("rect", {
      class: phaseColour(name),
      x: asPercentage(sum(phases.slice(0, index), ([, earlier]) => earlier) / whole),
      width: asPercentage(seconds / whole),
      height: "100%",
    });
  const key = ([name, seconds]) =>
    html("li", {}, swatch(svg("rect", { class: phaseColour(name), width: 16, height: 10, rx: 2 })),
      html("b", {}, duration(seconds)), ` ${PHASES[name]}`);
  return [
    svg("svg", { class: "phases", "aria-hidden": true }, phases.map(part)),
    html("ul", { class: "legend" }, phases.map(key)),
  ];
}

// The record says how the rank stood when it was last chosen, but not what else held the request up.
function tellWait(request, chosen) {
  const waited = request.phases_s.queue;
  if (request.outcome === "waiting")
    return `It arrived ${duration(request.age_s)} ago, and waits for a slot or for a rank with room.`;
  if (waited == null) return "It ended before it could wait for a worker.";
  if (!request.prefill) return `It spent ${duration(waited)} in baton, and was never sent to a worker.`;
  if (waited < NOTABLE_WAIT_S) return "It did not have to wait in baton.";
  const opening = `It waited ${duration(waited)} in baton. `;
  const others = "a slot, room on a decode rank, or requests that went ahead of it";
  if (!chosen || !(chosen.prefill_tokens || chosen.waiting))
    return `${opening}Its rank had no other prompts when it was last chosen, so it may have waited for ${others}.`;
  return [
    `${opening}When its rank was last chosen, that rank had `,
    `${plural(chosen.prefill_tokens, "token")} of other prompts to compute`,
    chosen.waiting > 0 && `, and ${plural(chosen.waiting, "request")} waiting`, ".",
    chosen.wait_s > 0 && ` baton expected a wait of ${duration(chosen.wait_s)}.`,
    chosen.wait_s > 0 && waited > 2 * chosen.wait_s && ` It may also have waited for ${others}.`,
  ];
}

function tellTime(request, chosen) {
  const phases = Object.entries(request.phases_s).filter(([, seconds]) => seconds != null);
  const onWorkers = request.first_token_s == null ? 0 : request.phases_s.first_token;
  const expected = onWorkers && chosen ? chosen.prefill_s : 0;
  return [
    subheading("Where did the time go?"),
    paragraph(
      tellWait(request, chosen),
      onWorkers > 0 && ` The workers took ${duration(onWorkers)} to its first token.`,
      expected > 0 && ` baton expected the prefill to take ${duration(expected)}.`,
      expected > 0 && onWorkers > 2 * expected + NOTABLE_WAIT_S && !request.retries &&
        " The engine may have queued it, or the prefill or the hand-off was slower than baton has learned.",
      request.retries > 0 && ` A worker failed it, so it was sent again ${plural(request.retries, "time")}.`),
    phases.length > 0 && phaseBar(phases),
  ];
}

function tellCache(request) {
  const { prompt_tokens: prompt, predicted_hit: predicted, reported_hit: reported } = request;
  const diverges = request.diverges_at;
  const hit = reported == null
    ? `baton expected ${count(predicted)} of its ${plural(prompt, "prompt token")} to be cached. ` +
      "The worker has reported no number."
    : `${count(reported)} of its ${plural(prompt, "prompt token")} were cached (${percent(reported / prompt)}), ` +
      (reported === predicted ? "as baton expected." : `where baton expected ${count(predicted)}.`);
  const divergence = diverges === 0
    ? " No rank was known to hold even its beginning."
    : ` It departs from the longest cached prefix at about token ${count(diverges)}.`;
  return [
    subheading("How much was cached?"),
    paragraph(hit, divergence,
      diverges < prompt / 2 && " If it continues a conversation, the history has changed there or was evicted.",
      reported != null && reported < predicted / 2 &&
        " The worker may have evicted the prefix before the request began."),
  ];
}

// Only the predictive policy's costs are seconds.
const costOf = (request, candidate) => (request.policy === "predictive" ? duration : rounded)(candidate.cost);

function waysTable(request) {
  const ifOpen = (cell) => ([, cheapest]) => (cheapest ? cell(cheapest) : UNKNOWN);
  return table("The ways to serve it", [
    textColumn("Way", ([way]) => (way === request.way ? html("b", {}, `${WAYS[way]} (taken)`) : WAYS[way])),
    numberColumn("Cost", ([, cheapest]) => (cheapest ? costOf(request, cheapest) : "not open")),
    numberColumn("Expected wait", ifOpen((c) => duration(c.wait_s))),
    numberColumn("Expected prefill", ifOpen((c) => duration(c.prefill_s))),
    numberColumn("Cached there", ifOpen((c) => count(c.overlap_tokens))),
    textColumn("Best rank", ifOpen(place)),
  ], Object.entries(request.ways));
}

function candidatesTable(request) {
  return table("The ranks that were compared", [
    textColumn("Rank", place),
    numberColumn("Cost", (c) => costOf(request, c)),
    numberColumn("Cached there", (c) => count(c.overlap_tokens)),
    numberColumn("Running", (c) => count(c.requests)),
    numberColumn("Waiting", (c) => count(c.waiting)),
    numberColumn("Tokens to prefill", (c) => count(c.prefill_tokens)),
    numberColumn("Expected wait", (c) => duration(c.wait_s)),
    numberColumn("Expected prefill", (c) => duration(c.prefill_s)),
  ], request.candidates);
}

function tellRoute(request) {
  const { prefill, decode, fetch: fetched } = request;
  const otherWays = Object.entries(request.ways).filter(([way, cheapest]) => cheapest && way !== request.way);
  const alternative = ([way, cheapest]) =>
    ` To ${WAYS[way].toLowerCase()} would have cost ${costOf(request, cheapest)}.`;
  const taken = request.ways[request.way];
  return [
    subheading("Why this worker?"),
    paragraph(
      isSamePlace(prefill, decode)
        ? ["Both its prompt and its reply went to ", place(prefill), ". "]
        : ["Its prompt went to ", place(prefill), ", with a hand-off to ", place(decode), " for the reply. "],
      REASONS[request.reason],
      fetched?.tokens > 0 &&
        [` It was told to fetch ${plural(fetched.tokens, "token")} from `, place(fetched), "."],
      otherWays.length === 0 ? " No other way was open." : taken && ` This way cost ${costOf(request, taken)}.`,
      otherWays.map(alternative)),
    waysTable(request),
    aside(request.policy === "predictive"
      ? "A cost is the expected wait and prefill, plus the delay that the request causes to others."
      : `Costs are in the unit of the policy ${request.policy}.`),
    request.candidates.length > 0 && html("details", {},
      html("summary", {}, "The ranks that were compared"), candidatesTable(request)),
  ];
}

function explanationView({ lookup }) {
  if (!lookup) return null;
  const { id, request, problem } = lookup;
  const heading = html("div", { class: "heading" },
    html("h3", {}, "Request ", named(code(id))), html("a", { href: "#requests-section" }, "Close"));
  if (!request) return [heading, paragraph(problem ?? "Looking it up.")];
  if (!request.model) return [heading, tellOutcome(request)];
  const chosen = request.prefill &&
    [request.ways[request.way], ...request.candidates].find((c) => c && isSamePlace(c, request.prefill));
  const routing = request.prefill && [tellCache(request), tellRoute(request)];
  return [heading, tellOutcome(request), tellTime(request, chosen), routing];
}
