// The page's only source: what the relay last said of itself.

const STATUS_MS = 400, PATIENCE_MS = 5000, DISK_PATIENCE_MS = 20000;
const token = new URLSearchParams(location.search).get("token");

// `askedAt` is when `state` was asked for, so it is never older than that. `failure` is why nothing newer came.
export const relay = { fields: null, state: null, askedAt: 0, failure: "", onNews() {} };

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Refusal extends Error {}

export async function ask(method, path, body) {
  const giveUp = new AbortController(); // Safari has AbortSignal.timeout only from 16.
  const timer = setTimeout(() => giveUp.abort(), method === "POST" ? DISK_PATIENCE_MS : PATIENCE_MS);
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: giveUp.signal });
    if (!response.ok) throw new Refusal((await response.json()).error);
    const isPicture = response.headers.get("Content-Type") === "image/jpeg";
    return isPicture ? { jpeg: await response.blob(), headers: response.headers } : await response.json();
  } finally {
    clearTimeout(timer);
  }
}

export async function refresh() {
  const askedAt = performance.now();
  let news;
  try {
    const [fields, state] = await Promise.all([relay.fields || ask("GET", "fields"), ask("GET", "status")]);
    news = { fields, state, failure: "" };
  } catch (error) {
    news = { failure: error instanceof Refusal ? error.message : "The relay is not answering." };
  }
  if (askedAt < relay.askedAt) return; // A later question has been answered already.
  Object.assign(relay, news, { askedAt });
  relay.onNews();
}

export async function followState() {
  for (;; await sleep(STATUS_MS)) await refresh();
}
