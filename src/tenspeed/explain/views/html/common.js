// The scripts are joined into one module, in the order that __init__.py gives.
// Text from the trace reaches the page only as text nodes, through `make`: never as markup.

const $ = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const narrow = matchMedia("(max-width: 700px)"); // as in report.css
const PAGE = 50; // rows shown at a time

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(3).filter(Boolean));
  return element;
}
const make = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const SVG = $("svg")?.namespaceURI; // some pages have no plots
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

// Figures, as the terminal writes them

const UNKNOWN = "–";
const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const whole = known(new Intl.NumberFormat("en", { maximumFractionDigits: 9 }).format);
const duration = known((ns) => {
  const unit = [
    ["s", 1e9],
    ["ms", 1e6],
    ["µs", 1e3],
  ].find(([, size]) => Math.abs(ns) >= size * 0.9995);
  if (!unit) return `${ns > 0 && ns < 1 ? +ns.toPrecision(2) : ns.toFixed(0)} ns`;
  return `${(ns / unit[1]).toFixed(Math.abs(ns / unit[1]) < 9.995 ? 2 : 1)} ${unit[0]}`;
});
const estimate = known((ns) => `~${duration(+ns.toPrecision(2)).replace(/\.0+ |(\.\d)0 /, "$1 ")}`);
const size = known((n) => {
  const power = Math.min(3, Math.floor(Math.log10(n || 1) / 3));
  return power ? `${(n / 1000 ** power).toFixed(1)} ${" kMG"[power]}B` : `${n} B`;
});
const percent = known((n) =>
  n > 0 && n < 0.001 ? "<0.001%" : `${n > 0 && n < 1 ? +n.toPrecision(2) : n.toFixed(1)}%`,
);
const shapeOf = (op) =>
  (op.shape ?? "") + (op.shapes_doubtful ? " (stale?)" : op.beats_floor ? " (beats floor)" : "");
const nameOf = (op) => shortNames.get(op.name);
const timeOf = (op) =>
  op.category == "Host" ? `${duration(op.host_ns)} on the host` : formatTime(op[TIME]);
const dot = (op) => make("i", { class: `dot ${op.category}`, title: op.category });
const link = (op, ...text) => make("a", { href: `#op-${op.id}` }, text);
const counted = (n, noun) => `${whole(n)} ${noun}${n == 1 ? "" : "s"}`;
const shareOf = (ns) => percent(ns == null || !data.total_ns ? null : (100 * ns) / data.total_ns);
const bar = (parts, total) =>
  make(
    "span",
    { class: "bar" },
    parts.map(([name, ns]) => make("i", { class: name, style: `width: ${(100 * ns) / total}%` })),
  );

/** The first index at which `test` holds, in something sorted so that it holds from there on. */
function firstIndex(length, test) {
  let low = 0;
  while (low < length) {
    const middle = (low + length) >> 1;
    if (test(middle)) length = middle;
    else low = middle + 1;
  }
  return low;
}

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

/** Unknown, not 0, when no op has a figure. */
function sum(members, figure = (op) => op[TIME]) {
  let total = null;
  for (const op of members) {
    const value = figure(op);
    if (value != null) total += value;
  }
  return total;
}

function rate(members, name) {
  const rated = members.filter((op) => op[name] != null);
  return rated.length ? sum(rated, (op) => op[name] * op.kernel_ns) / sum(rated) : null;
}

/** Append a page of items, and a button for the next. */
function paged(parent, items, render, wrap = (button) => button, from = 0) {
  const shown = items.slice(from, from + PAGE).map(render);
  parent.append(...shown);
  if (from) shown[0].querySelector("summary, a")?.focus();
  const left = items.length - from - PAGE;
  if (left <= 0) return;
  const onclick = () => (more.remove(), paged(parent, items, render, wrap, from + PAGE));
  const more = wrap(make("button", { onclick }, `Show more (${whole(left)} left)`));
  parent.append(more);
}

/** Our own sentences: `this` becomes code, and the number in "ID 12" a link. */
const prose = (text) =>
  text
    .split(/`([^`]+)`/)
    .flatMap((part, n) =>
      n % 2
        ? make("code", { class: "inline" }, part)
        : part
            .split(/(?<=\bIDs? )(\d+)/)
            .map((piece, m) => (m % 2 && byId.has(+piece) ? link({ id: piece }, piece) : piece)),
    );

/** Makes many links one stop of the Tab key. The arrows go through them. */
function roving(parent, links, start = links[0]) {
  const moves = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
  const rest = (stop) => links.forEach((one) => (one.tabIndex = one == stop ? 0 : -1));
  rest(start);
  parent.onkeydown = (event) => {
    const at = links.indexOf(event.target);
    const next = at >= 0 && !event.altKey && links[at + moves[event.key]];
    if (next) (event.preventDefault(), rest(next), next.focus());
  };
}
