// The heat map: a tile for each group while they are few, and cells on a canvas for thousands.

import { h, redraw } from './dom.js';
import { HEAT_STEPS, heatOf, ratioOf } from './fleet.js';
import { count, percent, whole } from './format.js';
import { groupHref, href, nodeHref } from './route.js';

const MOST_TILES = 150;
const CANVAS_HEIGHT = 560; // that cells are sized to fill, between these sides
const [LEAST_SIDE, MOST_SIDE] = [4, 26];

export function heatMap(heat, fleet, by, within) {
  const map = {
    ...heat, fleet,
    name: (i) => heat.values[i] || (by ? `no ${by}` : 'All nodes'),
    href: (i) => (by ? groupHref(by, heat.values[i], within) : href('nodes', { label: within })),
  };
  return [heat.values.length <= MOST_TILES ? tiles(map) : cells(map), legend(heat)];
}

const legend = (heat) => h('div.legend',
  h('span.scale', "Risk against the fleet's mean", ['less', ...HEAT_STEPS.map((step) => `${step}×`)].map((text, i) => h('span', h('i.swatch', { class: `heat${i}` }), text))),
  h('span', h('i.swatch.heat0.out'), 'running out'),
  heat.members && heat.values.length <= MOST_TILES && h('span', h('i.swatch.absent'), 'down or silent'));

const troubles = (map, i) => [map.running_out[i] > 0 && `${whole(map.running_out[i])} running out`, map.absent[i] > 0 && `${whole(map.absent[i])} down or silent`];
const facts = (map, i) => [count(map.nodes[i], 'node'), ...troubles(map, i)].filter(Boolean).join(' · ');

function tiles(map) {
  const members = Map.groupBy(map.members ?? [], (member) => member.cell);
  // The keyboard goes by tiles; each one's list has its nodes.
  const square = (m) => h('a.swatch', {
    key: m.node, href: nodeHref(m.node), tabindex: -1, title: `${m.node}: ${percent(m.risk)} risk`,
    class: m.absent ? 'absent' : `heat${heatOf(m.risk, map.fleet)}${m.running_out ? ' out' : ''}`,
  });
  return h('div.tiles', { class: map.values.length <= 6 && 'few' }, map.values.map((value, i) =>
    h('div.tile', { key: value, class: `edge${heatOf(map.risk[i], map.fleet)}` },
      h('a.title', { href: map.href(i), title: map.name(i) }, h('b', map.name(i)), h('span', ratioOf(map.risk[i], map.fleet))),
      members.has(i) && h('div.squares', members.get(i).map(square)),
      h('p.note', facts(map, i)))));
}

// The value under the pointer or the keyboard's cursor.
let chosen = null;
const layouts = new WeakMap();

function paint(canvas, map) {
  const colours = [...HEAT_STEPS, 0].map((_, i) => getComputedStyle(canvas.parentNode.querySelector(`.probe.heat${i}`)).backgroundColor);
  const width = canvas.parentNode.clientWidth;
  const look = `${width} ${devicePixelRatio} ${colours}`;
  if (layouts.get(canvas)?.risk === map.risk && layouts.get(canvas).look === look) return;
  const side = Math.max(LEAST_SIDE, Math.min(MOST_SIDE, Math.floor(Math.sqrt((width * CANVAS_HEIGHT) / map.risk.length))));
  const columns = Math.max(1, Math.floor(width / side));
  const height = side * Math.ceil(map.risk.length / columns);
  layouts.set(canvas, { risk: map.risk, look, side, columns });
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  const inner = side - (side > 12 ? 2 : 1);
  const levels = map.risk.map((risk) => heatOf(risk, map.fleet));
  const fill = (colour, size, picked) => {
    const inset = Math.floor((inner - size) / 2);
    pen.fillStyle = colour;
    levels.forEach((_, i) => picked(i) && pen.fillRect((i % columns) * side + inset, Math.floor(i / columns) * side + inset, size, size));
  };
  colours.forEach((colour, level) => fill(colour, inner, (i) => levels[i] === level));
  fill(getComputedStyle(canvas).color, Math.max(2, Math.round(side / 4)), (i) => map.running_out[i] > 0);
}

function cells(map) {
  const i = map.values.indexOf(chosen);
  const choose = (next) => {
    chosen = map.values[next] ?? chosen;
    redraw();
  };
  const under = (event) => {
    const { side, columns } = layouts.get(event.target);
    return Math.floor(event.offsetY / side) * columns + Math.min(columns - 1, Math.floor(event.offsetX / side));
  };
  const open = (cell) => cell in map.values && location.assign(map.href(cell));
  const onkeydown = (event) => {
    const { columns } = layouts.get(event.target);
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (event.key === 'Enter') open(i);
    if (!step) return;
    event.preventDefault();
    choose(i < 0 ? 0 : i + step);
  };
  const drawn = (frame) => {
    const [canvas, ring] = frame.children;
    paint(canvas, map);
    const { side, columns } = layouts.get(canvas);
    ring.hidden = i < 0;
    Object.assign(ring.style, { left: `${(i % columns) * side}px`, top: `${Math.floor(i / columns) * side}px`, width: `${side - 1}px`, height: `${side - 1}px` });
  };
  return h('div.cells',
    h('p.pointed', { role: 'status' }, i < 0 ? h('span.muted', 'Point at a cell, or use the arrow keys.') :
      [h('a.strong', { href: map.href(i) }, map.name(i)), ` ${ratioOf(map.risk[i], map.fleet)} the mean · ${facts(map, i)}`]),
    h('div.frame', { drawn },
      h('canvas', {
        tabindex: 0, role: 'application', 'aria-label': 'Heat map. The arrow keys choose a group, and Enter opens it.', onkeydown,
        onpointermove: (event) => choose(under(event)),
        // A finger cannot hover, so its tap only chooses.
        onclick: (event) => (event.pointerType === 'touch' ? choose(under(event)) : open(under(event))),
      }),
      h('i.ring'), [...HEAT_STEPS, 0].map((_, level) => h('i.probe', { class: `heat${level}` }))));
}
