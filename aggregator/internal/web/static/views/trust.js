// Can I trust it?

import { chart, fromZero } from '../chart.js';
import { read } from '../data.js';
import { h } from '../dom.js';
import { count, date, percent, relative, rough, sentence, whole, words } from '../format.js';
import { ago, at, badge, bar, command, empty, heading, loaded, muted, notice, section, stats, table } from '../parts.js';

const DAYS = 14;
const INFLUENCES = 9;
const BASELINE = 'Past failures alone';

const kindOf = (kind) => (kind.toLowerCase() === 'ming' ? 'MING' : sentence(kind.replace(/[_-]/g, ' ')));
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const precision = (x) => x.toFixed(x < 0.1 ? 3 : 2);

function trial(serving) {
  if (!serving?.trial?.failures) {
    return empty('Not tested yet.', 'A model is tested once there are enough failures to hold some back. Your own history gives it a head start:', 'nodecast import prometheus --help');
  }
  const { average_precision: own, baseline, failures } = serving.trial;
  const row = (name, value, tone) => h('li', h('span.strong', name), bar(value / Math.max(own, baseline), tone), h('span.figure', precision(value)));
  return [h('ul.bars', row('This model', own, 'forecast'), row(BASELINE, baseline, 'peer')),
    h('p.foot', `Average precision on ${count(failures, 'failure')} that it had not trained on; 1 is perfect.`)];
}

function lacks(models, fleet) {
  const attempt = models.last_training;
  const unheard = fleet.counts.silent;
  const items = [
    models.lacks,
    !models.verdicts?.some((v) => v.model) && 'No live ranking has been checked against a real outcome yet.',
    !fleet.labels.some((l) => l.name === 'rack') && 'No node has a rack label, so a bad rack cannot be found.',
    unheard > 0 && `${count(unheard, 'silent node')} ${unheard === 1 ? 'is' : 'are'} ranked on old signals.`,
    attempt && !attempt.changed && !attempt.failed && ['The last training, ', ago(attempt.time), `, changed nothing: ${attempt.why}`],
  ].filter(Boolean);
  return [items.length ? h('ul.points', items.map((item) => h('li', item))) : empty('Nothing that it knows of.'), models.cut && h('p.foot', models.cut)];
}

function record({ verdicts, next_verdict: next }) {
  if (!verdicts?.length) {
    return empty('No ranking is old enough to judge.',
      `Each day's first ranking is checked against the failures that follow${next ? `; the first verdict is due ${relative(Date.parse(next))}` : ''}. To judge it on recorded history now:`, 'nodecast backtest DIR --report report.html');
  }
  const judged = verdicts.filter((v) => v.model);
  const failed = sum(judged, (v) => v.failed);
  const line = (name, tone, of) => ({ name, tone, dots: judged.length < 60, points: judged.map((v) => ({ time: Date.parse(v.time), value: v[of].caught / v.failed })) });
  const series = [line(BASELINE, 'peer', 'baseline'), line('The ranking', 'forecast', 'model')];
  const both = (word) => (v) => v.model && [h('span.strong', word(v.model)), muted(` against ${word(v.baseline)}`)];
  return [
    h('p.text', failed ? [`Of ${count(failed, 'failure')} over ${count(verdicts.length, 'day')}, the top 5% of the ranking held `,
      h('b', percent(sum(judged, (v) => v.model.caught) / failed)), '. Ranking by past failures alone held ', h('b', percent(sum(judged, (v) => v.baseline.caught) / failed)), ', and chance would hold 5%.'] :
      `None of the ${count(verdicts.length, 'day')} so far could tell a good ranking from a bad one: that takes some nodes failing, and some not.`),
    judged.length > 1 && chart({ title: 'Failures caught in the top 5%', series, axis: fromZero(series), word: percent }),
    table(verdicts.slice(-DAYS).reverse(), (v) => v.time, ['Ranking of', (v) => date(Date.parse(v.time)), 'first'], ['Model', (v) => v.version, 'number'],
      ['Failed', (v) => `${whole(v.failed)} of ${whole(v.nodes)}`, 'number'], ['Caught in the top 5%', both((r) => rough(r.caught)), 'number'],
      ['Average precision', both((r) => precision(r.average_precision)), 'number'], ['Fewer failures in the healthier half', both((r) => percent(r.healthy_gain)), 'number']),
  ];
}

function influences({ influences: all }) {
  if (!all.length) return empty('Nothing tells the nodes apart yet.');
  return h('ul.bars', all.slice(0, INFLUENCES).map((i) => h('li', { key: `${i.kind} ${i.name}` },
    h('span', h('span.strong', i.kind === 'history' ? words(i.name) : i.name), ' ', muted(i.kind === 'group' ? 'label' : i.kind)), bar(i.share / all[0].share, 'peer'), h('span.figure', percent(i.share)))));
}

function stored({ models, serving }) {
  if (!models?.length) return empty('No model has been trained.', 'Training runs daily by itself, and needs failures to learn from. To try now:', 'nodecast models train');
  return [table(models.toReversed(), (m) => m.version,
    ['Model', (m) => [h('span.strong', `${m.version}. ${kindOf(m.kind)}`), ' ', m.version === serving && badge('good', 'Serving'), ' ', m.simulated && h('span.tag', 'simulated')], 'first'],
    ['Trained', (m) => at(m.trained), 'tight'], ['Failures', (m) => whole(m.failures), 'number'], ['Why it went into service', (m) => sentence(m.why), 'prose']),
  h('p.foot', 'To go back to the one before: ', command('nodecast models rollback'))];
}

export function trustView(fleet) {
  const answer = read('models');
  const moves = read('influences');
  return [heading('Can I trust it?', answer.data?.description), loaded(answer, (models) => {
    const serving = models.models?.find((m) => m.version === models.serving);
    const { training, last_training: attempt } = models;
    const judged = models.verdicts?.length ?? 0;
    return [
      h('div.notices',
        training && notice('plain', 'Training now.', sentence(training.stage), training.total > 0 && `, ${Math.floor((100 * training.done) / training.total)}%`),
        attempt?.failed && notice('bad', 'The last training failed.', `${sentence(attempt.why)} `, command('nodecast models train'))),
      stats(
        { name: 'Serving', value: kindOf(fleet.model.kind), note: serving ? `model ${serving.version}` : 'by hints and history' },
        { name: 'Trained', value: serving ? ago(serving.trained) : 'never', tone: !serving && 'zero', note: attempt ? ['last tried ', ago(attempt.time)] : 'not tried yet' },
        { name: 'Learned from', value: count(serving?.failures ?? 0, 'failure'), note: `of ${whole(models.failures)} on record` },
        { name: 'Days judged', value: whole(judged), tone: !judged && 'zero', note: models.next_verdict ? ['next ', ago(models.next_verdict)] : 'none is waiting' }),
      h('div.pair',
        h('div.stack', section('On failures held back', {}, trial(serving)), section('What it still lacks', {}, lacks(models, fleet))),
        section('What moves the ranking', { note: 'Share of all effects across the fleet.' }, loaded(moves, influences))),
      section('How past rankings came true', { note: 'Beside the simple baseline of ranking nodes by their past failures.' }, record(models)),
      section('Stored models', {}, stored(models)),
    ];
  })];
}
