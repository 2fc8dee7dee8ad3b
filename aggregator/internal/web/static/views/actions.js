// What did it do?

import { read } from '../data.js';
import { h } from '../dom.js';
import { actionTable, nodeLink, remedyCell } from '../fleet.js';
import { argument, count, sentence, whole } from '../format.js';
import { ago, at, badge, command, empty, heading, loaded, muted, notice, pager, section, stats, table } from '../parts.js';
import { changed, offsetOf } from '../route.js';

const ROWS = 12;
const TRAIL = 500; // the newest entries, which the pages go through

const node = ['Node', (row) => (row.node ? nodeLink(row.node) : muted('whole fleet')), 'first'];

// stops says what keeps the whole fleet from acting.
export function stops({ paused, tripped, doubt }) {
  const since = (stop) => ['Since ', at(stop.since), stop.reason ? `: ${stop.reason}. ` : '. '];
  return [
    paused && notice('warn', 'Rejuvenation is paused.', since(paused), command('nodecast resume')),
    tripped && notice('bad', 'The breaker has tripped.', since(tripped), 'Once you know why: ', command('nodecast permits reset-breaker')),
    doubt && notice('warn', 'The record of permits was lost.', 'None is granted before ', at(doubt), '.'),
  ];
}

function permitStats(status) {
  const stopped = (status.tripped && 'the breaker has tripped') || (status.paused && 'paused by an operator') || (status.doubt && 'their record was lost');
  return stats(
    { name: 'Granting permits', value: stopped ? 'No' : 'Yes', tone: stopped && (status.tripped ? 'bad' : 'warn'), note: stopped || 'to agents allowed to act' },
    { name: 'Permits out', value: whole(status.permits.length), tone: !status.permits.length && 'zero', note: `of at most ${whole(status.fleet_limit)} at once` },
    { name: 'Waiting', value: whole(status.queued), tone: !status.queued && 'zero', note: 'the most urgent goes first' },
    { name: 'Failed remedies', value: whole(status.failing.length), tone: status.failing.length ? 'warn' : 'zero', note: 'since one last helped' });
}

function permits(status) {
  const stuck = status.permits.find((p) => p.state !== 'held');
  const pause = !status.paused && h('p.foot', 'To stop all remedies: ', command('nodecast pause --reason "why"'));
  return [
    section('Permits', { note: 'A joined node acts only while it holds one.' },
      status.permits.length === 0 ? empty('No node holds a permit.') :
        table(status.permits, (p) => p.node, node, ['State', (p) => badge(p.state === 'held' ? 'info' : 'bad', sentence(p.state)), 'tight'], ['Remedy', remedyCell, 'name'],
          ['Granted', (p) => ago(p.granted), 'number'], ['Expires', (p) => ago(p.expires), 'number'],
          ['Counts against', (p) => Object.entries(p.groups ?? {}).map(([label, value]) => `${label} ${value || '(none)'}`).join(', '), 'prose']),
      stuck && h('p.foot', 'A node that has not come back keeps counting. Once it is well or gone: ', command(`nodecast permits release ${argument(stuck.node)}`)), pause),
    status.waiting.length > 0 && section('Waiting for a permit', { note: status.queued > status.waiting.length && `The most urgent of ${whole(status.queued)}.` },
      table(status.waiting, (w) => w.node, node, ['Remedy', remedyCell, 'name'], ['Runs out', (w) => Date.parse(w.exhaustion) > 0 && ago(w.exhaustion), 'number'], ['Held back by', (w) => w.reason, 'prose'])),
  ];
}

function trail({ actions }, offset) {
  if (!actions.length) {
    return empty('Nothing has been done.', ['A new agent only observes, and reports here what it would have done. To let it restart a service, add that to ',
      h('code', 'units'), ' under ', h('code', '[rejuvenation]'), ' in /etc/nodecast/agent.toml, then:'], 'sudo systemctl reload nodecast-agent');
  }
  return [actionTable(actions.slice(offset, offset + ROWS), node), pager(offset, ROWS, actions.length),
    actions.length === TRAIL && h('p.foot', 'For older entries: ', command('nodecast actions --since DATE'))];
}

function migrations({ nodes, waiting }) {
  const listed = nodes.filter((n) => n.listed);
  if (!listed.length) return empty('No node is on the list.', 'One enters when it is critical, or has stayed past the cut for a while.');
  return [table(listed.slice(0, ROWS), (n) => n.node, node, ['Since', (n) => at(n.since), 'tight'],
    ['Reason', (n) => [n.reason, n.problem && h('span.sub.problem', `The hook has not accepted this: ${n.problem}`)], 'prose']),
  (waiting > 0 || listed.length > ROWS) && h('p.foot', `${count(listed.length, 'node')} listed, and ${whole(waiting)} more waiting for room. `, command('nodecast migrations'))];
}

export function actionsView(fleet, parameters) {
  const status = read('permits');
  const only = parameters.get('node');
  return [
    heading('What did it do?', 'Every remedy that an agent applied, or would have applied had it been allowed.'),
    h('div.notices', { key: 'stops' }, status.data && stops(status.data)),
    loaded(status, permitStats),
    section('Actions', { note: 'Newest first.', aside: only && h('a.chip', { href: changed({ node: null }), 'aria-label': `Remove the filter ${only}` }, only, muted(' ×')) },
      loaded(read('actions', { node: only, limit: TRAIL }), (data) => trail(data, offsetOf(parameters)))),
    status.data && permits(status.data),
    section('Migration list', { note: 'Nodes that work should be moved off.' }, loaded(read('migrations'), migrations)),
  ];
}
