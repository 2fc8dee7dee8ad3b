// Where?

import { read } from '../data.js';
import { h } from '../dom.js';
import { nodeLink, ratioOf, recordTable, riskCell } from '../fleet.js';
import { count, date, rough, times, whole } from '../format.js';
import { heatMap } from '../heat.js';
import { choice, empty, filters, heading, loaded, muted, section, table } from '../parts.js';
import { changed, go, groupHref, href } from '../route.js';

const ROWS = 10;
const PERIODS = [['7', '7 days'], ['30', '30 days'], ['90', '90 days'], ['365', 'a year']];

// Racks if there are any; otherwise the finest label that still makes groups.
function usualLabel({ labels, nodes }) {
  const grouping = labels.filter((l) => l.values <= nodes / 2).sort((a, b) => b.values - a.values);
  return (labels.find((l) => l.name === 'rack') ?? grouping[0])?.name ?? '';
}

function hottest(heat, fleet, by, within) {
  const least = Float64Array.from(heat.risk).sort().at(-ROWS);
  const cells = heat.risk.flatMap((risk, i) => (risk >= least ? i : [])).sort((a, b) => heat.risk[b] - heat.risk[a]).slice(0, ROWS);
  return table(cells, (i) => heat.values[i],
    [by, (i) => h('a.node', { href: groupHref(by, heat.values[i], within) }, heat.values[i] || `no ${by}`), 'first'],
    ['Mean risk', (i) => riskCell(heat.risk[i], fleet), 'number'], ['Against the fleet', (i) => ratioOf(heat.risk[i], fleet), 'number'],
    ['Nodes', (i) => whole(heat.nodes[i]), 'number'], ['Running out', (i) => heat.running_out[i], 'number'], ['Down or silent', (i) => heat.absent[i], 'number']);
}

// interval draws a ratio and its range, on a scale of logarithms from 1 that all rows share.
function interval({ ratio, low, high }, most) {
  const place = (x) => `${Math.min(100, Math.max(0, (100 * Math.log(x)) / Math.log(most)))}%`;
  return h('span.range',
    h('span.interval', { 'aria-hidden': 'true' }, h('i', { style: { left: place(low ?? 1), right: `calc(100% - ${place(high ?? most)})` } }), ratio && h('b', { style: { left: place(ratio) } })),
    muted(high ? `${times(low ?? 0)} to ${times(high)}` : `at least ${times(low ?? 1)}`));
}

function standouts({ groups, failures, compared, since, total }) {
  if (!failures) {
    return empty('No failure is on record for this period.', 'Crashes, OOM kills and confirmed silences are recorded by themselves. Add those that you know of:',
      'nodecast failures add NODE --start TIME --cause CAUSE');
  }
  const basis = `${count(failures, 'failure')} since ${date(Date.parse(since))}, across ${count(compared, 'group')}.`;
  if (!groups.length) return empty('No group fails more than chance explains.', basis, 'nodecast groups --all');
  const most = Math.max(4, ...groups.map((g) => g.high ?? 2 * (g.low ?? 1)));
  return [table(groups, (g) => `${g.label}=${g.value}`,
    ['Group', (g) => [h('a.node', { href: groupHref(g.label, g.value) }, muted(g.label, ' '), g.value), g.explained_by && h('span.sub', `explained by ${g.explained_by}`)], 'first'],
    ['Nodes', (g) => whole(g.nodes), 'number'], ['Failed', (g) => whole(g.failed_nodes), 'number'], ['Expected', (g) => rough(g.expected), 'number'], ['Aging', (g) => whole(g.aging), 'number'],
    ['As likely to fail', (g) => g.ratio && h('span.strong', times(g.ratio)), 'number'], ['95% interval', (g) => interval(g, most), 'prose']),
  h('p.foot', basis, total > groups.length && [` ${whole(total - groups.length)} more stand out: `, h('code', 'nodecast groups')])];
}

export function whereView(fleet, parameters) {
  const by = parameters.get('by') ?? usualLabel(fleet);
  const within = parameters.getAll('label');
  const days = parameters.get('days') ?? '30';
  const heat = read('overview/heat', { by, label: within });
  const shown = heat.data?.values.length;
  const names = [...new Set([...fleet.labels.map((l) => l.name), by])].filter(Boolean);
  const note = heat.data && (heat.data.groups > shown ? `The ${whole(shown)} of the highest risk, of ${count(heat.data.groups, 'group')}.` : `${count(shown, 'group')}, by the risk of failing within ${fleet.horizon_hours} hours.`);
  return [
    heading('Where?', 'Where the risk lies now, and which groups have failed more than their share.', filters(within)),
    section('Heat map', { note, aside: names.length > 0 && choice('Group by', by, [...(by ? [] : [['', 'nothing']]), ...names.map((name) => [name, name])], (name) => go(changed({ by: name }))) },
      loaded(heat, (data) => (shown ? heatMap(data, fleet, by, within) : empty('No node has these labels.', h('a', { href: href('where') }, 'See the whole fleet.')))),
      !fleet.labels.some((l) => l.name === 'rack') && h('p.foot', 'No node has a rack yet. Set ', h('code', 'rack = "r12"'), ' under ', h('code', '[labels]'), ' in each host’s /etc/nodecast/agent.toml.')),
    shown > 4 * ROWS && section('Hottest groups', {}, hottest(heat.data, fleet, by, within)),
    section('Groups that fail more than their share', { note: 'Across all labels and the whole fleet, allowing for the number of groups compared.', aside: choice('Over', days, PERIODS, (value) => go(changed({ days: value }))) },
      loaded(read('groups', { days, limit: 2 * ROWS }), standouts)),
    latestFailures(),
  ];
}

function latestFailures() {
  const { data } = read('failures', { limit: ROWS / 2 });
  return data?.total > 0 && section('Latest failures', { note: ['Of ', whole(data.total), ' on record; ', h('code', 'nodecast failures'), ' lists them all.'] },
    recordTable(data.records, ['Node', (r) => nodeLink(r.node), 'first']));
}
