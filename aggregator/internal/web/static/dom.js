// Describes elements, and changes the document to match in place, so that an update
// keeps focus, selection and scroll. Text only ever becomes text nodes, never markup.

const SVG = 'http://www.w3.org/2000/svg';

class Described {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children });
  }
}

const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// h('td.number', {title: 'x'}, ...children). Beside attributes it takes key (which item of a
// list this is), style (an object), on… (handlers) and drawn (called with the element).
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const names = [...classes, attributes.class].filter(Boolean).join(' ');
  return new Described(tag, { ...attributes, class: names || null }, flatten(children));
}

const described = new WeakMap();

const kindOf = (child) => (child instanceof Described ? `${child.tag} ${child.attributes.key ?? ''}` : '');

function patchChildren(parent, children) {
  const spare = Map.groupBy(parent.childNodes, (node) => kindOf(described.get(node)));
  const nodes = children.map((child) => spare.get(kindOf(child))?.shift() ?? create(parent, child));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, i) => {
    if (node !== next && node.contains(document.activeElement)) {
      // Moving an element would take its focus, so the others go round it.
      while (next !== node) {
        next = next.nextSibling;
        next.previousSibling.remove();
      }
    }
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    patchNode(node, children[i]);
  });
}

function create(parent, child) {
  if (!(child instanceof Described)) return document.createTextNode('');
  return document.createElementNS(child.tag === 'svg' ? SVG : parent.namespaceURI, child.tag);
}

function patchNode(node, child) {
  if (!(child instanceof Described)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const before = described.get(node)?.attributes ?? {};
  described.set(node, child);
  patchChildren(node, child.children);
  for (const name in { ...before, ...child.attributes }) {
    const value = child.attributes[name];
    if (value === before[name] || name === 'key' || name === 'drawn') continue;
    if (name === 'style') {
      for (const property in { ...before.style, ...value }) node.style.setProperty(property, value?.[property] ?? '');
    } else if (name.startsWith('on') || name === 'value') node[name] = value ?? null;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
  child.attributes.drawn?.(node);
}

let mounted;
let due = false;

// mount makes an element show what describe returns, after every redraw.
export function mount(element, describe) {
  mounted = () => patchChildren(element, flatten([describe()]));
  mounted();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    mounted();
  });
}
