// What needs me now?

import { read } from '../data.js';
import { h } from '../dom.js';
import { culpritCell, eventBadge, nodeCell, raisedCell, riskCell, stateCell, timeLeft } from '../fleet.js';
import { count, percent, rough, sentence, whole } from '../format.js';
import { ago, empty, heading, loaded, section, stats, table } from '../parts.js';
import { href } from '../route.js';
import { stops } from './actions.js';

const ROWS = 8;
export const RUNNING_OUT = 'critical,warning,aging';
export const UNHEARD = 'down,silent,suspect';

function lede({ counts, nodes, stale }) {
  const out = counts.critical + counts.warning;
  const have = (n, one, many) => n > 0 && `${whole(n)} ${n === 1 ? one : many}`;
  const parts = [
    have(out, 'runs out within a day', 'run out within a day'), have(counts.at_risk, 'is at high risk', 'are at high risk'),
    have(counts.down, 'is down', 'are down'), have(counts.silent, 'is silent', 'are silent'),
  ].filter(Boolean);
  if (parts.length) return `Of ${count(nodes, 'node')}, ${new Intl.ListFormat('en-GB').format(parts)}.`;
  return stale ? 'Nothing did at the last ranking, but that is stale.' : `Nothing urgent among ${count(nodes, 'node')}.`;
}

function list(fleet, title, note, show, nothing, ...columns) {
  const answer = read('overview/nodes', { show, limit: ROWS });
  const total = answer.data?.total;
  return section(title, { note, aside: total > ROWS && h('a', { href: href('nodes', { show }) }, `All ${whole(total)}`) },
    loaded(answer, ({ nodes }) => (nodes.length ? table(nodes, (n) => n.node, ['Node', nodeCell, 'first'], ['State', (n) => stateCell(n, fleet), 'tight'], ...columns) : nothing)));
}

export function nowView(fleet) {
  const { counts } = fleet;
  const stat = (name, show, note, tone) => ({ name, note, value: whole(counts[show]), tone: counts[show] ? tone : 'zero', href: href('nodes', { show }) });
  const permits = read('permits').data;
  const risk = ['Risk', (n) => riskCell(n.risk, fleet), 'number'];
  return [
    heading('What needs me now?', lede(fleet)),
    h('div.notices', { key: 'stops' }, permits && stops(permits)),
    stats(
      stat('Critical', 'critical', 'last safe moment to act', 'bad'), stat('Warning', 'warning', 'runs out within a day', 'warn'),
      stat('Aging', 'aging', 'losing, with days left'), stat('At risk', 'at_risk', 'far above the mean'),
      { name: 'Down or silent', value: whole(counts.down + counts.silent), note: counts.maintenance ? `and ${whole(counts.maintenance)} in maintenance` : 'not reporting', tone: counts.down + counts.silent ? '' : 'zero', href: href('nodes', { show: UNHEARD }) },
      { name: 'Failures expected', value: rough(fleet.mean_risk * fleet.nodes), note: `in ${fleet.horizon_hours} h, the sum of risks`, href: href('trust') }),
    list(fleet, 'Running out', "By each host's own forecast, the soonest first.", RUNNING_OUT,
      empty('No host is running out.', 'Agents watch memory, file handles, PIDs, disk space and inodes. To see what one sees:', 'sudo nodecast-agent status'),
      risk, ['Time left', timeLeft, 'number'], ['Culprit', culpritCell, 'name'], ['Reason', (n) => n.reason && sentence(n.reason), 'prose'], ['Remedy', (n) => n.action && eventBadge(n.action), 'tight']),
    list(fleet, 'At risk', `The others most likely to fail within ${fleet.horizon_hours} hours, where the fleet's mean is ${percent(fleet.mean_risk)}. ${fleet.model.cut ?? ''}`, 'at_risk',
      empty('No other node stands out.', ['None is past the cut, or above four times the mean risk. ', h('a', { href: href('nodes') }, 'See the whole ranking.')]),
      risk, ['Rank', (n) => whole(n.rank), 'number'], ['Time left', timeLeft, 'number'], ['Raised by', raisedCell, 'prose']),
    counts.down + counts.silent + counts.suspect > 0 && list(fleet, 'Down, silent or suspect', 'Nodes whose reports have stopped, or cannot be right.', UNHEARD, empty('All are back.'),
      ['Last heard', (n) => n.last_seen && ago(n.last_seen), 'number'], ['Last hint', (n) => n.reason ?? n.hint, 'prose']),
  ];
}
