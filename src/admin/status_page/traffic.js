// Plots of one model's last minutes. Times are means: the histograms' buckets are too wide for a
// percentile that could be held against a target.

// A rate or a mean over one refresh would jump with each request.
const SMOOTHING_S = 10;
// Readings further apart than this have a pause or an outage between them.
const LONGEST_STEP_S = 20;

// The requests of each model at this moment. Prefill ranks are left out, since their requests are
// booked on a decode rank as well.
function loadByModel(workers) {
  const total = (own, field) => sum(own, (worker) => sum(worker.ranks, (rank) => rank[field]));
  return new Map([...groupBy(workers, (worker) => worker.model)].map(([model, own]) => [model, {
    running: total(own.filter((worker) => worker.role !== "prefill"), "requests"),
    waiting: total(own, "waiting"),
  }]));
}

// For each step: its age, and the model's numbers over the seconds that lead up to it.
function momentsOf({ steps }, model) {
  return steps.flatMap((step) => {
    const near = steps.filter(({ to }) => to <= step.to && to > step.to - SMOOTHING_S);
    const grown = (name, labels) => sum(near, ({ growth }) => growth.sum(name, { model, ...labels }));
    const seconds = step.to - near[0].from;
    const moment = {
      age: steps.at(-1).to - step.to,
      load: step.load.get(model) ?? { running: 0, waiting: 0 },
      rate: (name, labels) => grown(name, labels) / seconds,
      meanMs: (name, labels) => (1000 * grown(`${name}_sum`, labels)) / grown(`${name}_count`, labels),
      percentOfPrompts: (name) => (100 * grown(name)) / grown("baton_prompt_tokens_total"),
    };
    return step.to - step.from > LONGEST_STEP_S ? [{ age: moment.age, isGap: true }, moment] : moment;
  });
}

const PLOTS = [
  { title: "Mean time to first token", unit: "ms", target: "first_token", lines: {
    "in all": (at) => at.meanMs("baton_time_to_first_token_seconds"),
    waiting: (at) => at.meanMs("baton_phase_seconds", { phase: "queue" }),
  } },
  { title: "Mean token gap", unit: "ms", target: "token_gap", lines: {
    gap: (at) => at.meanMs("baton_token_gap_seconds"),
  } },
  { title: "Cache hits", unit: "% of prompt tokens", top: 100, lines: {
    reported: (at) => at.percentOfPrompts("baton_cached_tokens_total"),
    predicted: (at) => at.percentOfPrompts("baton_predicted_cached_tokens_total"),
  } },
  { title: "Load", unit: "requests", lowestTop: 2, lines: {
    running: (at) => at.load.running,
    "waiting in baton": (at) => at.load.waiting,
  } },
  { title: "Outcomes", unit: "requests a second", lines: {
    served: (at) => at.rate("baton_requests_total", { outcome: "ok" }),
    failed: (at) => at.rate("baton_requests_total", { outcome: FAILURES }),
  } },
  { title: "Throughput", unit: "tokens a second", lines: {
    output: (at) => at.rate("baton_completion_tokens_total"),
    "new prompt": (at) => at.rate("baton_prompt_tokens_total") - at.rate("baton_cached_tokens_total"),
  } },
];

function trafficView({ history }) {
  const model = byId("model").value;
  const moments = momentsOf(history, model);
  // The time axis grows with the history, so that a page that was just opened shows more than a dot.
  const spanSeconds = [60, 120].find((seconds) => seconds >= history.seconds) ?? WINDOW_S;
  const draw = ({ lines, target, ...labels }) => {
    const series = Object.entries(lines).map(([name, valueAt]) => ({
      name,
      points: moments.map((at) => ({ age: at.age, value: at.isGap ? NaN : valueAt(at) })),
    }));
    const [seconds] = history.totals.series("baton_target_seconds", { model, target });
    return plot({ ...labels, series, spanSeconds, target: seconds && 1000 * seconds.value });
  };
  return html("div", { class: "plots" }, PLOTS.map(draw));
}
