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
const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const SVG = $("svg").namespaceURI;
const shape = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

// Figures, as the terminal writes them

const UNKNOWN = "–";
const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const whole = known(new Intl.NumberFormat("en", { maximumFractionDigits: 9 }).format);
const duration = known((ns) => {
  const unit = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => Math.abs(ns) >= size * 0.9995);
  if (!unit) return `${ns > 0 && ns < 1 ? +ns.toPrecision(2) : ns.toFixed(0)} ns`;
  return `${(ns / unit[1]).toFixed(Math.abs(ns / unit[1]) < 9.995 ? 2 : 1)} ${unit[0]}`;
});
const percent = known((n) => (n > 0 && n < 0.001 ? "<0.001%" : `${n > 0 && n < 1 ? +n.toPrecision(2) : n.toFixed(1)}%`));
const shapeOf = (op) => (op.shape ?? "") + (op.shapes_doubtful ? " (stale?)" : "");
const nameOf = (op) => shortNames.get(op.name);
const timeOf = (op) => (op.category == "Host" ? `${duration(op.host_ns)} on the host` : duration(op.kernel_ns));
const dot = (op) => make("i", { class: `dot ${op.category}`, title: op.category });
const link = (op, ...text) => make("a", { href: `#op-${op.id}` }, text);
const bar = (parts, total) =>
  make("span", { class: "bar" }, parts.map(([name, ns]) => make("i", { class: name, style: `width: ${(100 * ns) / total}%` })));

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
function sum(members, figure = (op) => op.kernel_ns) {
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
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function decode({ steps, values, codes }) {
  let last = 0;
  return steps?.map((step) => (last += step)) ?? codes?.map((code) => values[code]) ?? values;
}

/** Rows that read through to the columns, which is far quicker than copying every cell. */
function records(columns) {
  class Row {
    constructor(index) { this.index = index; }
  }
  for (const [name, column] of Object.entries(columns)) {
    const values = decode(column);
    Object.defineProperty(Row.prototype, name, { get() { return values[this.index]; } });
  }
  return columns.id.steps.map((_, index) => new Row(index));
}

const data = await unpack($("#data").textContent);
const [ops, distinct] = [records(data.ops), records(data.distinct)];
const shortNames = new Map(data.short_names);
const byId = new Map();
for (const op of ops) byId.set(op.id, op);
const findings = data.findings.map((ids) => new Set(ids));
const indexAt = (position) => firstIndex(ops.length, (n) => ops[n].position >= position);

// Each chip's rows lie together, in the order that they start.
const [rowChip, rowId, rowStart, rowTime] = ["chip", "op", "start_ns", "kernel_ns"].map((name) => decode(data.rows[name]));
const rowOp = rowId.map((id) => byId.get(id));
const lanes = [];
rowChip.forEach((chip, row) => {
  if (lanes.at(-1)?.chip !== chip) lanes.push({ chip, first: row });
  lanes.at(-1).stop = row + 1;
});
function rowsOf(op) {
  const rows = [];
  for (let row = -1; (row = rowOp.indexOf(op, row + 1)) >= 0; ) rows.push(row);
  return rows;
}

// Timeline

const canvas = $("canvas");
const [GUTTER, AXIS, STRIP] = [56, 20, 18];
const LANE = lanes.length > 8 ? 14 : lanes.length > 2 ? 24 : 44;
const CATEGORIES = ["Compute", "TM", "DM", "CCL", "Other"];
const rowCategory = rowOp.map((op) => CATEGORIES.indexOf(op.category));
const TOP = AXIS + STRIP * data.spans.reduce((most, span) => Math.max(most, span.depth + 1), 0) + 4;
let starts, end, view, strips, cursor = null, drag = null;
const toX = (ns) => GUTTER + ((ns - view[0]) / (view[1] - view[0])) * (canvas.clientWidth - GUTTER);
const toTime = (x) => view[0] + ((x - GUTTER) / (canvas.clientWidth - GUTTER)) * (view[1] - view[0]);
const laneOf = (row) => lanes.findIndex((lane) => row < lane.stop);

function layOut() {
  starts = rowStart;
  if ($("#packed").checked) {
    // An op starts on all chips at once, when the one before has ended on all.
    const edges = new Float64Array((ops.at(-1)?.position ?? 0) + 2);
    rowOp.forEach((op, row) => (edges[op.position + 1] = Math.max(edges[op.position + 1], rowTime[row])));
    for (let n = 1; n < edges.length; n++) edges[n] += edges[n - 1];
    starts = rowOp.map((op) => edges[op.position]);
  }
  const ends = lanes.map(({ stop }) => starts[stop - 1] + rowTime[stop - 1]);
  end = starts.reduce((most, start, row) => Math.max(most, start + rowTime[row]), 1);
  // Spans are drawn by the clock of the chip that ends last.
  const { first, stop } = lanes[ends.indexOf(Math.max(...ends))] ?? { first: 0, stop: 0 };
  const rowAt = (position) => first + firstIndex(stop - first, (n) => rowOp[first + n].position >= position);
  strips = data.spans.flatMap((span) => {
    const [a, b] = [rowAt(span.first), rowAt(span.last + 1) - 1];
    return a <= b ? [{ ...span, from: starts[a], to: starts[b] + rowTime[b] }] : [];
  });
  look(0, end);
}

function look(from, to) {
  const width = Math.min(end, Math.max(to - from, 100));
  from = Math.max(0, Math.min(from, end - width));
  view = [from, from + width];
  draw();
}

function draw() {
  const [width, height] = [canvas.clientWidth, TOP + LANE * lanes.length];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const ink = getComputedStyle(canvas).color;
  const colours = CATEGORIES.map((name) => {
    const sample = $(`.dot.${name}`);
    return sample ? getComputedStyle(sample).backgroundColor : ink;
  });
  const box = (colour, alpha, ...place) => {
    [pen.fillStyle, pen.globalAlpha] = [colour, alpha];
    pen.fillRect(...place);
  };
  const write = (colour, text, x, y, room = width) => {
    const letters = Math.floor(room / 6.5);
    [pen.fillStyle, pen.globalAlpha] = [colour, 1];
    if (letters > 3) pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y, room);
  };
  const scale = (width - GUTTER) / (view[1] - view[0]);
  const clipped = (ns) => Math.min(width, Math.max(GUTTER, GUTTER + (ns - view[0]) * scale));

  const rough = 110 / scale, decade = 10 ** Math.floor(Math.log10(rough));
  const tick = decade * [1, 2, 5, 10].find((n) => n * decade >= rough);
  const origin = Math.ceil(view[0] / tick) * tick;
  for (let ns = origin; ns < view[1]; ns += tick) {
    box(ink, 0.12, toX(ns), 0, 1, height);
    write(ink, origin && ns > origin ? `+${duration(ns - origin)}` : duration(ns), toX(ns) + 4, 8);
  }
  for (const { name, depth, from, to } of strips) {
    const [x, room, y] = [clipped(from), clipped(to) - clipped(from), AXIS + depth * STRIP];
    if (room > 0.2) box(ink, 0.13, x, y, room > 3 ? room - 1 : room, STRIP - 2);
    if (room > 30) write(ink, name, x + 4, y + STRIP / 2 - 1, room - 8);
  }
  const only = findings[$("#highlight").value];
  lanes.forEach(({ chip, first, stop }, n) => {
    const y = TOP + n * LANE, tall = LANE - 2;
    write(ink, `Chip ${chip}`, 0, y + tall / 2);
    // Ops too narrow to draw add to their pixel, which shows how its time was shared.
    const shares = colours.map(() => new Float32Array(width + 2));
    for (let row = first; row < stop; row++) {
      const x = clipped(starts[row]), room = clipped(starts[row] + rowTime[row]) - x;
      if (!room) continue;
      const dim = only && !only.has(rowId[row]), share = shares[rowCategory[row]];
      if (room >= 2) {
        box(colours[rowCategory[row]], dim ? 0.15 : 1, x, y, room > 4 ? room - 0.7 : room, tall);
        if (room > 30 && !dim) write("#10151c", nameOf(rowOp[row]), x + 4, y + tall / 2, room - 8);
      } else if (!dim) {
        for (let at = x | 0; at < x + room; at++) share[at] += Math.min(at + 1, x + room) - Math.max(at, x);
      }
    }
    const filled = new Uint8Array(width);
    shares.forEach((share, category) => {
      [pen.fillStyle, pen.globalAlpha] = [colours[category], 1];
      for (let x = GUTTER; x < width; x++) {
        if (!share[x]) continue;
        const part = Math.max(1, Math.round(tall * Math.min(1, share[x])));
        filled[x] = Math.min(tall, filled[x] + part);
        pen.fillRect(x, y + tall - filled[x], 1, part);
      }
    });
  });
  if (drag) box(ink, 0.15, drag[0], 0, drag[1] - drag[0], height);
  if (cursor == null || starts[cursor] > view[1] || starts[cursor] + rowTime[cursor] < view[0]) return;
  const x = clipped(starts[cursor]);
  [pen.strokeStyle, pen.lineWidth, pen.globalAlpha] = [ink, 2, 1];
  pen.strokeRect(x, TOP + laneOf(cursor) * LANE, clipped(starts[cursor] + rowTime[cursor]) - x, LANE - 2);
}

/** The last row of a lane to start by this time, or else its first. */
const rowNear = ({ first, stop }, ns) => first + Math.max(0, firstIndex(stop - first, (n) => starts[first + n] > ns) - 1);
const stripUnder = ({ offsetX: x, offsetY: y }) =>
  strips.find((s) => s.depth == Math.floor((y - AXIS) / STRIP) && toX(s.from) <= x && x <= toX(s.to));
function rowUnder({ offsetX: x, offsetY: y }) {
  const lane = lanes[Math.floor((y - TOP) / LANE)];
  const near = (row) => toX(starts[row]) - 2 <= x && x <= toX(starts[row] + rowTime[row]) + 2;
  return lane && [toTime(x), toTime(x + 2)].map((ns) => rowNear(lane, ns)).find(near);
}

function describe(row) {
  const op = rowOp[row];
  $("#readout").textContent = `Chip ${rowChip[row]} · ID ${op.id} · ${nameOf(op)} ${shapeOf(op)} · ${duration(rowTime[row])}`;
}

function point(row, width = view[1] - view[0]) {
  cursor = row;
  describe(row);
  const middle = starts[row] + rowTime[row] / 2;
  const stay = width == view[1] - view[0] && view[0] <= middle && middle <= view[1];
  look(...(stay ? view : [middle - width / 2, middle + width / 2]));
}

function zoom(factor, centre) {
  const seen = cursor != null && view[0] <= starts[cursor] && starts[cursor] <= view[1];
  centre ??= seen ? starts[cursor] + rowTime[cursor] / 2 : (view[0] + view[1]) / 2;
  look(...view.map((ns) => centre + (ns - centre) * factor));
}
const pan = (share) => look(...view.map((ns) => ns + share * (view[1] - view[0])));
function step(along, across) {
  if (cursor == null) return point(rowNear(lanes[0], view[0]));
  const lane = lanes[laneOf(cursor) + across];
  if (!lane) return;
  const same = rowsOf(rowOp[cursor]).find((row) => rowChip[row] == lane.chip) ?? rowNear(lane, starts[cursor]);
  point(Math.max(lane.first, Math.min(lane.stop - 1, same + along)));
}
const keys = {
  "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => look(0, end),
  a: () => pan(-0.25), d: () => pan(0.25), Enter: () => cursor != null && showOp(rowOp[cursor]),
  ArrowLeft: () => step(-1, 0), ArrowRight: () => step(1, 0), ArrowUp: () => step(0, -1), ArrowDown: () => step(0, 1),
};
canvas.onkeydown = (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || !lanes.length) return;
  event.preventDefault();
  keys[event.key]();
};
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  drag = [event.offsetX, event.offsetX];
};
canvas.onpointermove = (event) => {
  const [row, strip] = [rowUnder(event), stripUnder(event)];
  if (drag) (drag[1] = event.offsetX), draw();
  else if (row != null) describe(row);
  else if (strip) $("#readout").textContent = `${strip.name} · ${duration(strip.to - strip.from)}`;
};
canvas.onpointercancel = () => (drag = null);
canvas.onclick = (event) => {
  const [a, b] = (drag ?? [0, 0]).sort((x, y) => x - y), [row, strip] = [rowUnder(event), stripUnder(event)];
  drag = null;
  if (b - a > 4) look(toTime(a), toTime(b));
  else if (row != null) point(row), showOp(rowOp[row]);
  else look(...(strip ? [strip.from, strip.to] : view));
};
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.deltaX) return;
  event.preventDefault();
  if (event.ctrlKey) zoom(event.deltaY > 0 ? 1.25 : 0.8, toTime(event.offsetX));
  else pan(event.deltaX / canvas.clientWidth);
};
for (const button of document.querySelectorAll("[data-key]")) button.onclick = keys[button.dataset.key];
$("#packed").onchange = layOut;
$("#highlight").onchange = draw;
if (!data.placed) {
  Object.assign($("#packed"), { checked: true, disabled: true });
  $("#keys").prepend("The gaps are unknown, so ops stand end to end. ");
}

// Drill-down

const root = { first: 0, last: Infinity, inner: [] };
const around = [root];
for (const span of data.spans) around[span.depth].inner.push((around[span.depth + 1] = { ...span, inner: [] }));
const opsIn = (span) => ops.slice(indexAt(span.first), indexAt(span.last + 1));

const total = sum(ops);

/** A span's own spans, in order, then its other ops by name, the costliest first. */
function branches(span) {
  const between = [{ last: span.first - 1 }, ...span.inner].map(({ last }, n) => ({ first: last + 1, last: (span.inner[n]?.first ?? span.last + 1) - 1 }));
  const calls = (members) => members.toSorted((a, b) => b.kernel_ns - a.kernel_ns).map((op) => ({ op }));
  const groups = groupsOf(between.flatMap(opsIn), (op) => op.name).map((members) => ({
    time: sum(members),
    ...(members.length > 1 ? { label: [dot(members[0]), nameOf(members[0])], members, open: () => calls(members) } : { op: members[0] }),
  }));
  const spans = span.inner.map((one) => ({ label: make("b", {}, one.name), members: opsIn(one), open: () => branches(one) }));
  return [...spans.filter((one) => one.members.length), ...groups.sort((a, b) => b.time - a.time)];
}

function grow(parent, nodes, depth) {
  paged(parent, nodes, ({ op, members = [op], label, open }) => {
    const time = sum(members), floor = rate(members, "floor_percent");
    const parts = groupsOf(members, (one) => one.category).map((ones) => [ones[0].category, sum(ones)]).sort();
    label ??= [dot(op), link(op, `ID ${op.id} ${nameOf(op)}`), make("span", { class: "muted" }, ` ${op.category == "Host" ? timeOf(op) : shapeOf(op)}`)];
    const cells = [label, whole(members.length), duration(time), percent(time == null || !total ? null : (100 * time) / total), percent(floor)];
    const line = make(open ? "summary" : "div", { class: "line", style: `--depth: ${depth + (open ? 0 : 0.9)}` },
      cells.map((cell) => make("span", {}, cell)), bar(parts, total));
    if (!open) return line;
    const ontoggle = ({ target }) => target.children.length == 1 && grow(target, open(), depth + 1);
    return make("details", { ontoggle, open: nodes.length == 1 }, line);
  });
}

// Plots

/** A log-log plot. `guides` gives the lines to draw, as [label, points], for the range of x. */
function scatter(figure, points, [xTitle, xFormat], [yTitle, yFormat], { guides, xs = [], ys = [], beyond }) {
  const [W, H, LEFT, BOTTOM] = [600, 380, 64, 40];
  const axis = (values, from, to) => {
    const logs = values.filter(Number.isFinite).map(Math.log10);
    const low = Math.floor(Math.min(...logs) - 0.1), high = Math.ceil(Math.max(...logs) + 0.1);
    const ticks = Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n));
    const at = (value) => (value == Infinity ? W - 32 : from + ((Math.log10(value) - low) / (high - low)) * (to - from));
    return { at, ticks };
  };
  const infinite = points.some((p) => p.x == Infinity);
  const x = axis([...points.map((p) => p.x), ...xs], LEFT, W - (infinite ? 90 : 24));
  const y = axis([...points.map((p) => p.y), ...ys], H - BOTTOM, 10);
  const text = (x, y, anchor, words, more) => shape("text", { x, y, "text-anchor": anchor, ...more }, words);
  const longest = Math.max(...points.map((p) => p.op.kernel_ns));
  const radius = (op) => Math.max(3, 16 * Math.sqrt(op.kernel_ns / longest));
  // The costliest are named, where there is room.
  const named = points.slice(0, 4).filter((p, n) => points.slice(0, n).every((q) => Math.abs(y.at(p.y) - y.at(q.y)) > 14));
  const marks = points.map(({ op, ...p }, n) =>
    shape("a", { href: `#op-${op.id}`, tabindex: n ? -1 : 0 },
      shape("title", {}, `${nameOf(op)} ${shapeOf(op)}: ${whole(op.count)} × ${duration(op.mean_ns)}, floor ${percent(op.floor_percent)}`),
      shape("circle", { class: op.category, cx: x.at(p.x), cy: y.at(p.y), r: radius(op) })));
  const svg = figure.querySelector("svg");
  // One tab stop: the arrows go through the ops, the costliest first.
  svg.onkeydown = (event) => {
    const next = marks[marks.indexOf(event.target) + { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key]];
    if (next) event.preventDefault(), next.focus();
  };
  for (const mark of marks) {
    for (const name of ["focus", "pointerenter"]) mark.addEventListener(name, () => (figure.querySelector("p").textContent = mark.textContent));
  }
  fill(svg, { viewBox: `0 0 ${W} ${H}` }, [
    x.ticks.map((n) => [shape("line", { x1: x.at(n), x2: x.at(n), y1: 10, y2: H - BOTTOM }), text(x.at(n), H - 24, "middle", xFormat(n))]),
    y.ticks.map((n) => [shape("line", { x1: LEFT, x2: W - 10, y1: y.at(n), y2: y.at(n) }), text(LEFT - 6, y.at(n) + 4, "end", yFormat(n))]),
    infinite && text(W - 32, H - 24, "middle", beyond),
    text(W / 2, H - 4, "middle", xTitle),
    text(-H / 2, 10, "middle", yTitle, { transform: "rotate(-90)" }),
    guides([x.ticks[0], x.ticks.at(-1)], [y.ticks[0], y.ticks.at(-1)]).map(([label, line]) => [
      shape("polyline", { points: line.map(([a, b]) => [x.at(a), y.at(b)]).join(" ") }),
      text(x.at(line.at(-1)[0]) - 4, Math.max(10, y.at(line.at(-1)[1]) - 4), "end", label),
    ]),
    marks,
    named.map(({ op, ...p }) => {
      const left = x.at(p.x) > W / 2;
      return text(x.at(p.x) + (radius(op) + 4) * (left ? -1 : 1), y.at(p.y) + 4, left ? "end" : "start", nameOf(op), { class: "name" });
    }),
  ]);
}

function plots() {
  const none = (figure, why) => figure.replaceChildren(figure.firstChild, make("p", {}, why));
  const plain = (n) => (n < 1e6 ? whole(+n.toPrecision(3)) : `${n / 1e6}M`);
  const rated = distinct.filter((op) => op.tflops > 0 && op.dram_bytes != null);
  const roofs = Object.entries(data.flop_per_ns).filter(([name]) => rated.some((op) => op.fidelity == name));
  const [gbps, top] = [data.dram_gbps, Math.max(...roofs.map(([, peak]) => peak))];
  if (!rated.length) none($("#roof"), "No op here has a known FLOP count.");
  else scatter($("#roof"), rated.map((op) => ({ op, x: op.flops / op.dram_bytes, y: op.tflops })),
    [`FLOP per DRAM byte (${roofs.length ? `the slope is ${gbps} GB/s` : "the chip's peaks are unknown"})`, plain], ["TFLOP/s", plain], {
      xs: roofs.length ? roofs.flatMap(([, peak]) => [peak / gbps, (3 * top) / gbps]) : [100],
      ys: roofs.map(([, peak]) => peak / 1000),
      beyond: "no DRAM",
      guides: ([left], [bottom]) => roofs.map(([name, peak]) => {
        const start = Math.max(left, (1000 * bottom) / gbps);
        return [`${name} ${plain(peak / 1000)}`, [[start, (start * gbps) / 1000], [peak / gbps, peak / 1000], [Infinity, peak / 1000]]];
      }),
    });

  const points = distinct.filter((op) => op.one_floor_ns > 0 && op.mean_ns > 0).map((op) => ({ op, x: op.one_floor_ns, y: op.mean_ns }));
  const round = (ns) => duration(ns).replace(/\.0+ /, " ");
  if (!points.length) none($("#floors"), "No op here has a known floor.");
  else scatter($("#floors"), points, ["Floor of one call", round], ["Mean kernel time", round], {
    xs: [Math.min(...points.map((p) => p.y))],
    guides: (xs, ys) => [["at the floor", [Math.max(xs[0], ys[0]), Math.min(xs[1], ys[1])].map((ns) => [ns, ns])]],
  });
}

// Table

const COLUMNS = [
  { title: "ID", value: (op) => op.id, cell: (op) => link(op, `${op.id}`), rising: true },
  { title: "Op", value: nameOf, cell: (op) => [dot(op), nameOf(op)], text: true },
  { title: "Shape", value: shapeOf, text: true },
  { title: "Calls", value: (op) => op.count ?? 1, format: whole },
  { title: "Kernels", value: (op) => op.kernel_ns, cell: timeOf },
  { title: "Gaps", value: (op) => op.gap_ns, format: duration },
  { title: "Cores", value: (op) => op.cores, format: whole },
  { title: "Floor", value: (op) => op.floor_percent, format: percent },
  { title: "FLOP", value: (op) => op.flops_percent, format: percent },
  { title: "DRAM", value: (op) => op.dram_percent, format: percent },
  { title: "Bound", value: (op) => op.bound, text: true },
];
let [sortedBy, direction] = [COLUMNS[4], -1];

/** Calls of one op as one row: times are summed, and rates weighted by time. */
function asOne(calls) {
  if (calls.length == 1) return calls[0];
  const own = { count: calls.length, bound: distinct[calls[0].distinct]?.bound };
  for (const name of ["kernel_ns", "gap_ns"]) own[name] = sum(calls, (op) => op[name]);
  for (const name of ["floor_percent", "flops_percent", "dram_percent"]) own[name] = rate(calls, name);
  return Object.setPrototypeOf(own, calls[0]);
}

function tabulate() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const only = findings[$("#only").value];
  const matches = (op) => {
    const text = [op.name, op.category, op.shape, op.bound, op.region, op.loc].join(" ").toLowerCase();
    return words.every((word) => text.includes(word) || word == `${op.id}`);
  };
  let rows = ops.filter((op) => (!only || only.has(op.id)) && (!words.length || matches(op)));
  const calls = rows.length, grouped = $("#grouped").checked;
  if (grouped) rows = groupsOf(rows, (op) => op.distinct ?? op).map(asOne);
  // What is unknown comes last, either way.
  rows = rows
    .map((op) => ({ op, key: sortedBy.value(op) }))
    .sort(({ key: a }, { key: b }) => (a == null) - (b == null) || direction * ((a > b) - (a < b)))
    .map(({ op }) => op);
  $("#matches").textContent = `${whole(calls)} of ${whole(ops.length)} ops${grouped ? `, ${whole(rows.length)} distinct` : ""}`;
  for (const column of COLUMNS) column.head.ariaSort = column != sortedBy ? null : direction > 0 ? "ascending" : "descending";
  const cell = (op, { value, cell, text, format = known(String) }) =>
    make("td", { class: text ? "text" : false }, cell ? cell(op) : format(value(op)));
  $("#ops tbody").replaceChildren();
  paged($("#ops tbody"), rows, (op) => make("tr", {}, COLUMNS.map((column) => cell(op, column))),
    (button) => make("tr", {}, make("td", { colspan: COLUMNS.length, class: "text" }, button)));
}

for (const column of COLUMNS) {
  const onclick = () => {
    [sortedBy, direction] = [column, column == sortedBy ? -direction : column.text || column.rising ? 1 : -1];
    tabulate();
  };
  column.head = make("th", { class: column.text ? "text" : false, scope: "col" }, make("button", { onclick }, column.title));
  $("#ops thead tr").append(column.head);
}
$("#search").oninput = $("#grouped").onchange = $("#only").onchange = tabulate;

// One op

const dialog = $("dialog");

function showOp(op) {
  const [details, group, rows] = [data.details[op.distinct], distinct[op.distinct], rowsOf(op)];
  const pairs = (list) => list?.length && make("dl", {}, list.filter(([, v]) => v != null).map(([k, v]) => [make("dt", {}, k), make("dd", {}, typeof v == "object" ? v : `${v}`)]));
  const list = (items) => items?.length && make("ul", {}, items.map((item) => make("li", {}, item)));
  const part = (title, content) => content && [make("h3", {}, title), content];
  const button = (text, onclick, possible = true) => make("button", { onclick, disabled: !possible }, text);
  const neighbour = (text, other, n) => button(text, () => (showOp(other), dialog.querySelectorAll("button")[n].focus()), other);
  const slowest = rows.reduce((a, b) => (rowTime[b] > rowTime[a] ? b : a), rows[0]);
  const locate = () => {
    dialog.close();
    point(slowest, 12 * rowTime[slowest]);
    $("#timeline").scrollIntoView();
    canvas.focus();
  };
  const figures = op.category == "Host" ? [["Time", timeOf(op)]] : [
    ["Kernel", op.kernel_ns == null ? "unknown" : duration(op.kernel_ns)],
    ["Gap before", op.gap_ns == null ? "unknown" : duration(op.gap_ns)],
    ["Floor", op.floor_ns == null ? `unknown: ${op.floor_unknown}` : `${duration(op.floor_ns)}, ${percent(op.floor_percent)} of its time`],
    ["FLOP rate", op.flops_percent == null ? null : `${percent(op.flops_percent)} of the peak of the cores used`],
    ["DRAM rate", op.dram_percent == null ? null : `${percent(op.dram_percent)} of peak`],
    ["Bound", op.bound],
    ["Cores", `${op.cores ?? "unknown"}${details?.available_cores ? ` of ${details.available_cores}` : ""}`],
    ["Fidelity", group?.fidelity],
    ["Calls like it", group?.count > 1 ? `${whole(group.count)}, with ${duration(group.kernel_ns)} in all` : null],
  ];
  const within = data.spans.filter((span) => span.first <= op.position && op.position <= span.last);
  const tensors = details?.tensors.map(([name, sizes, padded, ...rest]) =>
    [name, sizes.join("x") || UNKNOWN, `${padded}` == `${sizes}` ? "" : padded.join("x"), ...rest]);
  const line = (tag) => (cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  dialog.replaceChildren(make("div", {},
    make("div", { class: "tools" },
      neighbour("← Previous", ops[op.index - 1], 0), neighbour("Next →", ops[op.index + 1], 1),
      button("Show on the timeline", locate, rows.length), fill(button("Close", () => dialog.close()), { autofocus: "" }, [])),
    make("h2", { id: "op-title" }, dot(op), `ID ${op.id}: ${op.name} ${op.shape ?? ""}`),
    op.shapes_doubtful && make("p", { class: "warning" }, "Its shapes may be an earlier call's: profile with --no-op-info-cache."),
    pairs([...figures, ["Within", within.map((span) => span.name).join(" / ") || null], ["LOC", op.loc]]),
    part("Findings that it is part of", list(findings.flatMap((ids, n) =>
      ids.has(op.id) ? [make("a", { href: `#finding-${n + 1}` }, $(`#finding-${n + 1} .title`).textContent)] : []))),
    part("Tensors", tensors?.length && make("div", { class: "scroll" }, make("table", {},
      line("th")(["Tensor", "Shape", "Padded", "Type", "Layout", "Memory"]), tensors.map(line("td"))))),
    part("How the floor was reached", list(details?.steps)),
    part("On each chip", rows.length > 1 && pairs(rows.map((row) =>
      [`Chip ${rowChip[row]}`, [bar([[op.category, rowTime[row]]], rowTime[slowest]), duration(rowTime[row])]]))),
    part("Configuration", pairs(details?.config)),
    part("Attributes", pairs(details?.attributes)),
    make("p", { class: "legend" }, `${details ? "Every column of its row" : "More"}: tenspeed op TRACE ${op.id}`),
  ));
  if (!dialog.open) dialog.showModal();
  history.replaceState(null, "", `#op-${op.id}`);
}

/** Go where `#op-12` or `#finding-3` points, and say whether it was one of those. */
function follow(hash) {
  const [, kind, number] = /^#(op|finding)-(\d+)$/.exec(hash) ?? [];
  const target = kind == "op" ? byId.get(+number) : kind && $(hash);
  if (target && kind == "op") showOp(target);
  else if (target) {
    dialog.close();
    target.open = true;
    target.querySelector("summary").focus();
  }
  return Boolean(target);
}
dialog.onclick = (event) => event.target == dialog && dialog.close();
dialog.onclose = () => dialog.open || history.replaceState(null, "", location.href.split("#")[0]);
onhashchange = () => follow(location.hash);
document.onclick = (event) => {
  if (!event.ctrlKey && !event.metaKey && follow(event.target.closest("a")?.getAttribute("href"))) event.preventDefault();
};

// The rest of the page

for (const button of document.querySelectorAll("[data-choose]")) {
  button.onclick = () => {
    const select = $(`#${button.dataset.choose}`);
    if (select.id == "only") [$("#grouped").checked, $("#search").value] = [false, ""];
    select.value = button.value;
    select.onchange();
    select.closest("section").scrollIntoView();
    select.focus();
  };
}
for (const evidence of document.querySelectorAll("#findings summary + p")) {
  const pieces = evidence.textContent.split(/(?<=\bIDs? )(\d+)/);
  evidence.replaceChildren(...pieces.map((text, n) => (n % 2 && byId.has(+text) ? link(byId.get(+text), text) : text)));
}
const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = onresize = draw;
$("#theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme == "dark" : dark.matches) ? "light" : "dark";
  draw();
};

grow($("#tree"), branches(root), 0);
plots();
tabulate();
layOut();
follow(location.hash);
document.body.ariaBusy = "false";
