// Calls the admin port. Paths are relative, so the page also works behind a proxy's prefix.

const CALL_TIMEOUT_MS = 10_000;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The key lasts as long as the tab.
const adminKey = () => sessionStorage.getItem("key");
const setAdminKey = (key) => sessionStorage.setItem("key", key);

async function askText(path) {
  const key = adminKey();
  // fetch() would throw at such a header, which would look like a daemon that is away.
  if (key && /[^\x20-\x7e]/.test(key)) throw new Refusal(401, "the key is not ASCII");
  const response = await fetch(path, {
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(CALL_TIMEOUT_MS),
  });
  if (response.ok) return response.text();
  // A proxy's error is not JSON.
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? `status ${response.status}`);
}

const askJson = async (path) => JSON.parse(await askText(path));

async function readDaemon() {
  // This call goes first and alone, so that a wrong key is tried once.
  const totals = parseMetrics(await askText("metrics"));
  const at = Date.now() / 1000;
  const [{ workers }, { requests }, sizing] = await Promise.all([
    askJson("workers"),
    askJson("requests"),
    // The rest of the page is of use without it.
    askJson("sizing").then((reply) => reply.models, () => null),
  ]);
  return { at, totals, workers, requests, sizing };
}

// Gives {id, request}, or {id, problem, isFinal}.
async function lookUpRequest(id) {
  // The daemon keeps only such ids. A browser would resolve "." and ".." as paths.
  if (!/^[\w.:-]{1,128}$/.test(id) || /^\.\.?$/.test(id))
    return { id, isFinal: true, problem: "That is not a request id. An id has up to 128 letters, digits and -_.:" };
  try {
    const request = await askJson(`requests/${id}`);
    return { id, request, isFinal: !["waiting", "running"].includes(request.outcome) };
  } catch (error) {
    if (error.status !== 404)
      return { id, isFinal: false, problem: "baton did not answer. The page keeps trying." };
    const problem = `${error.message}. Another router may have served it, or this one has restarted.`;
    return { id, isFinal: true, problem };
  }
}
