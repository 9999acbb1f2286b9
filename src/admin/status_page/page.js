// The page's state, its refresh, and its controls.

const REFRESH_MS = 2000;
const SLOWEST_REFRESH_MS = 15_000;

// Each view turns the state into the content of the element with that id.
const VIEWS = {
  summary: summaryView,
  targets: targetsView,
  advice: adviceView,
  traffic: trafficView,
  usage: usageView,
  explanation: explanationView,
  requests: requestsView,
  fleet: fleetView,
};

const state = {
  history: new MetricHistory(),
  models: [],
  verdicts: [],
  workers: [],
  sizing: null,
  requests: [],
  troubles: [],
  lookup: null, // of the request that is open
  updatedAt: null,
  error: null, // of the last refresh
  isPaused: false,
};

const needsKey = () => state.error?.status === 401;

function absorb({ at, totals, workers, requests, sizing }) {
  state.history.add(totals, loadByModel(workers), at);
  for (const request of requests) request.arrived = new Date(Date.now() - 1000 * request.age_s);
  Object.assign(state, {
    workers,
    sizing,
    requests,
    troubles: keepTroubles(state.troubles, requests),
    models: totals.series("baton_model_ready").map(({ labels }) => labels.model).sort(),
    verdicts: judgeTargets(state.history),
    updatedAt: new Date(),
  });
}

// Drawing

function connectionNotice() {
  const { error, updatedAt } = state;
  if (needsKey()) return adminKey() ? "baton did not accept that admin key." : "This page needs an admin key.";
  const age = updatedAt ? ` What is shown is from ${clockTime(updatedAt)}.` : "";
  if (state.isPaused) return `Paused.${age}`;
  if (!error) return updatedAt ? null : "Loading";
  const cause = error instanceof Refusal
    ? ["baton's admin port gave an error: ", named(error.message), "."]
    : "baton does not answer.";
  return [cause, age, " The page keeps trying."];
}

function drawModelChoice() {
  const select = byId("model");
  const chosen = select.value;
  byId("model-choice").hidden = state.models.length < 2;
  patch(select, state.models.map((model) => html("option", { value: model }, model)));
  if (select.value !== chosen && state.models.includes(chosen)) select.value = chosen;
}

// A refresh leaves alone what the reader is using. What the reader asks for is drawn in any case.
function draw({ isRefresh = false } = {}) {
  const hasData = Boolean(state.updatedAt) && !needsKey();
  patch(byId("connection"), connectionNotice());
  byId("login").hidden = !needsKey();
  for (const part of document.querySelectorAll("main, nav, #pause, #updated")) part.hidden = !hasData;
  document.title = "baton";
  if (!hasData) return;

  const { level, text } = headlineOf(state);
  patch(byId("headline"), html("span", { class: level }, text));
  document.title = `${state.error ? "Not up to date." : byId("headline").textContent} – baton`;
  document.body.classList.toggle("stale", Boolean(state.error));
  patch(byId("updated"), `Updated ${clockTime(state.updatedAt)}`);
  patch(byId("pause"), state.isPaused ? "Resume" : "Pause");
  drawModelChoice();
  byId("explanation").hidden = !state.lookup;
  for (const [id, view] of Object.entries(VIEWS)) {
    const isHeld = isRefresh && isInUse(byId(id));
    byId(id).classList.toggle("held", isHeld);
    if (!isHeld) patch(byId(id), view(state));
  }
}

// Refreshing

async function updateLookup() {
  const asked = state.lookup;
  if (!asked || asked.isFinal) return;
  const answer = await lookUpRequest(asked.id);
  // The reader may have opened another request meanwhile.
  if (state.lookup === asked) state.lookup = answer;
}

let refreshTimer;
let latestRefresh = 0;

// Also overtakes a refresh that is on its way, so that there is only ever one series of them.
function stopRefreshing() {
  clearTimeout(refreshTimer);
  return ++latestRefresh;
}

async function refresh() {
  const number = stopRefreshing();
  const began = performance.now();
  const result = await readDaemon().catch((error) => ({ error }));
  const tookMs = performance.now() - began;
  if (!result.error) await updateLookup();
  if (number !== latestRefresh) return;
  state.error = result.error;
  // A large fleet's answers cost the daemon time, so the page then asks less often.
  const pauseMs = result.error ? REFRESH_MS : Math.min(Math.max(REFRESH_MS, 5 * tookMs), SLOWEST_REFRESH_MS);
  if (!needsKey()) refreshTimer = setTimeout(refresh, pauseMs);
  if (!result.error) absorb(result);
  draw({ isRefresh: true });
  if (needsKey()) byId("key").focus();
}

// Controls

function requestInAddress() {
  if (!location.hash.startsWith(REQUEST_LINK)) return null;
  const encoded = location.hash.slice(REQUEST_LINK.length);
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

function focusExplanation() {
  byId("explanation").focus({ preventScroll: true });
  byId("explanation").scrollIntoView();
}

async function followAddress() {
  const closed = state.lookup?.id;
  const id = requestInAddress();
  state.lookup = id ? { id } : null;
  draw();
  if (id) {
    focusExplanation();
    await updateLookup();
    draw();
  } else if (closed && ["", "#requests-section"].includes(location.hash)) {
    const link = [...byId("requests").querySelectorAll("a")].find((each) => each.textContent === closed);
    (link ?? byId("requests").querySelector(".scrolls"))?.focus();
  }
}

async function openPage() {
  const id = requestInAddress();
  state.lookup = id ? { id } : null;
  await refresh();
  if (id && !state.error) focusExplanation();
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  setAdminKey(byId("key").value.trim());
  byId("key").value = "";
  await openPage();
});

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  const hash = REQUEST_LINK + encodeURIComponent(byId("request-id").value.trim());
  if (location.hash === hash) followAddress();
  location.hash = hash;
});

byId("pause").addEventListener("click", () => {
  state.isPaused = !state.isPaused;
  (state.isPaused ? stopRefreshing : refresh)();
  draw();
});

for (const id of ["model", "period", "usage-filter", "only-trouble", "fleet-filter"])
  byId(id).addEventListener("input", () => draw());

addEventListener("click", ({ target }) => {
  const list = target.dataset?.list;
  if (!list) return;
  if (!expandedLists.delete(list)) expandedLists.add(list);
  draw();
});

addEventListener("hashchange", followAddress);
openPage();
