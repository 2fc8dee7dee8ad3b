// How nodes, their risks and their records read, the same in every view.

import { now } from './data.js';
import { h } from './dom.js';
import { percent, resource, sentence, span, times, words } from './format.js';
import { at, badge, muted, table } from './parts.js';
import { nodeHref } from './route.js';

// A risk is one step hotter for each of these multiples of the fleet's mean that it reaches.
export const HEAT_STEPS = [1.25, 2, 4, 8];
const AT_RISK = 4; // as the aggregator counts them
export const heatOf = (risk, fleet) => (fleet.mean_risk > 0 ? HEAT_STEPS.filter((step) => risk >= step * fleet.mean_risk).length : 0);
export const ratioOf = (risk, fleet) => times(fleet.mean_risk > 0 ? risk / fleet.mean_risk : 1);

export const riskCell = (risk, fleet) =>
  h('span.risk', { title: `${ratioOf(risk, fleet)} the fleet's mean` }, percent(risk), h('i.swatch', { class: `heat${heatOf(risk, fleet)}` }));

export const simulatedTag = (node) => node.flags?.includes('simulated') && h('span.tag', 'simulated');
export const nodeLink = (name) => h('a.node', { href: nodeHref(name) }, name);
export const nodeCell = (node) => [nodeLink(node.node), ' ', simulatedTag(node)];

const FLAGS = new Map([
  ['down', ['bad', 'Down']], ['maintenance', ['', 'Maintenance']], ['stopped', ['', 'Agent stopped']],
  ['cut_off', ['warn', 'Cut off']], ['silent', ['warn', 'Silent']], ['retired', ['', 'Retired']],
]);
const MORE_FLAGS = new Map([['rejuvenating', ['info', 'Rejuvenating']], ['clone', ['warn', 'Cloned']], ['wrong_clock', ['warn', 'Wrong clock']],
  ['no_gossip', ['info', 'No gossip']]]);
const HINTS = new Map([['critical', ['bad', 'Critical']], ['warning', ['warn', 'Warning']], ['aging', ['mild', 'Aging']], ['ok', ['quiet', 'OK']], ['unknown', ['quiet', 'Unknown']]]);

// absence is why a node's last hint says nothing of the present, if so.
export const absence = (node) => [...FLAGS.keys()].find((flag) => node.flags?.includes(flag));

export function stateCell(node, fleet) {
  const main = FLAGS.get(absence(node)) ?? HINTS.get(node.hint);
  const verdict = node.faulty ? ['bad', 'Past the cut'] : main[0] === 'quiet' && node.risk > AT_RISK * fleet.mean_risk && ['mild', 'At risk'];
  const more = [...(node.flags ?? []).map((flag) => MORE_FLAGS.get(flag)), verdict].filter(Boolean);
  return h('span.badges', (main[0] === 'quiet' && more.length ? more : [main, ...more]).map((b) => badge(...b)));
}

export function timeLeft(node) {
  if (!node.exhaustion || absence(node)) return null;
  const left = Date.parse(node.exhaustion) - now();
  return h('time.strong', { datetime: node.exhaustion, title: new Date(node.exhaustion).toString() }, left > 0 ? span(left) : 'due now');
}

export const culpritCell = (node) => node.resource && node.reason &&
  [node.culprit || muted('unexplained'), h('span.sub', resource(node.resource))];

export const raisedCell = (node) => node.raised &&
  h('span.reasons', node.raised.map((r) => h('span', h('span.strong', r.kind === 'history' ? words(r.name) : r.name), ' ', r.value)));

const EVENTS = new Map([
  ['observed', ['quiet', 'Only observed']], ['started', ['info', 'Started']], ['helped', ['good', 'Helped']], ['no_help', ['warn', 'Did not help']],
  ['failed', ['bad', 'Failed']], ['gave_up', ['bad', 'Gave up']], ['vetoed', ['warn', 'Vetoed']], ['overdue', ['bad', 'Overdue']],
  ['paused', ['warn', 'Paused']], ['breaker_tripped', ['bad', 'Breaker tripped']],
]);

export const eventBadge = ({ event }) => badge(...(EVENTS.get(event) ?? ['', sentence(words(event))]));

export const remedyCell = ({ remedy, unit }) => remedy && `${remedy} ${unit ?? ''}`.trim();

export const actionTable = (actions, ...first) =>
  table(actions, (a) => `${a.node} ${a.action ?? a.time} ${a.event}`, ...first,
    ['When', (a) => at(a.time), 'tight'], ['Outcome', eventBadge, 'tight'], ['Remedy', remedyCell, 'name'], ['Reason', (a) => a.reason, 'prose']);

function lasted({ start, end }) {
  if (Date.parse(start) > now()) return 'planned';
  return end ? span(Date.parse(end) - Date.parse(start)) : 'no end on record';
}

export const recordTable = (records, ...first) =>
  table(records, (r) => r.id, ...first, ['Began', (r) => at(r.start), 'tight'], ['Lasted', lasted, 'tight'],
    ['Cause', (r) => r.cause && words(r.cause), 'name'], ['Evidence', (r) => [r.evidence, ' ', muted(`(${r.source})`)], 'prose']);
