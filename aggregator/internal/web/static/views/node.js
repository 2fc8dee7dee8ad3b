// Why this node?

import { chart, fromZero, spark } from '../chart.js';
import { now, read } from '../data.js';
import { h } from '../dom.js';
import { absence, actionTable, ratioOf, recordTable, simulatedTag, stateCell, timeLeft } from '../fleet.js';
import { HOUR, argument, bytes, count, percent, reading, resource, sentence, times, whole, words } from '../format.js';
import { ago, badge, bar, choice, command, empty, heading, loaded, muted, notice, section, stats } from '../parts.js';
import { changed, go, groupHref, href } from '../route.js';

const REASONS = 7;
const SIGNALS = 8;
const ROWS = 50;
const FAR = 3; // standard deviations from the peers, past which a signal is marked
const HINTS = ['unknown', 'ok', 'aging', 'warning', 'critical'];

// timed reads the times of points, and breaks the line where reports are missing.
function timed(points, gap = Infinity) {
  return (points ?? []).map((p) => ({ ...p, time: Date.parse(p.time) })).flatMap((p, i, all) => (i && p.time - all[i - 1].time > gap ? [{ time: p.time }, p] : p));
}

function memory(history, node) {
  const observed = timed(history.memory, 1.5 * HOUR);
  if (!observed.length) return empty('No reading of memory in the last day.', 'On the host, this tests each signal and the connection:', 'sudo nodecast-agent check');
  const last = observed.at(-1);
  const ahead = absence(node) ? [] : timed(history.forecast);
  const series = [
    { name: 'Expected an hour before', tone: 'peer', points: timed(history.predicted, 1.5 * HOUR) },
    { name: 'Forecast', tone: 'forecast', dots: true, points: ahead.length ? [{ ...last, low: last.value, high: last.value }, ...ahead] : [] },
    { name: 'Observed', tone: 'own', points: observed },
  ].filter((s) => s.points.length);
  const marks = [
    [now(), 'now', ''], ...(node.resource === 'memory' && timeLeft(node) ? [[Date.parse(node.exhaustion), 'runs out', 'bad']] : []),
    ...node.records.filter((r) => r.kind === 'failure').map((r) => [Date.parse(r.start), 'failed', 'bad']),
  ];
  const unit = 1024 ** Math.floor(Math.log2(fromZero(series).ticks.at(-1)) / 10);
  return chart({ title: 'Available memory', series, axis: fromZero(series, unit), word: bytes, marks });
}

function reasons({ reasons: all }) {
  if (!all.length) return empty('Nothing sets it apart.', 'The model scores it as a typical node.');
  const shown = all.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, REASONS).sort((a, b) => b.effect - a.effect);
  const most = Math.max(...shown.map((r) => Math.abs(r.effect)), Math.LN2);
  return h('ul.bars', shown.map((r) => h('li', { key: `${r.kind} ${r.name}` },
    h('span', r.kind === 'group' ? h('a.strong', { href: groupHref(r.name, r.value) }, r.name) : h('span.strong', r.kind === 'history' ? words(r.name) : r.name), ' ', muted(r.value)),
    bar(Math.abs(r.effect) / most, r.effect > 0 ? 'heat3' : 'peer'),
    h('span.figure', r.effect > 0 ? times(Math.exp(r.effect)) : `÷${times(Math.exp(-r.effect)).slice(0, -1)}`))));
}

function ranks(history) {
  const points = (history.ranks ?? []).map((r) => ({ time: Date.parse(r.time), value: r.rank }));
  if (!points.length) return empty('It has not been ranked.');
  // Logarithms, since the step from 100th to 1st matters more than that from 5,000th to 4,000th.
  const worst = Math.max(2, ...history.ranks.map((r) => r.of));
  const ticks = [...Array.from({ length: Math.floor(Math.log10(worst / 2)) + 1 }, (_, i) => 10 ** i), worst];
  const series = [{ name: 'Rank', tone: 'own', points, dots: points.length < 30 }];
  return chart({ title: 'Rank', series, word: whole, since: now() - HOUR / 2, axis: { ticks, place: (rank) => 1 - Math.log(rank) / Math.log(worst) } });
}

function signalTile(signal, hours) {
  const latest = signal.values.findLastIndex((value) => value != null);
  const word = (value) => (signal.name === 'hint' ? HINTS[Math.round(value)] : reading(value, signal.unit));
  const far = Math.abs(signal.distance) >= FAR;
  const points = (of) => hours.map((hour, i) => ({ time: Date.parse(hour), ...of(i) }));
  return h('div.signal', { key: signal.name },
    h('div.title', h('span', { title: signal.name }, signal.name), h('b', word(signal.values[latest]))),
    spark([
      { tone: 'peer', points: points((i) => ({ value: signal.median[i], low: signal.low[i], high: signal.high[i] })) },
      { tone: far ? 'far' : 'own', points: points((i) => ({ value: signal.values[i] })) },
    ]),
    h('p.note', signal.median[latest] == null ? 'no peer reports it' : `peers ${word(signal.median[latest])}`,
      far && h('span.warn', ` · far ${signal.distance > 0 ? 'above' : 'below'}`)));
}

function signals(answer, node, parameters, by) {
  const { peers, signals: all } = answer.data ?? {};
  const every = parameters.has('signals');
  const among = peers && (peers.label ? `the ${count(peers.nodes, 'other')} with ${peers.label} ${peers.value}` : `the fleet's ${count(peers.nodes, 'other node')}`);
  const labels = Object.keys(node.labels);
  return section('Signals beside its peers', {
    note: peers && `Hourly, over a day, the furthest first. Grey is the median and the middle 80% of ${among}.`,
    aside: labels.length > 0 && choice('Peers share', labels.includes(by) ? by : '*', [['*', 'the fleet'], ...labels.map((name) => [name, name])], (name) => go(changed({ peers: name }))),
  }, loaded(answer, ({ hours }) => (!all?.length ? empty('No signal in the last day.') : [
    h('div.signals', all.slice(0, every ? Infinity : SIGNALS).map((s) => signalTile(s, hours))),
    all.length > SIGNALS && h('p.foot', h('button', { type: 'button', onclick: () => go(changed({ signals: every ? null : 'all' }), { replace: true }) }, every ? 'Show fewer' : `Show all ${all.length} signals`)),
  ])));
}

function details(node, fleet, parameters, { history, explanation, actions, by }) {
  const failures = node.records.filter((r) => r.kind === 'failure');
  const left = timeLeft(node);
  const name = argument(node.node);
  return [
    h('div.chips', Object.entries(node.labels).map(([label, value]) => h('a.chip', { key: label, href: groupHref(label, value) }, muted(label, ' '), value))),
    node.reason && !absence(node) && h('div.notices', { key: 'hint' },
      notice({ critical: 'bad', warning: 'warn' }[node.hint] ?? 'mild', `${sentence(node.hint)}.`, sentence(node.reason).replace(/\.?$/, '.'), node.culprit && [' The culprit is ', h('span.strong', node.culprit), '.'])),
    stats(
      node.rank ? { name: `Risk in ${fleet.horizon_hours} h`, value: percent(node.risk), note: `${ratioOf(node.risk, fleet)} the fleet's mean` } : { name: 'Risk', value: '–', note: 'not ranked' },
      { name: 'Rank', value: node.rank ? whole(node.rank) : '–', note: `of ${whole(node.of)}; 1 is the worst` },
      { name: 'Time left', value: left ?? '–', tone: left ? { critical: 'bad', warning: 'warn' }[node.hint] : 'zero', note: left ? resource(node.resource ?? '') : 'no end foreseen' },
      { name: 'Failures', value: whole(failures.length), tone: !failures.length && 'zero', note: failures.length ? ['the last ', ago(failures.at(-1).start)] : 'none on record' }),
    section('Available memory', { note: 'Observed against forecast. The bands aim to hold nine outcomes in ten.' }, loaded(history, (data) => memory(data, node))),
    h('div.pair',
      section('What moves its score', { note: "Each one's effect on the odds of failing, against a typical node." }, loaded(explanation, reasons)),
      section('Rank over time', { note: 'Hourly, for up to a week. Higher is worse.' }, loaded(history, ranks))),
    signals(history, node, parameters, by),
    section('Actions', { aside: actions.data?.actions.length >= ROWS && h('a', { href: href('actions', { node: node.node }) }, 'More') }, loaded(actions, (data) =>
      (data.actions.length ? actionTable(data.actions) : empty('Its agent has reported no action.')))),
    section('Failures and maintenance', { note: node.records.length > ROWS && `The latest ${ROWS} of ${whole(node.records.length)}.` },
      node.records.length ? recordTable(node.records.slice(-ROWS).reverse(), ['What', (r) => badge(r.kind === 'failure' ? 'bad' : '', sentence(r.kind)), 'tight']) : empty('Nothing is on record.'),
      h('p.foot', node.flags?.includes('maintenance') ? ['To give it work again: ', command(`nodecast maintenance end ${name}`)] : ['To keep new work off it: ', command(`nodecast maintenance start ${name}`)])),
  ];
}

export function nodeView(fleet, parameters) {
  const name = parameters.get('name');
  const lost = (text) => [heading(name || 'Which node?'), h('section.card', empty(text, h('a', { href: href('nodes', { q: name }) }, 'Search the ranking.')))];
  if (!name) return lost('This address names no node.');
  const path = `nodes/${encodeURIComponent(name)}`;
  const answer = read(path);
  if (answer.status === 404) return lost('No node has reported under this name.');
  const node = answer.data;
  const by = parameters.get('peers') ?? 'rack';
  const more = { by, history: read(`${path}/history`, { peers: by }), explanation: read(`${path}/explanation`), actions: read('actions', { node: name, limit: ROWS }) };
  return [
    heading([name, node && [' ', stateCell(node, fleet), ' ', simulatedTag(node)]],
      node && ['Why this node? ', node.last_seen ? ['Last heard ', ago(node.last_seen)] : 'Never heard from', node.agent && `; agent version ${node.agent}`, '.']),
    loaded(answer, () => details(node, fleet, parameters, more)),
  ];
}
