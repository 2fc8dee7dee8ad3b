// The pieces that the views share.

import { link } from './data.js';
import { h } from './dom.js';
import { moment, relative, whole } from './format.js';
import { changed } from './route.js';

export const heading = (title, lede, ...controls) =>
  h('header.heading', h('div', h('h1', { tabindex: -1 }, title), lede && h('p.lede', lede)), controls.length > 0 && h('div.controls', controls));

export const section = (title, { note, aside } = {}, ...body) =>
  h('section.card', { key: title, 'aria-label': title }, h('header', h('div', h('h2', title), note && h('p.note', note)), aside), body);

// loaded draws an answer's data, or says why there is none.
export function loaded({ data, error, lost }, draw) {
  if (data) return [draw(data), (error || lost) && !link.unreachable && h('p.foot.problem', { key: 'old' }, `This could not be updated: ${error ?? 'no answer came'}.`)];
  if (error || lost) return h('p.empty.problem', { role: 'alert' }, error ?? 'The aggregator did not answer. Trying again.');
  return h('p.empty.loading', 'Loading…');
}

async function copy({ currentTarget: button }) {
  const code = button.previousSibling;
  getSelection().selectAllChildren(code);
  // Where the browser refuses, the text is at least selected.
  await navigator.clipboard?.writeText(code.textContent).catch(() => {});
}

export const command = (text) => h('span.command', h('code', text), h('button', { type: 'button', onclick: copy, 'aria-label': `Copy ${text}` }, 'Copy'));

export const empty = (title, text, ...commands) => h('div.empty', h('strong', title), text && h('p', text), commands.map(command));

export const notice = (tone, title, ...text) =>
  h('div.notice', { class: tone, key: title, role: tone === 'bad' ? 'alert' : null }, h('strong', title), ' ', text);

export const badge = (tone, text) => h('span.badge', { class: tone }, text);

export const muted = (...text) => h('span.muted', text);

export const none = h('span.none', '–');

export const ago = (time) => h('time', { datetime: time, title: new Date(time).toString() }, relative(Date.parse(time)));
export const at = (time) => h('time', { datetime: time, title: new Date(time).toString() }, moment(Date.parse(time)));

export const bar = (share, tone) => h('span.bar', { 'aria-hidden': 'true' }, h('i', { class: tone, style: { width: `${100 * Math.max(0, Math.min(1, share))}%` } }));

// stats is a row of {name, value, note, tone, href}.
export const stats = (...items) =>
  h('div.stats', items.map(({ name, value, note, tone, href }) =>
    h(href ? 'a.stat' : 'div.stat', { href, key: name }, h('span.name', name), h('span.value', { class: tone }, value), h('span.note', note))));

// table takes columns of [title, cell(row), class]. On a phone, each row becomes a block.
export const table = (rows, keyOf, ...columns) =>
  h('table',
    h('thead', h('tr', columns.map(([title, , kind]) => h('th', { scope: 'col', class: kind }, title)))),
    h('tbody', rows.map((row) => h('tr', { key: keyOf(row) },
      columns.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': title }, [cell(row)].map((c) => (c || c === 0 ? c : none))))))));

// choice is a menu of [value, text].
export const choice = (title, value, options, choose) =>
  h('label.choice', { key: title }, h('span', title),
    h('select', { value, onchange: (event) => choose(event.target.value) }, options.map(([key, text]) => h('option', { key, value: key }, text))));

// filters shows NAME=VALUE pairs, each with a way to drop it.
export const filters = (labels) =>
  labels.map((pair) => h('a.chip', { key: pair, href: changed({ label: labels.filter((other) => other !== pair) }), 'aria-label': `Remove the filter ${pair}` }, pair, muted(' ×')));

export function pager(offset, size, total) {
  if (total <= size && offset === 0) return null;
  const step = (text, to, possible) => h('a.button', { key: text, href: possible && changed({ offset: to }), 'aria-disabled': !possible && 'true' }, text);
  return h('nav.pager', { 'aria-label': 'Pages' },
    muted(`${whole(Math.min(offset + 1, total))}–${whole(Math.min(offset + size, total))} of ${whole(total)}`),
    step('Previous', Math.max(0, Math.min(offset, total) - size), offset > 0), step('Next', offset + size, offset + size < total));
}
