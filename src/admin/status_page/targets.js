// Whether each model meets its targets.

const GOAL = 0.95;
// With fewer requests, a single miss would be over 5 % of them.
const ENOUGH_REQUESTS = 20;

const TARGET_NAMES = { first_token: "First token", token_gap: "Mean token gap" };

function tally(counts, labels) {
  const met = counts.sum("baton_target_requests_total", { ...labels, met: "true" });
  const missed = counts.sum("baton_target_requests_total", { ...labels, met: "false" });
  return { met, missed, all: met + missed, share: met / (met + missed) };
}

// The last minutes decide once they hold enough requests or several misses. Until then, the whole run does.
function judgeTargets(history) {
  const targets = Object.keys(TARGET_NAMES)
    .flatMap((target) => history.totals.series("baton_target_seconds", { target }));
  return targets.map(({ labels, value }) => {
    const recent = { ...tally(history.recent, labels), period: history.period };
    const total = { ...tally(history.totals, labels), period: "since baton started" };
    const isRecent = recent.all >= ENOUGH_REQUESTS || recent.missed > 1;
    const [deciding, other] = isRecent ? [recent, total] : [total, recent];
    return { ...labels, seconds: value, deciding, other, isRecent, isMissed: deciding.share < GOAL };
  });
}

// Which phase takes the most of the mean time to first token.
function slowestPhase(counts, model) {
  const mean = (phase) =>
    counts.sum("baton_phase_seconds_sum", { model, phase }) /
    counts.sum("baton_phase_seconds_count", { model, phase });
  const phases = [
    { seconds: mean("prepare"), what: "being read and tokenized" },
    { seconds: mean("queue"), what: "waiting in baton for a worker" },
    { seconds: mean("first_token"), what: "on the workers" },
  ].filter((phase) => phase.seconds >= 0);
  if (!phases.length) return null;
  const [longest] = phases.toSorted((a, b) => b.seconds - a.seconds);
  const whole = duration(sum(phases, (phase) => phase.seconds));
  return aside(`The mean is ${whole}, of which ${duration(longest.seconds)} is spent ${longest.what}.`);
}

function targetFinding(verdict, history) {
  const { deciding, other, isMissed } = verdict;
  const title = `${TARGET_NAMES[verdict.target]} within ${duration(verdict.seconds)}`;
  if (!deciding.all) return finding("faint", "No data", title, aside("No request has counted towards it yet."));
  const share = (part) => `${strictPercent(part.share)} of ${plural(part.all, "request")} ${part.period}.`;
  return finding(isMissed ? "bad" : "good", isMissed ? "Missed" : "Met", title,
    paragraph(share(deciding)),
    other.all > 0 && aside(share(other)),
    isMissed && verdict.target === "first_token" &&
      slowestPhase(verdict.isRecent ? history.recent : history.totals, verdict.model));
}

function targetsView({ history, models, verdicts }) {
  if (!verdicts.length) {
    return [
      paragraph("No model has targets."),
      aside("Give a model ", code("targets: {first_token: 2s, token_gap: 50ms}"),
        " in the config. baton then counts the requests that meet them, and says how many workers they take."),
    ];
  }
  const byModel = groupBy(verdicts, (verdict) => verdict.model);
  const misses = ([, own]) => own.some((verdict) => verdict.isMissed);
  const item = ([model, own]) =>
    html("li", {}, models.length > 1 && html("h3", {}, named(model)), own.map((v) => targetFinding(v, history)));
  const without = models.filter((model) => !byModel.has(model));
  return [
    shortened("targets", [...byModel].sort((a, b) => misses(b) - misses(a)), 3,
      (shown) => html("ul", { class: "items" }, shown.map(item))),
    aside(`A target is met when ${percent(GOAL)} of requests meet it.`,
      without.length > 0 && [" There are none for ", listOf(without.map(named)), "."]),
  ];
}
