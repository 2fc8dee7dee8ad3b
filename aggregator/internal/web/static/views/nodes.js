// The ranking, searched and filtered: the way to any node.

import { read } from '../data.js';
import { h } from '../dom.js';
import { nodeCell, raisedCell, riskCell, stateCell, timeLeft } from '../fleet.js';
import { count, whole } from '../format.js';
import { choice, empty, filters, heading, loaded, muted, pager, table } from '../parts.js';
import { changed, go, groupHref, href, offsetOf } from '../route.js';
import { RUNNING_OUT, UNHEARD } from './now.js';

const ROWS = 25;
const SHOWS = [['', 'all nodes'], [RUNNING_OUT, 'running out'], ['critical', 'critical'], ['warning', 'warning'], ['aging', 'aging'],
  ['at_risk', 'at risk'], [UNHEARD, 'down, silent or suspect'], ['maintenance', 'in maintenance']];

export const listOf = (parameters) =>
  read('overview/nodes', { search: parameters.get('q'), show: parameters.get('show'), label: parameters.getAll('label'), offset: offsetOf(parameters), limit: ROWS });

// The last list stays up, dimmed, while the next one loads, so that typing does not flicker.
let last = {};

export function nodesView(fleet, parameters) {
  const [search, labels, answer] = [parameters.get('q'), parameters.getAll('label'), listOf(parameters)];
  const settled = answer.data || answer.error || answer.lost;
  if (settled) last = answer;
  const { total, groups } = last.data ?? {};
  const found = total === fleet.nodes ? `All ${count(total, 'node')}` : `${whole(total)} of ${count(fleet.nodes, 'node')}`;
  return [
    heading('Which node?', last.data && `${found}${search ? ` have “${search}” in their name` : ''}. Open one to see why it stands where it does.`,
      filters(labels), labels.length > 0 && h('a.button', { key: 'map', href: href('where', { label: labels }) }, 'Heat map'),
      choice('Show', parameters.get('show') ?? '', SHOWS, (show) => go(changed({ show })))),
    groups && h('div.chips', { key: 'groups' }, muted('Groups'),
      groups.map((g) => h('a.chip', { href: groupHref(g.label, g.value) }, muted(g.label, ' '), g.value, muted(` · ${whole(g.nodes)}`)))),
    h('section.card', { class: !settled && 'loading-next', 'aria-label': 'Ranking' }, loaded(last, ({ nodes }) => [
      nodes.length === 0 ? empty('No node matches.', ['Retired nodes are not ranked. ', h('a', { href: href('nodes') }, 'See all nodes.')]) :
        table(nodes, (n) => n.node, ['Node', nodeCell, 'first'], ['Rank', (n) => whole(n.rank), 'number'], ['Risk', (n) => riskCell(n.risk, fleet), 'number'],
          ['State', (n) => stateCell(n, fleet), 'tight'], ['Time left', timeLeft, 'number'], ['Raised by', raisedCell, 'prose']),
      pager(offsetOf(parameters), ROWS, total),
    ])),
  ];
}
