// The first two lines of the page: the worst that is true, and the size of things.

// As in the alert BatonRequestsFail.
const TOLERATED_FAILURES = 0.01;

const modelsNotReady = ({ totals }) =>
  totals.series("baton_model_ready").filter(({ value }) => !value).map(({ labels }) => labels.model);

// A worker that serves several models has an entry for each. One that says it is down stands for it.
const distinctWorkers = (entries) =>
  [...groupBy(entries, (entry) => entry.url).values()].map((own) =>
    own.find((entry) => entry.state === "down") ?? own.find((entry) => entry.state !== "up") ?? own[0]);

// The names of the models that have the same workers, for each model. Such models share a fleet, and
// each shows the load of all of them.
function sharersByModel(entries) {
  const byModel = [...groupBy(entries, (entry) => entry.model)];
  const fleets = groupBy(byModel, ([, own]) => own.map((entry) => entry.url).sort().join(" "));
  return new Map([...fleets.values()].flatMap((fleet) => {
    const names = fleet.map(([model]) => model);
    return names.map((model) => [model, names]);
  }));
}

const workersThatAre = (state, entries) => distinctWorkers(entries).filter((worker) => worker.state === state);

// By model, so that a small model's failures are not lost among a large one's requests.
function failingModels({ recent }) {
  const byModel = groupBy(recent.series("baton_requests_total"), ({ labels }) => labels.model);
  const tallies = [...byModel].map(([model, outcomes]) => {
    const failures = outcomes.filter(({ labels }) => FAILURES.includes(labels.outcome));
    return { model, failures, failed: sum(failures, (s) => s.value), all: sum(outcomes, (s) => s.value) };
  });
  return tallies.filter(({ failed, all }) => failed / all > TOLERATED_FAILURES);
}

// It holds no number that changes with each refresh, because screen readers announce each change.
function headlineOf({ history, models, verdicts, workers }) {
  const notReady = modelsNotReady(history);
  if (notReady.length) return { level: "bad", text: [listOf(notReady.map(named)), " cannot serve requests."] };
  if (failingModels(history).length) return { level: "bad", text: "Requests are failing." };
  const missing = [...new Set(verdicts.filter((verdict) => verdict.isMissed).map((verdict) => verdict.model))];
  if (missing.length) {
    const which = models.length > 1 && [" for ", listOf(missing.map(named))];
    return { level: "bad", text: ["The targets are not met", which, "."] };
  }
  const areMet = verdicts.some((verdict) => verdict.deciding.all);
  const down = workersThatAre("down", workers).length;
  const activity = history.totals.sum("baton_requests_total") ? "baton is serving" : "baton is ready";
  const state = areMet ? "The targets are met" : activity;
  if (down) return { level: "warn", text: `${state}, but ${plural(down, "worker")} ${isOrAre(down)} down.` };
  return { level: areMet ? "good" : "", text: `${state}.` };
}

function summaryView({ history, models, workers }) {
  const all = distinctWorkers(workers).length;
  const up = workersThatAre("up", workers).length;
  const inFlight = history.totals.sum("baton_requests_in_flight");
  const ended = history.totals.sum("baton_requests_total");
  return paragraph(
    models.length === 1 ? named(models[0]) : plural(models.length, "model"), ": ",
    `${count(up)} of ${plural(all, "worker")} ${isOrAre(all)} up. `,
    `${plural(inFlight, "request")} ${isOrAre(inFlight)} in flight, and `,
    `${ended ? count(ended) : "none"} ${ended > 1 ? "have" : "has"} ended since baton started.`,
    history.restartedAt && ` It restarted at about ${clockTime(history.restartedAt)}.`);
}
