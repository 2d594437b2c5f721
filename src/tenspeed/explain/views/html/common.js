// The scripts are joined into one module, this one first and page.js last.
// Text from the trace reaches the page only as text nodes, through `make`: never as markup.

const $ = (selector) => document.querySelector(selector);
const PAGE = 50; // rows shown at a time

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}
const make = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const SVG = $("svg")?.namespaceURI; // a plan has no plots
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
  if (from) shown[0].querySelector("summary, a").focus();
  const left = items.length - from - PAGE;
  if (left <= 0) return;
  const onclick = () => (more.remove(), paged(parent, items, render, wrap, from + PAGE));
  const more = wrap(make("button", { onclick }, `Show more (${whole(left)} left)`));
  parent.append(more);
}

// The data

async function unpack(text) {
  const bytes =
    Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

function decode({ steps, values, codes }) {
  let last = 0;
  return steps?.map((step) => (last += step)) ?? codes?.map((code) => values[code]) ?? values;
}

/** Rows that read through to the columns, which is far quicker than copying every cell. */
function records(columns) {
  class Row {
    constructor(index) {
      this.index = index;
    }
  }
  for (const [name, column] of Object.entries(columns)) {
    const values = decode(column);
    Object.defineProperty(Row.prototype, name, {
      get() {
        return values[this.index];
      },
    });
  }
  return columns.id.steps.map((_, index) => new Row(index));
}

const data = await unpack($("#data").textContent);
// A plan has estimates, and no kernel times.
const [TIME, formatTime] = data.measured ? ["kernel_ns", duration] : ["estimate_ns", estimate];
const [ops, distinct] = [records(data.ops), records(data.distinct)];
const shortNames = new Map(data.short_names);
const byId = new Map();
for (const op of ops) byId.set(op.id, op);
const findings = data.findings.map((ids) => new Set(ids));
const indexAt = (position) => firstIndex(ops.length, (n) => ops[n].position >= position);

// Each chip's rows lie together, in the order that they start.
const [rowChip, rowId, rowStart, rowTime] = ["chip", "op", "start_ns", "kernel_ns"].map((name) =>
  decode(data.rows[name]),
);
const rowOp = rowId.map((id) => byId.get(id));
const lanes = [];
rowChip.forEach((chip, row) => {
  if (lanes.at(-1)?.chip !== chip) lanes.push({ chip, first: row });
  lanes.at(-1).stop = row + 1;
});
function rowsOf(op) {
  const rows = [];
  for (let row = -1; (row = rowOp.indexOf(op, row + 1)) >= 0;) rows.push(row);
  return rows;
}
