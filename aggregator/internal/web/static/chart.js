// Charts over time. Shapes are SVG stretched to any width; text is HTML, which keeps its size.

import { h, redraw } from './dom.js';
import { DAY, HOUR, clock, date, moment } from './format.js';

// A series is {name, tone, points: [{time, value, low, high}]}. A point without a value is a gap.
const has = (point) => point.value != null;

function runs(points) {
  const all = [[]];
  for (const point of points) {
    if (has(point)) all.at(-1).push(point);
    else all.push([]);
  }
  return all.filter((run) => run.length);
}

function extent(values) {
  return values.reduce(([least, most], value) => (value == null ? [least, most] : [Math.min(least, value), Math.max(most, value)]), [Infinity, -Infinity]);
}

const valuesOf = (series) => series.flatMap((s) => s.points.flatMap((p) => [p.value, p.low, p.high]));

// fromZero is an axis with round ticks in some unit, up to the highest of the series.
export function fromZero(series, unit = 1) {
  const most = Math.max(extent(valuesOf(series))[1], 0) / unit || 1;
  const decade = 10 ** Math.floor(Math.log10(most / 4));
  const step = decade * [1, 2, 2.5, 5, 10].find((multiple) => 4 * multiple * decade >= most * 0.999);
  const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step * unit);
  return { ticks, place: (value) => value / ticks.at(-1) };
}

function timeTicks(from, to) {
  const step = [1 / 60, 1 / 12, 1 / 4, 1 / 2, 1, 3, 6, 12, 24, 48, 168, 720, 2160].map((n) => n * HOUR).find((s) => (to - from) / s <= 6) ?? to - from;
  const zone = new Date(to).getTimezoneOffset() * 60e3;
  const ticks = [];
  for (let t = Math.ceil((from - zone) / step) * step + zone; t <= to; t += step) ticks.push([t, (t - zone) % DAY ? clock(t) : date(t)]);
  return ticks;
}

const share = (fraction) => `${(100 * fraction).toFixed(2)}%`;

function shapes(series, x, place) {
  const point = (time, value) => `${(100 * x(time)).toFixed(2)},${(100 - 100 * place(value)).toFixed(2)}`;
  const band = (run) => `M${[...run.map((p) => point(p.time, p.high)), ...run.toReversed().map((p) => point(p.time, p.low))].join('L')}Z`;
  const line = (run) => `M${run.map((p) => point(p.time, p.value)).join('L')}`;
  const dots = (s) => runs(s.points).filter((run) => s.dots || run.length === 1).flat().map((p) => `M${point(p.time, p.value)}h0.001`).join('');
  return h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    series.map((s) => s.points.some((p) => p.low != null) && h('path.band', { class: s.tone, d: runs(s.points).map(band).join('') })),
    series.map((s) => [h('path.line', { class: s.tone, d: runs(s.points).map(line).join('') }), h('path.dots', { class: s.tone, d: dots(s) })]));
}

// spark is a small chart without axes, scaled to its own range.
export function spark(series) {
  const [least, most] = extent(valuesOf(series));
  const [from, to] = extent(series[0].points.map((p) => p.time));
  return h('div.spark', shapes(series, (t) => (t - from) / (to - from), (value) => (most > least ? (value - least) / (most - least) : 0.5)));
}

// The time under the pointer or the keyboard's cursor, in the one chart that has it.
let cursor = {};

function point(title, time) {
  if (cursor.title === title && cursor.time === time) return;
  cursor = { title, time };
  redraw();
}

const nearest = (items, time, timeOf) => items.reduce((best, item) => (Math.abs(timeOf(item) - time) < Math.abs(timeOf(best) - time) ? item : best), items[0]);

function readout(series, time, x, word, near) {
  const lines = series.map((s) => {
    const p = nearest(s.points.filter(has), time, (item) => item.time);
    return p && Math.abs(p.time - time) <= near &&
      h('div', h('i.key', { class: s.tone }), `${s.name} `, h('b', word(p.value)), p.low != null && p.low < p.high && h('span.muted', ` ${word(p.low)} to ${word(p.high)}`));
  });
  return [h('i.cursor', { style: { left: share(x(time)) } }), h('div.readout', { class: x(time) > 0.5 ? 'left' : 'right', role: 'status' }, h('div.muted', moment(time)), lines)];
}

// chart draws series on an axis of {ticks, place}. marks are [time, text, tone].
export function chart({ title, series, axis, word, marks = [], since = Infinity }) {
  const stops = [...new Set(series.flatMap((s) => s.points.filter(has).map((p) => p.time)))].sort((a, b) => a - b);
  const to = stops.at(-1);
  const from = Math.min(stops[0], since, to - 5 * 60e3);
  const x = (time) => (time - from) / (to - from);
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    point(title, nearest(stops, from + ((to - from) * (event.clientX - box.left)) / box.width, (t) => t));
  };
  const onkeydown = (event) => {
    const i = stops.indexOf(nearest(stops, cursor.time ?? to, (t) => t));
    const next = { ArrowLeft: stops[i - 1], ArrowRight: stops[i + 1], Home: stops[0], End: to }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    point(title, next);
  };
  const leave = () => point();
  return h('figure.chart',
    h('div.plot', { tabindex: 0, role: 'group', 'aria-label': `${title}. The arrow keys read its values.`, onpointermove, onpointerdown: onpointermove, onpointerleave: leave, onblur: leave, onkeydown },
      axis.ticks.map((tick) => h('div.rule', { style: { bottom: share(axis.place(tick)) } }, h('span', word(tick)))),
      timeTicks(from, to).map(([time, text]) => h('span.tick', { style: { left: share(x(time)) } }, text)),
      marks.filter(([time]) => from <= time && time <= to).map(([time, text, tone]) => h('div.mark', { class: tone, style: { left: share(x(time)) } }, h('span', text))),
      shapes(series, x, axis.place),
      cursor.title === title && readout(series, cursor.time, x, word, (to - from) / 150)),
    series.length > 1 && h('figcaption.legend', series.map((s) => h('span', h('i.key', { class: s.tone }), s.name))));
}
