// Words numbers, times and names for people.

import { now } from './data.js';

const MINUTE = 60e3;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const numbers = (options) => new Intl.NumberFormat('en', options).format;
const dates = (options) => new Intl.DateTimeFormat('en-GB', options).format;

export const whole = numbers({ maximumFractionDigits: 0 });
export const figure = numbers({ maximumSignificantDigits: 3 });
export const rough = numbers({ maximumSignificantDigits: 2 });
const compact = numbers({ maximumSignificantDigits: 3, notation: 'compact' });

export const clock = dates({ hour: '2-digit', minute: '2-digit' });
export const date = dates({ day: 'numeric', month: 'short' });
export const moment = (time) => `${date(time)} ${clock(time)}`;

export const count = (n, thing) => `${whole(n)} ${thing}${n === 1 ? '' : 's'}`;
export const times = (ratio) => `${ratio < 0.1 ? '<0.1' : ratio < 10 ? ratio.toFixed(1) : whole(ratio)}×`;
export const words = (name) => name.replaceAll('_', ' ');
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// percent never rounds a probability to a certainty.
export function percent(share) {
  if (share > 0 && share < 1e-5) return '<0.001%';
  return share > 0.99 && share < 1 ? '>99%' : `${rough(100 * share)}%`;
}

export function span(ms) {
  if (ms < MINUTE) return `${Math.max(0, Math.floor(ms / 1000))} s`;
  if (ms < 90 * MINUTE) return `${Math.round(ms / MINUTE)} min`;
  return ms < 2 * DAY ? `${rough(ms / HOUR)} h` : `${rough(ms / DAY)} days`;
}

export function relative(time) {
  const ahead = time - now();
  return ahead > 5000 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

export function bytes(amount) {
  const power = Math.min(5, Math.max(0, Math.floor(Math.log2(Math.abs(amount)) / 10)));
  return `${figure(amount / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

// reading words a signal's value in one of the catalogue's units.
export function reading(value, unit = '') {
  switch (unit) {
    case 'bytes': return bytes(value);
    case 'bytes/s': return `${bytes(value)}/s`;
    case 'KiB/s': return `${bytes(1024 * value)}/s`;
    case 's': return value < 1 ? `${figure(1000 * value)} ms` : value < 60 ? `${figure(value)} s` : span(1000 * value);
    default: return compact(value) + unit;
  }
}

// resource words a hint's resource, such as "space:/var".
export function resource(name) {
  const [, kind, of] = name.match(/^([^:]*):?(.*)$/s);
  const known = new Map([['space', `disk space on ${of}`], ['inodes', `inodes on ${of}`], ['unit', `memory limit of ${of}`], ['pids', 'PIDs']]);
  return known.get(kind) ?? words(name);
}

// argument writes a name for the end of a command, so that neither a shell nor the command reads more into it.
export function argument(name) {
  const quoted = /^[\w.:@/-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  return name.startsWith('-') ? `-- ${quoted}` : quoted;
}
