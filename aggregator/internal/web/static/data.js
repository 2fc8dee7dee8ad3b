// Reads the API. A view asks for what it needs while it is drawn; what the last drawing
// asked for is kept fresh, and each answer draws the page again.

import { redraw } from './dom.js';

const REFRESH_MS = 5000; // the soonest that the fleet is scored again
const PATIENCE_MS = 15000;
const KEPT = 40; // answers, so that Back is instant and lands where it left
const OVERVIEW = 'api/v1/overview';
const TOKEN = 'nodecast-read-token';

const answers = new Map();
let wanted = new Set();

export const link = { unreachable: false, locked: false, heard: 0, skew: 0 };

// now is the time by the aggregator's clock, which the viewer's may not match.
export const now = () => Date.now() + link.skew;

// query words parameters for a URL. A list repeats its name, and empty values are left out.
export function query(parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().filter(Boolean).map((item) => [name, item]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : '';
}

// read gives {data, error, status} as last heard; all are absent until the first answer.
export function read(path, parameters) {
  const url = `api/v1/${path}${query(parameters)}`;
  const answer = answers.get(url) ?? { asked: -Infinity };
  answers.delete(url);
  answers.set(url, answer);
  if (answers.size > KEPT) answers.delete(answers.keys().next().value);
  wanted.add(url);
  if (!link.locked && performance.now() - answer.asked > 2 * REFRESH_MS && !document.hidden) load(url, answer);
  return answer;
}

// drawing runs describe, and notes what it reads.
export function drawing(describe) {
  wanted = new Set();
  return describe();
}

async function load(url, answer) {
  if (answer.loading) return;
  Object.assign(answer, { loading: true, asked: performance.now() });
  const token = sessionStorage.getItem(TOKEN);
  try {
    const response = await fetch(url, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(PATIENCE_MS) });
    accept(answer, response, await response.json());
    answer.lost = false;
  } catch {
    answer.lost = true; // no answer, or a proxy's in place of the aggregator's
  }
  answer.loading = false;
  if (url === OVERVIEW) {
    link.unreachable = answer.lost || answer.status >= 500;
    if (!link.unreachable) link.heard = now();
  }
  redraw();
}

function accept(answer, response, body) {
  link.locked = response.status === 401;
  answer.status = response.status;
  answer.error = response.ok || link.locked ? null : [body.detail ?? response.statusText, ...(body.errors ?? []).map((e) => `${e.location}: ${e.message}`)].join('; ');
  if (response.ok) answer.data = body;
  else if (response.status < 500) answer.data = null;
  if (body.now) link.skew = Date.parse(body.now) - Date.now();
}

function refresh() {
  if (link.locked) return;
  // A hidden tab keeps only the count in its title fresh.
  for (const url of document.hidden ? [OVERVIEW] : wanted) if (answers.has(url)) load(url, answers.get(url));
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

// setToken keeps the read token for this tab, or forgets it and all that it showed.
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
  answers.clear();
  link.locked = false;
  redraw();
}

setInterval(refresh, REFRESH_MS);
document.addEventListener('visibilitychange', () => {
  refresh();
  redraw();
});
