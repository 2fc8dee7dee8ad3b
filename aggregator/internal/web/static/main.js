// The frame round every view: navigation, search, the state of the link, and the keyboard.

import { drawing, hasToken, link, now, read, setToken } from './data.js';
import { h, mount, redraw } from './dom.js';
import { clock, count, relative, whole } from './format.js';
import { command, empty, heading, loaded, notice } from './parts.js';
import { changed, go, href, nodeHref, route } from './route.js';
import { actionsView } from './views/actions.js';
import { nodeView } from './views/node.js';
import { listOf, nodesView } from './views/nodes.js';
import { nowView } from './views/now.js';
import { trustView } from './views/trust.js';
import { whereView } from './views/where.js';

const TABS = [['now', 'Now'], ['where', 'Where'], ['nodes', 'Nodes'], ['trust', 'Trust'], ['actions', 'Actions']];
const VIEWS = new Map([['now', nowView], ['where', whereView], ['nodes', nodesView], ['node', nodeView], ['trust', trustView], ['actions', actionsView]]);
const THEME = 'nodecast-theme';
const TYPING_MS = 120;

const root = document.documentElement;
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const isDark = () => (root.dataset.theme ? root.dataset.theme === 'dark' : prefersDark.matches);

// Choosing the system's own theme goes back to following it.
function switchTheme() {
  root.dataset.theme = isDark() === prefersDark.matches ? (isDark() ? 'light' : 'dark') : '';
  localStorage.setItem(THEME, root.dataset.theme);
  redraw();
}

let typing;
let entered = false; // Enter was pressed, so the best match opens once it is known

function search(text) {
  clearTimeout(typing);
  const searching = route().view === 'nodes';
  go(searching ? changed({ q: text }) : href('nodes', { q: text }), { replace: searching });
}

function openMatch(parameters) {
  const { data } = listOf(parameters);
  if (!data) return;
  entered = false;
  const match = data.nodes.find((n) => n.node === parameters.get('q')) ?? (data.total === 1 && data.nodes[0]);
  if (match) location.assign(nodeHref(match.node));
}

function searchBox({ view, parameters }) {
  const onsubmit = (event) => {
    event.preventDefault();
    entered = true;
    search(event.target.elements.q.value.trim());
  };
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS, target.value.trim());
  };
  const drawn = (input) => {
    if (input !== document.activeElement) input.value = (view === 'nodes' && parameters.get('q')) || '';
  };
  return h('form.search', { role: 'search', onsubmit },
    h('input', { type: 'search', name: 'q', placeholder: 'Search', 'aria-label': 'Find a node or group', maxlength: 256, autocomplete: 'off', spellcheck: 'false', oninput, drawn }),
    h('kbd', '/'));
}

function pulse(fleet) {
  if (link.unreachable) return h('span.pulse.bad', 'Unreachable');
  if (!fleet?.time) return h('span.pulse', link.locked ? 'Locked' : 'Connecting');
  const stale = fleet.stale && fleet.nodes > 0;
  return h('span.pulse', { class: stale ? 'warn' : 'good', title: `Ranked ${relative(Date.parse(fleet.time))}` }, stale ? 'Stale' : 'Live');
}

function masthead(at, fleet) {
  const current = at.view === 'node' ? 'nodes' : at.view;
  return h('header.masthead', h('div.inner',
    h('button.skip', { type: 'button', onclick: focusHeading }, 'Skip to the content'),
    h('a.brand', { href: href('now') }, h('img', { src: 'static/icon.svg', alt: '', width: 18, height: 18 }), 'nodecast'),
    h('nav.tabs', { 'aria-label': 'Views' }, TABS.map(([view, text]) => h('a', { href: href(view), 'aria-current': view === current && 'page' }, text))),
    searchBox(at), pulse(fleet),
    h('button.theme', { type: 'button', onclick: switchTheme, title: 'Switch theme', 'aria-label': `Switch to the ${isDark() ? 'light' : 'dark'} theme` })));
}

function notices(fleet) {
  const since = link.heard ? `What you see is from ${clock(link.heard)}, ${relative(link.heard)}. ` : '';
  return h('div.notices',
    link.unreachable && notice('bad', 'Cannot reach the aggregator.', since, 'This page keeps trying. On its host: ', command('systemctl status nodecast')),
    !link.unreachable && fleet?.stale && fleet.nodes > 0 &&
      notice('warn', 'The ranking is stale.', `Schedulers treat all nodes as typical, since ${fleet.stale}. See why: `, command('journalctl -u nodecast')),
    (fleet?.simulated > 0 || fleet?.model.simulated) && notice('plain', 'Simulated data.',
      fleet.simulated ? `${whole(fleet.simulated)} of ${count(fleet.nodes, 'node')} are simulated.` : 'The model learned from simulated nodes.', ' These figures say nothing of accuracy on real servers.'));
}

function unlock() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim());
  };
  return h('form.card.unlock', { onsubmit },
    h('h1', { tabindex: -1 }, 'Enter the read token'),
    h('p', 'It is kept for this tab only. To see it, on the aggregator:'), command('sudo cat /var/lib/nodecast/read.token'),
    h('div.controls', h('input', { type: 'password', name: 'token', required: true, autofocus: true, pattern: '\\s*[!-~]+\\s*', autocomplete: 'off', 'aria-label': 'Read token' }), h('button.button', 'Open')),
    hasToken() && h('p.problem', { role: 'alert' }, 'That token was refused. It may have been rotated.'));
}

const welcome = () => [
  heading('No node has reported yet', 'A node shows here within 30 seconds of its agent starting.'),
  h('section.card',
    empty('1. Make a join token', 'On this aggregator. One token enrols any number of hosts until it expires.', 'sudo nodecast token'),
    empty('2. Join each host', 'A new agent only observes: it restarts nothing until you allow it.', 'sudo nodecast-agent join TOKEN'),
    empty('Or look round first', 'The demo runs a simulated fleet of its own, and prints its address.', 'nodecast demo')),
];

function content({ view, parameters }, fleet) {
  if (!fleet.time) return heading('The aggregator is starting', 'It is reading its stored state. This page follows by itself.');
  if (!VIEWS.has(view)) return heading('There is no such view', h('a', { href: href('now') }, 'See what needs you now'));
  return fleet.nodes === 0 && ['now', 'where', 'nodes'].includes(view) ? welcome() : VIEWS.get(view)(fleet, parameters);
}

const footer = (fleet) => h('footer',
  h('span', fleet?.time && `Ranked ${relative(Math.min(now(), Date.parse(fleet.time)))} · `, `Times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`),
  h('span.keys', h('kbd', '1'), '–', h('kbd', '5'), ' views ', h('kbd', '/'), ' search ', h('kbd', 'j'), h('kbd', 'k'), ' rows'),
  hasToken() && !link.locked && h('button', { type: 'button', onclick: () => setToken(null) }, 'Forget the token'));

function page() {
  const at = route();
  const overview = read('overview');
  const fleet = overview.data;
  const alarms = fleet ? fleet.counts.critical + fleet.counts.warning : 0;
  const name = at.view === 'node' ? at.parameters.get('name') : new Map(TABS).get(at.view);
  document.title = `${alarms ? `(${whole(alarms)}) ` : ''}${name ? `${name} · ` : ''}nodecast`;
  if (entered && at.view === 'nodes') openMatch(at.parameters);
  return [masthead(at, fleet), h('div.inner', notices(fleet),
    h('main', { key: link.locked ? 'locked' : at.view, class: link.unreachable && 'old' }, link.locked ? unlock() : loaded(overview, () => content(at, fleet))),
    footer(fleet))];
}

const focusHeading = () => document.querySelector('h1')?.focus({ preventScroll: true });

function focusSearch() {
  const input = document.querySelector('.search input');
  input.focus();
  input.select();
}

function stepRows(step) {
  const rows = [...document.querySelectorAll('main tbody tr:has(a), main .tile')];
  const present = rows.findIndex((row) => row.contains(document.activeElement));
  rows[present < 0 ? 0 : present + step]?.querySelector('a').focus();
}

addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches('input, select')) {
    if (event.key === 'Escape') focusHeading();
    if (event.key !== 'ArrowDown' || event.target.name !== 'q') return;
    stepRows(1);
  } else if (event.key === '/') focusSearch();
  else if (event.key === 'j' || event.key === 'k') stepRows(event.key === 'j' ? 1 : -1);
  else if (TABS[event.key - 1]) location.assign(href(TABS[event.key - 1][0]));
  else return;
  event.preventDefault();
});

// A place not seen before starts at its top. For Back and Forward, the browser restores the scroll.
addEventListener('popstate', () => {
  const fresh = !history.state;
  history.replaceState({ seen: true }, '');
  clearTimeout(typing);
  if (document.activeElement.name === 'q') document.activeElement.blur();
  redraw();
  if (!fresh) return;
  scrollTo(0, 0);
  queueMicrotask(() => document.activeElement.closest('main') || focusHeading());
});
addEventListener('resize', redraw);
prefersDark.addEventListener('change', redraw);

root.dataset.theme = localStorage.getItem(THEME) ?? '';
history.replaceState({ seen: true }, '');
mount(document.getElementById('app'), () => drawing(page));
