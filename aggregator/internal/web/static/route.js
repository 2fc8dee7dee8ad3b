// All that a view shows follows from the URL's fragment: #/VIEW?PARAMETERS.

import { query } from './data.js';
import { redraw } from './dom.js';

export const href = (view, parameters) => `#/${view}${query(parameters)}`;
export const nodeHref = (name) => href('node', { name });
export const groupHref = (label, value, within = []) => href('nodes', { label: [...within, `${label}=${value}`] });

export function route() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  return { view: view || 'now', parameters: new URLSearchParams(search) };
}

// changed links to the present view with some parameters replaced, from its first page.
export function changed(changes) {
  const { view, parameters } = route();
  const present = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  return href(view, { ...present, offset: null, ...changes });
}

export const offsetOf = (parameters) => Math.max(0, parseInt(parameters.get('offset'), 10) || 0);

// go shows another state without moving the focus, for controls that are still in use.
export function go(to, { replace = false } = {}) {
  history[replace ? 'replaceState' : 'pushState']({ seen: true }, '', to);
  redraw();
}
