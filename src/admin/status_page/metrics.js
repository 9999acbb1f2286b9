// Reads /metrics, and remembers how its counters grew. The daemon keeps no history of its own.

const WINDOW_S = 300;

// The outcomes that are the fleet's fault and not the client's.
const FAILURES = ["unavailable", "unreachable", "upstream", "timeout", "internal"];

// Values by a metric's name and labels.
class Counts {
  #byName = new Map();

  // `key` is the labels as /metrics writes them.
  add(name, key, labels, value) {
    if (!this.#byName.has(name)) this.#byName.set(name, new Map());
    const family = this.#byName.get(name);
    family.set(key, { labels, value: value + (family.get(key)?.value ?? 0) });
  }

  // Each is {labels, value}. A wanted label is a value, or a list of values.
  series(name, wanted = {}) {
    const conditions = Object.entries(wanted).map(([label, values]) => [label, [values].flat()]);
    const all = [...(this.#byName.get(name)?.values() ?? [])];
    return all.filter(({ labels }) => conditions.every(([label, values]) => values.includes(labels[label])));
  }

  sum(name, wanted) {
    return sum(this.series(name, wanted), (series) => series.value);
  }

  // Of the counters only. Those that stood still are left out, which keeps the history small.
  growthSince(before) {
    const growth = new Counts();
    for (const [name, family] of this.#byName) {
      if (!/_(total|sum|count)$/.test(name)) continue;
      for (const [key, { labels, value }] of family) {
        const increase = value - (before.#byName.get(name)?.get(key)?.value ?? 0);
        if (increase > 0) growth.add(name, key, labels, increase);
      }
    }
    return growth;
  }

  static merged(parts) {
    const all = new Counts();
    for (const part of parts) {
      for (const [name, family] of part.#byName) {
        for (const [key, { labels, value }] of family) all.add(name, key, labels, value);
      }
    }
    return all;
  }
}

function parseMetrics(text) {
  const counts = new Counts();
  const unescape = (value) => value.replace(/\\(.)/g, (_, letter) => (letter === "n" ? "\n" : letter));
  for (const line of text.split("\n")) {
    const [, name, key = "", value] = line.match(/^(\w+)(?:\{(.*)\})? (\S+)$/s) ?? [];
    // Most lines of a large fleet are about single workers, and /workers says the same.
    if (!name || name.endsWith("_bucket") || /(^|,)worker="/.test(key)) continue;
    const pairs = [...key.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/gs)];
    counts.add(name, key, Object.fromEntries(pairs.map((pair) => [pair[1], unescape(pair[2])])), Number(value));
  }
  return counts;
}

class MetricHistory {
  // Each is {from, to, growth, load}, for the time between two readings.
  steps = [];
  // Since the daemon started.
  totals = null;
  // The growth over all steps.
  recent = new Counts();
  restartedAt = null;
  #readAt = 0;

  // `at` is in seconds. `load` is kept with the step, for plots of what is not a counter.
  add(totals, load, at) {
    if (this.totals) {
      // The page's own calls raise the first of these, so it falls at a restart even with no traffic.
      const hasRestarted = ["baton_admin_responses_total", "baton_http_responses_total"]
        .some((name) => totals.sum(name) < this.totals.sum(name));
      if (hasRestarted) this.restartedAt = new Date();
      const growth = totals.growthSince(hasRestarted ? new Counts() : this.totals);
      this.steps.push({ from: this.#readAt, to: at, growth, load });
    }
    this.steps = this.steps.filter((step) => step.from >= at - WINDOW_S);
    this.recent = Counts.merged(this.steps.map((step) => step.growth));
    this.totals = totals;
    this.#readAt = at;
  }

  // How long `recent` covers.
  get seconds() {
    return sum(this.steps, (step) => step.to - step.from);
  }

  get period() {
    return `in the last ${roughDuration(this.seconds)}`;
  }
}
